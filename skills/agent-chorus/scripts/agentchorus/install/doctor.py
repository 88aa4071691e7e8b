"""What `doctor` checks. No check changes anything, and each fault comes with one command that fixes it."""

from __future__ import annotations

import errno
import os
import platform
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count as numbers

from .. import config, git, process
from ..agents.choosing import agent_names, found_seats, is_installed, saved_seats
from ..config.syntax import Uncertain
from ..discussion.header import Damage
from ..discussion.signatures import contradiction, misrouting
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..harnesses.config import SKILL
from ..harnesses.harness import Trust
from ..harnesses.headless import string_at, value_at
from ..hook import usual_store
from ..relay import Context, context_for
from ..relay.listing import Unreadable, gather, locations
from ..relay.results import status_of
from ..store import places
from ..team import health as team_health
from ..team.ledger.place import locate
from ..text import count
from ..value import Value
from ..workspace import sandbox
from . import skills
from .layouts import Layout, Manifest, found_harnesses, lasting_python, manifest_path, missing_program, obstacles

_TRIAL_BYTES = 1 << 16  # about the size of a transcript, which every turn writes anew
_VARIABLES = ("AGENT2AGENT_ROOT", "AGENT2AGENT_HOME", "AGENT2AGENT_CONFIG", "AGENT2AGENT_STALE_AFTER")


class Diagnosis(Value):
    subject: str
    ok: bool
    detail: str
    fix: str | None = None  # the one command that fixes it, or that opens the file to edit
    lines: tuple[str, ...] = ()  # to add to that file


def examine(env: Mapping[str, str], cwd: str, root: str | None, store: str | None) -> Iterator[Diagnosis]:
    yield Diagnosis("python", True, f"{platform.python_version()} at {sys.executable}")
    yield from _skill_python(env)
    yield _git(env)
    yield _sandbox(env)
    try:
        context = context_for(places.resolve(env, cwd, root, store), env)
    except Refusal as refusal:
        if root is not None or store is not None:  # as likely a slip in this command as a fault of the set-up
            raise
        yield _no_store(refusal, env, cwd)
        yield from _harnesses(env, cwd)
        return
    yield from _store(context.places.store, env, cwd)
    yield from _harnesses(env, cwd)
    yield from _transcripts(context)
    yield from _team(context.places, env, cwd)
    yield from _default_seats(context.places, env)


def _skill_python(env: Mapping[str, str]) -> Iterator[Diagnosis]:
    """The skills have an agent run `python3`, which is not the Python that pipx or uv chose for this program."""
    if not found_harnesses(env):
        return
    # An agent's login shell has the system's folders, even if this PATH lacks them.
    python = shutil.which("python3", path=os.pathsep.join([env.get("PATH", ""), os.defpath]))
    trial = [python or "python3", "-ISBc", "import sys; sys.exit(sys.version_info < (3, 9))"]
    if process.capture(trial, env=env, timeout=30).returncode == 0:
        return
    problem = f"{python} is not a working Python 3.9 or later" if python else "there is none on PATH"
    fix = f'export PATH={shlex.quote(os.path.dirname(lasting_python()))}:"$PATH"'
    yield Diagnosis("python3", False, f"agents run `python3`, and {problem}; put the fix in your shell's profile", fix)


def _git(env: Mapping[str, str]) -> Diagnosis:
    try:
        return Diagnosis("git", True, git.require_version())
    except Refusal as refusal:
        return Diagnosis("git", False, refusal.cause, process.install_command("git", env))


def _sandbox(env: Mapping[str, str]) -> Diagnosis:
    """Its lack is no fault, since only `build` and `review --run` need one."""
    try:
        # With no cache, the probe works in the temporary folder, and leaves nothing in the home folder.
        program = sandbox.probe({**env, "XDG_CACHE_HOME": os.devnull})
        return Diagnosis("sandbox", True, f"{program} passed its probe")
    except Refusal as refusal:
        return Diagnosis("sandbox", True, f"{refusal.cause}. `build` and `review --run` need one. {refusal.remedy}")
    except OSError as error:
        return Diagnosis("sandbox", True, f"it cannot be probed from here: {error.strerror}")


def _no_store(refusal: Refusal, env: Mapping[str, str], cwd: str) -> Diagnosis:
    """For settings that lead nowhere."""
    if named := [name for name in _VARIABLES if name in env and name in str(refusal)]:
        return Diagnosis("store", False, refusal.cause, f"unset {named[0]}")
    tree = places.find_work_tree(cwd)
    return Diagnosis(
        "store", False, refusal.cause, _move_store(places.default_store(tree.checkout if tree else cwd), env)
    )


