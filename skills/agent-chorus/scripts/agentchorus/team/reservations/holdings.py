"""Who holds which keys and who waits for them. Whatever frees a key serves the queue, so no free key has a waiter."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Row

from ...value import Value
from ..ledger import Result, Transaction
from ..ledger.notices import deliver
from ..ledger.place import HELPER
from .keys import KeyIndex

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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


def keys_of(ledger: Transaction, lane: str) -> list[str]:
    return ledger.column("SELECT key FROM reservations WHERE lane = ? ORDER BY key", lane)


def queue(ledger: Transaction) -> list[Wish]:
    rows = ledger.rows("SELECT lane, keys, issue, reason, companions, id FROM queue ORDER BY id")
    return [
        Wish(lane, json.loads(keys), issue, reason, json.loads(companions), id)
        for lane, keys, issue, reason, companions, id in rows
    ]


class Entry(Value):
    """One key that a lane holds or, with a `queue_id`, waits for."""

    lane: str
    key: str
    pattern: str
    issue: int | None
    reason: str | None
    queue_id: int | None = None


class Holdings:
    """Every key that is held or waited for, as read and indexed once. After a change, read it again."""

    def __init__(self, ledger: Transaction) -> None:
        self._ledger, self._waiting = ledger, queue(ledger)
        # Plain tuples, since making an `Entry` of each of thousands would take longer than the rest of a command.
        query = "SELECT lane, key, pattern, issue, reason, NULL FROM reservations ORDER BY lane, key"
        self._rows: list[Sequence[Any]] = list(ledger.rows(query))
        for wish in self._waiting:
            self._rows += [(wish.lane, *key, wish.issue, wish.reason, wish.id) for key in wish.keys.items()]
        self._index = KeyIndex(ledger.team, [row[2] for row in self._rows])
        self._wishes = {wish.id: wish for wish in self._waiting}  # those not yet granted
        self._waits_for: dict[tuple[int, str], bool] = {}

    def holder(self, path: str, *, besides: str) -> Entry | None:
        """A reservation that covers the path, of any lane but that one."""
        return next((entry for entry in self._overlapping(path) if not entry.queue_id and entry.lane != besides), None)

    def spellings(self, key: str, pattern: str) -> list[Entry]:
        """The reservations of this key, and the places that wait for it, however they spell it."""
        rows = ((place, self._rows[place][1]) for place in self._index.overlapping(pattern))
        return [self._entry(place) for place, theirs in rows if self._index.same(theirs, key)]

    def obstacles(self, wish: Wish) -> Iterator[Result]:
        """The peers' reservations and earlier wishes that stand in its way."""
        for key, pattern in wish.keys.items():
            for rival in self._overlapping(pattern):
                if rival.lane != wish.lane and (not rival.queue_id or self._goes_first(rival.queue_id, wish)):
                    yield {
                        "key": key,
                        "queue_id": rival.queue_id,
                        "owner": rival.lane,
                        "held": rival.key,
                        "issue": rival.issue,
                        "reason": rival.reason,
                    }

    def forecast(self, lane: str, companions: Mapping[str, int]) -> list[Result]:
        found: list[Result] = [
            {"path": path, "owner": holder.lane, "commits": commits}
            for path, commits in companions.items()
            if (holder := self.holder(path, besides=lane))
        ]
        return found[:5]

    def grant(self, wish: Wish) -> bool:
        """Reserve the keys. One that the lane holds keeps its spelling, and any issue and reason that are not given.

        Returns whether such a key now has another pattern, as when its file has been made, which may free a waiter.
        """
        changed = False
        for key, pattern in wish.keys.items():
            mine = (entry for entry in self.spellings(key, pattern) if entry.lane == wish.lane and not entry.queue_id)
            before = next(mine, Entry(wish.lane, key, pattern, None, None))
            changed = changed or before.pattern != pattern
            issue, reason = wish.issue or before.issue, wish.reason or before.reason
            self._ledger.insert(
                "reservations", lane=wish.lane, key=before.key, pattern=pattern, issue=issue, reason=reason
            )
        self._ledger.log("reserved", actor=wish.lane, keys=list(wish.keys), issue=wish.issue, queue_id=wish.id)
        return changed

    def serve(self) -> Iterator[Result]:
        """Grant, first come first served, each wish that nothing stands in the way of now."""
        for wish in self._waiting:
            if wish.id and not any(self.obstacles(wish)):
                self._ledger.execute("DELETE FROM queue WHERE id = ?", wish.id)
                self.grant(wish)
                del self._wishes[wish.id]
                self._waits_for.clear()
                notice = f"Your place {wish.id} in the queue was granted. You now hold: {', '.join(wish.keys)}"
                for item in self.forecast(wish.lane, wish.companions):
                    notice += f"\nForecast: {item['path']}, which {item['owner']} holds, often changes with these."
                deliver(self._ledger, HELPER, [wish.lane], notice)
                yield {"queue_id": wish.id, "lane": wish.lane, "keys": list(wish.keys)}

    def _overlapping(self, pattern: str) -> Iterator[Entry]:
        return map(self._entry, self._index.overlapping(pattern))

    def _entry(self, place: int) -> Entry:
        lane, key, pattern, issue, reason, queue_id = self._rows[place]
        return Entry(lane, key, pattern, issue, reason, queue_id if queue_id in self._wishes else None)

    def _goes_first(self, queue_id: int, wish: Wish) -> bool:
        """An earlier wish does, unless it waits for this lane: then neither would ever be served."""
        if wish.id is not None and wish.id < queue_id:
            return False
        if (queue_id, wish.lane) not in self._waits_for:
            patterns = self._wishes[queue_id].keys.values()
            rows = (self._rows[place] for pattern in patterns for place in self._index.overlapping(pattern))
            self._waits_for[queue_id, wish.lane] = any(
                row[0] == wish.lane and row[5] not in self._wishes for row in rows
            )
        return not self._waits_for[queue_id, wish.lane]


