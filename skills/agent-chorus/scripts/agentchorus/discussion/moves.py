"""What a seat may do to a transcript. Each move returns the new transcript, or raises a refusal."""

from __future__ import annotations

from ..errors import Refusal
from ..text import quote
from .fields import Draft
from .header import Header
from .records import encode
from .seats import NOBODY, OPERATOR
from .transcript import EXTENSION_TITLE, MAX_TRANSCRIPT_BYTES, OUTCOME_END, Transcript, Turn

_MAX_QUOTED_CHARS = 6000  # harnesses keep 10,000 characters of a command that fails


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
    if draft.kind == "close":
        return _close(transcript, draft, now)
    _require_room(transcript.header)
    if draft.label and not transcript.header.protocol:
        raise Refusal("invalid", f"#{transcript.header.id} has no protocol, so no labels", "Leave the label out.")
    if draft.kind == "extension":
        played = _extend(transcript, draft, now)
    elif transcript.header.protocol:
        from . import protocol_moves

        played = protocol_moves.play(transcript, draft, now)
    else:
        played = draft.append_to(transcript, now, _route(transcript.header, draft), draft.required_text())
    if played.size() > MAX_TRANSCRIPT_BYTES:
        raise Refusal(
            "too-large",
            "this turn would take the transcript past its limit of 64 MiB",
            "`close` the discussion, or carry on in a new one with `start --supersedes`.",
        )
    return played


def conclusion(transcript: Transcript, body: str) -> tuple[str, str, str]:
    """The title, body and outcome of a last turn, which says how a declared protocol ended whoever writes it."""
    if not transcript.header.protocol:
        return "", body, ""
    from . import protocol_moves

    outcome, account = protocol_moves.ending(transcript)
    return protocol_moves.OUTCOME_TITLE, f"{account}\n\n{OUTCOME_END}\n\n{body}", outcome


def require_unchanged_route(header: Header, wanted: str | None) -> None:
    if wanted not in (None, header.next):
        raise Refusal(
            "illegal-move",
            f"protocol {header.protocol} gives the turn to {header.next}, so it cannot go to {wanted}",
            "Leave --next-agent out. To get past a seat, the operator must close or supersede the discussion.",
        )


def _require_turn(transcript: Transcript, draft: Draft) -> None:
    header = transcript.header
    header.require_seat(draft.seat)
    header.require_open()
    if header.next != draft.seat:
        cause = f"out of turn: NEXT is {header.next}, not {draft.seat}"
        raise Refusal("out-of-turn", cause, _out_of_turn_advice(transcript.giving_turn(), draft))
    if draft.expect_turn not in (None, header.turn):
        raise Refusal(
            "stale",
            f"expected turn {draft.expect_turn}, but the discussion is at turn {header.turn}",
            f"Read what you missed with `join --show`, then repeat with --expect-turn {header.turn}.",
        )


def _out_of_turn_advice(giving: Turn, draft: Draft) -> str:
    if giving.author == draft.seat:
        is_repeat = giving.record.kind == draft.kind and (draft.text or "") in giving.body
        if is_repeat:
            return f"Do not send again: turn {giving.number} is already yours. Wait for the answer with `watch`."
        unanswered = f"turn {giving.number} is already yours, and awaits its answer"
        return f"This text was not written: {unanswered}. Repeat the command when `watch` gives you the turn."
    return "Nothing was written. Wait for your turn with `watch`."


def _require_room(header: Header) -> None:
    if header.turns_left == 0:
        raise Refusal(
            "turn-limit",
            f"#{header.id} has reached its turn limit of {header.turn_limit}",
            "`close` it now, or ask the operator to raise the limit with `steer --turn-limit N`.",
        )


def _route(header: Header, draft: Draft) -> str:
    others = header.others(draft.seat)
    choose = f"Route it with --next-agent to one of: {', '.join(others)}."
    if draft.next is None:
        if len(others) > 1:
            raise Refusal("invalid", f"#{header.id} has {len(header.agents)} seats, so say who is next", choose)
        return others[0]
    header.require_seat(draft.next)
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


def _close(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    if draft.expect_turn is None:
        _require_no_unread_steering(transcript)
    if not draft.trivial:
        from .forms import CLOSE

        if transcript.header.protocol:
            from . import protocol_moves

            protocol_moves.require_end(transcript)
        CLOSE.check(draft.required_text())
    title, body, outcome = conclusion(transcript, draft.required_text())
    closing = transcript.with_fields({"STATUS": "Closed"})
    return draft.append_to(closing, now, NOBODY, body, title=title, outcome=outcome)


def _require_no_unread_steering(transcript: Transcript) -> None:
    since = transcript.turns(after=transcript.giving_turn().number)
    remarks = [turn for turn in since if turn.author == OPERATOR and turn.record.kind == "steer"]
    if remarks:
        shown = "\n".join(f"Turn {turn.number} — operator\n{quote(turn.body)}" for turn in remarks)
        if len(shown) > _MAX_QUOTED_CHARS:
            shown = f"{shown[:_MAX_QUOTED_CHARS]}\n(`read --after {remarks[0].number - 1}` gives all of it)"
        raise Refusal(
            "unread",
            f"the operator spoke while you were composing:\n{shown}",
            f"Take that into account, then repeat the close with --expect-turn {transcript.header.turn}.",
        )
