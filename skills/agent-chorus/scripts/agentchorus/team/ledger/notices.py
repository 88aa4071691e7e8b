"""Mail from the team itself: notices of what has happened, and of deadlines that have passed.

No daemon watches a deadline: the next command or wait settles it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from sqlite3 import Row

from ...text import count, duration
from ..lines import numbers
from . import Result, Transaction
from .place import HELPER, OPERATOR


def deliver(
    ledger: Transaction,
    sender: str,
    recipients: Iterable[str],
    body: str,
    *,
    thread: str | None = None,
    reply_to: int | None = None,
    ack_by: float | None = None,
    decision: bool = False,
) -> int:
    marks = {"thread": thread, "reply_to": reply_to, "ack_by": ack_by, "decision": decision}
    message = ledger.insert("messages", sender=sender, at=ledger.now, body=body, **marks)
    for recipient in recipients:
        ledger.insert("deliveries", message=message, recipient=recipient, due=ack_by)
        ledger.bells.add(recipient)
    return message


def notify(ledger: Transaction, recipient: str, notice: str) -> None:
    """A notice speaks with the helper's voice, so it names a peer's words and never repeats them."""
    if recipient != ledger.actor.name:
        deliver(ledger, HELPER, [recipient], notice)


def absence_warnings(ledger: Transaction, recipients: list[str]) -> list[str]:
    """For whoever writes to lanes that are not running."""
    return [
        f"{name} is not running, so it will see this only after the operator runs `team run {name}`"
        for name in recipients
        if (lane := ledger.find_lane("name", name)) and lane.presence(ledger.team) == "stopped"
    ]


def reported_ready(ledger: Transaction, report: Result) -> None:
    author, number = report["lane"], report["id"]
    commit = f" at commit {report['head'][:12]}" if report["head"] else ""
    notice = f"{author} reports {numbers(report['issues']) or 'its work'} ready{commit}: `team report show {number}`."
    if ledger.policy("require-review") == "on":
        notice += " It needs one review before it can be merged."
    peers = [lane.name for lane in ledger.active_lanes() if lane.name != author]
    deliver(ledger, HELPER, [OPERATOR, *peers], notice)


def issue_ended(ledger: Transaction, number: int, ending: str) -> None:
    """To the owners of the open issues that come after it. `ending` is `merged` or `closed`."""
    followers = "SELECT number, owner, after FROM issues WHERE owner IS NOT NULL AND state = 'open' AND instr(after, ?)"
    for follower, owner, after in ledger.rows(followers, str(number)):
        if number in (earlier := json.loads(after)):
            left = [n for n in earlier if ledger.value("SELECT state FROM issues WHERE number = ?", n) == "open"]
            rest = f"still waits for {numbers(left)}" if left else "waits for nothing else"
            deliver(ledger, HELPER, [owner], f"Issue {number} is {ending}. Your issue {follower} {rest}.")


_CANNOT_ACT = {"stopped": "is not running", "retired": "has retired"}


def any_deadline_due(ledger: Transaction) -> bool:
    return bool(_failed_requests(ledger) or _stalled(ledger))


def settle_deadlines(ledger: Transaction) -> None:
    for message, reasons in _failed_requests(ledger).items():
        _return_request(ledger, message, reasons)
    for lane in _stalled(ledger):
        _suggest_sharing(ledger, lane)


def _failed_requests(ledger: Transaction) -> dict[int, list[str]]:
    """The requests for acknowledgement that are late, or that nobody is left to answer, each with its reasons."""
    unable, suspects = {}, set()
    awaited = "SELECT recipient, min(due) FROM deliveries WHERE due IS NOT NULL GROUP BY recipient"
    for name, first_due in ledger.rows(awaited):
        lane = ledger.find_lane("name", name)
        if lane and (why := _CANNOT_ACT.get(lane.presence(ledger.team))):
            unable[name] = why
        if name in unable or first_due <= ledger.now:
            latest = float("inf") if name in unable else ledger.now
            late = "SELECT message FROM deliveries WHERE recipient = ? AND due <= ?"
            suspects.update(ledger.column(late, name, latest))
    failed = {}
    for message in sorted(suspects):
        silent = ledger.rows("SELECT * FROM deliveries WHERE message = ? AND due IS NOT NULL", message)
        if silent[0]["due"] <= ledger.now or all(row["recipient"] in unable for row in silent):
            failed[message] = [f"{row['recipient']} {unable.get(row['recipient']) or _lateness(row)}" for row in silent]
    return failed


def _lateness(delivery: Row) -> str:
    return "had not read it by the deadline" if delivery["read_at"] is None else "read it, but let the deadline pass"


def _return_request(ledger: Transaction, message: int, reasons: list[str]) -> None:
    [(sender, thread)] = ledger.rows("SELECT sender, thread FROM messages WHERE id = ?", message)
    ledger.execute("UPDATE deliveries SET due = NULL WHERE message = ?", message)
    notice = f"Message {message} came back unacknowledged: {'; '.join(reasons)}. Do not wait for it again."
    deliver(ledger, HELPER, [sender], notice, thread=thread or str(message), reply_to=message)
    ledger.log("mail_returned", actor=HELPER, message=message, sender=sender, reasons=reasons)


def _stalled(ledger: Transaction) -> list[Row]:
    since = ledger.now - float(ledger.policy("stall-after"))
    return ledger.rows("SELECT * FROM lanes WHERE untold_backlog AND NOT retired AND active_at <= ?", since)


def _suggest_sharing(ledger: Transaction, lane: Row) -> None:
    name, backlog = lane["name"], lane["untold_backlog"]
    load = dict.fromkeys({peer.name for peer in ledger.active_lanes()} - ledger.stopped - {name}, 0)
    for owner in ledger.column("SELECT owner FROM issues WHERE owner IS NOT NULL AND outcome IS NOT 'ready'"):
        if owner in load:
            load[owner] += 1
    peers = sorted(load, key=lambda peer: (load[peer], peer))[:5]
    notice = f"You have been quiet for {duration(ledger.now - lane['active_at'])} with a backlog of {backlog}. "
    if peers:
        loads = ", ".join(f"{peer} ({count(load[peer], 'issue')} in hand)" for peer in peers)
        notice += f"These could share it: {loads}. Use `team issue offer` or `team mail send`."
    else:
        notice += "No peer is there to share it: tell the operator."
    deliver(ledger, HELPER, [name], notice)
    ledger.execute("UPDATE lanes SET untold_backlog = 0 WHERE name = ?", name)
    ledger.log("lane_stalled", actor=HELPER, lane=name, backlog=backlog, peers=peers)
