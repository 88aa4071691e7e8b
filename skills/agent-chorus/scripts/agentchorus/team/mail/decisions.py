"""The decision log: mail that was marked as a decision, and what this repository's discussions settled."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ...discussion.forms import decision_of
from ...discussion.signatures import signatures_of
from ...discussion.transcript import Transcript
from ...relay.listing import Query, gather
from ...relay.report import Outcomes
from ...store import places, transcripts
from ...text import format_time, one_line
from ..ledger import Result, Transaction
from ..ledger.place import Team
from ..lines import excerpt, inline, quoted, standing
from ..operations import FULL, LIMIT, Option, consult, looks, prints

_NO_STANDING: Result = {"signatures": {}, "protocol_outcome": None, "superseded_by": None, "outcome": None}


@looks(query=Option("words", "only those that contain every word", word="Q"), limit=LIMIT, full=FULL)
def listing(team: Team, *, query: str = "", limit: int | None = None, full: bool = False) -> Result:
    """Past the limit, the oldest are left out."""
    words = Query(query.split())
    outcomes, warnings = Outcomes(), []
    settled, unreadable = gather(team.places, False, partial(_from_discussion, outcomes), words.may_match)
    found = [*consult(team, _from_mail), *filter(None, settled)]
    for item in unreadable:
        what = f"discussion #{item.id}" if item.id else "a folder"
        warnings.append(f"{what} was passed over: {item.cause}")
    matching = sorted(
        (entry for entry in found if words.matches(entry["subject"] or "", entry["body"])),
        key=lambda entry: entry["ts"],
    )
    shown = [{**entry, **excerpt("body", entry["body"], full)} for entry in matching[-(limit or 0) :]]
    return {"decisions": shown, "left_out": len(matching) - len(shown), "warnings": warnings + outcomes.warnings}


@prints(listing)
def _listed(result: Result) -> Iterator[str]:
    if result["left_out"]:
        yield f"({result['left_out']} older; narrow the search, or raise --limit)"
    for entry in result["decisions"]:
        about = f"by {entry['author']}" if entry["source"] == "mail" else f"on {inline(entry['subject'] or '')}"
        yield f"DECIDED: {entry['source']} {entry['id']}, {one_line(entry['ts'][:10])}, {about}"
        yield from standing(entry)
        yield from quoted(entry, "body", "decision list")
    if not result["decisions"]:
        yield "No decisions found."


def find_discussion(team: Team, discussion_id: str) -> Result:
    """What an issue or an offer keeps of the discussion behind it."""
    location = transcripts.find(team.places, discussion_id)
    transcript = transcripts.load(location)
    header, entry = transcript.header, _from_discussion(Outcomes(), location, transcript)
    entry = entry or {**_NO_STANDING, "body": None, "superseded_by": header.superseded_by}
    stands = {key: entry[key] for key in _NO_STANDING}
    return {"id": header.id, "subject": header.subject, **excerpt("decision", entry["body"], full=False), **stands}


def _from_mail(ledger: Transaction) -> list[Result]:
    return [
        {**_NO_STANDING, "source": "mail", "id": id, "author": by, "subject": None, "ts": format_time(at), "body": body}
        for id, by, at, body in ledger.rows("SELECT id, sender, at, body FROM messages WHERE decision ORDER BY id")
    ]


def _from_discussion(outcomes: Outcomes, location: places.Location, transcript: Transcript) -> Result | None:
    header, consensus = transcript.header, decision_of(transcript)
    if consensus is None:
        return None
    last, signatures, outcome = transcript.turn(header.turn), signatures_of(transcript), outcomes.of(location)
    body = f"{consensus.preface}\n\n{consensus.decision}".strip()  # what stands above a decision may be its condition
    return {
        "source": "discussion",
        "id": header.id,
        "author": last.author,
        "subject": header.subject,
        "ts": header.updated,
        "body": body,
        "signatures": signatures.positions if signatures else {},
        "protocol_outcome": last.record.outcome or None,
        "superseded_by": transcripts.successor_of(location, header),
        "outcome": {"result": outcome.result, "note": outcome.note} if outcome else None,
    }
