"""The decision log: mail that was marked as a decision, and what this repository's discussions settled."""

from __future__ import annotations

from ..discussion.forms import decision_of
from ..errors import Refusal
from ..store import catalog, repositories, transcripts
from ..timestamps import format_time
from .delivery import excerpt
from .mail import mentions
from .operations import consult

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Result, Transaction
    from .place import Team


def listing(team: Team, *, query: str = "", limit: int | None = None, full: bool = False) -> Result:
    """Those that hold every word of the query, oldest first. Past `limit`, the oldest are left out."""
    found, warnings = consult(team, _from_mail), []
    in_store = catalog.in_repository_folder(team.places.store, repositories.identify(team.places).folder)
    for location in (*in_store, *catalog.in_relay_system(team.places)):
        try:
            found += _from_discussion(location)
        except Refusal as refusal:
            warnings.append(f"discussion #{location.id} was passed over: {refusal.cause}")
    matching = sorted(
        (entry for entry in found if mentions(f"{entry['subject'] or ''} {entry['body']}", query)),
        key=lambda entry: entry["ts"],
    )
    shown = [{**entry, **excerpt("body", entry["body"], full)} for entry in matching[-(limit or 0) :]]
    return {"decisions": shown, "left_out": len(matching) - len(shown), "warnings": warnings}


def find_discussion(team: Team, discussion_id: str) -> Result:
    """What an offer keeps of the discussion behind it."""
    transcript = transcripts.load(catalog.find(team.places, discussion_id))
    consensus = decision_of(transcript)
    decision = excerpt("decision", consensus.decision if consensus else None, full=False)
    return {"id": transcript.header.id, "subject": transcript.header.subject, **decision}


def _from_mail(ledger: Transaction) -> list[Result]:
    return [
        {"source": "mail", "id": id, "author": sender, "subject": None, "ts": format_time(at), "body": body}
        for id, sender, at, body in ledger.rows("SELECT id, sender, at, body FROM messages WHERE decision ORDER BY id")
    ]


def _from_discussion(location: catalog.Location) -> list[Result]:
    if catalog.peek(location.path).get("STATUS", "").lower() == "open":
        return []
    transcript = transcripts.load(location)
    header, consensus = transcript.header, decision_of(transcript)
    if consensus is None:
        return []
    about = {"id": header.id, "author": transcript.turn(header.turn).author, "subject": header.subject}
    return [{"source": "discussion", **about, "ts": header.updated, "body": consensus.decision}]
