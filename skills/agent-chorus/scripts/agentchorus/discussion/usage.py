"""What calls to a model cost. A figure that no program reported is None: nothing here is an estimate.

The calls that made a turn are counted in its record. Those that made none, such as failed ones, are added up by seat
on the header's `UNPOSTED-USAGE:` line.
"""

from __future__ import annotations

import json

from ..value import Value
from .header import Damage, Header
from .records import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, TypeVar

    from .transcript import Transcript, Turn

    Number = TypeVar("Number", int, float)


class Usage(Value):
    calls: int = 0
    seconds: float = 0.0
    input_tokens: int | None = None  # cached ones included
    output_tokens: int | None = None
    cost_usd: float | None = None
    unpriced_calls: int = 0  # those of `calls` that `cost_usd` leaves out

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            round(self.seconds + other.seconds, 3),
            _sum(self.input_tokens, other.input_tokens),
            _sum(self.output_tokens, other.output_tokens),
            _sum(self.cost_usd, other.cost_usd),
            self.unpriced_calls + other.unpriced_calls,
        )

    def as_json(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _FIGURES}

    @classmethod
    def from_json(cls, data: object) -> Usage:
        """A figure that is no amount counts as not reported: a wrong one must not cost a seat its turn."""
        given: dict[str, Any] = data if isinstance(data, dict) else {}
        typed = (name for name, types in _FIGURES.items() if type(given.get(name)) in types)
        return cls(**{name: given[name] for name in typed if 0 <= given[name] < 1e15})


# The keys are stored.
_FIGURES: dict[str, tuple[type, ...]] = {
    "calls": (int,),
    "seconds": (int, float),
    "input_tokens": (int,),
    "output_tokens": (int,),
    "cost_usd": (int, float),
    "unpriced_calls": (int,),
}


def usage_by_seat(header: Header, turns: Iterable[Turn]) -> dict[str, Usage]:
    """Every recorded call, for each seat that has one."""
    spent = _unposted(header)
    for turn in turns:
        if turn.record.usage:
            spent[turn.author] = spent.get(turn.author, Usage()) + Usage.from_json(turn.record.usage)
    return {seat: spent[seat] for seat in header.agents if seat in spent}


def add_unposted(transcript: Transcript, added: Mapping[str, Usage]) -> Transcript:
    spent = _unposted(transcript.header)
    for seat, usage in added.items():
        transcript.header.require_seat(seat)
        spent[seat] = spent.get(seat, Usage()) + usage
    line = encode({seat: usage.as_json() for seat, usage in spent.items()})
    return transcript.with_fields({"UNPOSTED-USAGE": line}) if added else transcript


def _unposted(header: Header) -> dict[str, Usage]:
    try:
        return {seat: Usage.from_json(usage) for seat, usage in json.loads(header.unposted_usage or "{}").items()}
    except (ValueError, AttributeError, RecursionError):
        raise Damage("its UNPOSTED-USAGE: line cannot be read") from None


def _sum(one: Number | None, other: Number | None) -> Number | None:
    # Rounded, so that 0.1 and 0.2 dollars make 0.3.
    return other if one is None else one if other is None else round(one + other, 9)
