"""An operation's result for agents and programs: as lines, then as JSON. The leading words and keys are interface."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..discussion import NOBODY, STAMP, stamp
from ..discussion.fields import proposal_remark, record_data, turn_heading
from ..discussion.header import Header
from ..discussion.transcript import Turn, describe_git
from ..relay.results import Doorbell, Joined, Reading, Receipt, State, Status, Verdict
from ..text import count, one_line, quote
from ..value import Value

TELEMETRY_NOTICE = "TELEMETRY: on; counts and times are kept in the store, and no text"
_LIMIT_NOTICE_TURNS = 3


def started_lines(state: State, telemetry: bool) -> Iterator[str]:
    yield f"Created XYZ AgentChorus #{state.header.id}"
    yield f"Relay file: {state.path}"
    yield "You are: agent1"
    yield from link_lines(state.header)
    if state.protocol:
        yield f"ROLE: {state.protocol.roles['agent1']} in protocol {state.protocol.name}"
    yield f"NEXT: {state.header.next}"
    if state.header.next == "agent1":
        yield from _move_lines(state)
    if telemetry:
        yield TELEMETRY_NOTICE


def status_lines(status: Status) -> Iterator[str]:
    state, header = status.state, status.state.header
    yield from _title_lines(state)
    yield f"STATUS: {header.status}"
    yield from _ending_lines(state)
    yield from _proposal_lines(state)
    yield from link_lines(header)
    yield f"TURN: {header.turn}"
    if header.turn_limit:
        yield f"TURN-LIMIT: {header.turn_limit}"
    yield from _limit_lines(state)
    yield f"NEXT: {header.next}"
    yield f"EXTENSIONS: {header.extensions}"
    yield f"AGENTS: {' '.join(header.agents)}"
    yield from _inactive_lines(header)
    yield f"TIMED-WATCH: {'enabled' if header.timed_watch else 'disabled'}"
    if state.protocol:
        roles = ", ".join(f"{seat}={role}" for seat, role in state.protocol.roles.items())
        yield f"PROTOCOL: {state.protocol.name} ({roles})"
    for bell in status.doorbells:
        yield f"DOORBELL {bell.seat}: {describe_doorbell(bell, state, unobserved='not observed/manual')}"


def join_lines(joined: Joined) -> Iterator[str]:
    """Who and where. `decision_lines` follows, after any turns."""
    state, seat = joined.verdict.state, joined.verdict.seat
    header = state.header
    yield from _title_lines(state)
    yield f"You are: {seat}"
    yield "CONTEXT: Turn 1 is the packet, with the goal, the constraints and the done condition"
    if state.protocol:
        yield f"ROLE: {state.protocol.roles.get(seat)} in protocol {state.protocol.name}"
    yield STAMP + stamp(seat, header.identity(seat))
    if joined.replaced:
        yield f"IDENTITY: replaced {stamp(seat, joined.replaced)}"
    yield f"NEXT: {header.next}"
    if header.timed_watch:
        yield "TIMED-WATCH: enabled"
    yield from _peer_doorbell_lines(joined.doorbells, state)


def quoted_turn(turn: Turn, author: str) -> list[str]:
    """Seats call each other agent2 and so on, so the heading has that beside the author's name."""
    heading = turn_heading(turn)
    if turn.author not in author:
        heading = heading.replace(turn.author, f"{turn.author} ({author})", 1)
    return [heading, quote(turn.body)] if turn.body else [heading]


def state_line(header: Header) -> str:
    return f"STATE: turn={header.turn} next={header.next} status={header.status}"


def decision_lines(verdict: Verdict) -> Iterator[str]:
    header = verdict.state.header
    if verdict.decision == "take-turn":
        yield from _limit_lines(verdict.state)
        yield from _move_lines(verdict.state)
        yield from _proposal_lines(verdict.state)
    if not header.closed:
        yield from _inactive_lines(header)
    yield from _ending_lines(verdict.state)
    if header.superseded_by:
        yield f"SUPERSEDED-BY: {header.superseded_by}"
    yield f"DECISION: {verdict.decision}"
    if verdict.decision == "timeout":
        yield f"STILL-WAITING: {header.next} has held the turn for {verdict.state.held_for}s"