def _store(store: str, env: Mapping[str, str], cwd: str) -> Iterator[Diagnosis]:
    if os.path.isdir(store):
        yield Diagnosis("store", True, store)
        yield _store_privacy(store)
    else:
        yield Diagnosis("store", True, f"{store}, which the first `start` will create")
    yield _store_writing(store, env, cwd)


def _store_privacy(store: str) -> Diagnosis:
    mode = stat.S_IMODE(os.stat(store).st_mode)
    if mode & 0o077:
        detail = f"mode {mode:o} lets other users into {store}"
        return Diagnosis("store permissions", False, detail, shlex.join(["chmod", "go-rwx", store]))
    return Diagnosis("store permissions", True, f"mode {mode:o}: its owner alone")


def _store_writing(store: str, env: Mapping[str, str], cwd: str) -> Diagnosis:
    top = store
    while not os.path.exists(top):
        top = os.path.dirname(top)
    inside = filter(os.path.exists, (f"{store}/runtime", f"{store}/repositories"))
    for folder in (top, *inside):
        if obstacle := _obstacle_to_writing(folder):
            break
    else:
        return Diagnosis("store writable", True, "yes, from here")
    status, detail = os.stat(folder), f"cannot write to {folder}: {os.strerror(obstacle)}"
    is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
    if obstacle in (errno.ENOSPC, errno.EDQUOT):
        detail, fix = f"{detail}; free some space on the disk that the fix shows", shlex.join(["df", "-h", folder])
    elif is_own and status.st_mode & 0o700 == 0o700:  # the permissions allow it, so something else does not
        detail, fix = f"{detail}; if this is a sandbox, run the fix outside it", _own_command("install")
    elif is_own and places.is_within(folder, store):
        fix = shlex.join(["chmod", "u+rwx", folder])
    elif folder != top and os.path.isdir(folder):  # as a command that was run with sudo leaves it
        fix = shlex.join(["sudo", "chown", "-R", str(os.geteuid()), folder])
    else:
        fix = _move_store(places.absolute(f"~/{places.DEFAULT_STORE_NAME}", env, cwd), env)
    return Diagnosis("store writable", False, detail, fix)


def _harnesses(env: Mapping[str, str], cwd: str) -> list[Diagnosis]:
    tree = places.find_work_tree(cwd)
    findings = list(harness_findings(env, tree.top if tree else cwd))
    return findings or [Diagnosis("harnesses", True, "none found, so none to check")]


def _transcripts(context: Context) -> list[Diagnosis]:
    def review(location: places.Location, transcript: Transcript) -> Diagnosis | None:
        header, route = transcript.header, misrouting(transcript)
        if fault := contradiction(transcript) or (header.protocol and route):
            raise Damage(fault, location.path)
        status_of(context, location, transcript)  # which replays a declared protocol
        if not route:
            return None
        where = ("--root", context.places.root, "--store", location.store)
        fix = _own_command(*where, "steer", "--id", header.id, "--next-agent", header.next)
        detail = f"{location.path}: {route}; the fix gives {header.next} the turn"
        return Diagnosis(f"transcript #{header.id}", False, detail, fix)

    findings, unreadable = gather(context.places, True, review)
    faults = [*filter(None, findings), *map(_unreadable, unreadable), *_namesakes(context.places)]
    agreed = f"{count(len(findings), 'discussion')} read; headers and turns agree"
    return faults or [Diagnosis("transcripts", True, agreed)]


def _namesakes(here: places.Places) -> Iterator[Diagnosis]:
    """A store's second discussion with one ID, which makes that ID ambiguous."""
    first: dict[tuple[str, str], str] = {}
    for location in locations(here, True):
        if (other := first.setdefault((location.store, location.id), location.path)) != location.path:
            detail = f"{location.path} has the same ID as {other}; the fix sets the former aside, whole"
            yield Diagnosis(f"transcript #{location.id}", False, detail, _setting_aside(location.path, "duplicate"))


def _team(here: places.Places, env: Mapping[str, str], cwd: str) -> Iterator[Diagnosis]:
    if not here.repository:
        return
    team = locate(env, cwd, here.root, here.store)
    if not os.path.isdir(team.folder):
        return
    faults = team_health.faults(team)
    for fault in faults:
        name, *words = shlex.split(fault.command)
        fix = fault.command
        if name == "agent-chorus":  # as the operator, who is known by the folder
            store = ("--store", here.store) if here.store_is_pinned else ()
            fix = f"(cd {shlex.quote(team.checkout)} && {_own_command(*store, *words)})"
        yield Diagnosis("team", False, fault.cause, fix)
    if not faults:
        yield Diagnosis("team", True, "its database and its lanes are sound")


