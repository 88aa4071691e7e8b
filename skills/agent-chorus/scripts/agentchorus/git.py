"""Run git. Finding the repository needs no process: see `store.places`."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .errors import Refusal
from .text import one_line

OLDEST = (2, 29)
# Git sets these inside its hooks, and they would turn a command away from the folder that it was given.
REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# In a partial clone, git fetches a missing object through whatever program the remote's settings name.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_NO_HOOKS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
# Git LFS is itself a filter, and runs the extensions that the repository names.
_FILTER_KEYS = r"^(filter|lfs\.extension)\..*\.(clean|smudge|process|required)$"
_USAGE_ERROR = 129
_GRACE_SECONDS = 3


def attempt(
    folder: str,
    *arguments: str,
    stdin: str = "",
    extra_env: Mapping[str, str] | None = None,
    holding: int | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run git in `folder`, whatever its exit status. Line ends and undecodable bytes come through unchanged.

    `holding` is the descriptor of a lock. If this process is killed, git keeps that lock until it has finished.
    """
    env = {name: value for name, value in os.environ.items() if name not in REDIRECTING}
    env.update(GIT_TERMINAL_PROMPT="0", GIT_OPTIONAL_LOCKS="0", **(extra_env or {}))
    pipe = subprocess.PIPE
    try:
        # The lock travels as stdin, which git does not pass on to its hooks, filters or daemons.
        child = subprocess.Popen(
            ["git", "-C", folder, *arguments], stdin=holding or pipe, stdout=pipe, stderr=pipe, env=env
        )
    except OSError as error:
        remedy = "Install git, on PATH." if isinstance(error, FileNotFoundError) else "Fix that, then try again."
        raise Refusal("command-failed", f"cannot run git: {error.strerror}", remedy) from None
    try:
        output = child.communicate(None if holding else to_bytes(stdin))
    except BaseException:
        child.terminate()  # on which git removes its lock files, as it could not on SIGKILL
        try:
            child.communicate(timeout=_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
        raise
    stdout, stderr = (stream.decode(errors="surrogateescape") for stream in output)
    return subprocess.CompletedProcess(arguments, child.returncode, stdout, stderr)


def ask(folder: str, *arguments: str) -> str | None:
    """Git's answer, or None where it has none. A repository that git will not open for this user is a refusal."""
    done = attempt(folder, *arguments)
    if done.returncode and "safe.directory" in done.stderr:
        raise failure(folder, done)
    return done.stdout.rstrip("\n") if done.returncode == 0 else None


def run(folder: str, *arguments: str, stdin: str = "") -> str:
    """Git's answer; a failure is a refusal."""
    return _output(folder, arguments, stdin, None).rstrip("\n")


def run_bytes(folder: str, *arguments: str, stdin: bytes = b"", extra_env: Mapping[str, str] | None = None) -> bytes:
    """As `run`, for exact contents."""
    return to_bytes(_output(folder, arguments, stdin.decode(errors="surrogateescape"), extra_env))


def entries(folder: str, *arguments: str, extra_env: Mapping[str, str] | None = None) -> list[str]:
    """As `run`, for a command with `-z`."""
    return [entry for entry in _output(folder, arguments, "", extra_env).split("\0") if entry]


def inspect(folder: str, *arguments: str, stdin: str = "", extra_env: Mapping[str, str] | None = None) -> str:
    """Git's exact answer, with no monitor, hook or fetch. Filters still run for a command that reads working files."""
    return _output(folder, (*_NO_HOOKS, *arguments), stdin, {**OFFLINE, **(extra_env or {})})


def peek(folder: str, *arguments: str) -> str | None:
    """As `inspect`, for a question that git may have no answer to."""
    with suppress(Refusal):
        return inspect(folder, *arguments)
    return None


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def reason(done: subprocess.CompletedProcess[str]) -> str:
    """Why git failed, on one line."""
    if done.returncode < 0:
        return f"git was ended by a signal ({signal.strsignal(-done.returncode)})"
    said = one_line(done.stderr or done.stdout)[:600] or f"exit {done.returncode}"
    if "unable to write" in said:  # git does not say why
        return f"{said} (is the disk full?)"
    return said


def failure(folder: str, done: subprocess.CompletedProcess[str]) -> Refusal:
    if done.returncode == _USAGE_ERROR:
        require_version()
    command = next((word for word in done.args if not word.startswith("-") and "=" not in word), done.args[0])
    return Refusal(
        "command-failed", f"git {command} failed in {folder}: {reason(done)}", "Fix what git reports, then try again."
    )


def require_version() -> str:
    """Git's version; one that is too old is a refusal."""
    version = one_line(run("/", "--version")).removeprefix("git version ")
    if tuple(int(part) for part in version.split(".")[:2] if part.isdigit()) < OLDEST:
        oldest = ".".join(map(str, OLDEST))
        raise Refusal("command-failed", f"git {version} is too old", f"Install git {oldest} or later, first on PATH.")
    return version


def _output(folder: str, arguments: Sequence[str], stdin: str, extra_env: Mapping[str, str] | None) -> str:
    done = attempt(folder, *arguments, stdin=stdin, extra_env=extra_env)
    if done.returncode:
        raise failure(folder, done)
    return done.stdout


def _without_filters(folder: str) -> list[str]:
    """Options that turn off the filters that this repository's own settings name. The user's global ones stay.

    An agent may have written those settings, and a server runs outside its sandbox.
    """
    settings = {}
    listed = attempt(folder, "config", "-z", "--show-scope", "--get-regexp", _FILTER_KEYS).stdout.split("\0")
    users = {}
    for scope, entry in zip(listed[::2], listed[1::2]):
        key, _, value = entry.partition("\n")
        if scope in ("system", "global"):
            users[key] = value
        elif "=" in key:  # `-c` would end the key there, and leave the filter on
            raise Refusal("invalid", f"{folder} has a Git filter with `=` in its name", "Rename it, then try again.")
        else:
            settings[key] = users.get(key, "")
    return [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]


def verify_pushed(work_tree: str) -> dict[str, str]:
    """The `head` and `upstream` of a work tree that is clean and level with its upstream; otherwise a refusal."""
    branch = _require_clean(os.path.realpath(work_tree))
    if branch["head"] == "(detached)":
        raise _not_clean(f"HEAD is detached in {work_tree}", "Check out a branch and push it")
    if "ab" not in branch:
        raise _not_clean(f"branch {branch['head']} has no upstream", "Push it with `git push -u`")
    if ask(work_tree, "config", f"branch.{branch['head']}.remote") == ".":
        raise _not_clean(f"the upstream {branch['upstream']} is only a local branch", "Push with `git push -u`")
    ahead, behind = (abs(int(number)) for number in branch["ab"].split())
    if ahead or behind:
        cause = f"HEAD does not match {branch['upstream']}: {ahead} ahead, {behind} behind"
        raise _not_clean(cause, "Push or pull until they match")
    return {"head": branch["oid"], "upstream": branch["upstream"]}


def _require_clean(top: str) -> dict[str, str]:
    """Returns what git says of the branch. Submodules are visited here, as git would obey the settings of each."""
    always = ("--porcelain=v2", "--branch", "--ahead-behind", "--untracked-files=normal", "--ignore-submodules=dirty")
    status = attempt(top, *_NO_HOOKS, *_without_filters(top), "status", *always, extra_env=OFFLINE)
    if status.returncode:
        raise _not_clean(f"git cannot read {top}: {one_line(status.stderr)}", "Run it in your Git work tree")
    lines = status.stdout.splitlines()
    if changes := sum(not line.startswith("#") for line in lines):
        remedy = "Commit and push what `git status` shows (which also clears a file that only a filter makes differ)"
        raise _not_clean(f"{top} is not clean: {changes} changed or untracked", remedy)
    for entry in inspect(top, "ls-files", "-z", "--stage").split("\0"):
        if entry.startswith("160000 "):
            submodule = os.path.realpath(os.path.join(top, entry.partition("\t")[2]))
            if submodule.startswith(f"{top}/") and os.path.exists(f"{submodule}/.git"):
                _require_clean(submodule)
    return dict(line.removeprefix("# branch.").split(" ", 1) for line in lines if line.startswith("# branch."))


def _not_clean(cause: str, remedy: str) -> Refusal:
    return Refusal("not-clean", f"--check-clean: {cause}", f"{remedy}, then repeat the command. Nothing was written.")
