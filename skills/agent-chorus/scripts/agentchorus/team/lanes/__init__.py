"""Look up lanes, and find which have stopped.

`membership` makes and ends them, `launcher` runs a harness in one, and `worktrees` keeps their folders and branches.
"""

from __future__ import annotations

from ...errors import Refusal
from ...text import one_line
from ..ledger import Transaction
from ..ledger.place import Lane


def everyone(ledger: Transaction) -> list[Lane]:
    return [Lane.from_row(row) for row in ledger.rows("SELECT * FROM lanes ORDER BY name")]


def active(ledger: Transaction) -> list[Lane]:
    return [lane for lane in everyone(ledger) if not lane.retired]


def find(ledger: Transaction, column: str, value: str) -> Lane | None:
    row = ledger.row(f"SELECT * FROM lanes WHERE {column} = ?", value)
    return Lane.from_row(row) if row else None


def named(ledger: Transaction, name: str, *, even_retired: bool = False) -> Lane:
    lane = find(ledger, "name", name)
    if lane and (even_retired or not lane.retired):
        return lane
    names = ", ".join(other.name for other in active(ledger))
    remedy = f"The lanes are: {names}." if names else "Start one with `team run NAME` or `team join NAME`."
    if lane:
        raise Refusal("closed", f"lane {lane.name} has retired", remedy)
    raise Refusal("not-found", f"there is no lane {one_line(name)[:40]!r}", remedy)


def stopped(ledger: Transaction) -> set[str]:
    """The lanes whose claims are orphaned."""
    return {lane.name for lane in everyone(ledger) if lane.presence(ledger.team) == "stopped"}


def stopped_warnings(ledger: Transaction, recipients: list[str]) -> list[str]:
    """For whoever writes to lanes that are not running."""
    return [
        f"{name} is not running, so it will see this only after the operator runs `team run {name}`"
        for name in recipients
        if (lane := find(ledger, "name", name)) and lane.presence(ledger.team) == "stopped"
    ]
