"""The stop hook, which makes sure that an agent hears its turn, or its lane's mail, without a watch of its own.

1. When an agent takes a seat, this file works out which of its harness's sessions it is, and binds the seat to that
   session. The agent's shell, its MCP server and its hook all arrive at the same ID.
2. When the agent stops, its harness runs `hook`. `stop` reads the event and looks up the session's seats and its lane.
   `nudges` says whether a seat holds the turn, and `mailbox` whether the lane has mail. If so, the agent is sent back
   with a nudge, which is a fixed text.
3. A harness that can be woken also runs `hook --wake` in the background. `waking` waits until a nudge falls due, and
   delivers it in that harness's way.

Both hooks record each nudge, so that an agent is sent back once and woken once for each occasion. Most agents that
stop hold nothing, so `stop` loads `nudges` only for a seat, and `mailbox` only in a lane.

A session's notes are small files in the store:

    STORE/runtime/sessions/SESSION.seat.123456.agent2         the session holds this seat: a `Binding`
                           SESSION.seat.123456.agent2.4.sent  it was sent back for Turn 4; `.woken` is the same
                           SESSION.lane.HASH.sent             it was told of a lane's message or offer; see `mailbox`
                           SESSION.waker                      which waiting hook is the newest

Any sandboxed agent can write here, so nothing read here is ever said to an agent or run.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Mapping

from ..errors import Refusal
from ..harnesses.marks import MARKS, marked_harnesses
from ..relay import DRIVEN_VARIABLE
from ..store import places
from ..store.files import list_folder, make_folders, open_private, read_bytes, remove, replace_file
from ..value import Value

WAKER = "waker"
_BINDING_VERSION = 1
_KEEP_SECONDS = 30 * 24 * 3600


class HarnessSession(Value):
    harness: str
    id: str


class _Process(Value):
    """Empty if it has ended, or if the system does not say."""

    name: str = ""
    parent: int = 0
    started: str = ""  # distinguishes it from a later process with the same pid; empty on macOS


def is_agents_shell(env: Mapping[str, str]) -> bool:
    """False in a person's shell, and in a turn command of `drive`."""
    return bool(marked_harnesses(env)) and not env.get(DRIVEN_VARIABLE)


def calling_session(env: Mapping[str, str]) -> HarnessSession | None:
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


def tool_session(meta: Mapping[str, object], env: Mapping[str, str]) -> HarnessSession | None:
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
    return next(iter(_run_as(_process(os.getppid()).name)), None)


def is_session_id(text: str) -> bool:
    """Whether it is safe as part of a file's name, and as an argument of a harness's wake command."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", text))


def _checked(harness: str, session_id: str) -> HarnessSession | None:
    return HarnessSession(harness, session_id) if is_session_id(session_id) else None


def _process_id(harness: str, pid: int) -> str:
    """For a harness that tells its shell no session ID, its own process stands for one."""
    return f"{harness}-{pid}-{_process(pid).started if os.path.isdir('/proc/self') else ''}"


def _innermost(env: Mapping[str, str]) -> str | None:
    """A harness started from another's shell has the marks of both. Each runs commands in a session of their own."""
    marked = marked_harnesses(env)
    if len(marked) < 2:
        return next(iter(marked), None)
    leader = _process(os.getsid(0))
    starter = (_process(leader.parent) if leader.parent else leader).name  # in a Linux sandbox, the leader is process 1
    if not starter:  # a macOS sandbox refuses `ps`; it also refuses to start a second sandbox inside itself
        candidates = [name for name, marks in MARKS.items() if env.get(marks.sandbox_variable)]
    else:
        candidates = (
            _run_as(starter)
            or [name for name, marks in MARKS.items() if env.get(marks.pid_variable) == str(leader.parent)]
            or [name for name, marks in MARKS.items() if not marks.process]
        )
    fitting = [name for name in candidates if name in marked]
    return fitting[0] if len(fitting) == 1 else None


def _run_as(process_name: str) -> list[str]:
    """The harnesses whose process may have this name."""
    return [name for name, marks in MARKS.items() if marks.process and re.fullmatch(marks.process, process_name)]


def _process(pid: int) -> _Process:
    try:
        if not os.path.isdir("/proc/self"):
            from ..process import capture

            listed = capture(["ps", "-o", "ppid=", "-o", "comm=", "-p", str(pid)], timeout=30)
            parent, command = listed.stdout.split(None, 1)
            return _Process(os.path.basename(command.strip()), int(parent))
        with open(f"/proc/{pid}/stat", "rb") as file:
            name, _, rest = os.fsdecode(file.read()).partition("(")[2].rpartition(")")
        fields = rest.split()
        return _Process() if fields[0] == "Z" else _Process(name, int(fields[1]), fields[19])
    except (OSError, ValueError, IndexError):
        return _Process()


class Nudge(Value):
    key: str  # names the occasion, for which the agent is woken once and sent back once
    text: str  # may arrive as the user's own words, so it holds no subject and nothing that a peer wrote


