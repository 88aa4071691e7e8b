"""What a seat may do to a transcript. Each move gives the new transcript, or a refusal."""

from __future__ import annotations

from ..errors import Refusal
from ..text import clean, clean_line, quote
from ..value import Value
from .header import Header
from .records import Record, describe_git, encode
from .seats import NOBODY, OPERATOR, Identity, format_seats, stamp
from .transcript import EXTENSION_TITLE, MAX_TRANSCRIPT_BYTES, Transcript, Turn
from .unread import giving_turn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

_MAX_KEY_CHARS = 200
_MAX_QUOTED_CHARS = 6000  # harnesses keep 10,000 characters of a command that fails


class Draft(Value):
    """A turn that a seat wants to write."""

    kind: Literal["message", "extension", "close"]
    seat: str
    text: str | None  # for an extension, the question
    next: str | None = None
    label: str | None = None
    done_condition: str = ""
    trivial: bool = False
    expect_turn: int | None = None
    key: str | None = None
    check_clean: bool = False
    git: dict[str, str] | None = None  # what that check found

    def cleaned(self) -> Draft:
        extending = self.kind == "extension"
        # A protocol's move may have no payload; whether this one needs one is for the rules to say.
        text = self.text if self.kind != "message" or (self.text and self.text.strip(" \t\r\n")) else None
        return self.replace(
            text=None if text is None else clean(text, "the question" if extending else "the message"),
            done_condition=clean(self.done_condition, "the done condition") if extending else "",
            label=None if self.label is None else clean_line(self.label, "the label"),
            key=None if self.key is None else clean_line(self.key, "the idempotency key", _MAX_KEY_CHARS),
        )

    def required_text(self) -> str:
        if self.text is None:
            raise Refusal("invalid", "the message is empty or missing", "Give the text: --message or --message-file.")
        return self.text

    def digest(self) -> str:
        import hashlib

        arguments = [self.kind, self.text, self.label, self.done_condition, self.trivial]
        return hashlib.sha256(encode(arguments).encode()).hexdigest()[:32]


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
        played = write_turn(transcript, draft, now, _route(transcript.header, draft), draft.required_text())
    if played.size() > MAX_TRANSCRIPT_BYTES:
        raise Refusal(
            "too-large",
            "this turn would take the transcript past its limit of 64 MiB",
            "`close` the discussion, or carry on in a new one with `start --supersedes`.",
        )
    return played


def write_turn(
    transcript: Transcript,
    draft: Draft,
    now: str,
    next_seat: str,
    body: str,
    *,
    title: str = "",
    notes: tuple[str, ...] = (),
    label: str = "",
    outcome: str = "",
) -> Transcript:
    record = Record(
        draft.kind,
        next_seat,
        seen=giving_turn(transcript).number if draft.expect_turn is None else draft.expect_turn,
        key=draft.key or "",
        digest=draft.digest() if draft.key else "",
        trivial=draft.trivial,
        label=label,
        outcome=outcome,
        git=draft.git,
    )
    if draft.git:
        notes = (*notes, f"**Git:** {describe_git(draft.git)}")
    seat_stamp = stamp(draft.seat, transcript.header.identity(draft.seat))
    return transcript.with_turn(draft.seat, now, seat_stamp, record, body, title, notes)


def record_identity(transcript: Transcript, seat: str, given: Identity) -> Transcript:
    """The same transcript if there is nothing to record."""
    header = transcript.header
    identity = header.identity(seat).updated(given)
    if header.closed or identity == header.identity(seat):
        return transcript
    return transcript.with_fields({"SEATS": format_seats({**header.identities, seat: identity})})


def conclusion(transcript: Transcript, body: str) -> tuple[str, str, str]:
    """The title, body and outcome of a last turn, which says how a declared protocol ended whoever writes it."""
    if not transcript.header.protocol:
        return "", body, ""
    from . import protocol_moves

    outcome, account = protocol_moves.ending(transcript)
    return protocol_moves.OUTCOME_TITLE, f"{account}\n\n{protocol_moves.OUTCOME_END}\n\n{body}", outcome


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
        raise Refusal("out-of-turn", cause, _out_of_turn_advice(giving_turn(transcript), draft))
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
    extended = write_turn(transcript, draft, now, next_seat, body, title=EXTENSION_TITLE)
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
    return write_turn(closing, draft, now, NOBODY, body, title=title, outcome=outcome)


def _require_no_unread_steering(transcript: Transcript) -> None:
    since = transcript.turns(after=giving_turn(transcript).number)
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
