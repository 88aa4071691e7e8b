"""What the hook keeps about an agent's session: small files in the store, the one folder that a sandbox grants.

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

from ..errors import Refusal
from ..store import places
from ..store.files import list_folder, make_folders, open_private, read_bytes, remove, replace_file
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from .sessions import Session

WAKER = "waker"
_BINDING_VERSION = 1
_KEEP_SECONDS = 30 * 24 * 3600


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


def bind(session: Session, discussion_id: str, seat: str, here: places.Places, env: Mapping[str, str]) -> list[str]:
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
