"""Seconds since the epoch to and from the stored form, `2026-09-09T17:26:46+00:00`."""

from __future__ import annotations

import time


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


def _days_since_epoch(year: int, month: int, day: int) -> int:
    # Counting years from March puts the leap day last.
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469
