"""List and search many discussions. One that cannot be read is named, and never hides the others."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ..discussion.forms import decision_of
from ..discussion.header import Damage, Header
from ..discussion.signatures import false_ending, signatures_of
from ..discussion.transcript import Transcript, Turn
from ..errors import Refusal
from ..store import transcripts
from ..store.files import list_folder, read_json, replace_file
from ..store.places import Location, Places
from ..store.transcripts import own_folders
from ..text import clean_line, one_line, parse_time
from ..usage import Usage
from ..value import Value
from . import Context
from .report import Outcomes, RecordedOutcome, Summary, summary_of
from .results import Status, doorbells, state_of, status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

_RECALLED = "recalled.json"
_HEAD_BYTES = 8192
_STATUS_AND_UPDATED = re.compile(rb"\nSTATUS: (Open|Closed)\n(?:[A-Z-]+: .*\n)*?UPDATED: ([\w:+-]+)\n")
_TURN = re.compile(rb"\nTURN: (\d+)\n")

_BEFORE, _AFTER = 50, 110  # characters of an excerpt, around the start of its first word
_MARKUP = "`*"
_JOINERS = "-_\u2010\u2011"
_LOWER_CASE = bytes(range(256)).lower()
_NOT_ALPHANUMERIC = bytes(code for code in range(256) if not bytes([code]).isalnum())


class Unreadable(Value):
    id: str | None  # None for a folder, or an index
    path: str
    kind: str  # of the refusal
    cause: str


class Entry(Value):
    location: Location
    repository: str  # its short name
    status: Status
    outcome: RecordedOutcome | None
    summary: Summary
    cost: Usage  # of all its calls; a build's has those of its reviews

    @property
    def needs_nudge(self) -> bool:
        """A run's seats are programs, which no nudge reaches."""
        return self.summary.result == "open" and any(bell.needs_nudge for bell in self.status.doorbells)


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
        summary = summary_of(location, transcript)
        return Entry(location, _repository_name(context.places, location), status, outcome, summary, _cost(summary))

    def rank(entry: Entry) -> tuple[bool, tuple[float, float]]:
        header = entry.status.state.header
        return not header.closed, recency(entry.location, header.updated)

    entries, unreadable = gather(context.places, everywhere, entry, selection.may_take)
    ranked = sorted(filter(None, entries), key=rank, reverse=True)
    if any(it.summary.kind == "build" for it in ranked):
        runs = [(it.location, it.summary) for it in ranked]
        if selection != EVERYTHING:  # it may have left out a build's reviews
            runs, _ = gather(context.places, everywhere, lambda place, found: (place, summary_of(place, found)))
        ranked = list(_with_reviews(ranked, runs))
    return Listing(tuple(ranked), unreadable + unreadable_indexes(outcomes))


def _cost(summary: Summary) -> Usage:
    return sum(summary.usage.values(), Usage())


def _with_reviews(entries: Sequence[Entry], runs: Sequence[tuple[Location, Summary]]) -> Iterator[Entry]:
    """The entries, with each build's cost raised by that of its reviews among `runs`."""
    reviews: dict[tuple[str, str], Usage] = defaultdict(Usage)
    for location, summary in runs:
        if summary.parent:
            reviews[location.store, summary.parent] += _cost(summary)
    for entry in entries:
        spent = reviews.get((entry.location.store, entry.location.id))
        yield entry.replace(cost=entry.cost + spent) if spent else entry


def recall(context: Context, discussion_id: str) -> None:
    """Make a run the last, as its result has just been given again."""
    with suppress(Refusal, OSError):  # it has been pruned, or the store cannot be written
        runtime = transcripts.find(context.places, discussion_id).runtime
        replace_file(f"{runtime}/{_RECALLED}", [json.dumps({"at": context.clock()}).encode()], durable=False)


