"""What the operations return, and how that is read from a transcript. Every front renders these same values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from ..discussion import Identity
from ..discussion.fields import Draft, Standing
from ..discussion.header import Header
from ..discussion.transcript import Transcript, Turn
from ..store import doorbell, transcripts
from ..store.places import Location
from ..text import parse_time
from ..value import Value
from . import Context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Literal, Protocol

    Decision = Literal["take-turn", "wait", "closed", "timeout"]
else:
    Protocol = object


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
        """If so, the unread turns hold the proposal, and are shown whether or not the seat asked for them."""
        return self.decision == "take-turn" and self.state.proposal is not None

    @property
    def can_send(self) -> bool:
        """Whether an ordinary turn is left, once the seat holds the turn."""
        header, protocol = self.state.header, self.state.protocol
        return header.turns_left != 0 and bool(header.others(self.seat)) and not (protocol and not protocol.moves)

    @property
    def can_propose(self) -> bool:
        """A seat cannot propose before a protocol's end, nor a second time past the turn limit."""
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
        from ..discussion.opening import invitation

        header = self.state.header
        seat = header.agents[-1] if self.turn.record.kind == "invite" else self.next
        return invitation(header, seat) if seat in header.others(self.turn.author) else None

    @property
    def sent_notice(self) -> str:
        """For whatever goes wrong with the wait that follows."""
        return f"turn {self.turn.number} was sent; do not send it again"


class Started(Value):
    state: State
    location: Location
    warnings: tuple[str, ...] = ()


class Watch(Protocol):
    def wait(
        self, timeout: float | None, *, interval: float = ..., on_change: Callable[[Header], None] | None = None
    ) -> Verdict:
        """Until the seat holds the turn, the discussion closes, or `timeout` passes (None: never)."""


class Relay(Protocol):
    """One discussion as a seat sees it, wherever it is kept."""

    @property
    def id(self) -> str: ...

    @property
    def runtime(self) -> str:
        """A folder on this machine for locks and saved answers."""

    def flags(self) -> list[str]:
        """The options with which a command run from any folder reaches this discussion."""

    def variables(self) -> dict[str, str]:
        """The same as environment variables."""

    def status(self) -> Status: ...

    def read(self, seat: str | None = None, after: int | None = None) -> Reading:
        """All turns, or those `after` one. With `seat`, only other authors', by default the unread ones."""

    def join(self, seat: str, identity: Identity, expect_subject: str | None = None) -> Joined: ...

    def ping(self, seat: str) -> None: ...

    def post(self, draft: Draft) -> Receipt: ...

    def arm(self, seat: str) -> AbstractContextManager[Watch]:
        """Show the seat as listening for as long as the context lasts."""


def state_of(context: Context, location: Location, transcript: Transcript) -> State:
    state, number = _turn_state(context, location, transcript), transcript.open_proposal()
    if not (number or transcript.header.closed):
        return state
    from ..discussion.signatures import close_warnings, signatures_of

    if not (signatures := signatures_of(transcript)):
        return state
    proposal = Proposal(number, transcript.authors[number - 1], close_warnings(transcript, number)) if number else None
    return state.replace(signatures=signatures.positions, proposal=proposal)


def _turn_state(context: Context, location: Location, transcript: Transcript) -> State:
    header, standing = transcript.header, _standing(transcript)
    if not header.closed:
        return State(header, location.path, _held_for(context, transcript), standing)
    if successor := transcripts.successor_of(location, header):
        header = header.replace(superseded_by=successor)
    last = transcript.last_turn().record
    return State(header, location.path, 0, standing, last.cancels, last.outcome)


def _held_for(context: Context, transcript: Transcript) -> int:
    handed_over = transcript.last_hand_off().timestamp
    if handed_over == context.now():  # a hand-off usually ends here, and is quicker without `datetime`
        return 0
    given = parse_time(handed_over) or parse_time(transcript.header.updated)
    return 0 if given is None else max(0, int(context.clock() - given))


def verdict_for(context: Context, location: Location, transcript: Transcript, seat: str) -> Verdict:
    state = state_of(context, location, transcript)
    return Verdict(state, seat, decision_for(state.header, seat), transcript.unread(seat))


def decision_for(header: Header, seat: str) -> Decision:
    if header.closed:
        return "closed"
    return "take-turn" if header.next == seat else "wait"


def doorbells(context: Context, location: Location, state: State, seats: Iterable[str]) -> tuple[Doorbell, ...]:
    return tuple(doorbell_of(context, state, seat, doorbell.look(location, seat)) for seat in seats)


def _standing(transcript: Transcript) -> Standing | None:
    if not transcript.header.protocol:
        return None
    from ..discussion import protocol_moves

    return protocol_moves.standing(transcript)


def doorbell_of(context: Context, state: State, seat: str, sighting: doorbell.Sighting) -> Doorbell:
    silence = None if sighting.marked_at is None else max(0.0, context.clock() - sighting.marked_at)
    age = None if silence is None else int(silence)
    bell = Doorbell(seat, "armed", sighting.is_live, age, sighting.pid, needs_nudge=False)
    if seat == state.header.next:
        silent_for = state.held_for if silence is None else min(silence, state.held_for)
        return bell.replace(state="active", needs_nudge=not sighting.is_live and silent_for > context.stale_after)
    if sighting.is_live:
        return bell
    if silence is None:
        return bell.replace(state="none")
    if sighting.pid:
        return bell.replace(state="dead")
    return bell.replace(state="stale") if silence > context.stale_after else bell


def status_of(context: Context, location: Location, transcript: Transcript) -> Status:
    state = state_of(context, location, transcript)
    return Status(state, doorbells(context, location, state, state.header.agents))
