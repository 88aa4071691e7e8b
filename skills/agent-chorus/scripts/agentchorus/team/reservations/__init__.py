"""Reserve paths and names, queue for them, and release them. Reservations are advice: nothing stops an edit.

Whatever frees a key serves the queue, so no free key has a waiter. `keys` says when two could mean the same thing.
"""

from __future__ import annotations

import json
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from sqlite3 import Row

from ...errors import Refusal
from ...text import clean_line, count, one_line
from ...value import Value
from ..ledger import Change, Result, Transaction, actor_of
from ..ledger.notices import deliver, notify
from ..ledger.place import HELPER, Team
from ..lines import some
from ..operations import Option, prepares, prints, writes
from .keys import KeyIndex, is_name, parse_keys, reachable

_COMMITS = 300
_SWEEPING = 40  # a commit of more files is a rename or a reformat, and says nothing about any two of them
_OFTEN_TIMES, _OFTEN_SHARE = 2, 0.3


@prepares(
    "reserve",
    keys=Option("text", "paths, folders, globs, or names such as port:5432", required=True, repeats=True, word="KEY"),
    issue=Option("number", "the issue that they go with, in a hand-off too"),
    reason=Option("text", "shown to a peer who asks for the same"),
    queue=Option("switch", "on a conflict, wait in line; mail tells you of the grant"),
)
def reserve(
    team: Team, *, keys: Sequence[str], issue: int | None = None, reason: str | None = None, queue: bool = False
) -> Change:
    """You get all of the keys or none. On a conflict, do not edit there."""
    lane = actor_of(team).as_lane("reserve")
    if not (wanted := parse_keys(team, keys)):
        remedy = "Name a path, a folder, a glob or a name like port:5432."
        raise Refusal("invalid", "there is nothing to reserve", remedy)
    why = clean_line(reason, "--reason") if reason else None
    wish = Wish(lane.name, wanted, issue, why, _companions(team, wanted.values()))
    return lambda ledger: _reserve(ledger, wish, queue)


@prints(reserve)
def _reserved(result: Result) -> Iterator[str]:
    if result["reserved"]:
        yield f"Reserved {some(result['reserved'])}"
    for item in result["forecast"]:
        shared = count(item["commits"], "commit")
        yield f"FORECAST: {one_line(item['path'])}, which {item['owner']} holds, changed with these in {shared}"
    if result["queued"]:
        behind = "; ".join(_explain(result["conflicts"])[:3]) or "your earlier request"
        yield f"QUEUED: place {result['queue_id']} for {some(result['queued'])}; {behind}"
        yield "Do not edit there yet. Mail tells you of the grant: `team mail wait`."


@writes("unreserve", keys=Option("text", "as reserved (default: all of yours)", repeats=True, word="KEY"))
def unreserve(ledger: Transaction, *, keys: Sequence[str] = ()) -> Result:
    """The operator may name anyone's."""
    me, everything = ledger.actor.member(), Holdings(ledger)
    if ledger.actor.is_operator and not keys:
        raise Refusal("usage", "the operator holds no keys", "Name the ones to release. `team status` lists them.")
    mine = keys_of(ledger, me)
    chosen = [] if keys else [(me, key) for key in mine]
    for key, pattern in parse_keys(ledger.team, keys).items():
        holders = [(entry.lane, entry.key) for entry in everything.spellings(key, pattern) if not entry.queue_id]
        if not holders:
            remedy = f"You hold: {', '.join(mine)}." if mine else "See `team status`."
            raise Refusal("not-found", f"nobody holds {key}", remedy)
        own = [holder for holder in holders if holder[0] == me or ledger.actor.is_operator]
        if not own:
            owner = holders[0][0]
            raise Refusal("forbidden", f"{key} is {owner}'s", f"Ask for it: `team mail send {owner} TEXT`.")
        chosen += own
    for lane, key in chosen:
        ledger.execute("DELETE FROM reservations WHERE lane = ? AND key = ?", lane, key)
        notify(ledger, lane, f"The operator released your reservation of {key}")
    released = list(dict.fromkeys(key for _, key in chosen))
    ledger.log("unreserved", keys=released)
    return {"reservations_released": released, "granted": _serve_queue(ledger)}


@prints(unreserve)
def _unreserved(result: Result) -> Iterator[str]:
    yield from freed_lines(result) if result["reservations_released"] else ["You hold no reservations."]


@writes("unqueue", id=Option("number", "a place in the queue (default: all of yours)", word="ID"))
def unqueue(ledger: Transaction, *, id: int | None = None) -> Result:
    """The operator may name anyone's place."""
    me = ledger.actor.member()
    allowed = [wish for wish in _queued(ledger) if wish.lane == me or (ledger.actor.is_operator and id)]
    chosen = [wish for wish in allowed if id in (None, wish.id)]
    if id is not None and not chosen:
        remedy = "It may have been granted: see `team status`."
        raise Refusal("not-found", f"you have no place {id} in the queue", remedy)
    for wish in chosen:
        ledger.execute("DELETE FROM queue WHERE id = ?", wish.id)
        notify(ledger, wish.lane, f"The operator removed your place {wish.id} in the queue.")
    ledger.log("unqueued", queue_ids=[wish.id for wish in chosen])
    return {"unqueued": [wish.id for wish in chosen], "granted": _serve_queue(ledger)}


