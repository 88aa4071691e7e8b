"""Seconds since the epoch to and from the stored form, `2026-09-09T17:26:46+00:00`."""

from __future__ import annotations

import re
import time

from .errors import Refusal

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(seconds))


def parse_time(stamp: str) -> float | None:
    """None for what is no time. The helper's own form is worked out here, to spare every `status` an import."""
    try:
        if len(stamp) == 25 and stamp.endswith("+00:00"):
            year, month, day = map(int, stamp[:10].split("-"))
            hour, minute, second = map(int, stamp[11:19].split(":"))
            return _days_since_epoch(year, month, day) * 86400 + hour * 3600 + minute * 60 + second
        from datetime import datetime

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


def _days_since_epoch(year: int, month: int, day: int) -> int:
    # Counting years from March puts the leap day last.
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469
