"""Results as JSON objects. Their keys are interface."""

from __future__ import annotations

from ..discussion import NOBODY, stamp
from ..discussion.fields import record_data
from ..discussion.transcript import Turn
from ..relay.results import Doorbell, Joined, Reading, Receipt, State, Status, Verdict
from .lines import describe_doorbell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..relay.report import Outcome


def state_data(state: State) -> dict[str, object]:
    header, protocol, proposal = state.header, state.protocol, state.proposal
    return {
        "id": header.id,
        "subject": header.subject,
        "status": header.status,
        "turn": header.turn,
        "next": header.next,
        "agents": list(header.agents),
        "seats": {seat: identity.as_json() for seat, identity in header.identities.items()},
        "held_for": state.held_for,
        "turn_limit": header.turn_limit or None,
        "turns_left": header.turns_left,
        "extensions": header.extensions,
        "timed_watch": header.timed_watch,
        "supersedes": header.supersedes,
        "superseded_by": header.superseded_by,
        "cancelled": state.cancelled,
        "inactive": dict(header.inactive),
        "signatures": dict(state.signatures),
        "proposal": proposal and proposal.as_json(),
        "protocol_outcome": state.outcome or None,
        "protocol": protocol and {"name": protocol.name, "roles": protocol.roles},
        "moves": [move.as_json() for move in protocol.moves] if protocol else [],
        "created": header.created,
        "updated": header.updated,
        "relay_file": state.path,
    }


def status_data(status: Status) -> dict[str, object]:
    return {**state_data(status.state), "doorbells": doorbells_data(status.doorbells, status.state)}


def turn_data(turn: Turn) -> dict[str, object]:
    return {
        "turn": turn.number,
        "author": turn.author,
        "timestamp": turn.timestamp,
        "body": turn.body,
        "stamp": turn.stamp or None,
        **record_data(turn.record),
    }


def reading_data(reading: Reading) -> dict[str, object]:
    return {**state_data(reading.state), "turns": [turn_data(turn) for turn in reading.turns]}


def verdict_data(verdict: Verdict, show: bool) -> dict[str, object]:
    turns = {"turns": [turn_data(turn) for turn in verdict.unread]} if show or verdict.is_asked_to_sign else {}
    return {**state_data(verdict.state), "agent": verdict.seat, "decision": verdict.decision, **turns}


def joined_data(joined: Joined, show: bool) -> dict[str, object]:
    state, seat = joined.verdict.state, joined.verdict.seat
    return {
        **verdict_data(joined.verdict, show),
        "stamp": stamp(seat, state.header.identity(seat)),
        "role": state.protocol and state.protocol.roles.get(seat),
        "replaced": joined.replaced and joined.replaced.as_json(),
        "doorbells": doorbells_data(joined.doorbells, state),
        "warnings": list(joined.warnings),
    }


def receipt_data(receipt: Receipt) -> dict[str, object]:
    turn, header = receipt.turn, receipt.state.header
    return {
        "id": header.id,
        "status": header.status,
        "turn": turn.number,
        "author": turn.author,
        "next": receipt.next,
        "timestamp": turn.timestamp,
        "bytes": receipt.bytes,
        "citations": receipt.citations,
        "label": turn.record.label or None,
        "signals": list(receipt.signals),
        "outcome": (receipt.next == NOBODY and receipt.state.outcome) or None,
        "git": turn.record.git,
        "signatures": dict(receipt.state.signatures),
        "voided": receipt.voided or None,
        "replayed": receipt.replayed,
        "turns_left": header.turns_left,
        "peer_turns": {seat: last or None for seat, last in receipt.peer_turns.items()},
        "doorbells": doorbells_data(receipt.doorbells, receipt.state),
        "close_warnings": list(receipt.close_warnings),
        "warnings": list(receipt.warnings),
        "relay_file": receipt.state.path,
    }


def announcement_data(receipt: Receipt) -> dict[str, object]:
    return {**receipt_data(receipt), "invitation": receipt.invitation}


def exchange_data(receipt: Receipt, verdict: Verdict) -> dict[str, object]:
    """A turn and the wait after it. `turn` and `next` stay the receipt's, as they are without a wait."""
    header = verdict.state.header
    now = {"status": header.status, "turns_left": header.turns_left, "current_turn": header.turn}
    return {
        **verdict_data(verdict, show=True),
        **announcement_data(receipt),
        **now,
        "signatures": dict(verdict.state.signatures),
    }


def outcome_data(outcome: Outcome | None) -> dict[str, object] | None:
    return outcome.as_json() if outcome else None


def doorbells_data(doorbells: tuple[Doorbell, ...], state: State) -> dict[str, object]:
    return {
        bell.seat: {
            "state": bell.state,
            "live": bell.is_live,
            "age": bell.age,
            "pid": bell.pid,
            "needs_nudge": bell.needs_nudge,
            "description": describe_doorbell(bell, state),
        }
        for bell in doorbells
    }
