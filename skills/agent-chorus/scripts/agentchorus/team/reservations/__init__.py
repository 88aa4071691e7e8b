"""Reserve paths and names, queue for them, and release them. Reservations are advice: nothing stops an edit.

`keys` says when two could mean the same thing, and `holdings` keeps who holds and who waits.
"""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ...errors import Refusal
from ...text import clean_line, count, one_line
from ..ledger import Change, Result, Transaction, caller_of
from ..ledger.notices import notify
from ..ledger.place import Team
from ..lines import some
from ..operations import Option, prepares, prints, writes
from . import holdings
from .holdings import Holdings, Wish
from .keys import KeyIndex, is_name, parse_keys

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
    lane = caller_of(team).as_lane("reserve")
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
        behind = "; ".join(holdings.explain(result["conflicts"])[:3]) or "your earlier request"
        yield f"QUEUED: place {result['queue_id']} for {some(result['queued'])}; {behind}"
        yield "Do not edit there yet. Mail tells you of the grant: `team mail wait`."


@writes("unreserve", keys=Option("text", "as reserved (default: all of yours)", repeats=True, word="KEY"))
def unreserve(ledger: Transaction, *, keys: Sequence[str] = ()) -> Result:
    """The operator may name anyone's."""
    me, everything = ledger.caller.member(), Holdings(ledger)
    if ledger.caller.is_operator and not keys:
        raise Refusal("usage", "the operator holds no keys", "Name the ones to release. `team status` lists them.")
    mine = holdings.keys_of(ledger, me)
    chosen = [] if keys else [(me, key) for key in mine]
    for key, pattern in parse_keys(ledger.team, keys).items():
        holders = [(entry.lane, entry.key) for entry in everything.spellings(key, pattern) if not entry.queue_id]
        if not holders:
            remedy = f"You hold: {', '.join(mine)}." if mine else "See `team status`."
            raise Refusal("not-found", f"nobody holds {key}", remedy)
        own = [holder for holder in holders if holder[0] == me or ledger.caller.is_operator]
        if not own:
            owner = holders[0][0]
            raise Refusal("forbidden", f"{key} is {owner}'s", f"Ask for it: `team mail send {owner} TEXT`.")
        chosen += own
    for lane, key in chosen:
        ledger.execute("DELETE FROM reservations WHERE lane = ? AND key = ?", lane, key)
        notify(ledger, lane, f"The operator released your reservation of {key}")
    released = list(dict.fromkeys(key for _, key in chosen))
    ledger.log("unreserved", keys=released)
    return {"reservations_released": released, "granted": holdings.serve_queue(ledger)}


@prints(unreserve)
def _unreserved(result: Result) -> Iterator[str]:
    yield from freed_lines(result) if result["reservations_released"] else ["You hold no reservations."]


@writes("unqueue", id=Option("number", "a place in the queue (default: all of yours)", word="ID"))
def unqueue(ledger: Transaction, *, id: int | None = None) -> Result:
    """The operator may name anyone's place."""
    me = ledger.caller.member()
    allowed = [wish for wish in holdings.queue(ledger) if wish.lane == me or (ledger.caller.is_operator and id)]
    chosen = [wish for wish in allowed if id in (None, wish.id)]
    if id is not None and not chosen:
        raise Refusal(
            "not-found", f"you have no place {id} in the queue", "It may have been granted: see `team status`."
        )
    for wish in chosen:
        ledger.execute("DELETE FROM queue WHERE id = ?", wish.id)
        notify(ledger, wish.lane, f"The operator removed your place {wish.id} in the queue.")
    ledger.log("unqueued", queue_ids=[wish.id for wish in chosen])
    return {"unqueued": [wish.id for wish in chosen], "granted": holdings.serve_queue(ledger)}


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
    log = git.ask(team.cwd, "log", f"-{_COMMITS}", "--no-merges", "--no-renames", "--name-only", "-z", "--format=%x01")
    commits = [{path.strip("\n") for path in entry.split("\0")} - {""} for entry in (log or "").split("\x01")]
    commits = [paths for paths in commits if len(paths) <= _SWEEPING]
    matching = {path for path in set().union(*commits) if index.overlaps(path)}
    relevant = [paths for paths in commits if paths & matching]
    together = Counter(path for paths in relevant for path in sorted(paths - matching) if path.isprintable())
    often = max(_OFTEN_TIMES, _OFTEN_SHARE * len(relevant))
    return {path: times for path, times in together.most_common(50) if times >= often}


def _reserve(ledger: Transaction, wish: Wish, may_queue: bool) -> Result:
    ledger.caller.as_lane("reserve")
    owner = ledger.value("SELECT owner FROM issues WHERE number = ?", wish.issue)
    if owner not in (None, wish.lane):
        raise Refusal("conflict", f"issue {wish.issue} is owned by {owner}", "Reserve for your own issue.", owner=owner)
    everything = Holdings(ledger)
    if any(everything.obstacles(wish)):
        if not may_queue:
            raise _conflict(wish, list(everything.obstacles(wish)))
        return _enqueue(ledger, wish, everything)
    if everything.grant(wish):
        holdings.serve_queue(ledger)
    forecast = everything.forecast(wish.lane, wish.companions)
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
            served = {item["queue_id"] for item in holdings.serve_queue(ledger)}
        places.update(dict.fromkeys(new, place))
    queued = [key for key in wish.keys if places[key] not in served]
    reserved = [key for key in wish.keys if places[key] in served]
    last = max((places[key] for key in queued), default=None)
    return {
        "reserved": reserved,
        "forecast": before.forecast(wish.lane, wish.companions) if reserved else [],
        "queued": queued,
        "queue_id": last,
        "conflicts": list(before.obstacles(wish.replace(id=last))),
    }


def _conflict(wish: Wish, conflicts: list[Result]) -> Refusal:
    owner, reasons = conflicts[0]["owner"], holdings.explain(conflicts)
    more = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
    again = shlex.join(wish.keys) + (f" --issue {wish.issue}" if wish.issue else "")
    return Refusal(
        "conflict",
        f"nothing was reserved: {'; '.join(reasons[:3])}{more}",
        f"Do not edit there. Wait your turn with `team reserve {again} --queue`, or `team mail send {owner} TEXT`.",
        conflicts=conflicts,
    )
