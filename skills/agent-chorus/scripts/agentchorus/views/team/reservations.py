"""Reservations and their queues."""

from __future__ import annotations

from ...team.reservations.holdings import explain
from ...text import count, one_line
from . import some

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results


def reserved(result: results.Reserved) -> Iterator[str]:
    if result["reserved"]:
        yield f"Reserved {some(result['reserved'])}"
    for item in result["forecast"]:
        shared = count(item["commits"], "commit")
        yield f"FORECAST: {one_line(item['path'])}, which {item['owner']} holds, changed with these in {shared}"
    if result["queued"]:
        behind = "; ".join(list(dict.fromkeys(map(explain, result["conflicts"])))[:3]) or "your earlier request"
        yield f"QUEUED: place {result['queue_id']} for {some(result['queued'])}; {behind}"
        yield "Do not edit there yet. Mail tells you of the grant: `team mail wait`."


def unreserved(result: results.Freed) -> Iterator[str]:
    yield from freed(result) if result["reservations_released"] else ["You hold no reservations."]


def unqueued(result: results.Unqueued) -> Iterator[str]:
    yield f"Left place {some(result['unqueued'])} in the queue" if result["unqueued"] else "You are in no queue."
    yield from granted(result)


def freed(result: results.Freed) -> Iterator[str]:
    if result["reservations_released"]:
        yield f"Unreserved {some(result['reservations_released'])}"
    yield from granted(result)


def granted(result: results.Granted) -> Iterator[str]:
    for grant in result["granted"]:
        yield f"GRANTED: {some(grant['keys'])} to {grant['lane']}"
