"""Overdue acknowledgements and stalled lanes. No daemon watches them: the next command or wait settles them."""

from __future__ import annotations

from ..text import count, duration
from . import lanes
from .delivery import deliver
from .identity import HELPER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from .ledger import Transaction

_CANNOT_ACT = {"stopped": "is not running", "retired": "has retired"}


def any_due(ledger: Transaction) -> bool:
    return bool(_failed_requests(ledger) or _stalled(ledger))


def settle(ledger: Transaction) -> None:
    for message, reasons in _failed_requests(ledger).items():
        _return_request(ledger, message, reasons)
    for lane in _stalled(ledger):
        _suggest_sharing(ledger, lane)


def _failed_requests(ledger: Transaction) -> dict[int, list[str]]:
    """The requests for acknowledgement that are late, or that nobody is left to answer, each with its reasons."""
    unable, suspects = {}, set()
    awaited = "SELECT recipient, min(due) FROM deliveries WHERE due IS NOT NULL GROUP BY recipient"
    for name, first_due in ledger.rows(awaited):
        lane = lanes.find(ledger, "name", name)
        if lane and (why := _CANNOT_ACT.get(lane.presence(ledger.team))):
            unable[name] = why
        if name in unable or first_due <= ledger.now:
            latest = float("inf") if name in unable else ledger.now
            suspects.update(
                ledger.column("SELECT message FROM deliveries WHERE recipient = ? AND due <= ?", name, latest)
            )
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
    load = dict.fromkeys({peer.name for peer in lanes.active(ledger)} - lanes.stopped(ledger) - {name}, 0)
    for owner in ledger.column("SELECT owner FROM issues WHERE owner IS NOT NULL AND outcome IS NOT 'ready'"):
        if owner in load:
            load[owner] += 1
    peers = sorted(load, key=lambda peer: (load[peer], peer))[:5]
    notice = f"You have been quiet for {duration(ledger.now - lane['active_at'])} with a backlog of {backlog}. "
    if peers:
        listed = ", ".join(f"{peer} ({count(load[peer], 'issue')} in hand)" for peer in peers)
        notice += f"These could share it: {listed}. Use `team issue offer` or `team mail send`."
    else:
        notice += "No peer is there to share it: tell the operator."
    deliver(ledger, HELPER, [name], notice)
    ledger.execute("UPDATE lanes SET untold_backlog = 0 WHERE name = ?", name)
    ledger.log("lane_stalled", actor=HELPER, lane=name, backlog=backlog, peers=peers)
