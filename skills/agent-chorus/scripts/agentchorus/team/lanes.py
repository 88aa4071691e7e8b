"""A lane's record, and whether anyone is in it."""

from __future__ import annotations

from ..errors import Refusal
from ..store import locks
from ..text import one_line
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from .ledger import Transaction
    from .place import Team

PROVIDERS = ("claude", "codex", "gemini")


class Lane(Value):
    name: str
    worktree: str | None
    branch: str
    provider: str | None
    profile: str | None
    token: str | None
    retired: bool
    active_at: float
    report: int | None

    def presence(self, team: Team) -> str:
        """`running` or `stopped` if it was launched, which the kernel knows; else `joined`; or `retired`."""
        if self.retired:
            return "retired"
        if self.token is None:
            return "joined"
        return "running" if locks.is_shared(alive_lock(team, self.name)) else "stopped"


def alive_lock(team: Team, name: str) -> str:
    return team.lock(f"{name.lower()}.alive")


def everyone(ledger: Transaction) -> list[Lane]:
    return [_lane(row) for row in ledger.rows("SELECT * FROM lanes ORDER BY name")]


def active(ledger: Transaction) -> list[Lane]:
    return [lane for lane in everyone(ledger) if not lane.retired]


def find(ledger: Transaction, column: str, value: str) -> Lane | None:
    row = ledger.row(f"SELECT * FROM lanes WHERE {column} = ?", value)
    return _lane(row) if row else None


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


def check_provider(provider: str | None) -> None:
    if provider not in (None, *PROVIDERS):
        raise Refusal("invalid", f"there is no provider {provider!r}", f"Choose one of {', '.join(PROVIDERS)}.")


def _lane(row: Row) -> Lane:
    return Lane(*(row[field] for field in Lane._fields))