def explain(conflicts: list[Result]) -> list[str]:
    """A line for each of the `obstacles` that differ."""
    lines = []
    for conflict in conflicts:
        line = f"{conflict['owner']} {'is queued for' if conflict['queue_id'] else 'holds'} {conflict['held']}"
        if conflict["issue"]:
            line += f" for #{conflict['issue']}"
        if conflict["reason"]:
            line += f" (its reason: {conflict['reason']!r})"
        lines.append(line)
    return list(dict.fromkeys(lines))


def serve_queue(ledger: Transaction) -> list[Result]:
    """A grant can let its lane pass a waiter, so the queue is served until nothing more moves."""
    served: list[Result] = []
    while ledger.value("SELECT 1 FROM queue") and (granted := list(Holdings(ledger).serve())):
        served += granted
    return served


def of_issue(ledger: Transaction, lane: str, issue: int) -> list[str]:
    """The lane's keys for an issue, and any of its others that overlap them: those cannot go to different lanes."""
    rows = ledger.rows("SELECT * FROM reservations WHERE lane = ? ORDER BY key", lane)
    index = KeyIndex(ledger.team, [row["pattern"] for row in rows])
    found = [place for place, row in enumerate(rows) if row["issue"] == issue]
    seen = set(found)
    for place in found:  # which grows
        more = [other for other in index.overlapping(rows[place]["pattern"]) if other not in seen]
        found += more
        seen.update(more)
    return [rows[place]["key"] for place in found]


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


def drop(ledger: Transaction, lane: str, issue: int | None = None) -> Result:
    """Release what a lane holds and waits for: all of it, or what is for one issue."""
    which = "WHERE lane = ?1 AND (?2 IS NULL OR issue = ?2)"
    released = ledger.column(f"SELECT key FROM reservations {which} ORDER BY key", lane, issue)
    ledger.execute(f"DELETE FROM reservations {which}", lane, issue)
    ledger.execute(f"DELETE FROM queue {which}", lane, issue)
    return {"reservations_released": released, "granted": serve_queue(ledger)}
