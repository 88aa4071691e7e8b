"""The event log: who did what, and when."""

from __future__ import annotations

import json

from ..timestamps import format_time
from .operations import reads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction


@reads
def export(ledger: Transaction, *, since: float | None = None) -> results.Events:
    """All events, or those of the last `since` seconds, oldest first."""
    rows = ledger.rows("SELECT * FROM events WHERE at >= ? ORDER BY id", ledger.now - since if since else 0)
    return {"events": [describe(row) for row in rows]}


def describe(row: Row) -> results.Event:
    about = {"id": row["id"], "ts": format_time(row["at"]), "actor": row["actor"], "event": row["event"]}
    return {"schema": 1, **about, **json.loads(row["details"])}
