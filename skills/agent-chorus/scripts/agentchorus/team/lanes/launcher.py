"""Run a harness in a lane. The launcher does nothing but hold the lane's liveness lock until the harness ends."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ...config import load_config
from ...errors import Refusal
from ...harnesses.harness import Harness, LaneRun, LaneServer
from ...harnesses.registry import DEFAULT, HARNESSES, child_environment
from ...store import locks
from ...store.files import make_folders, read_bytes, remove, replace_file
from ...store.places import SCRIPT, absolute
from ...value import Value
from .. import lanes, worktrees
from ..ledger import Change, Result, Transaction, notices, read, write
from ..ledger.place import TOKEN_VARIABLE, Team, new_token
from ..operations import Option, Write, acts, prints


class _Program(Value):
    words: list[str]
    provider: str | None
    harness: Harness | None  # None for any other program, which gets no grants and no server
    profile: str | None


@acts(
    name=lanes.NAME.replace(help="the lane; its worktree and branch are made if need be"),
    provider=Option("provider", f"the harness (default: the lane's last, or {DEFAULT})"),
    credentials=Option("text", "a separate config folder, for a second account: a name or a path"),
    command=Option("program", "after `--`: what to run instead, or options for the harness", word="COMMAND"),
)
def launch(
    team: Team,
    *,
    name: str,
    provider: str | None = None,
    credentials: str | None = None,
    command: Sequence[str] = (),
    note: Callable[[str], None],
    warn: Callable[[str], None],
    stdout: int | None = None,
) -> Result:
    """It exits with the harness's status. A repeat with the same key starts nothing."""
    request = Write(team, "run", {"name": name, "provider": provider, "credentials": credentials, "command": command})
    first: Result | None = request.earlier()
    if first is not None:
        return first
    program = read(team, lambda ledger: _program(ledger, name, provider, credentials, list(command)))
    token = new_token(team)
    with ExitStack() as held:
        alive = _occupy(team, name, held)
        opened = request.prepare_and_commit(lambda: _open(team, name, program, token))
        own = _own_variables(team, token)
        child_env = child_environment(team.env)
        child_env.pop("AGENT2AGENT_ROOT", None)
        if program.provider and program.profile:
            make_folders(program.profile)
            child_env[_profile_variable(program.provider)] = program.profile
        words, worktree = program.words, read(team, lambda ledger: lanes.last_launch(ledger, name))["worktree"]
        if program.harness and (flags := program.harness.lane):
            config = load_config(program.harness, child_env, worktree)
            run = LaneRun(words, worktree, _granted_folders(team, worktree), lane_server(own), config)
            if warning := flags.warning and flags.warning(run):
                warn(warning)
            if flags.settings_file:
                held.enter_context(_server_settings(os.path.join(worktree, flags.settings_file), run.server, warn))
            words = flags.command(run)
        note("\n".join(lanes.lane_lines(opened)))
        status = _run(words, worktree, {**child_env, **own, "PWD": worktree}, stdout, alive)
    result: Result = {**opened, "exit_status": status}
    with suppress(Refusal):  # the kernel has already told everyone that the lane has stopped
        if write(team, lambda ledger: _close(ledger, request, result)):
            lanes.clear_away(team, opened["lane"])  # which the lane could not do from inside a sandbox
    return result


@prints(launch)
def _launched(_result: Result) -> list[str]:
    return []  # stdout is the harness's


def _program(
    ledger: Transaction, name: str, provider: str | None, credentials: str | None, words: list[str]
) -> _Program:
    ledger.actor.as_operator("run")
    lanes.check_name(name)
    stored, launched = ledger.find_lane("name", name), lanes.last_launch(ledger, name)
    remembered = launched.get("provider") or (stored.provider if stored else None)
    if not words or words[0].startswith("-"):
        harness = HARNESSES[provider or remembered or (name.lower() if name.lower() in HARNESSES else DEFAULT)]
        harness.require(harness.lane, "flags for a lane", f"To run it as it is, end with `-- {harness.name}`.")
        words = [harness.name, *words]
    called = os.path.basename(words[0])
    if called in HARNESSES and provider not in (None, called):
        raise Refusal("usage", f"--provider is {provider}, but the command is {called}", "Leave one of them out.")
    provider = called if called in HARNESSES else provider or remembered
    if "/" not in words[0] and not shutil.which(words[0], path=ledger.team.env.get("PATH")):
        raise _cannot_run(words[0], "it is not on PATH")
    profile = launched.get("profile") if provider == remembered else None
    if credentials is not None:
        if provider is None:
            raise Refusal("usage", "--credentials needs to know the harness", "Add --provider.")
        _profile_variable(provider)
        profile = _profile_folder(ledger.team, provider, credentials)
    return _Program(words, provider, HARNESSES.get(called), profile)


def _profile_variable(provider: str) -> str:
    harness = HARNESSES[provider]
    return harness.require(harness.profile_variable, "variable that moves its login", "Leave --credentials out.")


def _occupy(team: Team, name: str, held: ExitStack) -> locks.Lock:
    """Before the lane is recorded as launched, so that its claims never look orphaned in between."""
    busy, remedy = f"lane {name} is running already", "Use that session, or choose another name."
    held.enter_context(team.hold(f"{name.lower()}.launcher", timeout=0, busy=busy, remedy=remedy))
    if locks.is_shared(team.alive_lock(name)):
        remedy = f"End what that session left running; `lsof {shlex.quote(team.alive_lock(name))}` names it."
        raise Refusal("locked", f"{busy}, though its launcher is gone", remedy)
    alive = held.enter_context(locks.shared(team.alive_lock(name)))
    held.callback(alive.revoke)  # a server that the harness leaves behind does not keep the lane running
    return alive


