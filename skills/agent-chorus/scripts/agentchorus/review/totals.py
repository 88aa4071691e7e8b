"""What each agent has cost over many runs, and what became of the findings that it reported."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..discussion.steering import usage_by_agent
from ..discussion.transcript import Transcript
from ..relay.listing import Selection, Unreadable, gather, recency
from ..store.files import read_json
from ..store.places import Location, Places
from ..text import one_line
from ..usage import Usage
from ..value import Value
from .findings import OURSELVES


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
        by_agent = usage_by_agent(transcript)
        for key, usage in by_agent.items():
            seat, _, name = key.partition("=")
            # Version 0.2.0 and `drive` record no name, but a model if the agent reported one.
            spent[_unnumbered(name, seat) or header.identity(seat).model or "unnamed"] += usage
        if header.subject.startswith("Review of "):  # only these can have findings, so no other run's file is opened
            reviews.append((recency(location, header.updated), location))
        return bool(by_agent)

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
    for location in reversed(reviews):
        with suppress(ValueError, LookupError, TypeError):  # the review has no result
            # Decoding a whole review takes ten times as long as reading these few fields.
            for stored in read_json(f"{location.runtime}/run.json")["report"]["with"]["findings"]:
                finding = stored["with"]
                key = finding["origin"], finding["numbers"][0]
                if key not in counted and finding["origin"] in origins:
                    status = "dismissed" if finding["dismissal"] else str(finding["standing"])
                    finders = (it["with"] for it in finding["found_by"] if it["with"]["seat"] != OURSELVES.seat)
                    agents = {_unnumbered(str(it["label"]), it["seat"]) for it in finders}
                    yield from ((agent, status) for agent in agents)
                counted.update((key, *map(tuple, finding.get("merged", ()))))


def _unnumbered(label: str, seat: str) -> str:
    return one_line(label.replace(f" ({seat})", ""))
