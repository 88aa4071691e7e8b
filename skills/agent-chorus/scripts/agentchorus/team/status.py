"""The overview of the team: what each lane owns, whether it is running, and what it has reported."""

from __future__ import annotations

import json

from ..store import doorbell, locks
from ..timestamps import format_time
from . import lanes
from .ledger.operations import reads
from .ledger.place import HELPER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction
    from .ledger.place import Lane, Team

_SHOWN_EVENTS = 10


@reads
def status(ledger: Transaction) -> results.Status:
    return {**_overview(ledger), "lanes": _lanes(ledger)}


@reads
def participants(ledger: Transaction) -> results.Participants:
    """As the lanes of `status`, with those that have retired."""
    return {"participants": _lanes(ledger, include_retired=True)}


@reads
def frame(ledger: Transaction, *, provider: str | None = None, since: float = 3600) -> results.Frame:
    """Each lane also gets `events`: how many things it did in the last `since` seconds."""
    lanes.check_provider(provider)
    found, start = _overview(ledger), ledger.now - since
    counts = dict(map(tuple, ledger.rows("SELECT actor, count(*) FROM events WHERE at >= ? GROUP BY actor", start)))
    shown = [lane for lane in _lanes(ledger) if provider in (None, lane["provider"])]
    names = {lane["name"] for lane in shown}
    recent = ledger.rows(
        """SELECT * FROM events WHERE at >= ?1 AND (?2 IS NULL OR actor IN (SELECT name FROM lanes WHERE provider = ?2))
        ORDER BY at DESC, id DESC LIMIT ?3""",
        start,
        provider,
        _SHOWN_EVENTS,
    )
    return {
        **found,
        "lanes": [{**lane, "events": counts.get(lane["name"], 0)} for lane in shown],
        "offers": [offer for offer in found["offers"] if names & {offer["from"], offer["to"]}],
        "queue": [wish for wish in found["queue"] if wish["lane"] in names],
        "events": [_event(row) for row in reversed(recent)],
    }


def frames(team: Team, *, provider: str | None, since: float, interrupt: int | None = None) -> Iterator[results.Frame]:
    with doorbell.Listener(team.bell(HELPER)) as bell:
        yield frame(team, provider=provider, since=since)
        while bell.wait(doorbell.BACKSTOP_SECONDS, interrupt):
            yield frame(team, provider=provider, since=since)


def _lanes(ledger: Transaction, *, include_retired: bool = False) -> list[results.LaneStatus]:
    unread = dict(
        map(tuple, ledger.rows("SELECT recipient, count(*) FROM deliveries WHERE read_at IS NULL GROUP BY 1"))
    )
    stall_after = float(ledger.policy("stall-after"))
    everyone = {
        lane.name: _lane(ledger, lane, stall_after, unread.get(lane.name, 0)) for lane in lanes.everyone(ledger)
    }
    for owner, number in ledger.rows("SELECT owner, number FROM issues WHERE owner IS NOT NULL ORDER BY 1, 2"):
        everyone[owner]["issues"].append(number)
    reported = """SELECT owner, number, (SELECT max(report) FROM issue_reports WHERE issue = number) AS newest
        FROM issues WHERE owner IS NOT NULL AND outcome IS NOT NULL ORDER BY newest, number"""
    for owner, number, report in ledger.rows(reported):
        shown = everyone[owner]["reports"]
        if not shown or shown[-1]["id"] != report:
            shown.append({**_reported(ledger, report), "issues": []})
        shown[-1]["issues"].append(number)
    for lane, key, issue, reason in ledger.rows("SELECT lane, key, issue, reason FROM reservations ORDER BY 1, 2"):
        everyone[lane]["reservations"].append({"key": key, "issue": issue, "reason": reason})
    return [lane for lane in everyone.values() if include_retired or lane["activity"] != "retired"]


def _overview(ledger: Transaction) -> results.Overview:
    offers = ledger.rows("SELECT number, id, sender, recipient FROM issues JOIN offers ON id = offer ORDER BY number")
    return {
        "you": ledger.caller.name,
        "unread": ledger.value(
            "SELECT count(*) FROM deliveries WHERE recipient = ? AND read_at IS NULL", ledger.caller.name
        ),
        "unclaimed": ledger.value("SELECT count(*) FROM issues WHERE state = 'open' AND owner IS NULL"),
        "offers": [
            {"issue": row["number"], "offer_id": row["id"], "from": row["sender"], "to": row["recipient"]}
            for row in offers
        ],
        "queue": [
            {"queue_id": row["id"], "lane": row["lane"], "keys": list(json.loads(row["keys"]))}
            for row in ledger.rows("SELECT id, lane, keys FROM queue ORDER BY id")
        ],
    }


def _lane(ledger: Transaction, lane: Lane, stall_after: float, unread: int) -> results.LaneStatus:
    quiet, activity = max(0.0, ledger.now - lane.active_at), lane.presence(ledger.team)
    return {
        "name": lane.name,
        "provider": lane.provider,
        "branch": lane.branch,
        "worktree": lane.worktree,
        "activity": activity,
        "quiet_seconds": int(quiet),
        "stalled": activity in ("running", "joined") and quiet >= stall_after,
        "issues": [],
        "reservations": [],
        "report": _reported(ledger, lane.report) if lane.report else None,
        "reports": [],
        "wakeable": activity in ("running", "joined") and locks.is_shared(ledger.team.wake_lock(lane.name)),
        "unread": unread,
    }


def _reported(ledger: Transaction, report: int) -> results.ReportSummary:
    [(state, backlog, numbers)] = ledger.rows("SELECT state, backlog, issues FROM reports WHERE id = ?", report)
    verdicts = dict(map(tuple, ledger.rows("SELECT reviewer, verdict FROM reviews WHERE report = ?", report)))
    issues = json.loads(numbers)
    merged = [n for n in issues if ledger.value("SELECT state FROM issues WHERE number = ?", n) == "merged"]
    return {"id": report, "state": state, "issues": issues, "backlog": backlog, "verdicts": verdicts, "merged": merged}


@reads
def export_events(ledger: Transaction, *, since: float | None = None) -> results.Events:
    """All events, or those of the last `since` seconds, oldest first."""
    rows = ledger.rows("SELECT * FROM events WHERE at >= ? ORDER BY id", ledger.now - since if since else 0)
    return {"events": [_event(row) for row in rows]}


def _event(row: Row) -> results.Event:
    about = {"id": row["id"], "ts": format_time(row["at"]), "actor": row["actor"], "event": row["event"]}
    return {"schema": 1, **about, **json.loads(row["details"])}
