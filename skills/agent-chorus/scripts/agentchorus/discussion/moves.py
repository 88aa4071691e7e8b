"""What a seat may do to a transcript. Each move returns the new transcript, or raises a refusal.

A discussion ends with a proposal that the seats sign, a close by one seat, or the helper's report. A proposal passes
the turn round the seats that have not signed it. Each turn that keeps it open names it in its record, and any other
turn voids it. When no seat is awaited any more, the same write closes the discussion.
"""

from __future__ import annotations

from ..errors import Refusal
from ..fences import with_fence_closed
from ..text import quote
from . import ABSENT, CALLER, NOBODY, OPERATOR, administrative_stamp
from .fields import Draft
from .header import Header
from .signatures import SIGNATURES_TITLE, Signatures, last_words, signatures_of
from .transcript import EXTENSION_TITLE, MAX_TRANSCRIPT_BYTES, OUTCOME_END, Record, Transcript, Turn, encode

_MAX_QUOTED_CHARS = 6000  # harnesses keep 10,000 characters of a command that fails
_PROPOSAL_REMEDY = "Fill in every section, in order; `propose --print-template` prints the form."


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


def close(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    _require_consensus(transcript, draft)
    title, body, outcome = conclusion(transcript, draft.required_text())
    return draft.append_to(transcript, now, NOBODY, body, title, outcome=outcome)


def propose(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    header, standing = transcript.header, transcript.open_proposal()
    if header.turn_limit and standing > header.turn_limit:
        raise Refusal(
            "turn-limit",
            f"#{header.id} is past its turn limit of {header.turn_limit}, and turn {standing} is its one proposal",
            "`sign` it, with --dissent if you object, or ask the operator for `steer --turn-limit N`.",
        )
    _require_consensus(transcript, draft)
    following = [*header.following(draft.seat), draft.seat]
    proposed = draft.append_to(transcript, now, following[0], draft.required_text(), proposal=header.turn + 1)
    return close_if_signed(proposed, now)


def sign(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    number = transcript.open_proposal()
    if not number:
        raise _nothing_to_sign(transcript)
    if draft.dissent and draft.text is None:
        raise Refusal(
            "invalid", "a dissent needs your objection", "Give it in your own words: --message or --message-file."
        )
    if draft.text is not None and not (draft.dissent or draft.remark):
        remedy = "To agree, leave the message out. To object, add --dissent. To ask for a change, use `send`."
        raise Refusal("invalid", "a signature agrees to the proposal as it stands, so it takes no message", remedy)
    if draft.expect_turn is None:
        _require_no_other_proposal_in_mind(transcript, draft.seat, number)
    following = [*awaited(transcript, after=draft.seat), transcript.turn(number).author]
    note = f"**Signature:** {'with dissent, to' if draft.dissent else 'agrees to'} the proposal in turn {number}"
    body = draft.text or f"Signed the proposal in turn {number} as it stands."
    return close_if_signed(draft.append_to(transcript, now, following[0], body, notes=(note,), proposal=number), now)


def awaited(transcript: Transcript, after: str) -> list[str]:
    """The other seats of the ring that have yet to sign the open proposal, in the order in which they get the turn."""
    signatures = signatures_of(transcript) if transcript.open_proposal() else None
    return [seat for seat in transcript.header.following(after) if signatures and not signatures.seats[seat].turn]


def close_if_signed(transcript: Transcript, now: str) -> Transcript:
    """The closing turn stands under the proposer's name. Under the operator's, a seat's text would carry authority."""
    signatures = signatures_of(transcript)
    if signatures is None or "unasked" in signatures.positions.values():
        return transcript
    proposal = signatures.text
    positions = _positions(transcript, signatures)
    title, body, outcome = conclusion(transcript, f"{with_fence_closed(proposal.body)}\n\n{positions}")
    record = Record("close", NOBODY, proposal.record.seen, outcome=outcome, proposal=proposal.number)
    note = f"**Signatures:** the proposal in turn {proposal.number}, {signatures.describe()}"
    stamp = administrative_stamp(proposal.author)
    return transcript.with_turn(proposal.author, now, stamp, record, body, title, [note])


def report(transcript: Transcript, text: str, now: str) -> Transcript:
    """End a discussion that a caller opened, with the helper's account of the answers. It is no consensus."""
    header = transcript.header
    header.require_open()
    if header.inactive.get("agent1") != CALLER:
        raise Refusal("invalid", f"#{header.id} has no caller to report to", "Let a seat `propose` or `close` it.")
    record = Record("report", NOBODY, header.turn)
    return transcript.with_turn("agent1", now, administrative_stamp("agent1"), record, text)


def conclusion(transcript: Transcript, body: str) -> tuple[str, str, str]:
    """The title, body and outcome of a last turn, which says how a declared protocol ended whoever writes it."""
    if not transcript.header.protocol:
        return "", body, ""
    from . import protocol_moves

    outcome, account = protocol_moves.ending(transcript)
    return protocol_moves.OUTCOME_TITLE, f"{account}\n\n{OUTCOME_END}\n\n{body}", outcome


def _positions(transcript: Transcript, signatures: Signatures) -> str:
    blocks = [SIGNATURES_TITLE, f"The text above is the proposal in turn {signatures.text.number}, unchanged."]
    for seat, signature in signatures.seats.items():
        if signature.turn:
            words = signature.words
            how = f" ({'proposed' if seat == signatures.author else 'signed'} in turn {signature.turn})"
            how += ", with this remark" if words and signature.position == "agree" else ""
        else:
            words = last_words(transcript.turns(), seat, signature.position)
            how = ", after these words" if words else ""
        blocks += [f"- {seat}: {signature.position}{how}", quote(words)]
    return "\n\n".join(filter(None, blocks))


def _require_consensus(transcript: Transcript, draft: Draft) -> None:
    if draft.expect_turn is None:
        _require_no_unread_steering(transcript, draft)
    if draft.trivial:
        return
    from .forms import CLOSE

    if transcript.header.protocol:
        from . import protocol_moves

        protocol_moves.require_end(transcript)
    form = CLOSE if draft.kind == "close" else CLOSE.replace(name="proposal", remedy=_PROPOSAL_REMEDY)
    form.check(draft.required_text())


def _require_no_unread_steering(transcript: Transcript, draft: Draft) -> None:
    since = transcript.turns(after=transcript.last_hand_off().number)
    remarks = [turn for turn in since if turn.author == OPERATOR and turn.record.kind == "steer"]
    if remarks:
        shown = "\n".join(f"Turn {turn.number} — operator\n{quote(turn.body)}" for turn in remarks)
        if len(shown) > _MAX_QUOTED_CHARS:
            shown = f"{shown[:_MAX_QUOTED_CHARS]}\n(`read --after {remarks[0].number - 1}` gives all of it)"
        raise Refusal(
            "unread",
            f"the operator spoke while you were composing:\n{shown}",
            f"Take that into account, then repeat the {draft.kind} with --expect-turn {transcript.header.turn}.",
        )


def _require_no_other_proposal_in_mind(transcript: Transcript, seat: str, number: int) -> None:
    """A seat that lost the turn while it weighed one proposal must not sign the next one by mistake."""
    for turn in transcript.turns(after=transcript.last_turn_of(seat)):
        if turn.record.taken_from == seat and (earlier := transcript.turn(turn.number - 1).record.proposal):
            if earlier == number:
                continue
            raise Refusal(
                "stale",
                f"the proposal in turn {earlier}, which you were asked to sign, has given way to that in turn {number}",
                f"Read it with `join --show`, then repeat with --expect-turn {transcript.header.turn}.",
            )


def _nothing_to_sign(transcript: Transcript) -> Refusal:
    header = transcript.header
    kept = [turn for turn in transcript.turns(after=1) if turn.record.proposal]
    cause = f"#{header.id} has no open proposal to sign"
    if kept:
        voiding = transcript.turn(kept[-1].number + 1)
        cause += f": turn {voiding.number} by {voiding.author} voided the one in turn {kept[-1].record.proposal}"
    return Refusal("invalid", cause, "Write the consensus with `propose`, or take an ordinary turn with `send`.")
