"""Who holds which keys and who waits for them. Every change ends in `serve_queue`, so no free key has a waiter."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from ..value import Value
from .delivery import deliver
from .identity import HELPER
from .keys import any_overlap, overlap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction


class Wish(Value):
    """Keys that a lane wants, all or none."""

    lane: str
    keys: dict[str, str]  # each with its pattern
    issue: int | None
    reason: str | None
    companions: dict[str, int]  # files that often change with them, and in how many commits
    id: int | None = None  # its place in the queue


def held(ledger: Transaction) -> list[Row]:
    return ledger.rows("SELECT * FROM reservations ORDER BY lane, key")


def queue(ledger: Transaction) -> list[Wish]:
    return [
        Wish(
            row["lane"], json.loads(row["keys"]), row["issue"], row["reason"], json.loads(row["companions"]), row["id"]
        )
        for row in ledger.rows("SELECT * FROM queue ORDER BY id")
    ]


def obstacles(ledger: Transaction, wish: Wish, ahead: Iterable[Wish]) -> list[results.Conflict]:
    """The peers' reservations and earlier wishes that stand in its way."""
    everything = held(ledger)
    mine = [row["pattern"] for row in everything if row["lane"] == wish.lane]
    rivals = [(Wish(row["lane"], {row["key"]: row["pattern"]}, row["issue"], row["reason"], {})) for row in everything]
    # Whoever waits for this lane cannot also make this lane wait: neither would ever be served.
    rivals += [earlier for earlier in ahead if not any(any_overlap(pattern, mine) for pattern in earlier.keys.values())]
    return [
        {
            "key": key,
            "queue_id": rival.id,
            "owner": rival.lane,
            "held": held,
            "issue": rival.issue,
            "reason": rival.reason,
        }
        for key, pattern in wish.keys.items()
        for rival in rivals
        for held, theirs in rival.keys.items()
        if rival.lane != wish.lane and overlap(pattern, theirs)
    ]


def explain(conflict: results.Conflict) -> str:
    """One obstacle from `obstacles`, on one line."""
    verb = "is queued for" if conflict["queue_id"] else "holds"
    line = f"{conflict['owner']} {verb} {conflict['held']}"
    line += f" for #{conflict['issue']}" if conflict["issue"] else ""
    return line + (f" (its reason: {conflict['reason']!r})" if conflict["reason"] else "")


def grant(ledger: Transaction, wish: Wish) -> list[results.Forecast]:
    """Reserve the keys, and return the forecast. Asking again for a key keeps the issue and reason that it had."""
    for key, pattern in wish.keys.items():
        before = ledger.row("SELECT issue, reason FROM reservations WHERE lane = ? AND key = ?", wish.lane, key)
        issue, reason = before or (None, None)
        ledger.insert(
            "reservations",
            lane=wish.lane,
            key=key,
            pattern=pattern,
            issue=wish.issue or issue,
            reason=wish.reason or reason,
        )
    ledger.log("reserved", actor=wish.lane, keys=list(wish.keys), issue=wish.issue, queue_id=wish.id)
    return forecast(ledger, wish.lane, wish.companions)


def forecast(ledger: Transaction, lane: str, companions: Mapping[str, int]) -> list[results.Forecast]:
    theirs = [row for row in held(ledger) if row["lane"] != lane]
    found: list[results.Forecast] = [
        {"path": path, "owner": holder, "commits": commits}
        for path, commits in companions.items()
        if (holder := next((row["lane"] for row in theirs if overlap(row["pattern"], path)), None))
    ]
    return found[:5]


def serve_queue(ledger: Transaction) -> list[results.Grant]:
    """Grant, first come first served, each wish that nothing stands in the way of."""
    served: list[results.Grant] = []
    while wish := _first_free(ledger):
        ledger.execute("DELETE FROM queue WHERE id = ?", wish.id)
        notice = f"Your place {wish.id} in the queue was granted. You now hold: {', '.join(wish.keys)}"
        for item in grant(ledger, wish):
            notice += f"\nForecast: {item['path']}, which {item['owner']} holds, often changes with these."
        deliver(ledger, HELPER, [wish.lane], notice)
        served.append({"queue_id": wish.id or 0, "lane": wish.lane, "keys": list(wish.keys)})
    return served


def of_issue(ledger: Transaction, lane: str, issue: int) -> list[str]:
    """The lane's keys for an issue, and any of its others that overlap them: those cannot go to different lanes."""
    rest = {row["key"]: row for row in held(ledger) if row["lane"] == lane}
    found = [rest.pop(key) for key, row in list(rest.items()) if row["issue"] == issue]
    for row in found:  # which grows
        found += [rest.pop(key) for key, other in list(rest.items()) if overlap(row["pattern"], other["pattern"])]
    return [row["key"] for row in found]


def move(ledger: Transaction, issue: int, source: str, target: str) -> list[str]:
    """An issue's reservations, and its places in the queue, follow it to its new owner."""
    moved = of_issue(ledger, source, issue)
    for key in moved:
        ledger.execute(
            "UPDATE reservations SET lane = ?, issue = ? WHERE lane = ? AND key = ?", target, issue, source, key
        )
    ledger.execute("UPDATE queue SET lane = ? WHERE lane = ? AND issue = ?", target, source, issue)
    serve_queue(ledger)
    return moved


def drop(ledger: Transaction, lane: str, issue: int | None = None) -> results.Freed:
    """Give up what a lane holds and waits for: all of it, or what is for one issue."""
    which = "WHERE lane = ?1 AND (?2 IS NULL OR issue = ?2)"
    released = ledger.column(f"SELECT key FROM reservations {which} ORDER BY key", lane, issue)
    ledger.execute(f"DELETE FROM reservations {which}", lane, issue)
    ledger.execute(f"DELETE FROM queue {which}", lane, issue)
    return {"reservations_released": released, "granted": serve_queue(ledger)}


def _first_free(ledger: Transaction) -> Wish | None:
    waiting = queue(ledger)
    return next((wish for place, wish in enumerate(waiting) if not obstacles(ledger, wish, waiting[:place])), None)
