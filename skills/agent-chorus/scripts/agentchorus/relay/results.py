"""What the operations return. Every front renders these same values."""

from __future__ import annotations

from ..discussion.header import Header
from ..discussion.seats import Identity
from ..discussion.transcript import Turn
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Literal

    from ..discussion.protocol_state import Standing

    Decision = Literal["take-turn", "wait", "closed", "timeout"]


class Proposal(Value):
    turn: int
    author: str
    warnings: tuple[str, ...]


class State(Value):
    header: Header
    path: str  # of the transcript, or its address
    held_for: int  # seconds since the holder of the turn was given it
    protocol: Standing | None
    cancelled: bool = False  # closed as trivial, or by the operator
    outcome: str = ""  # how its protocol ended
    signatures: Mapping[str, str] = {}  # each seat's position on the decision or the open proposal, if there is one
    proposal: Proposal | None = None  # while one is open


class Doorbell(Value):
    seat: str
    # active: holds the turn. armed: a live watcher, or a fresh heartbeat. dead: a watcher was killed.
    state: Literal["active", "armed", "dead", "stale", "none"]
    is_live: bool
    age: int | None  # seconds since it was armed, or since its heartbeat
    pid: int | None
    needs_nudge: bool  # holds the turn, and has been silent for too long


class Status(Value):
    state: State
    doorbells: tuple[Doorbell, ...]


class Reading(Value):
    state: State
    turns: tuple[Turn, ...]


class Verdict(Value):
    """What a seat should do now, and what it has not read."""

    state: State
    seat: str
    decision: Decision
    unread: tuple[Turn, ...]

    @property
    def is_asked_to_sign(self) -> bool:
        """Then the unread turns hold the proposal, and are shown whether or not the seat asked for them."""
        return self.decision == "take-turn" and self.state.proposal is not None

    @property
    def can_send(self) -> bool:
        """Whether an ordinary turn is left, once the seat holds the turn."""
        header, protocol = self.state.header, self.state.protocol
        return header.turns_left != 0 and bool(header.others(self.seat)) and not (protocol and not protocol.moves)

    @property
    def can_propose(self) -> bool:
        """Not before a protocol's end, and only once past the turn limit."""
        proposal, protocol = self.state.proposal, self.state.protocol
        return not (protocol and protocol.moves) and not (proposal and 0 < self.state.header.turn_limit < proposal.turn)


class Joined(Value):
    verdict: Verdict
    doorbells: tuple[Doorbell, ...]  # of the other seats
    replaced: Identity | None  # an identity that this join overwrote
    warnings: tuple[str, ...] = ()


class Receipt(Value):
    state: State
    turn: Turn
    next: str  # as of that write
    signals: tuple[str, ...]  # the labels of the steps that a protocol wrote with it
    bytes: int
    citations: int
    peer_turns: dict[str, int]  # each other seat's last turn; 0 for never
    doorbells: tuple[Doorbell, ...]  # of the other seats
    close_warnings: tuple[str, ...] = ()
    replayed: bool = False  # an earlier call with the same key wrote it
    warnings: tuple[str, ...] = ()
    voided: int = 0  # the turn of the proposal that was open until this one

    @property
    def invitation(self) -> str | None:
        """For the seat that this turn added, or else for the other seat that it passed to."""
        from ..discussion.invitations import invitation

        header = self.state.header
        seat = header.agents[-1] if self.turn.record.kind == "invite" else self.next
        return invitation(header, seat) if seat in header.others(self.turn.author) else None

    @property
    def sent_notice(self) -> str:
        """For whatever goes wrong with the wait that follows."""
        return f"turn {self.turn.number} was sent; do not send it again"


class Started(Value):
    state: State
    store: str
    warnings: tuple[str, ...] = ()
