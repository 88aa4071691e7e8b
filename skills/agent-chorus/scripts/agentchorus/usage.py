"""What calls to a model cost. A figure that no program reported is None: nothing here is an estimate."""

from __future__ import annotations

from .value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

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

    def __sub__(self, part: Usage) -> Usage:
        """A figure that is all in `part` was not reported for the rest."""
        rest = {name: round((getattr(self, name) or 0) - gone, 9) for name, gone in vars(part).items() if gone}
        return self.replace(**{name: figure or getattr(Usage(), name) for name, figure in rest.items()})

    @classmethod
    def from_json(cls, data: object) -> Usage:
        """A figure that is no amount counts as not reported: a wrong one must not cost a seat its turn."""
        given: dict[str, Any] = data if isinstance(data, dict) else {}
        figures = {}
        for name, figure in given.items():
            if type(figure) in _FIGURES.get(name, ()) and 0 <= figure < 1e15:
                figures[name] = figure
        return cls(**figures)


# The keys are stored.
_FIGURES: dict[str, tuple[type, ...]] = {
    "calls": (int,),
    "seconds": (int, float),
    "input_tokens": (int,),
    "output_tokens": (int,),
    "cost_usd": (int, float),
    "unpriced_calls": (int,),
}


def _sum(one: Number | None, other: Number | None) -> Number | None:
    if one is None or other is None:
        return other if one is None else one
    return round(one + other, 9)  # so that 0.1 and 0.2 dollars make 0.3
