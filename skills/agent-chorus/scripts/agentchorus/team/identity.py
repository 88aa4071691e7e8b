"""Who is calling. The worktree says so, and a launched lane's token must agree with it."""

from __future__ import annotations

from ..errors import Refusal
from ..store import locks
from ..value import Value
from .place import TOKEN_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Connection, Row

    from .place import Team

OPERATOR = "operator"
HELPER = "team"  # the sender of notices
EVERYONE = "all"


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
        return "running" if locks.is_shared(team.alive_lock(self.name)) else "stopped"

    @staticmethod
    def from_row(row: Row) -> Lane:
        return Lane(*(row[field] for field in Lane._fields))


class Caller(Value):
    name: str | None  # None for a stranger, who may only look at what is public
    lane: Lane | None = None
    in_worktree: bool = True

    @property
    def is_operator(self) -> bool:
        return self.name == OPERATOR

    def reader(self) -> str:
        """The name of the operator or of a lane, which may have retired."""
        if self.name is not None:
            return self.name
        if self.in_worktree:
            raise Refusal("forbidden", "this worktree is not a lane", "Run `team join NAME` here first.")
        raise Refusal(
            "forbidden",
            "this folder is neither a lane's worktree nor the main checkout",
            "Run the command in your own worktree. --root names a repository, never who you are.",
        )

    def member(self) -> str:
        """The name of the operator or of a lane that has not retired."""
        if self.lane and self.lane.retired:
            remedy = f"Only the operator brings it back: `team participant restore {self.name}` in the main checkout."
            raise Refusal("closed", f"lane {self.name} has retired", remedy)
        return self.reader()

    def as_lane(self, command: str) -> Lane:
        self.member()
        if self.lane is None:
            raise Refusal(
                "forbidden",
                f"`team {command}` is a lane's, and the main checkout is the operator",
                "Run it in a lane's worktree. `team run NAME` starts a lane; `team join NAME` makes a worktree one.",
            )
        return self.lane

    def as_operator(self, command: str) -> None:
        if not self.is_operator:
            who = f"you are lane {self.name}" if self.lane else "this is not the main checkout"
            remedy = "Ask the operator, who runs it in the main checkout."
            raise Refusal("forbidden", f"`team {command}` is the operator's, and {who}", remedy)


def identify(team: Team, connection: Connection) -> Caller:
    def lane_with(column: str, value: str) -> Lane | None:
        row = connection.execute(f"SELECT * FROM lanes WHERE {column} = ?", [value]).fetchone()
        return Lane.from_row(row) if row else None

    here, token = team.here, team.token
    if here is None:
        return Caller(None, in_worktree=False)
    lane = lane_with("worktree", here.top)
    if token and not (lane and lane.token == token):
        raise _misplaced(lane_with("token", token))
    if here.top == here.checkout:
        return Caller(OPERATOR)
    return Caller(lane.name, lane) if lane else Caller(None)


def _misplaced(holder: Lane | None) -> Refusal:
    if holder is None:
        return Refusal(
            "forbidden",
            f"{TOKEN_VARIABLE} holds a token from an earlier launch, or from another repository",
            "Ask the operator to start this session again with `team run NAME`.",
        )
    return Refusal(
        "forbidden",
        f"you were launched as lane {holder.name}, and this is not its worktree",
        f"Run the command in {holder.worktree}." if holder.worktree else "That lane has retired: stop here.",
    )
