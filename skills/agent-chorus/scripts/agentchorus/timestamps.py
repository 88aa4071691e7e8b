"""Seconds since the epoch to and from the stored form, `2026-09-09T17:26:46+00:00`."""

from __future__ import annotations

import re
import time

from .errors import Refusal

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(seconds))


def parse_time(stamp: str) -> float | None:
    """None for what is no time."""
    from datetime import datetime  # a command that reads no time starts sooner without this module

    try:
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return None


def parse_span(text: str) -> float:
    """`90`, `15m` or `7d`, in seconds."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?([smhdw]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise Refusal(
            "invalid", f"{text[:40]!r} is not a length of time", "Use seconds above 0, or a unit: 15m, 2h, 7d."
        )
    return float(found[1]) * _SECONDS[found[2]]


def parse_since(text: str, now: float) -> float:
    """A date or a time such as `2026-09-09`, or a length of time before now."""
    # A bare number is refused: 20260909 or 2026 would be taken for seconds.
    if re.fullmatch(r"[0-9.]+ ?[smhdw]", text.strip().lower()):
        return now - parse_span(text)
    if "-" not in text or (moment := parse_time(text.strip())) is None:
        raise Refusal(
            "invalid", f"{text[:40]!r} is not a date or a length of time", "Write it as 2026-09-09, 2h or 7d."
        )
    return moment
