"""Opt-in counts and times, kept in the store and sent nowhere. `Context.recorder` is the way in.

The `Recorder` computes events from a transcript, passes each through the allow-list of `events` into the discussion's
JSON lines, and adds starts and closes to the store's SQLite `index`. `audit` searches both for leaks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from ..discussion.header import Header
from ..discussion.transcript import Transcript, Turn
from ..store.places import Location
from ..text import line_citations
from . import events
from .events import Event, digest, event

_HEADING = r"(?m)^ {0,3}(?:#{1,6} |\*\*)(.{0,80})"
_LIST_ITEM = r"(?m)^ {0,3}(?:[-*+]|\d{1,3}[.)]) +\S"


class Recorder:
    """Call each method after the work that it records is done.

    None raises, even in a Python without SQLite: a turn that was written must not look as if it failed.
    """

    def __init__(self, location: Location, now: Callable[[], str]) -> None:
        self._location, self._now = location, now

    def started(self, transcript: Transcript) -> None:
        with suppress(Exception):
            first = [opening(transcript.header, self._location.store), *turns_from(transcript, 1)]
            self._append(first)
            self._index(first)

    def turn_written(self, transcript: Transcript, number: int) -> None:
        with suppress(Exception):
            written = list(turns_from(transcript, number))
            if not transcript.header.closed:
                self._append(written)
                return
            close = closing(transcript)
            self._append([*written, close])
            self._index([opening(transcript.header, self._location.store), close])
            if close["close_type"] == "substantive":
                events.write_report(self._location.runtime, close)

    def joined(self, seat: str, decision: str, model: str | None) -> None:
        self.record("seat_joined", {"agent": seat, "decision": decision, "model": model and events.model_label(model)})

    def watched(self, seat: str, decision: str) -> None:
        with suppress(Exception):
            timeouts = 0
            for earlier in events.read(self._location.runtime, only="watch_transition"):
                if earlier["agent"] == seat:
                    timeouts = timeouts + 1 if earlier["transition"] == "timeout" else 0
            self.record("watch_transition", {"agent": seat, "transition": decision, "rearm_count": timeouts})

    def record(self, name: str, fields: Mapping[str, object]) -> None:
        self._append([event(name, self._now(), fields)])

    def _append(self, new: list[Event]) -> None:
        with suppress(Exception):
            events.append(self._location.runtime, new)

    def _index(self, new: list[Event]) -> None:
        """Only a start and a close are indexed. They wait for no lock: `telemetry aggregate` adds what is missed."""
        with suppress(Exception):
            from . import index

            index.merge(self._location.store, {self._location.id: index.row_from(new)}, timeout=0)


def opening(header: Header, store: str) -> Event:
    fields = {
        "agents": len(header.agents),
        "timed_watch": header.timed_watch,
        "store": digest(store),
        "created_at": header.created,
        "subject_sha256": digest(header.subject),
        "supersedes": header.supersedes,
    }
    return event("discussion_started", header.created, fields)


def turns_from(transcript: Transcript, number: int) -> Iterator[Event]:
    """The events of one write: turn `number`, and any steps that a protocol added to it."""
    for turn in transcript.turns(after=number - 1):
        yield _turn(turn)
        if turn.record.kind == "extension":
            yield _extension(transcript.header, turn)
        elif turn.record.kind == "invite":
            yield _invite(transcript.header, turn)


def closing(transcript: Transcript) -> Event:
    from ..discussion.forms import decision_of

    header, consensus = transcript.header, decision_of(transcript)
    close_type = "substantive" if consensus else "trivial"
    fields = {
        "close_type": "superseded" if header.superseded_by else close_type,
        "decision_bytes": len(consensus.decision.encode()) if consensus else 0,
        "dissent_present": consensus is not None and not consensus.denies_dissent(),
        "falsifier_count": _items(consensus.dissent) if consensus else 0,
        "recommended_actions_count": _items(consensus.next_actions) if consensus else 0,
        "turn_count": header.turn,
        "superseded_by": header.superseded_by,
    }
    return event("close_written", header.updated, fields)


def _turn(turn: Turn) -> Event:
    citations = line_citations(turn.body)
    headings = " ".join(re.findall(_HEADING, turn.body)).lower()
    fields = {
        "turn": turn.number,
        "agent": turn.author,
        "next_agent": turn.record.next,
        "message_bytes": len(turn.body.encode()),
        "line_count": turn.body.count("\n") + 1 if turn.body else 0,
        "citation_count": len(citations),
        "unique_citation_count": len(set(citations)),
        "contains_falsifier_section": "falsifier" in headings,
        "contains_dissent_section": "dissent" in headings,
    }
    return event("turn_written", turn.timestamp, fields)


def _extension(header: Header, turn: Turn) -> Event:
    asked = turn.body.partition("### New Question\n\n")[2]
    question, _, done_condition = asked.rpartition("\n\n### Updated Done Condition\n\n")
    fields = {
        "extension_number": header.extensions,
        "question_bytes": len(question.encode()),
        "done_condition_bytes": len(done_condition.encode()),
    }
    return event("extension_added", turn.timestamp, fields)


def _invite(header: Header, turn: Turn) -> Event:
    added = header.agents[-1]
    fields = {
        "old_agents": len(header.agents) - 1,
        "new_agents": len(header.agents),
        "agent_added": added,
        "reason_bytes": len(turn.body.partition(f"{added}.\n\n")[2].encode()),
    }
    return event("roster_widened", turn.timestamp, fields)


def _items(section: str) -> int:
    """A section's list items, or one if it is prose. One that says "None" is not an item."""
    starts = [match.end() - 1 for match in re.finditer(_LIST_ITEM, section)] or [0]
    return sum(not re.match(r"(?i)\W{0,4}none\b", section[start : start + 10]) for start in starts)