def last_id(places: Places) -> str:
    """This repository's discussion that changed last, or was recalled last. A build's own reviews do not count."""
    moments = []
    for location in locations(places, False):
        moments.append((recency(location, transcripts.peek(location.path).get("UPDATED", "")), False, location))
        if isinstance(at := read_json(f"{location.runtime}/{_RECALLED}").get("at"), float):
            moments.append(((at // 1, at), True, location))
    for _, is_recalled, location in sorted(moments, key=lambda moment: moment[0], reverse=True):
        if is_recalled or not read_json(f"{location.runtime}/brief.json").get("parent"):
            return location.id
    remedy = "Start one with `ask`, `review` or `build`. `list --all` has those of other repositories."
    raise Refusal("not-found", "this repository has no run or discussion yet", remedy)


def recency(location: Location, updated: str) -> tuple[float, float]:
    """The header's time is in whole seconds, and the file's is lost when a store is copied, so both are needed."""
    try:
        written = os.stat(location.path).st_mtime
    except OSError:
        written = 0
    return parse_time(updated) or written, written


def unreadable_indexes(outcomes: Outcomes) -> tuple[Unreadable, ...]:
    named = zip(outcomes.unreadable.items(), outcomes.warnings)
    return tuple(Unreadable(None, path, refusal.kind, one_line(warning)) for (path, refusal), warning in named)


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
        yield from transcripts.in_repository_folder(store, folder)
    yield from transcripts.in_relay_system(places)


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
        state = state_of(context, location, transcript.replace(header=header.replace(protocol=None)))
        state = state.replace(header=state.header.replace(protocol=header.protocol))
    else:
        state = state_of(context, location, transcript)
    return Status(state, doorbells(context, location, state, [] if header.closed else [header.next]))


def _repository_folders(places: Places, everywhere: bool) -> list[tuple[str, str]]:
    return [
        (store, folder)
        for store in places.stores()
        for folder in (transcripts.repository_folders(store) if everywhere else own_folders(places, store))
    ]


def _forbidden_folders(places: Places, repositories: list[str]) -> list[str]:
    """A listing takes these for empty, which would pass for having no discussions."""
    days = [f"{folder}/{name}" for folder in repositories for name in list_folder(folder)]
    discussions = [f"{folder}/{name}" for folder in days for name in list_folder(folder)]
    tops = [folder for store in places.stores() for folder in (store, f"{store}/repositories")]
    folders = (*tops, *repositories, *days, *discussions)
    return [folder for folder in folders if not os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder)]


class Query:
    """Terms that must all occur, in any letter case and however their parts are joined: `sha256` finds `SHA-256`."""

    def __init__(self, terms: Sequence[str]) -> None:
        terms = [_flat(term) for term in terms]
        self.patterns = [re.compile(_pattern(term), re.IGNORECASE) for term in terms]
        self._runs = [_letters(run.encode()) for term in terms for run in re.findall(r"[ -~]+", term)]
        self._others = [_spellings(other) for other in set("".join(terms)) if other.isalpha() and not other.isascii()]

    def matches(self, *texts: str) -> bool:
        flat = [_flat(text) for text in texts]
        return all(any(map(pattern.search, flat)) for pattern in self.patterns)

    def may_match(self, data: bytes) -> bool:
        """False only if no text within these bytes matches. It decodes nothing."""
        letters = _letters(data)
        return all(run in letters for run in self._runs) and all(
            any(spelling in data for spelling in spellings) for spellings in self._others
        )


class Match(Value):
    header: Header
    path: str
    turn: Turn
    is_decision: bool
    excerpt: str
    signatures: dict[str, str]  # of a decision
    outcome: RecordedOutcome | None  # of its discussion


class Found(Value):
    matches: tuple[Match, ...]  # decisions first, then the latest turns
    unreadable: tuple[Unreadable, ...]


def search(places: Places, terms: Sequence[str], everywhere: bool) -> Found:
    """The turns that hold every term. The subject counts as part of the first turn."""
    terms = [_flat(clean_line(term, "a search word")) for term in terms]
    if not all(terms):
        raise Refusal("invalid", "a search word is nothing but Markdown's marks", "Search for the words themselves.")
    query, outcomes = Query(terms), Outcomes()

    def matches_in(location: Location, transcript: Transcript) -> list[Match]:
        header, matches, outcome = transcript.header, [], None
        if header.closed:
            header = header.replace(superseded_by=transcripts.successor_of(location, header))
            outcome = outcomes.of(location)
        for turn in transcript.turns():
            texts = [turn.body, *([header.subject] if turn.number == 1 else [])]
            if query.matches(*texts):
                consensus = decision_of(transcript) if turn.number == header.turn else None
                # The form's headings say nothing, so a decision is quoted from its sections where they will do.
                sources = [*vars(consensus).values(), *texts] if consensus else texts
                excerpt = _excerpt(sources, query.patterns[0])
                signatures = signatures_of(transcript) if consensus else None
                positions = signatures.positions if signatures else {}
                matches.append(Match(header, location.path, turn, bool(consensus), excerpt, positions, outcome))
        return matches

    def rank(match: Match) -> tuple[bool, float, int]:
        return match.is_decision, parse_time(match.turn.timestamp) or 0, match.turn.number

    groups, unreadable = gather(places, everywhere, matches_in, query.may_match)
    unreadable += unreadable_indexes(outcomes)
    return Found(tuple(sorted((match for group in groups for match in group), key=rank, reverse=True)), unreadable)


def _flat(text: str) -> str:
    """So that a phrase is found across a line break or in code marks, and an accent however it was composed."""
    return unicodedata.normalize("NFC", one_line(re.sub(f"[{_MARKUP}]", "", text)))


def _pattern(term: str) -> str:
    """A joiner between two letters, or a letter and a digit, is optional. Between digits it is not: 1-2 is not 12."""
    letter = r"[^\W\d_]"
    term = re.sub(rf"(?<={letter})[{_JOINERS}](?=[^\W_])|(?<=\d)[{_JOINERS}](?={letter})", "", term)
    pieces = []
    for character, following in zip(term, f"{term[1:]} "):
        pieces.append(re.escape(character))
        if character.isalnum() and following.isalnum() and not (character.isdigit() and following.isdigit()):
            pieces.append(f"[{_JOINERS} ]?" if character.isdigit() or following.isdigit() else f"[{_JOINERS}]?")
    return "".join(pieces)


def _letters(data: bytes) -> bytes:
    """Only the ASCII letters, in lower case, and the digits."""
    return data.translate(_LOWER_CASE, _NOT_ALPHANUMERIC)


def _spellings(letter: str) -> set[bytes]:
    cases = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
    return {unicodedata.normalize(form, case).encode() for case in cases for form in ("NFC", "NFD")}


def _excerpt(sources: Sequence[str], pattern: re.Pattern[str]) -> str:
    hit = next(filter(None, map(pattern.search, map(_flat, sources))))
    text, start, end = hit.string, max(0, hit.start() - _BEFORE), max(hit.end(), hit.start() + _AFTER)
    if start:  # cut between words, where there are any
        start = text.find(" ", start, hit.start()) + 1 or start
    if end < len(text):
        end = max(text.rfind(" ", hit.end(), end), 0) or end
    return ("… " if start else "") + text[start:end] + (" …" if end < len(text) else "")