def _open(team: Team, name: str, program: _Program, token: str) -> Change:
    path, branch = lanes.ensure_worktree(team, name)

    def change(ledger: Transaction) -> Result:
        # A lane can write the store, and so could have its next session started in a worktree of the operator's.
        earlier = lanes.last_launch(ledger, name).get("worktree", path)
        if path not in (earlier, worktrees.usual_path(team, name)):
            cause = f"lane {name} last ran in {earlier}, and the store now has it in {path}"
            raise Refusal("conflict", cause, f"If that is right, run `team participant restore {name}` first.")
        lane = lanes.enrol(ledger, name, path, branch, token, program.provider)
        ledger.execute("UPDATE lanes SET profile = ? WHERE name = ?", program.profile, name)
        lanes.note_launch(ledger, name, worktree=path, provider=program.provider, profile=program.profile)
        ledger.log("lane_launched", lane=lane.name, provider=lane.provider, worktree=path, branch=branch)
        return {**lanes.describe(lane), "profile": program.profile, "exit_status": None}

    return change


def _own_variables(team: Team, token: str) -> dict[str, str]:
    """What the harness and its MCP server need in order to be this lane, in this store."""
    variables = {TOKEN_VARIABLE: token}
    if team.places.store_is_pinned:
        variables["AGENT2AGENT_HOME"] = team.places.store
    if "AGENT2AGENT_CONFIG" in team.env:
        variables["AGENT2AGENT_CONFIG"] = team.places.config_file
    return variables


def _run(words: Sequence[str], folder: str, env: Mapping[str, str], stdout: int | None, alive: locks.Lock) -> int:
    """In the launcher's own process group, since a harness needs the terminal. Returns a shell's exit status."""
    early: list[int] = []
    child = None

    def pass_on(number: int, _frame: object) -> None:
        if child is None:
            early.append(number)
        elif number in (signal.SIGTERM, signal.SIGHUP) or not os.isatty(0):  # a terminal's keys reach it by themselves
            child.send_signal(number)

    ending = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
    before = {number: signal.signal(number, pass_on) for number in ending if signal.getsignal(number) != signal.SIG_IGN}
    try:
        # The harness holds the lock too, so its lane is still running if only the launcher is killed.
        child = subprocess.Popen(words, cwd=folder, env=env, stdout=stdout, pass_fds=[alive.fileno()])
        for number in early:
            child.send_signal(number)
        status = child.wait()
    except OSError as error:
        raise _cannot_run(words[0], str(error.strerror)) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _close(ledger: Transaction, request: Write, result: Result) -> bool:
    """Says whether the lane retired during the run."""
    ledger.log("lane_stopped", lane=result["lane"], exit_status=result["exit_status"])
    request.complete(ledger, ledger.actor.reader(), result)
    notices.settle_deadlines(ledger)
    return ledger.lane(result["lane"], even_retired=True).retired


def _cannot_run(program: str, why: str) -> Refusal:
    remedy = "Install it, choose another --provider, or give its full path after `--`."
    return Refusal("command-failed", f"cannot run {program!r}: {why}", remedy)


def lane_server(env: Mapping[str, str]) -> LaneServer:
    return LaneServer("agent-chorus", sys.executable, [SCRIPT, "mcp"], env)


def _granted_folders(team: Team, worktree: str) -> list[str]:
    """The store, and what a commit in a linked worktree writes. Not Git's hooks or config, which run programs."""
    shared = [os.path.join(team.git_folder, name) for name in ("objects", "refs", "logs", "reftable", "lfs")]
    own = worktrees.registrations(team).get(worktree, "")  # not by its `.git` file, which the lane can rewrite
    return [*dict.fromkeys((team.places.store, team.store)), *filter(os.path.isdir, [own, *shared])]


def _profile_folder(team: Team, provider: str, profile: str) -> str:
    """A path as it is; a name is kept beside the config file, since every lane may write to the store."""
    if "/" in profile:
        return absolute(profile, team.env, team.cwd)
    if not re.fullmatch(r"\w[\w.-]{0,63}", profile):
        raise Refusal("invalid", f"{profile[:70]!r} cannot be a profile's name", "Use letters and digits, or a path.")
    return os.path.join(os.path.dirname(team.places.config_file), "agent-chorus-profiles", provider, profile)


@contextmanager
def _server_settings(settings: str, server: LaneServer, warn: Callable[[str], None]) -> Iterator[None]:
    """For a harness that has no flag for a server: a settings file in the worktree, ignored by git, while it runs."""
    folder, name = os.path.split(settings)
    ignore = os.path.join(folder, ".gitignore")
    patterns = f"# Written by `agent-chorus team run`, with {name}, for one run.\n/{name}\n/.gitignore\n".encode()
    left_by_us = os.path.isfile(ignore) and read_bytes(ignore) == patterns
    if not left_by_us and (os.path.lexists(settings) or os.path.lexists(ignore)):
        warn(f"{folder} has the project's own settings, so no MCP server was set; `agent-chorus install` adds it")
        yield
        return
    written = {ignore: patterns, settings: server.as_config().encode()}
    make_folders(folder)
    for path, content in written.items():
        replace_file(path, [content], durable=False)
    try:
        yield
    finally:
        with suppress(OSError):
            if read_bytes(settings) == written[settings]:  # what was changed during the run is the user's
                remove(settings)
            remove(ignore)
            os.rmdir(folder)
