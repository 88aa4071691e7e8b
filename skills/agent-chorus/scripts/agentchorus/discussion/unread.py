"""What a seat has not seen. It follows from the turns, so reading marks nothing and can always be repeated."""

from __future__ import annotations

from .seats import OPERATOR
from .transcript import Transcript, Turn


def giving_turn(transcript: Transcript) -> Turn:
    """The turn that gave `NEXT:` to its holder. The operator's remarks and invites since then do not count."""
    turn = transcript.turn(transcript.header.turn)
    while turn.author == OPERATOR and not turn.record.taken_from and turn.number > 1:
        turn = transcript.turn(turn.number - 1)
    return turn


def seen_by(transcript: Transcript, seat: str) -> int:
    last = transcript.last_turn_of(seat)
    if not last:
        return 0
    seen = transcript.turn(last).record.seen
    return seen if seen >= 0 else last - 1


def unread(transcript: Transcript, seat: str, after: int | None = None) -> tuple[Turn, ...]:
    start = seen_by(transcript, seat) if after is None else after
    numbers = range(start + 1, transcript.header.turn + 1)
    return tuple(transcript.turn(number) for number in numbers if transcript.authors[number - 1] != seat)
