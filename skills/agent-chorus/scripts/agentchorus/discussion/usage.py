"""What calls to a model cost. A figure that no program reported is None: nothing here is an estimate."""

from __future__ import annotations

from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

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


def _sum(one: Number | None, other: Number | None) -> Number | None:
    # Rounded, so that 0.1 and 0.2 dollars make 0.3.
    return other if one is None else one if other is None else round(one + other, 9)
