"""How a discussion ends: a proposal that the seats sign, a close by one seat, or the helper's report.

A proposal passes the turn round the seats that have not signed it. Each turn that keeps it open names it in its record,
and any other turn voids it. When no seat is awaited any more, the same write closes the discussion.
"""

from __future__ import annotations

from ..errors import Refusal
from ..fences import with_fence_closed
from ..text import quote
from .fields import Draft
from .forms import CLOSE
from .records import Record
from .seats import CALLER, NOBODY, OPERATOR, administrative_stamp
from .signatures import SIGNATURES_TITLE, Signatures, last_words, signatures_of
from .transcript import OUTCOME_END, Transcript

_MAX_QUOTED_CHARS = 6000  # harnesses keep 10,000 characters of a command that fails
_PROPOSAL_REMEDY = "Fill in every section, in order; `propose --print-template` prints the form."


def close(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    _require_consensus(transcript, draft)
    title, body, outcome = conclusion(transcript, draft.required_text())
    closing = transcript.with_fields({"STATUS": "Closed"})
    return draft.append_to(closing, now, NOBODY, body, title, outcome=outcome)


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
    closing = transcript.with_fields({"STATUS": "Closed"})
    return closing.with_turn(proposal.author, now, administrative_stamp(proposal.author), record, body, title, [note])


def report(transcript: Transcript, text: str, now: str) -> Transcript:
    """End a discussion that a caller opened, with the helper's account of the answers. It is no consensus."""
    header = transcript.header
    header.require_open()
    if header.inactive.get("agent1") != CALLER:
        raise Refusal("invalid", f"#{header.id} has no caller to report to", "Let a seat `propose` or `close` it.")
    closing, record = transcript.with_fields({"STATUS": "Closed"}), Record("report", NOBODY, header.turn)
    return closing.with_turn("agent1", now, administrative_stamp("agent1"), record, text)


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
