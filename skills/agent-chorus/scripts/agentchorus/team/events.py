"""The event log: who did what, and when."""

from __future__ import annotations

import json
import re

from ..errors import Refusal
from ..timestamps import format_time
from .operations import reads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@reads
def export(ledger: Transaction, *, since: float | None = None) -> results.Events:
    """All events, or those of the last `since` seconds, oldest first."""
    rows = ledger.rows("SELECT * FROM events WHERE at >= ? ORDER BY id", ledger.now - since if since else 0)
    return {"events": [describe(row) for row in rows]}


def describe(row: Row) -> results.Event:
    about = {"id": row["id"], "ts": format_time(row["at"]), "actor": row["actor"], "event": row["event"]}
    return {"schema": 1, **about, **json.loads(row["details"])}


def parse_span(text: str) -> float:
    """`90`, `15m` or `7d`, in seconds."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,3})?) ?([smhdw]?)", text.strip().lower())
    if not found or not float(found[1]):
        raise Refusal(
            "invalid", f"{text[:40]!r} is not a length of time", "Give seconds above 0, or such as 15m, 2h, 7d."
        )
    return float(found[1]) * _SECONDS[found[2]]
