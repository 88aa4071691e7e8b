"""Which agent this process works for. The agent's shell, its MCP server and its hook all arrive at the same ID."""

from __future__ import annotations

import os
import re

from ..harnesses.registry import HARNESSES
from ..relay.context import DRIVEN_VARIABLE
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..harnesses.harness import Marks


class Session(Value):
    harness: str
    id: str


class _Process(Value):
    name: str = ""
    parent: int = 0
    started: str = ""  # distinguishes it from a later process with the same pid; empty where the system does not say


def calling_session(env: Mapping[str, str]) -> Session | None:
    """The agent whose shell runs this command. None in a person's shell, and in a turn command of `drive`."""
    marked = [name for name, marks in _marks().items() if env.get(marks.variable)]
    if not marked or env.get(DRIVEN_VARIABLE):
        return None
    name = marked[0] if len(marked) == 1 else _innermost(marked, env)
    if name is None:
        return None
    marks = _marks()[name]
    return _checked(name, env[marks.variable] if marks.is_id else _process_id(name, _process(os.getsid(0)).parent))


def tool_session(meta: Mapping[str, object], env: Mapping[str, str]) -> Session | None:
    """The agent that made an MCP call. Its `_meta` comes first: a nested harness has the variables of both."""
    if env.get(DRIVEN_VARIABLE):
        return None
    every = _marks()
    by_call = [name for name, marks in every.items() if marks.call_key and marks.call_key in meta]
    by_variable = [name for name, marks in every.items() if not marks.call_key and env.get(marks.variable)]
    for name in by_call or by_variable:
        marks = every[name]
        if marks.call_key_is_id:
            return _checked(name, str(meta[marks.call_key]))
        return _checked(name, env.get(marks.variable, "") if marks.is_id else _process_id(name, os.getppid()))
    return None


def hook_session_id(event: Mapping[str, str]) -> str:
    """The session that a stop event is about."""
    for harness in HARNESSES.values():
        marks, hook = harness.marks, harness.hook
        if marks and hook and not marks.is_id and event.get("hook_event_name") == hook.at.keys[-1]:
            return _process_id(harness.name, os.getppid())
    return event["session_id"]


def is_session_id(text: str) -> bool:
    """Whether it is safe as part of a file's name, and as an argument of a harness's wake command."""
    return (
        len(text) <= 100 and text.isascii() and text[:1].isalnum() and text.replace("-", "").replace("_", "").isalnum()
    )


def _marks() -> dict[str, Marks]:
    return {name: harness.marks for name, harness in HARNESSES.items() if harness.marks}


def _checked(harness: str, session_id: str) -> Session | None:
    return Session(harness, session_id) if is_session_id(session_id) else None


def _process_id(harness: str, pid: int) -> str:
    """For a harness that tells its shell no session ID, its own process stands for one."""
    return f"{harness}-{pid}-{_process(pid).started if os.path.isdir('/proc/self') else ''}"


def _innermost(marked: list[str], env: Mapping[str, str]) -> str | None:
    """A harness started from another's shell has the marks of both. Each runs commands in a session of their own."""
    every, leader = _marks(), _process(os.getsid(0))
    starter = (_process(leader.parent) if leader.parent else leader).name  # in a sandbox, the leader is process 1
    candidates = (
        [name for name, marks in every.items() if marks.process and re.fullmatch(marks.process, starter)]
        or [name for name, marks in every.items() if env.get(marks.pid_variable) == str(leader.parent)]
        or [name for name, marks in every.items() if not marks.process]
    )
    return next((name for name in candidates if name in marked), None)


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