def _move_lines(state: State) -> Iterator[str]:
    if state.protocol is None:
        return
    for move in state.protocol.moves:
        yield f"MOVE: {move.describe()} (--label {move.label} --expect-turn {state.header.turn})"
    if not state.protocol.moves and not state.proposal:
        yield f"PROTOCOL: {state.protocol.name} has reached its end; all that is left is to `close`"
    elif state.protocol.moves and state.header.turns_left == 0:
        yield f"PROTOCOL: {state.protocol.name} is unfinished; ask the operator for `steer --turn-limit N`"


def _proposal_lines(state: State) -> Iterator[str]:
    if proposal := state.proposal:
        awaited = ", ".join(seat for seat, position in state.signatures.items() if position == "unasked")
        yield f"PROPOSAL: turn {proposal.turn} by {proposal.author} is open; still to sign: {awaited}"
        yield f"SIGNATURES: {_positions(state)}"
        yield from (f"CLOSE-WARNING: {warning}" for warning in proposal.warnings)


def receipt_lines(receipt: Receipt) -> Iterator[str]:
    turn, state = receipt.turn, receipt.state
    is_last = receipt.next == "none"
    if is_last:
        yield f"Closed XYZ AgentChorus #{state.header.id} at turn {state.header.turn}"
        yield f"Relay file: {state.path}"
        yield from signed_lines(state)
    else:
        yield f"Recorded turn {turn.number}: {state.path}"
    size = f"{receipt.bytes} bytes, {count(receipt.citations, 'file:line citation')}"
    route = "closed" if is_last else f"routed to {receipt.next}"
    yield f"RECEIPT: {turn.author} wrote turn {turn.number} — {proposal_remark(turn) or size} — {route}"
    if receipt.replayed:
        yield "REPLAYED: this key had already written that turn, so nothing was added"
    if turn.record.label:
        yield f"LABEL: {', then '.join((turn.record.label, *receipt.signals))}"
    if is_last and state.outcome:
        yield f"PROTOCOL-OUTCOME: {one_line(state.outcome)}"
    if turn.record.git:
        yield f"VERIFIED-GIT: {describe_git(turn.record.git)}"
    if receipt.voided:
        yield f"VOIDED: the proposal in turn {receipt.voided}, and its signatures"
    if turn.record.dropped:
        yield f"DROPPED: {turn.record.dropped}"
    if is_last:
        yield from (f"CLOSE-WARNING: {warning}" for warning in receipt.close_warnings)
    else:
        yield from _proposal_lines(state)
        for seat, last in receipt.peer_turns.items():
            yield f"PEER-TURNS: {seat} " + (f"last wrote turn {last}" if last else "has never written a turn")
        yield from _peer_doorbell_lines(receipt.doorbells, state)
        yield from _limit_lines(state)


def _limit_lines(state: State) -> Iterator[str]:
    left, ending = state.header.turns_left, "sign or close" if state.proposal else "close"
    if left is not None and left <= _LIMIT_NOTICE_TURNS:
        yield f"TURNS-LEFT: {left} — {'then' if left else 'now'} seats may only {ending}"


def link_lines(header: Header) -> Iterator[str]:
    if header.supersedes:
        yield f"SUPERSEDES: {header.supersedes}"
    if header.superseded_by:
        yield f"SUPERSEDED-BY: {header.superseded_by}"