def _default_seats(here: places.Places, env: Mapping[str, str]) -> Iterator[Diagnosis]:
    try:
        seats = saved_seats(here, env)
        problem = next((f"{seat} is not installed" for seat in seats if not is_installed(seat, env)), "")
    except Refusal as refusal:
        seats, problem = [], refusal.cause
    if problem:
        detail = f"{problem}; the fix forgets the saved seats"
        yield Diagnosis("default seats", False, detail, _own_command("seats", "--reset"))
    elif seats := seats or found_seats(env):
        yield Diagnosis("default seats", True, ", ".join(seats))
    else:  # no fault, since agents that are open elsewhere can still hold a discussion
        detail = f"none, as no {agent_names()} is on PATH. `ask`, `decide`, `review` and `build` need one, or a --seat"
        yield Diagnosis("default seats", True, detail)


def _obstacle_to_writing(folder: str) -> int | None:
    """An error number. A file without a name is a real write, which a sandbox sees, and leaves not even a new mtime."""
    if (nameless := getattr(os, "O_TMPFILE", None)) is not None:
        try:
            with open(os.open(folder, nameless | os.O_WRONLY, 0o600), "wb") as file:
                file.write(bytes(_TRIAL_BYTES))
            return None
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL):  # not on this file system
                return error.errno
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
        return errno.EACCES
    disk = shutil.disk_usage(folder)
    return errno.ENOSPC if disk.total and disk.free < _TRIAL_BYTES else None


def _unreadable(item: Unreadable) -> Diagnosis:
    subject = f"transcript #{item.id}" if item.id else "transcripts"
    if os.path.exists(item.path) and (item.id is None or not os.access(item.path, os.R_OK)):
        return Diagnosis(subject, False, item.cause, shlex.join(["chmod", "u+rw" if item.id else "u+rwx", item.path]))
    # Which part of a damaged file is the true one is for a person to say.
    detail = f"{item.cause}; unless you restore or correct it, the fix sets it aside, whole"
    return Diagnosis(subject, False, detail, _setting_aside(item.path, "damaged"))


def _setting_aside(path: str, ending: str) -> str:
    names = (f"{path}.{ending}{number or ''}" for number in numbers())
    return shlex.join(["mv", path, next(name for name in names if not os.path.lexists(name))])


def _move_store(folder: str, env: Mapping[str, str]) -> str:
    if "AGENT2AGENT_HOME" in env:
        return "unset AGENT2AGENT_HOME"
    return _own_command("configure-store", "--path", folder)


def _own_command(*words: str) -> str:
    return shlex.join([sys.executable, places.SCRIPT, *words])


def harness_findings(env: Mapping[str, str], project: str | None = None) -> Iterator[Diagnosis]:
    """The skills, the store's grant and the hook of each harness that is found, whether in order or not."""
    try:
        manifest = Manifest(places.config_file(env, os.curdir))
    except Refusal as refusal:  # which stops `install` too
        manifest, path = None, manifest_path(places.config_file(env, os.curdir))
        yield Diagnosis("install", False, refusal.cause, shlex.join(["mv", path, f"{path}.damaged"]))
    for harness in found_harnesses(env):
        if harness.skills:
            yield from _HarnessChecks(Layout(harness, env), env, project, manifest).findings()
        else:
            yield Diagnosis(harness.name, True, "it has no skill folder, so there is nothing to install")


