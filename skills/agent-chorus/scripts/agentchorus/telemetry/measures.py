"""Compute a transcript's events: its start, its turns and its close."""

from __future__ import annotations

import re

from ..discussion.header import Header
from ..discussion.transcript import Transcript, Turn
from ..text import line_citations
from .events import digest, event

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .events import Event

_HEADING = r"(?m)^ {0,3}(?:#{1,6} |\*\*)(.{0,80})"
_LIST_ITEM = r"(?m)^ {0,3}(?:[-*+]|\d{1,3}[.)]) +\S"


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
    has_dissent = consensus is not None and not consensus.denies_dissent()
    fields = {
        "close_type": "superseded" if header.superseded_by else "substantive" if consensus else "trivial",
        "decision_bytes": len(consensus.decision.encode()) if consensus else 0,
        "dissent_present": has_dissent,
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
