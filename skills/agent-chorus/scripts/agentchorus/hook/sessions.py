"""Which agent this process works for, named alike in the agent's shell and in its harness's hook."""

from __future__ import annotations

import os

from ..relay.context import DRIVEN_VARIABLE
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_MARKS = {"claude": "CLAUDE_CODE_SESSION_ID", "codex": "CODEX_THREAD_ID", "gemini": "GEMINI_CLI"}


class Session(Value):
    harness: str
    id: str


class _Process(Value):
    name: str = ""
    parent: int = 0
    started: str = ""  # tells it from a later process with the same pid, where the system says


def calling_session(env: Mapping[str, str]) -> Session | None:
    """The agent whose shell runs this command. None in a person's shell, and in a turn command of `drive`."""
    marked = [harness for harness, variable in _MARKS.items() if env.get(variable)]
    if not marked or env.get(DRIVEN_VARIABLE):
        return None
    harness = marked[0] if len(marked) == 1 else _innermost(marked, env)
    if harness == "gemini":
        return Session(harness, gemini_session(_process(os.getsid(0)).parent))
    return Session(harness, env[_MARKS[harness]]) if harness and is_session_id(env[_MARKS[harness]]) else None


def gemini_session(pid: int) -> str:
    """Gemini CLI tells its shell no session ID, so its own process stands for one."""
    return f"gemini-{pid}-{_process(pid).started if os.path.isdir('/proc/self') else ''}"


def is_session_id(text: str) -> bool:
    """It becomes part of a file's name, and an argument of `codex queue`."""
    return (
        len(text) <= 100 and text.isascii() and text[:1].isalnum() and text.replace("-", "").replace("_", "").isalnum()
    )


def _innermost(marked: list[str], env: Mapping[str, str]) -> str | None:
    """A harness started from another's shell has the marks of both. Each runs commands in a session of their own."""
    leader = _process(os.getsid(0))
    name = (_process(leader.parent) if leader.parent else leader).name  # in a sandbox, the leader is process 1
    if name.startswith("codex"):
        found = "codex"
    elif name in ("claude", "bwrap") or str(leader.parent) == env.get("CLAUDE_PID"):
        found = "claude"
    else:
        found = "gemini"  # Node's name varies
    return found if found in marked else None


def _process(pid: int) -> _Process:
    try:
        if not os.path.isdir("/proc/self"):
            import subprocess

            listed = subprocess.run(["ps", "-o", "ppid=", "-o", "comm=", "-p", str(pid)], capture_output=True)
            parent, command = listed.stdout.split(None, 1)
            return _Process(os.path.basename(os.fsdecode(command).strip()), int(parent))
        with open(f"/proc/{pid}/stat", "rb") as file:
            name, _, rest = os.fsdecode(file.read()).partition("(")[2].rpartition(")")
        return _Process(name, int(rest.split()[1]), rest.split()[19])
    except (OSError, ValueError):
        return _Process()
