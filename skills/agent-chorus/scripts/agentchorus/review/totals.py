"""What each agent has cost over many runs, and what became of the findings that it reported."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..discussion.header import Header
from ..discussion.steering import usage_of
from ..discussion.transcript import Transcript
from ..relay.listing import Selection, Unreadable, gather, recency
from ..store.places import Location, Places
from ..text import one_line
from ..usage import Usage
from ..value import Value
from .findings import OURSELVES
from .result import stored_tallies


class Totals(Value):
    runs: int  # those that made a call
    usage: dict[str, Usage]  # by agent
    findings: dict[str, Counter[str]]  # by agent, then by status
    unreadable: tuple[Unreadable, ...]


def totals(places: Places, everywhere: bool, selection: Selection) -> Totals:
    """A call is recorded in one transcript only, so a build and its reviews simply add up."""
    spent: dict[str, Usage] = defaultdict(Usage)
    reviews = []

    def take_in(location: Location, transcript: Transcript) -> bool:
        header = transcript.header
        if not selection.takes(header.closed, header.updated):
            return False
        by_seat = usage_of(transcript)
        for seat, usage in by_seat.items():
            spent[_agent_at(header, seat)] += usage
        if header.subject.startswith("Review of "):  # only these can have findings, so no other run's file is opened
            reviews.append((recency(location, header.updated), location))
        return bool(by_seat)

    made_calls, unreadable = gather(places, everywhere, take_in, selection.may_take)
    findings: dict[str, Counter[str]] = defaultdict(Counter)
    for agent, status in _latest_statuses([location for _, location in sorted(reviews, key=lambda it: it[0])]):
        findings[agent][status] += 1
    usage = {agent: spent[agent] for agent in sorted({*spent, *findings})}
    return Totals(sum(made_calls), usage, {agent: findings[agent] for agent in usage}, unreadable)


def _latest_statuses(reviews: Sequence[Location]) -> Iterator[tuple[str, str]]:
    """Each finder of each finding that these reviews first reported, with its status in the last one that lists it.

    Two clones share a folder in the store and number their findings apart, so a finding is known by its origin too.
    """
    origins = {location.id for location in reviews}
    counted: set[tuple[str, int]] = set()
    merged: set[tuple[str, int]] = set()  # since found to be the same as an earlier one
    for location in reversed(reviews):
        repository = location.repository_folder
        for finding in stored_tallies(location.runtime):
            first, *others = finding.numbers
            is_known = (finding.origin, first) in counted or (repository, first) in merged
            counted.add((finding.origin, first))
            merged.update((repository, number) for number in others)
            if finding.origin in origins and not is_known:
                finders = {_unnumbered(label, seat) for seat, label in finding.finders if seat != OURSELVES.seat}
                yield from ((agent, finding.status) for agent in finders)


def _agent_at(header: Header, seat: str) -> str:
    """Version 0.2.0 and `drive` record no name, but a model if the agent reported one."""
    return _unnumbered(header.names.get(seat, ""), seat) or header.identity(seat).model or "unnamed"


def _unnumbered(label: str, seat: str) -> str:
    return one_line(label.replace(f" ({seat})", ""))
