"""What the operator may do to a transcript, at any moment and past any limit."""

from __future__ import annotations

from ..errors import Refusal
from ..value import Value
from .moves import conclusion, require_unchanged_route
from .records import Record
from .seats import MAX_SEATS, NOBODY, OPERATOR, administrative_stamp, seat_name
from .transcript import INVITE_TITLE, Transcript


class Steering(Value):
    message: str | None = None
    next: str | None = None
    turn_limit: int | None = None  # 0: none
    close: bool = False


def steer(transcript: Transcript, steering: Steering, now: str) -> Transcript:
    header = transcript.header
    header.require_open()
    if steering.close:
        if steering.next or steering.turn_limit is not None:
            raise Refusal("invalid", "a closed discussion has no next seat or limit", "Give --close without them.")
        return _end(transcript, now, "steer", steering.message or "The operator closed the discussion.")
    record, effects = Record("steer", header.next), []
    if steering.next:
        header.require_seat(steering.next)
        if header.protocol:
            require_unchanged_route(header, steering.next)
        if steering.next != header.next:
            record = record.replace(next=steering.next, taken_from=header.next)
        effects.append(f"The operator gave the turn to {steering.next}.")
    if steering.turn_limit is not None:
        transcript = transcript.with_fields({"TURN-LIMIT": str(steering.turn_limit)})
        record = record.replace(limit=steering.turn_limit)
        effects.append(f"The operator set the turn limit to {steering.turn_limit or 'none'}.")
    if not steering.message and not effects:
        raise Refusal(
            "invalid", "there is nothing to say or do", "Give a message, --next-agent, --turn-limit or --close."
        )
    return _operator_turn(transcript, now, record, steering.message or " ".join(effects))


def invite(transcript: Transcript, seat: str | None, reason: str | None, now: str) -> Transcript:
    header = transcript.header
    header.require_open()
    if header.protocol:
        cause = f"protocol {header.protocol} has a fixed set of roles"
        raise Refusal("illegal-move", cause, "For other seats, start a new discussion with --supersedes.")
    if len(header.agents) == MAX_SEATS:
        raise Refusal("invalid", f"#{header.id} has the most seats possible, {MAX_SEATS}", "Use a seat that it has.")
    added = seat_name(len(header.agents) + 1)
    if seat not in (None, added):
        cause = f"{seat} is already a seat in #{header.id}" if seat in header.agents else "seats are numbered in order"
        raise Refusal("invalid", cause, f"The next seat is {added}: pass --agent {len(header.agents) + 1}.")
    widened = transcript.with_fields({"AGENTS": " ".join((*header.agents, added))})
    body = f"The operator added {added}." + (f"\n\n{reason}" if reason else "")
    return _operator_turn(widened, now, Record("invite", header.next), body, INVITE_TITLE)


def require_supersedable(transcript: Transcript) -> None:
    header = transcript.header
    if header.superseded_by:
        cause = f"discussion #{header.id} is closed: it was already superseded by #{header.superseded_by}"
        raise Refusal("closed", cause, f"Join #{header.superseded_by}, or supersede that one.")
    if header.closed:
        raise Refusal(
            "closed", f"discussion #{header.id} is closed", "Leave --supersedes out, and cite it in the packet."
        )


def supersede(transcript: Transcript, successor_id: str, now: str) -> Transcript:
    pointing = transcript.with_fields({"SUPERSEDED-BY": successor_id})
    return _end(pointing, now, "supersede", f"Superseded by XYZ AgentChorus #{successor_id}. Carry on there.")


def _end(transcript: Transcript, now: str, kind: str, message: str) -> Transcript:
    title, body, outcome = conclusion(transcript, message)
    closing = transcript.with_fields({"STATUS": "Closed"})
    return _operator_turn(closing, now, Record(kind, NOBODY, outcome=outcome), body, title)


def _operator_turn(transcript: Transcript, now: str, record: Record, body: str, title: str = "") -> Transcript:
    return transcript.with_turn(OPERATOR, now, administrative_stamp(OPERATOR), record, body, title)
