"""The independent round: every seat answers the packet unseen by the others, so that none can anchor the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..errors import Refusal
from ..usage import Usage
from .header import Header
from .records import Record
from .seats import ABSENT, OPERATOR, stamp
from .transcript import MAX_TRANSCRIPT_BYTES, Transcript, Turn


def require_possible(seats: int, turn_limit: int, has_protocol: bool) -> None:
    if has_protocol:
        cause = "--independent cannot go with a protocol, which fixes who speaks when"
        raise Refusal("usage", cause, "Leave --independent or --protocol out.")
    if 0 < turn_limit <= seats:
        cause = f"the packet and {seats} independent answers do not fit in a turn limit of {turn_limit}"
        raise Refusal("invalid", cause, f"Raise the limit to {seats + 1} or more.")


def is_due(header: Header, turns: Sequence[Turn]) -> bool:
    """False if the round has been held; refused if a seat has spoken without one."""
    spoken = _spoken(turns)
    if spoken and not spoken[0].record.independent:
        cause = f"{spoken[0].author} has already written turn {spoken[0].number} of #{header.id}"
        raise Refusal("conflict", cause, "No answer can be independent now: leave --independent out.")
    return not spoken


def unanswered(header: Header, turns: Sequence[Turn]) -> list[str]:
    """The seats of the ring that have given no independent answer."""
    answered = {turn.author for turn in turns if turn.record.independent}
    return [seat for seat in header.ring if seat not in answered]


def append_round(
    transcript: Transcript,
    answers: Mapping[str, str],
    now: str,
    usage: Mapping[str, Usage] | None = None,
    *,
    again: bool = False,
    round_: str = "",
    part: int = 0,
) -> Transcript:
    """The answers go round the ring from the holder of the turn, who then has it again.

    They may come in several parts, until a seat writes an ordinary turn. In a named round, a seat may answer again.
    The turn limit is not checked again: a remark of the operator's meanwhile must not cost every seat its answer.
    """
    transcript.header.require_open()
    for seat in answers:
        if transcript.header.inactive.get(seat) == ABSENT:
            transcript = transcript.with_inactive(seat, None)
        transcript.header.require_active(seat, "Leave its answer out.")
    header, turns = transcript.header, list(transcript.turns())
    is_over = not is_due(header, turns) and not all(turn.record.independent for turn in _spoken(turns))
    if is_over or not (again or round_ or set(answers) <= set(unanswered(header, turns))):
        raise Refusal("conflict", f"#{header.id} has had its independent round", "Carry on without another.")
    ring = [seat for seat in (header.next, *header.following(header.next)) if seat not in header.inactive]
    seats = [seat for seat in ring if seat in answers]
    for seat, following in zip(seats, [*seats[1:], *ring[:1]]):
        spent = usage[seat].as_json() if usage and seat in usage else None
        record = Record("message", following, seen=1, independent=True, usage=spent, round=round_, part=part)
        transcript = transcript.with_turn(seat, now, stamp(seat, header.identity(seat)), record, answers[seat])
    if transcript.size() > MAX_TRANSCRIPT_BYTES:
        cause = "these answers would take the transcript past its limit of 64 MiB"
        raise Refusal("too-large", cause, "Ask for shorter ones, or use fewer seats.")
    return transcript


def _spoken(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.number > 1 and turn.author != OPERATOR]
