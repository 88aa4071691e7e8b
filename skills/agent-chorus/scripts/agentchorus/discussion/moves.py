"""What a seat may do to a transcript. Each move returns the new transcript, or raises a refusal."""

from __future__ import annotations

from ..errors import Refusal
from .fields import Draft
from .header import Header
from .records import encode
from .seats import ABSENT
from .transcript import EXTENSION_TITLE, MAX_TRANSCRIPT_BYTES, Transcript, Turn


def replayed_turn(transcript: Transcript, draft: Draft) -> int | None:
    """The turn that this draft wrote before, if its key says so."""
    if draft.key is None:
        return None
    for turn in transcript.stored_turns_containing(f'"key":{encode(draft.key)}'.encode()):
        if turn.author == draft.seat and turn.record.key == draft.key:
            same_route = draft.next in (None, turn.record.next) or transcript.header.protocol
            if turn.record.digest == draft.digest() and same_route:
                return turn.number
            raise Refusal(
                "key-conflict",
                f"idempotency key {draft.key!r} wrote turn {turn.number} with other arguments",
                "To retry that turn, repeat its arguments exactly. For a new turn, use a new key.",
            )
    return None


def play(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    _require_turn(transcript, draft)
    transcript = transcript.with_inactive(draft.seat, None)  # an absent seat that writes is back
    if draft.kind in ("message", "extension"):
        played = _discuss(transcript, draft, now)
    else:
        from .closing import close, propose, sign

        played = {"proposal": propose, "signature": sign, "close": close}[draft.kind](transcript, draft, now)
    if played.size() > MAX_TRANSCRIPT_BYTES and draft.kind not in ("signature", "close"):
        raise Refusal(
            "too-large",
            "this turn would take the transcript past its limit of 64 MiB",
            "`close` the discussion, or carry on in a new one with `start --supersedes`.",
        )
    return played


def require_unchanged_route(header: Header, wanted: str | None) -> None:
    if wanted not in (None, header.next):
        raise Refusal(
            "illegal-move",
            f"protocol {header.protocol} gives the turn to {header.next}, so it cannot go to {wanted}",
            "Leave --next-agent out. To get past a seat, the operator must close or supersede the discussion.",
        )


def _discuss(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    _require_room(transcript)
    if draft.label and not transcript.header.protocol:
        raise Refusal("invalid", f"#{transcript.header.id} has no protocol, so no labels", "Leave the label out.")
    if draft.kind == "extension":
        return _extend(transcript, draft, now)
    if transcript.header.protocol:
        from . import protocol_moves

        return protocol_moves.play(transcript, draft, now)
    return draft.append_to(transcript, now, _route(transcript.header, draft), draft.required_text())


def _require_turn(transcript: Transcript, draft: Draft) -> None:
    header = transcript.header
    header.require_seat(draft.seat)
    header.require_open()
    if header.inactive.get(draft.seat) != ABSENT:
        passing = ", who can pass the turn on with `steer --next-agent N`" if header.next == draft.seat else ""
        header.require_active(draft.seat, f"Stop, and tell the operator{passing}.")
    if header.next != draft.seat:
        cause = f"out of turn: NEXT is {header.next}, not {draft.seat}"
        raise Refusal("out-of-turn", cause, _out_of_turn_advice(transcript.last_hand_off(), draft))
    if draft.expect_turn not in (None, header.turn):
        raise Refusal(
            "stale",
            f"expected turn {draft.expect_turn}, but the discussion is at turn {header.turn}",
            f"Read what you missed with `join --show`, then repeat with --expect-turn {header.turn}.",
        )


def _out_of_turn_advice(hand_off: Turn, draft: Draft) -> str:
    if hand_off.author == draft.seat:
        is_repeat = hand_off.record.kind == draft.kind and (draft.text or "") in hand_off.body
        if is_repeat:
            return f"Do not send again: turn {hand_off.number} is already yours. Wait for the answer with `watch`."
        unanswered = f"turn {hand_off.number} is already yours, and awaits its answer"
        return f"This text was not written: {unanswered}. Repeat the command when `watch` gives you the turn."
    return "Nothing was written. Wait for your turn with `watch`."


def _require_room(transcript: Transcript) -> None:
    header = transcript.header
    if header.turns_left == 0:
        ending = (
            "`sign` the open proposal" if transcript.open_proposal() else "`propose` its consensus or `close` it now"
        )
        raise Refusal(
            "turn-limit",
            f"#{header.id} has reached its turn limit of {header.turn_limit}",
            f"{ending}, or ask the operator to raise the limit with `steer --turn-limit N`.",
        )


def _route(header: Header, draft: Draft) -> str:
    others = header.others(draft.seat)
    choose = f"Route it with --next-agent to one of: {', '.join(others)}."
    if not others:
        cause = f"no other seat is left in #{header.id} to answer"
        raise Refusal("invalid", cause, "`close` it, or ask the operator to `invite` another seat.")
    if draft.next is None:
        if len(others) > 1:
            raise Refusal("invalid", f"#{header.id} has {len(header.ring)} seats, so say who is next", choose)
        return others[0]
    header.require_active(draft.next, choose)
    if draft.next == draft.seat:
        raise Refusal("invalid", "the next turn must go to a different seat", choose)
    return draft.next


def _extend(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    header = transcript.header
    if header.protocol:
        require_unchanged_route(header, draft.next)
    next_seat = header.next if header.protocol else _route(header, draft)
    body = f"### New Question\n\n{draft.required_text()}\n\n### Updated Done Condition\n\n{draft.done_condition}"
    extended = draft.append_to(transcript, now, next_seat, body, title=EXTENSION_TITLE)
    return extended.with_fields({"EXTENSIONS": str(header.extensions + 1)})