class Notes(Value):
    store: str
    session: str

    @property
    def folder(self) -> str:
        return f"{self.store}/runtime/sessions"

    def names(self) -> list[str]:
        prefix = f"{self.session}."
        return sorted(name.removeprefix(prefix) for name in list_folder(self.folder) if name.startswith(prefix))

    def has(self, name: str) -> bool:
        return os.path.lexists(self._path(name))

    def read(self, name: str) -> bytes:
        try:
            return read_bytes(self._path(name), 1 << 16)
        except OSError:
            return b""

    def write(self, name: str, content: bytes) -> None:
        replace_file(self._new_path(name), [content], durable=False)

    def claim(self, name: str) -> bool:
        """True for one caller only. False for all where it cannot be recorded, so that no nudge repeats for ever."""
        try:
            with open(self._new_path(name), "xb", opener=open_private):
                return True
        except OSError:
            return False

    def forget(self, name: str) -> None:
        """This note, and those whose names continue it."""
        for other in self.names():
            if f"{other}.".startswith(f"{name}."):
                remove(self._checked_path(other))

    def take_over(self, name: str) -> bool:
        """Remove every other session's note of this name, and return whether there was one."""
        was_held = False
        for file in list_folder(self.folder):
            session, _, other = file.partition(".")
            if session != self.session and f"{other}.".startswith(f"{name}."):
                was_held |= remove(Notes(self.store, session)._checked_path(other)) and other == name
        return was_held

    def sweep(self) -> None:
        """Remove every session's notes that are a month old."""
        for file in list_folder(self.folder):
            session, _, other = file.partition(".")
            if _age(path := Notes(self.store, session)._checked_path(other)) > _KEEP_SECONDS:
                remove(path)

    def _path(self, name: str) -> str:
        return f"{self.folder}/{self.session}.{name}"

    def _new_path(self, name: str) -> str:
        path = self._checked_path(name)
        make_folders(self.folder)
        return path

    def _checked_path(self, name: str) -> str:
        # The hook runs outside the sandbox, where a planted link would have it write or remove files elsewhere.
        if os.path.islink(self.folder) or os.path.islink(os.path.dirname(self.folder)):
            raise NotADirectoryError(0, "It is a link", self.folder)
        return self._path(name)


class Binding(Value):
    id: str
    seat: str
    harness: str
    root: str
    store: str  # the discussion's, which need not be the one that holds the binding

    @property
    def name(self) -> str:
        return f"seat.{self.id}.{self.seat}"


def bind(
    session: HarnessSession, discussion_id: str, seat: str, here: places.Places, env: Mapping[str, str]
) -> list[str]:
    """Bind the seat to this session and no other, and return any warning. `here.store` is the discussion's."""
    binding = Binding(discussion_id, seat, session.harness, here.root, here.store)
    content = {"version": _BINDING_VERSION, "harness": binding.harness, "root": binding.root, "store": binding.store}
    taken = (
        f"you took {seat} from another agent's session, which will no longer be woken for it. "
        "If that was not an earlier session of yours, tell the operator before you write"
    )
    # The hook sees no --store, but always looks in the configured one.
    for store in filter(None, (usual_store(here.config_file, env), here.store)):
        try:
            notes = Notes(store, session.id)
            notes.write(binding.name, json.dumps(content).encode() + b"\n")
            notes.sweep()
            return [taken] if notes.take_over(binding.name) else []
        except OSError:
            continue
    return [f"no hook will wake you for your turn: cannot write to {here.store}"]


def bindings_in(notes: Notes) -> Iterator[Binding]:
    for name in notes.names():
        if found := re.fullmatch(r"seat\.([0-9]{6})\.(agent[1-9][0-9]?)", name):
            try:
                content = json.loads(notes.read(name))
                if content["version"] == _BINDING_VERSION:
                    yield Binding(found[1], found[2], *(str(content[key]) for key in ("harness", "root", "store")))
            except (ValueError, KeyError, TypeError):
                continue


def find_notes(session: str, env: Mapping[str, str], cwd: str) -> list[Notes]:
    """In every store that the session's commands may have used. Most sessions have none."""
    config, tree = places.config_file(env, cwd), places.find_work_tree(cwd)
    here = places.Places(cwd, tree, cwd, "", store_is_pinned=False, config_file=config)
    pinned = env.get("AGENT2AGENT_HOME")
    stores = [usual_store(config, env), pinned and places.absolute(pinned, env, cwd)]
    candidates = (Notes(store, session) for store in dict.fromkeys([*stores, *here.other_stores()]) if store)
    return [notes for notes in candidates if set(notes.names()) - {WAKER}]


def usual_store(config_file: str, env: Mapping[str, str]) -> str | None:
    """The configured one. A broken config file is for the commands that need it to report."""
    try:
        return places.configured_store(config_file, env)
    except Refusal:
        return None


def _age(path: str) -> float:
    try:
        return time.time() - os.lstat(path).st_mtime
    except OSError:
        return 0.0
