"""Many discussions at once. One that cannot be read is named, and never hides the others."""

from __future__ import annotations

import os
import re

from ..discussion.coherence import false_ending
from ..discussion.header import Damage
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..store import catalog, transcripts
from ..store.catalog import Location
from ..store.files import list_folder
from ..store.places import Places
from ..store.repositories import own_folders
from ..text import one_line
from ..timestamps import parse_time
from ..value import Value
from .context import Context
from .outcomes import Outcome, Outcomes
from .results import Status
from .state import doorbells, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import TypeVar

    T = TypeVar("T")

_HEAD_BYTES = 8192
_STATUS_AND_UPDATED = re.compile(rb"\nSTATUS: (Open|Closed)\n(?:[A-Z-]+: .*\n)*?UPDATED: ([\w:+-]+)\n")
_TURN = re.compile(rb"\nTURN: (\d+)\n")


class Unreadable(Value):
    id: str | None  # None for a folder, or an index
    path: str
    kind: str  # of the refusal
    cause: str


class Entry(Value):
    location: Location
    repository: str  # its short name
    status: Status
    outcome: Outcome | None

    @property
    def needs_nudge(self) -> bool:
        return any(bell.needs_nudge for bell in self.status.doorbells)


class Listing(Value):
    entries: tuple[Entry, ...]  # open ones first, then the latest to change
    unreadable: tuple[Unreadable, ...]


class Selection(Value):
    closed: bool | None = None  # None: open and closed ones alike
    since: float | None = None  # the earliest time of the last change

    def takes(self, closed: bool, updated: str) -> bool:
        is_recent = self.since is None or (parse_time(updated) or self.since) >= self.since
        return self.closed in (None, closed) and is_recent

    def may_take(self, data: bytes) -> bool:
        fields = _STATUS_AND_UPDATED.search(data, 0, _HEAD_BYTES)
        return not fields or self.takes(fields[1] == b"Closed", fields[2].decode())


EVERYTHING = Selection()


def survey(context: Context, everywhere: bool, selection: Selection = EVERYTHING, *, in_full: bool = False) -> Listing:
    """Unless `in_full`, a status leaves out what no row shows: its protocol's state, and the waiting seats."""
    outcomes = Outcomes()

    def entry(location: Location, transcript: Transcript) -> Entry | None:
        if not selection.takes(transcript.header.closed, transcript.header.updated):
            return None
        if fault := false_ending(transcript):
            raise Damage(fault, location.path)
        status = (status_of if in_full else _glance)(context, location, transcript)
        outcome = outcomes.of(location) if transcript.header.closed else None
        return Entry(location, _repository_name(context.places, location), status, outcome)

    def rank(entry: Entry) -> tuple[bool, float]:
        header = entry.status.state.header
        return header.closed, -(parse_time(header.updated) or 0)

    entries, unreadable = gather(context.places, everywhere, entry, selection.may_take)
    return Listing(tuple(sorted(filter(None, entries), key=rank)), unreadable + unreadable_indexes(outcomes))


def unreadable_indexes(outcomes: Outcomes) -> tuple[Unreadable, ...]:
    named = zip(outcomes.unreadable.items(), outcomes.warnings)
    return tuple(Unreadable(None, path, refusal.kind, one_line(warning)) for (path, refusal), warning in named)


def status_of(context: Context, location: Location, transcript: Transcript) -> Status:
    state = state_of(context, location, transcript)
    return Status(state, doorbells(context, location, state, state.header.agents))


def gather(
    places: Places,
    everywhere: bool,
    examine: Callable[[Location, Transcript], T],
    may_matter: Callable[[bytes], bool] = bool,
) -> tuple[list[T], tuple[Unreadable, ...]]:
    """What `examine` makes of each discussion. It may find damage too, since a turn is only decoded when asked for.

    Parsing costs many times what reading does, so `may_matter` can rule a file out from its bytes. That keeps a large
    store quick without an index, which could go stale.
    """
    results, unreadable, folders = [], [], _repository_folders(places, everywhere)
    for location in _locations(places, folders):
        try:
            data = transcripts.read(location)
            if may_matter(data) or not _looks_whole(data):
                results.append(examine(location, transcripts.parsed(location, data)))
        except Refusal as refusal:
            is_named = location.path in refusal.cause
            cause = refusal.cause if is_named else f"{location.path}: {refusal.cause}"
            unreadable.append(Unreadable(location.id, location.path, refusal.kind, one_line(cause)))
    for folder in _forbidden_folders(places, [folder for _store, folder in folders]):
        unreadable.append(Unreadable(None, folder, "io", one_line(f"cannot read the folder {folder}: no permission")))
    return results, tuple(unreadable)


def locations(places: Places, everywhere: bool) -> Iterator[Location]:
    """This repository's discussions, wherever `find` would look for one; or every repository's."""
    return _locations(places, _repository_folders(places, everywhere))


def _locations(places: Places, folders: list[tuple[str, str]]) -> Iterator[Location]:
    for store, folder in folders:
        yield from catalog.in_repository_folder(store, folder)
    yield from catalog.in_relay_system(places)


def _looks_whole(data: bytes) -> bool:
    """Whether it is plain UTF-8 that ends in the turn that its header names. Others are parsed, to name any damage."""
    turn = _TURN.search(data, 0, _HEAD_BYTES)
    last = data.rfind(b"\n### Turn ")
    return bool(turn and data.startswith(b"\n### Turn %s " % turn[1], last) and data.endswith(b"\n"))


def _repository_name(places: Places, location: Location) -> str:
    if location.in_repository:
        return one_line(os.path.basename(places.checkout))
    return one_line(location.repository_folder.rpartition("--")[0])


def _glance(context: Context, location: Location, transcript: Transcript) -> Status:
    header = transcript.header
    if header.protocol:  # replaying one costs more than all the rest
        transcript = transcript.replace(header=header.replace(protocol=None))
    state = state_of(context, location, transcript)
    state = state.replace(header=state.header.replace(protocol=header.protocol))
    return Status(state, doorbells(context, location, state, [] if header.closed else [header.next]))


def _repository_folders(places: Places, everywhere: bool) -> list[tuple[str, str]]:
    return [
        (store, folder)
        for store in places.stores()
        for folder in (catalog.repository_folders(store) if everywhere else own_folders(places, store))
    ]


def _forbidden_folders(places: Places, repositories: list[str]) -> list[str]:
    """The catalog takes these for empty, which would pass for having no discussions."""
    days = [f"{folder}/{name}" for folder in repositories for name in list_folder(folder)]
    discussions = [f"{folder}/{name}" for folder in days for name in list_folder(folder)]
    tops = [folder for store in places.stores() for folder in (store, f"{store}/repositories")]
    folders = (*tops, *repositories, *days, *discussions)
    return [folder for folder in folders if not os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder)]
