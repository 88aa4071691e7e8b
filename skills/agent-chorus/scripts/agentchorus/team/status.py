"""The overview of the team: what each lane owns, whether it is running, what it has reported, and who did what."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from sqlite3 import Row

from ..store import doorbell, locks
from ..store.files import save_output
from ..text import count, duration, format_time, one_line
from .ledger import Result, Transaction, read
from .ledger.place import HELPER, Lane, Team
from .lines import numbers, some
from .operations import Option, consult, looks, prints, reads

_SHOWN_EVENTS = 10
_NO_LANES = "No lanes. Start one with `team run NAME`, or with `team join NAME` in a linked worktree."


@reads()
def status(ledger: Transaction) -> Result:
    return {**_overview(ledger), "lanes": _lanes(ledger)}


@prints(status)
def _status_lines(result: Result) -> Iterator[str]:
    you = result["you"] or "not a lane"
    yield f"YOU: {you}; {result['unread']} unread; {count(result['unclaimed'], 'unclaimed issue')}"
    yield from map(_lane_line, result["lanes"]) if result["lanes"] else [_NO_LANES]
    yield from _pending(result)


@reads()
def participants(ledger: Transaction) -> Result:
    """Those that have retired are listed too."""
    return {"participants": _lanes(ledger, include_retired=True)}


@prints(participants)
def _participants_lines(result: Result) -> Iterator[str]:
    for lane in result["participants"]:
        yield _lane_line(lane)
        yield f"  {one_line(lane['branch'])} in {lane['worktree'] or 'no worktree'}"
    if not result["participants"]:
        yield _NO_LANES


@reads(
    provider=Option("provider", "only this provider's lanes"),
    since=Option("span", "how far back events count (default 1h)", default="1h"),
)
def frame(ledger: Transaction, *, provider: str | None = None, since: float = 3600) -> Result:
    found, start = _overview(ledger), ledger.now - since
    counts = ledger.pairs("SELECT actor, count(*) FROM events WHERE at >= ? GROUP BY actor", start)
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


@prints(frame)
def _table(result: Result) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [
        ("LANE", "PROVIDER", "ACTIVITY", "EVENTS", "UNREAD", "OWNS", "REPORTED (A CLAIM)", "HOLDS")
    ]
    for lane in result["lanes"]:
        holds = some((held["key"] for held in lane["reservations"]), 3)
        cells = (lane["provider"], _activity(lane), lane["events"], lane["unread"], numbers(lane["issues"]))
        rows.append((lane["name"], *(str(cell or "-") for cell in (*cells, _claims(lane), holds))))
    widths = [max(map(len, column)) for column in zip(*rows)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield from _pending(result)
    for event in result["events"]:
        subject = f"#{event['issue']}" if event.get("issue") else ""
        subject += " " + some(event.get("keys") or event.get("recipients") or [event.get("lane", "")], 3)
        yield one_line(f"{event['ts'][11:19]}Z {event['actor']} {event['event']} {subject}")


def changes(team: Team) -> Iterator[None]:
    """Yields at once, after every event, and now and then besides."""
    with doorbell.Listener(team.bell(HELPER)) as bell:
        yield
        while bell.wait(doorbell.BACKSTOP_SECONDS, None):
            yield


def glance(team: Team) -> tuple[list[Result], dict[int, str]]:
    """The lanes of `status`, and the titles of their issues. Unlike a command, this settles no deadline."""
    titles = "SELECT number, title FROM issues WHERE owner IS NOT NULL"
    return read(team, lambda ledger: (_lanes(ledger), ledger.pairs(titles)))


@looks(
    since=Option("span", "only the last 90m, 12h, 7d, ..."), output=Option("text", "write this file instead of stdout")
)
def export_events(team: Team, *, since: float | None = None, output: str = "-") -> Result:
    query = "SELECT * FROM events WHERE at >= ? ORDER BY id"
    rows = consult(team, lambda ledger: ledger.rows(query, ledger.now - since if since else 0))
    events = [_event(row) for row in rows]
    if output == "-":
        return {"events": events}
    path = os.path.join(team.cwd, output)
    save_output(path, "".join(json.dumps(event) + "\n" for event in events))
    return {"output": path, "count": len(events)}


@prints(export_events)
def _exported(result: Result) -> list[str]:
    if "output" in result:
        return [f"Wrote {count(result['count'], 'event')} to {result['output']}"]
    return [json.dumps(event) for event in result["events"]]


def _lanes(ledger: Transaction, *, include_retired: bool = False) -> list[Result]:
    unread = ledger.pairs("SELECT recipient, count(*) FROM deliveries WHERE read_at IS NULL GROUP BY 1")
    everyone = {lane.name: _lane(ledger, lane, unread.get(lane.name, 0)) for lane in ledger.lanes()}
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


def _overview(ledger: Transaction) -> Result:
    me, unread = ledger.actor.name, "SELECT count(*) FROM deliveries WHERE recipient = ? AND read_at IS NULL"
    offers = ledger.rows("SELECT number, id, sender, recipient FROM issues JOIN offers ON id = offer ORDER BY number")
    queue = ledger.rows("SELECT id, lane, keys FROM queue ORDER BY id")
    return {
        "you": me,
        "unread": ledger.value(unread, me),
        "unclaimed": ledger.value("SELECT count(*) FROM issues WHERE state = 'open' AND owner IS NULL"),
        "offers": [{"issue": issue, "offer_id": id, "from": sender, "to": to} for issue, id, sender, to in offers],
        "queue": [{"queue_id": id, "lane": lane, "keys": list(json.loads(keys))} for id, lane, keys in queue],
    }


def _lane(ledger: Transaction, lane: Lane, unread: int) -> Result:
    quiet, activity = max(0.0, ledger.now - lane.active_at), lane.presence(ledger.team)
    return {
        "name": lane.name,
        "provider": lane.provider,
        "branch": lane.branch,
        "worktree": lane.worktree,
        "activity": activity,
        "quiet_seconds": int(quiet),
        "stalled": activity in ("running", "joined") and quiet >= float(ledger.policy("stall-after")),
        "issues": [],
        "reservations": [],
        "report": _reported(ledger, lane.report) if lane.report else None,
        "reports": [],
        "wakeable": activity in ("running", "joined") and locks.is_shared(ledger.team.wake_lock(lane.name)),
        "unread": unread,
    }


def _reported(ledger: Transaction, report: int) -> Result:
    [(state, backlog, numbers)] = ledger.rows("SELECT state, backlog, issues FROM reports WHERE id = ?", report)
    verdicts = ledger.pairs("SELECT reviewer, verdict FROM reviews WHERE report = ?", report)
    issues = json.loads(numbers)
    merged = [n for n in issues if ledger.value("SELECT state FROM issues WHERE number = ?", n) == "merged"]
    return {"id": report, "state": state, "issues": issues, "backlog": backlog, "verdicts": verdicts, "merged": merged}


def _event(row: Row) -> Result:
    about = {"id": row["id"], "ts": format_time(row["at"]), "actor": row["actor"], "event": row["event"]}
    return {"schema": 1, **about, **json.loads(row["details"])}


def _lane_line(lane: Result) -> str:
    facts = [_activity(lane)]
    if lane["issues"]:
        facts.append(f"owns {numbers(lane['issues'])}" + (" (orphaned)" if lane["activity"] == "stopped" else ""))
    if lane["reservations"]:
        facts.append(f"holds {some(held['key'] for held in lane['reservations'])}")
    if claims := _claims(lane):
        facts.append(f"claims {claims}")
    if lane["unread"]:
        facts.append(f"{lane['unread']} unread")
    if lane["activity"] in ("running", "joined"):
        facts.append("can be woken" if lane["wakeable"] else "cannot be woken now")
    provider = f" ({lane['provider']})" if lane["provider"] else ""
    return f"{lane['name']}{provider}: {' | '.join(facts)}"


def _activity(lane: Result) -> str:
    if lane["activity"] in ("stopped", "retired"):
        return str(lane["activity"])
    return f"{lane['activity']}, {'stalled' if lane['stalled'] else 'quiet'} {duration(lane['quiet_seconds'])}"


def _claims(lane: Result) -> str:
    """Its newest report, and then any earlier one that is still the newest of an issue that it owns."""
    if not (newest := lane["report"]):
        return ""
    earlier = [report for report in reversed(lane["reports"]) if report["id"] != newest["id"]]
    return ", ".join(map(_outcome, [newest, *earlier]))


def _outcome(report: Result) -> str:
    notes = [f"report {report['id']}", *(f"{reviewer}: {verdict}" for reviewer, verdict in report["verdicts"].items())]
    if report["backlog"]:
        notes.append(f"backlog {report['backlog']}")
    if report["merged"]:
        notes.append(f"{numbers(report['merged'])} merged")
    return f"{numbers(report['issues'])} {report['state']} ({'; '.join(notes)})".lstrip()


def _pending(result: Result) -> Iterator[str]:
    for offer in result["offers"]:
        yield f"OFFER: #{offer['issue']} from {offer['from']} to {offer['to']}, id {offer['offer_id']}"
    for wish in result["queue"]:
        yield f"QUEUE: place {wish['queue_id']}, {wish['lane']} for {some(wish['keys'])}"