class _HarnessChecks:
    def __init__(self, layout: Layout, env: Mapping[str, str], project: str | None, manifest: Manifest | None) -> None:
        self._layout, self._env, self._config, self._manifest = layout, env, layout.config(project), manifest
        store = env.get("AGENT2AGENT_HOME") or usual_store(places.config_file(env, os.curdir), env)
        self._store = places.absolute(store, env, os.curdir) if store else ""
        self._obstacles = obstacles(layout, self._config, self._store)

    def findings(self) -> Iterator[Diagnosis]:
        """What `install` can fix comes first. A part is ok only if no setting is in its way either."""
        layout = self._layout
        install = _own_command("install", "--harness", layout.name)
        yield from self._unreadable_files()
        for part, check in (("skill", self._skill), ("sandbox", self._grant), ("hook", self._hook)):
            subject, in_the_way = f"{layout.name} {part}", [it for it in self._obstacles if it.part == part]
            try:
                ok, detail = check()
            except (Uncertain, Refusal, OSError) as why:
                ok, detail = False, f"cannot be checked: {why}"
            if not ok:
                yield Diagnosis(subject, False, detail, install)
            elif in_the_way:
                for it in in_the_way:
                    yield Diagnosis(subject, False, f"{it.source}: {it.problem}", _way_to_change(it.source), it.lines)
            elif detail:
                yield Diagnosis(subject, True, detail)
        if ok and layout.harness.hook and layout.harness.hook.trust:
            with suppress(Uncertain):  # reported as an unreadable file
                yield from self._trust(layout.harness.hook.trust)
        with suppress(Uncertain):
            yield from self._server(install)

    def _unreadable_files(self) -> Iterator[Diagnosis]:
        """The harness may refuse to start with one, and any setting in it may be in the way."""
        for file in self._config.files:
            path = self._config.locate(file)
            try:
                config.read_whole(path, is_toml=file.endswith(".toml"))
            except Uncertain as why:
                yield Diagnosis(f"{self._layout.name} settings", False, f"{path}: {why}", _way_to_change(path))

    def _server(self, install: str) -> Iterator[Diagnosis]:
        layout = self._layout
        if layout.harness.mcp and (gone := missing_program(shlex.join(layout.our_server()))):
            file, entries = layout.path(layout.harness.mcp.at.file), self._manifest.entries if self._manifest else ()
            recorded = (it.setting for it in entries if it.setting.purpose == "mcp" and it.setting.file == file)
            is_ours = any(config.is_present(config.load(file), it) for it in recorded)
            fix = install if is_ours else _way_to_change(file)
            yield Diagnosis(f"{layout.name} MCP server", False, f"it runs {gone}, which is missing", fix)

    def _skill(self) -> tuple[bool, str]:
        shelf = self._layout.skills
        try:
            found = {skill.name: skills.condition(f"{shelf}/{skill.name}", skill) for skill in skills.available()}
        except Refusal:  # this copy has no skill text to compare with
            found = {SKILL: "current" if os.path.isfile(self._layout.script) else "missing"}
        name = next((name for name in found if found[name] != "current"), SKILL)
        state = {"current": "is in place", "missing": "is missing"}.get(found[name], "differs from this program's")
        return found[name] == "current", f"{shelf}/{name} {state}"

    def _grant(self) -> tuple[bool, str]:
        layout, store = self._layout, self._store
        if not (grant := layout.harness.grant):
            return True, ""
        if not os.path.isdir(store):
            return False, "there is no user-level store to grant"
        file, listed = layout.path(grant.at.file), layout.read(grant.at)
        if grant.table and grant.table(self._config):  # the obstacles judge it; `install` helps if it would add a rule
            is_obstructed = any(it.part == "sandbox" for it in self._obstacles)
            rules = (config.read(config.load(it.file), it.syntax, it.keys) for it in layout.grant(store)[1:])
            is_granted = not is_obstructed or all(rules)
        else:
            roots = [root for root in listed if isinstance(root, str)] if isinstance(listed, list) else []
            is_granted = any(places.is_within(store, places.absolute(root, self._env, layout.folder)) for root in roots)
        return is_granted, f"{file} {'grants' if is_granted else 'does not grant'} {store}"

    def _hook(self) -> tuple[bool, str]:
        if not (hook := self._layout.harness.hook):
            return True, ""
        commands, file = self._layout.our_hooks().values(), self._layout.path(hook.at.file)
        if not commands:
            return False, f"{file} does not have it"
        if gone := next(filter(None, map(missing_program, commands)), None):
            return False, f"it runs {gone}, which is missing"
        if all(command.endswith("--wake") for command in commands):
            return False, f"{file} lacks the hook that sends an agent back to its turn"
        if hook.wake and not any(command.endswith("--wake") for command in commands):
            return False, f"{file} lacks the hook that wakes an idle agent"
        return True, f"{file} has it"

    def _trust(self, trust: Trust) -> Iterator[Diagnosis]:
        """Only the harness can compute a hook's digest, but `install` notes those of the hooks that it replaces."""
        layout, earlier = self._layout, self._manifest.trusted if self._manifest else {}
        records, subject, title = layout.trust_records(), f"{layout.name} hook trust", layout.harness.title
        digests = {command: string_at(record, trust.digest_key) for command, record in records.items()}
        if not all(digest and earlier.get(digest, command) == command for command, digest in digests.items()):
            yield Diagnosis(subject, False, f"{title} skips the hooks until you trust them as it starts", layout.name)
        elif any(value_at(record, trust.enabled_key) is False for record in records.values()):
            yield Diagnosis(
                subject, False, f"a hook is switched off in {title}; switch it on under /hooks", layout.name
            )


def _way_to_change(source: str) -> str:
    return f"${{EDITOR:-vi}} {shlex.quote(source)}" if os.path.isabs(source) else f"unset {source}"