@prints(unqueue)
def _unqueued(result: Result) -> Iterator[str]:
    yield f"Left place {some(result['unqueued'])} in the queue" if result["unqueued"] else "You are in no queue."
    yield from granted_lines(result)


def freed_lines(result: Result) -> Iterator[str]:
    if result["reservations_released"]:
        yield f"Unreserved {some(result['reservations_released'])}"
    yield from granted_lines(result)


def granted_lines(result: Result) -> Iterator[str]:
    for grant in result["granted"]:
        yield f"GRANTED: {some(grant['keys'])} to {grant['lane']}"


def _companions(team: Team, patterns: Collection[str]) -> dict[str, int]:
    """Other files that often change with those that match, the likeliest first, and in how many commits."""
    if all(map(is_name, patterns)):
        return {}
    from ... import git

    index = KeyIndex(team, list(patterns))
    names_only = ("--no-merges", "--no-renames", "--no-show-signature", "--name-only", "-z", "--format=%x01")
    log = git.peek(team.cwd, "log", f"-{_COMMITS}", *names_only)
    commits = [{path.strip("\n") for path in entry.split("\0")} - {""} for entry in (log or "").split("\x01")]
    commits = [paths for paths in commits if len(paths) <= _SWEEPING]
    matching = {path for path in set().union(*commits) if index.overlaps(path)}
    relevant = [paths for paths in commits if paths & matching]
    together = Counter(path for paths in relevant for path in sorted(paths - matching) if path.isprintable())
    often = max(_OFTEN_TIMES, _OFTEN_SHARE * len(relevant))
    return {path: times for path, times in together.most_common(50) if times >= often}


def _reserve(ledger: Transaction, wish: Wish, may_queue: bool) -> Result:
    ledger.actor.as_lane("reserve")
    owner = ledger.value("SELECT owner FROM issues WHERE number = ?", wish.issue)
    if owner not in (None, wish.lane):
        raise Refusal("conflict", f"issue {wish.issue} is owned by {owner}", "Reserve for your own issue.", owner=owner)
    everything = Holdings(ledger)
    if any(everything.obstacles(wish)):
        if not may_queue:
            raise _conflict(wish, list(everything.obstacles(wish)))
        return _enqueue(ledger, wish, everything)
    if everything.grant(wish):
        _serve_queue(ledger)
    forecast = everything.forecast(wish)
    return {"reserved": list(wish.keys), "forecast": forecast, "queued": [], "queue_id": None, "conflicts": []}


def _enqueue(ledger: Transaction, wish: Wish, before: Holdings) -> Result:
    """Keys that the lane already waits for keep their place, and only the rest go to the back."""
    places = {
        key: entry.queue_id
        for key, pattern in wish.keys.items()
        for entry in reversed(before.spellings(key, pattern))
        if entry.lane == wish.lane and entry.queue_id
    }
    served: set[int] = set()
    if new := {key: pattern for key, pattern in wish.keys.items() if key not in places}:
        place = ledger.insert(
            "queue", lane=wish.lane, keys=new, issue=wish.issue, reason=wish.reason, companions=wish.companions
        )
        ledger.log("queued", keys=list(new), issue=wish.issue, queue_id=place)
        if places:  # without those, the rest may be free
            served = {item["queue_id"] for item in _serve_queue(ledger)}
        places.update(dict.fromkeys(new, place))
    queued = [key for key in wish.keys if places[key] not in served]
    reserved = [key for key in wish.keys if places[key] in served]
    last = max((places[key] for key in queued), default=None)
    return {
        "reserved": reserved,
        "forecast": before.forecast(wish) if reserved else [],
        "queued": queued,
        "queue_id": last,
        "conflicts": list(before.obstacles(wish.replace(id=last))),
    }


def _conflict(wish: Wish, conflicts: list[Result]) -> Refusal:
    owner, reasons = conflicts[0]["owner"], _explain(conflicts)
    more = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
    again = shlex.join(wish.keys) + (f" --issue {wish.issue}" if wish.issue else "")
    return Refusal(
        "conflict",
        f"nothing was reserved: {'; '.join(reasons[:3])}{more}",
        f"Do not edit there. Wait your turn with `team reserve {again} --queue`, or `team mail send {owner} TEXT`.",
        conflicts=conflicts,
    )


class Wish(Value):
    """Keys that a lane wants, all or none."""

    lane: str
    keys: dict[str, str]  # each with its pattern
    issue: int | None
    reason: str | None
    companions: dict[str, int]  # files that often change with them, and in how many commits
    id: int | None = None  # its place in the queue


def keys_of(ledger: Transaction, lane: str) -> list[str]:
    return ledger.column("SELECT key FROM reservations WHERE lane = ? ORDER BY key", lane)


