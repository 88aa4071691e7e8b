"""What calls cost, as words and as JSON. A total adds what was reported, and says who reported no price."""

from __future__ import annotations

from collections.abc import Mapping

from ..text import count
from ..usage import Usage


def usage_data(by_seat: Mapping[str, Usage]) -> dict[str, object]:
    seats = {seat: usage.as_json() for seat, usage in by_seat.items()}
    return {**sum(by_seat.values(), Usage()).as_json(), "seats": seats}


def describe_cost(by_seat: Mapping[str, Usage], labels: Mapping[str, str] | None = None) -> str:
    """The total. `labels` holds the names by which to show seats."""
    unpriced = []
    for seat, usage in by_seat.items():
        if usage.unpriced_calls:
            name = (labels or {}).get(seat, seat)
            unpriced.append(name if usage.cost_usd is None else f"{count(usage.unpriced_calls, 'call')} of {name}")
    total = describe_usage(sum(by_seat.values(), Usage()))
    return f"{total}; no price for {', '.join(unpriced)}" if unpriced else total


def describe_usage(usage: Usage) -> str:
    return f"{count(usage.calls, 'call')}, {describe_spending(usage)}" if usage.calls else "no calls"


def describe_spending(usage: Usage) -> str:
    figures = [f"{usage.seconds:.1f}s" if usage.seconds < 60 else clock(usage.seconds)]
    if usage.input_tokens is not None:
        figures.append(f"{usage.input_tokens:,} tokens in")
    if usage.output_tokens is not None:
        figures.append(f"{usage.output_tokens:,} tokens out")
    if usage.cost_usd is not None:
        figures.append(_dollars(usage.cost_usd))
    return ", ".join(figures)


def price(usage: Usage) -> str:
    """For a table's cell. A `+` says that some calls reported no price."""
    if usage.cost_usd is None:
        return count(usage.calls, "call") if usage.calls else "-"
    return _dollars(usage.cost_usd) + ("+" if usage.unpriced_calls else "")


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def _dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
