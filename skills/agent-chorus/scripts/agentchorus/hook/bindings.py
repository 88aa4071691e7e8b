"""Binding a seat to the agent that took it, so that the agent's hook can find the seat."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from ..store.places import Places
from ..value import Value
from .notes import Notes, usual_store
from .sessions import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

_VERSION = 1


class Binding(Value):
    id: str
    seat: str
    harness: str
    root: str
    store: str  # the discussion's, which need not be the one that holds the binding

    @property
    def name(self) -> str:
        return f"seat.{self.id}.{self.seat}"


def bind(session: Session, discussion_id: str, seat: str, places: Places, env: Mapping[str, str]) -> bool:
    """`places.store` is the discussion's. The seat is the latest session's to take it. False if nowhere is writable."""
    binding = Binding(discussion_id, seat, session.harness, places.root, places.store)
    content = {"version": _VERSION, "harness": binding.harness, "root": binding.root, "store": binding.store}
    # The hook sees no --store, but always looks in the configured one.
    for store in filter(None, (usual_store(places.config_file, env), places.store)):
        with suppress(OSError):
            notes = Notes(store, session.id)
            notes.write(binding.name, json.dumps(content).encode() + b"\n")
            notes.take_over(binding.name)
            notes.sweep()
            return True
    return False


def bindings_in(notes: Notes) -> Iterator[Binding]:
    for name in notes.names():
        if found := re.fullmatch(r"seat\.([0-9]{6})\.(agent[1-9][0-9]?)", name):
            with suppress(ValueError, KeyError, TypeError):
                content = json.loads(notes.read(name))
                if content["version"] == _VERSION:
                    yield Binding(found[1], found[2], *(str(content[key]) for key in ("harness", "root", "store")))