def _queued(ledger: Transaction) -> list[Wish]:
    rows = ledger.rows("SELECT lane, keys, issue, reason, companions, id FROM queue ORDER BY id")
    return [
        Wish(lane, json.loads(keys), issue, reason, json.loads(companions), id)
        for lane, keys, issue, reason, companions, id in rows
    ]


class Reservation(Value):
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
        self._ledger, self._waiting = ledger, _queued(ledger)
        # Plain tuples, since making an `Reservation` of each of thousands would take longer than the rest of a command.
        query = "SELECT lane, key, pattern, issue, reason, NULL FROM reservations ORDER BY lane, key"
        self._rows: list[Row | tuple[str, str, str, int | None, str | None, int | None]] = list(ledger.rows(query))
        for wish in self._waiting:
            self._rows += [(wish.lane, *key, wish.issue, wish.reason, wish.id) for key in wish.keys.items()]
        self._index = KeyIndex(ledger.team, [row[2] for row in self._rows])
        self._wishes = {wish.id: wish for wish in self._waiting}  # those not yet granted
        self._waits_for: dict[tuple[int, str], bool] = {}

    def holder(self, path: str, *, besides: str) -> Reservation | None:
        """A reservation that covers the path, of any lane but that one."""
        return next((entry for entry in self._overlapping(path) if not entry.queue_id and entry.lane != besides), None)

    def spellings(self, key: str, pattern: str) -> list[Reservation]:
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

    def forecast(self, wish: Wish) -> list[Result]:
        found = [
            {"path": path, "owner": holder.lane, "commits": commits}
            for path, commits in wish.companions.items()
            if (holder := self.holder(path, besides=wish.lane))
        ]
        return found[:5]

    def grant(self, wish: Wish) -> bool:
        """Reserve the keys. One that the lane holds keeps its spelling, and any issue and reason that are not given.

        Returns whether such a key now has another pattern, as when its file has been made, which may free a waiter.
        """
        changed = False
        for key, pattern in wish.keys.items():
            mine = (entry for entry in self.spellings(key, pattern) if entry.lane == wish.lane and not entry.queue_id)
            before = next(mine, Reservation(wish.lane, key, pattern, None, None))
            changed = changed or before.pattern != pattern
            kept = {"key": before.key, "issue": wish.issue or before.issue, "reason": wish.reason or before.reason}
            self._ledger.insert("reservations", lane=wish.lane, pattern=pattern, **kept)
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
                for item in self.forecast(wish):
                    notice += f"\nForecast: {item['path']}, which {item['owner']} holds, often changes with these."
                deliver(self._ledger, HELPER, [wish.lane], notice)
                yield {"queue_id": wish.id, "lane": wish.lane, "keys": list(wish.keys)}

    def _overlapping(self, pattern: str) -> Iterator[Reservation]:
        return map(self._entry, self._index.overlapping(pattern))

    def _entry(self, place: int) -> Reservation:
        lane, key, pattern, issue, reason, queue_id = self._rows[place]
        return Reservation(lane, key, pattern, issue, reason, queue_id if queue_id in self._wishes else None)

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


def _explain(conflicts: list[Result]) -> list[str]:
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


def _serve_queue(ledger: Transaction) -> list[Result]:
    """A grant can let its lane pass a waiter, so the queue is served until nothing more moves."""
    served: list[Result] = []
    while ledger.value("SELECT 1 FROM queue") and (granted := list(Holdings(ledger).serve())):
        served += granted
    return served


def of_issue(ledger: Transaction, lane: str, issue: int) -> list[str]:
    """The lane's keys for an issue, and any of its others that overlap them: those cannot go to different lanes."""
    rows = ledger.rows("SELECT * FROM reservations WHERE lane = ? ORDER BY key", lane)
    index = KeyIndex(ledger.team, [row["pattern"] for row in rows])
    own = [place for place, row in enumerate(rows) if row["issue"] == issue]
    others = reachable(own, lambda place: index.overlapping(rows[place]["pattern"]))
    return [rows[place]["key"] for place in (*own, *others)]


def move(ledger: Transaction, issue: int, source: str, target: str) -> list[str]:
    """An issue's reservations, and its places in the queue, follow it to its new owner."""
    moved = of_issue(ledger, source, issue)
    update = "UPDATE reservations SET lane = ?, issue = ? WHERE lane = ? AND key = ?"
    for key in moved:
        ledger.execute(update, target, issue, source, key)
    ledger.execute("UPDATE queue SET lane = ? WHERE lane = ? AND issue = ?", target, source, issue)
    _serve_queue(ledger)
    return moved


def drop(ledger: Transaction, lane: str, issue: int | None = None) -> Result:
    """Release what a lane holds and waits for: all of it, or what is for one issue."""
    which = "WHERE lane = ?1 AND (?2 IS NULL OR issue = ?2)"
    released = ledger.column(f"SELECT key FROM reservations {which} ORDER BY key", lane, issue)
    ledger.execute(f"DELETE FROM reservations {which}", lane, issue)
    ledger.execute(f"DELETE FROM queue {which}", lane, issue)
    return {"reservations_released": released, "granted": _serve_queue(ledger)}
