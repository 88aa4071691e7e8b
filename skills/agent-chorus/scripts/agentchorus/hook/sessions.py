"""Which agent this process works for. The agent's shell, its MCP server and its hook all arrive at the same ID."""

from __future__ import annotations

import os
import re

from ..harnesses.marks import MARKS
from ..relay.context import DRIVEN_VARIABLE
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class Session(Value):
    harness: str
    id: str


class _Process(Value):
    """Empty if it has ended, or if the system does not say."""

    name: str = ""
    parent: int = 0
    started: str = ""  # distinguishes it from a later process with the same pid; empty on macOS


def is_agents_shell(env: Mapping[str, str]) -> bool:
    """False in a person's shell, and in a turn command of `drive`."""
    return any(env.get(marks.variable) for marks in MARKS.values()) and not env.get(DRIVEN_VARIABLE)


def calling_session(env: Mapping[str, str]) -> Session | None:
    """The agent whose shell runs this command, if that can be told."""
    if not is_agents_shell(env) or not (name := _innermost(env)):
        return None
    marks = MARKS[name]
    if marks.is_id:
        return _checked(name, env[marks.variable])
    starter = _process(os.getsid(0)).parent
    return _checked(name, _process_id(name, starter)) if starter else None


def calling_process(env: Mapping[str, str]) -> int | None:
    """The pid of the harness whose shell runs this command, if it is running and can be seen from here."""
    # A sandbox on Linux has pids of its own, and ends its commands itself when the harness dies.
    if os.getsid(0) <= 1 or not (name := _innermost(env)):
        return None
    marks = MARKS[name]
    if (given := env.get(marks.pid_variable, "")).isdecimal() and len(given) < 10:
        pid = int(given)
    else:
        pid = _process(os.getsid(0)).parent
        if marks.process and not re.fullmatch(marks.process, _process(pid).name):
            return None
    return pid if pid and is_running(pid) else None


def is_running(pid: int) -> bool:
    if os.path.isdir("/proc/self"):
        return bool(_process(pid).started)
    try:
        os.kill(pid, 0)  # unlike `ps`, this answers in a sandbox
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def tool_session(meta: Mapping[str, object], env: Mapping[str, str]) -> Session | None:
    """The agent that made an MCP call. Its `_meta` comes first: a nested harness has the variables of both."""
    if env.get(DRIVEN_VARIABLE):
        return None
    by_call = [name for name, marks in MARKS.items() if marks.call_key and marks.call_key in meta]
    by_variable = [name for name, marks in MARKS.items() if not marks.call_key and env.get(marks.variable)]
    for name in by_call or by_variable:
        marks = MARKS[name]
        if marks.call_key_is_id:
            return _checked(name, str(meta[marks.call_key]))
        return _checked(name, env.get(marks.variable, "") if marks.is_id else _process_id(name, os.getppid()))
    return None


def hook_session_id(event: Mapping[str, str]) -> str:
    """The session that a stop event is about."""
    for name, marks in MARKS.items():
        if marks.event and marks.event == event.get("hook_event_name"):
            return _process_id(name, os.getppid())
    return event["session_id"]


def hook_harness(session: str, env: Mapping[str, str]) -> str | None:
    """The harness that runs this hook. An inherited variable does not mislead it: that holds another session's ID."""
    if named := next((name for name, marks in MARKS.items() if env.get(marks.variable) == session), None):
        return named
    parent = _process(os.getppid()).name
    return next((name for name, marks in MARKS.items() if marks.process and re.fullmatch(marks.process, parent)), None)


def is_session_id(text: str) -> bool:
    """Whether it is safe as part of a file's name, and as an argument of a harness's wake command."""
    return (
        len(text) <= 100 and text.isascii() and text[:1].isalnum() and text.replace("-", "").replace("_", "").isalnum()
    )


def _checked(harness: str, session_id: str) -> Session | None:
    return Session(harness, session_id) if is_session_id(session_id) else None


def _process_id(harness: str, pid: int) -> str:
    """For a harness that tells its shell no session ID, its own process stands for one."""
    return f"{harness}-{pid}-{_process(pid).started if os.path.isdir('/proc/self') else ''}"


def _innermost(env: Mapping[str, str]) -> str | None:
    """A harness started from another's shell has the marks of both. Each runs commands in a session of their own."""
    marked = [name for name, marks in MARKS.items() if env.get(marks.variable)]
    if len(marked) < 2:
        return next(iter(marked), None)
    leader = _process(os.getsid(0))
    starter = (_process(leader.parent) if leader.parent else leader).name  # in a Linux sandbox, the leader is process 1
    if not starter:  # a macOS sandbox refuses `ps`; it also refuses to start a second sandbox inside itself
        candidates = [name for name, marks in MARKS.items() if env.get(marks.sandbox_variable)]
    else:
        candidates = (
            [name for name, marks in MARKS.items() if marks.process and re.fullmatch(marks.process, starter)]
            or [name for name, marks in MARKS.items() if env.get(marks.pid_variable) == str(leader.parent)]
            or [name for name, marks in MARKS.items() if not marks.process]
        )
    fitting = [name for name in candidates if name in marked]
    return fitting[0] if len(fitting) == 1 else None


def _process(pid: int) -> _Process:
    try:
        if not os.path.isdir("/proc/self"):
            import subprocess

            listed = subprocess.run(["ps", "-o", "ppid=", "-o", "comm=", "-p", str(pid)], capture_output=True)
            parent, command = listed.stdout.split(None, 1)
            return _Process(os.path.basename(os.fsdecode(command).strip()), int(parent))
        with open(f"/proc/{pid}/stat", "rb") as file:
            name, _, rest = os.fsdecode(file.read()).partition("(")[2].rpartition(")")
        fields = rest.split()
        return _Process() if fields[0] == "Z" else _Process(name, int(fields[1]), fields[19])
    except (OSError, ValueError, IndexError):
        return _Process()