def describe_doorbell(bell: Doorbell, state: State, unobserved: str = "none armed — manual seat") -> str:
    if bell.state == "active":
        if bell.is_live:
            sign = "its watch is live"
        else:
            sign = "no heartbeat" if bell.age is None else f"heartbeat {bell.age}s ago"
        hint = "; nudge it, or pass the turn on with `steer`" if bell.needs_nudge else ""
        return f"ACTIVE — owns NEXT for {state.held_for}s; {sign}{hint}"
    if bell.state == "none":
        return unobserved
    if bell.age is None:
        return "armed (a live watch that cannot write to the store)"
    armed = f"armed {bell.age}s ago"
    if bell.state == "dead":
        return f"{armed} but watch process {bell.pid} is not running"
    return f"STALE — {armed}, and silent since" if bell.state == "stale" else armed


def _ending_lines(state: State) -> Iterator[str]:
    if state.cancelled:
        yield "CANCELLED: it was closed without a consensus"
    if state.outcome:
        yield f"PROTOCOL-OUTCOME: {one_line(state.outcome)}"
    yield from signed_lines(state)


def signed_lines(state: State) -> Iterator[str]:
    if state.header.closed and state.signatures:
        from ..discussion.signatures import describe

        yield f"SIGNATURES: {_positions(state)} — {describe(state.signatures)}"


def _positions(state: State) -> str:
    return ", ".join(f"{seat}={position}" for seat, position in state.signatures.items())


def _inactive_lines(header: Header) -> Iterator[str]:
    if header.inactive:
        yield f"INACTIVE: {', '.join(f'{seat}={reason}' for seat, reason in header.inactive.items())}"


def _title_lines(state: State) -> Iterator[str]:
    yield f"XYZ AgentChorus #{state.header.id}"
    yield f"Relay file: {state.path}"
    yield f"Subject: {state.header.subject}"


def _peer_doorbell_lines(doorbells: tuple[Doorbell, ...], state: State) -> Iterator[str]:
    yield from (f"peer doorbell ({bell.seat}): {describe_doorbell(bell, state)}" for bell in doorbells)
    if listening := [bell.seat for bell in doorbells if bell.is_live]:
        yield f"LISTENING: {', '.join(listening)} — a seat with a live watch needs no invitation"


class Cursor(Value):
    """Where a page stopped: `offset` characters into the body of the first turn that follows `after`."""

    after: int
    offset: int


def page(turns: Iterable[Turn], max_chars: int, offset: int = 0) -> tuple[list[str], Cursor | None]:
    """The lines of a page, and where the next one starts if there is more."""
    lines: list[str] = []
    room = max_chars
    for turn in turns:
        heading, body = turn_heading(turn, continued=offset > 0), turn.body[offset:]
        room -= len(heading) + 1
        taken = _fitting(body, room)
        is_whole = taken == len(body) and room >= 0
        if lines and not is_whole and (not taken or len(body) < max_chars // 2):  # better whole on the next page
            return lines, Cursor(turn.number - 1, 0)
        taken = taken or min(len(body), max_chars)  # even a page too small for a heading must get somewhere
        quoted = quote(body[:taken])
        lines += filter(None, (heading, quoted))
        if taken < len(body):
            return lines, Cursor(turn.number - 1, offset + taken)
        room, offset = room - len(quoted) - 1, 0
    return lines, None


def _fitting(body: str, room: int) -> int:
    """How many characters of `body` fit in `room` once quoted, ending with a whole line where one fits."""
    taken = 0
    for line in body[: max(room, 0)].splitlines(keepends=True):
        if len(line) + 2 > room:
            return taken or max(0, room - 2)
        taken, room = taken + len(line), room - len(line) - 2
    return taken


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
    data = {**state_data(verdict.state), "agent": verdict.seat, "decision": verdict.decision}
    if show or verdict.is_asked_to_sign:
        data["turns"] = [turn_data(turn) for turn in verdict.unread]
    return data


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
        "invitation": receipt.invitation,
    }


def exchange_data(receipt: Receipt, verdict: Verdict) -> dict[str, object]:
    """A turn and the wait after it. `turn` and `next` stay the receipt's, as they are without a wait."""
    now = verdict_data(verdict, show=True)
    latest = {key: now[key] for key in ("status", "turns_left", "signatures")}
    return {**now, **receipt_data(receipt), **latest, "current_turn": now["turn"]}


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
