"""The usage of one call, from a program that may count for the whole conversation."""

from __future__ import annotations

from typing import Any

from ..harnesses.headless import Figures
from ..usage import Usage
from .agent import Session

_TOKENS = ("input_tokens", "output_tokens")


def meter(spent: Figures, totals: Figures, session: Session | None) -> tuple[Usage, Usage]:
    """Return the usage of a call in `session`, and the totals to keep for the next call.

    A figure is the growth of its total. It is `spent` instead if there is no total, or no earlier one to subtract.
    """
    before = session.totals if session else Usage()
    if not session or _has_restarted(spent, totals, before):
        before = Usage(input_tokens=0, output_tokens=0, cost_usd=0.0)
    used: dict[str, Any] = {}
    kept: dict[str, Any] = {}
    for name in (*_TOKENS, "cost_usd"):
        now, earlier = getattr(totals, name), getattr(before, name)
        used[name] = getattr(spent, name) if now is None or earlier is None else round(now - earlier, 9)
        if used[name] and not earlier:  # counted without a total, so a later total does not grow from zero
            earlier = None
        kept[name] = earlier if now is None else now
    return Usage(**used), Usage(**kept)


def _has_restarted(spent: Figures, totals: Figures, before: Usage) -> bool:
    """Whether a total is too small to include the earlier one, as with a version that counts each call afresh."""
    least = {**vars(spent), "cost_usd": 0}
    if spent.input_tokens is None:  # then totals come only with an answer, which took at least a token
        least.update(dict.fromkeys(_TOKENS, 1))
    figures = ((getattr(totals, name), getattr(before, name), growth or 0) for name, growth in least.items())
    return any(now < earlier + growth for now, earlier, growth in figures if now is not None and earlier)
