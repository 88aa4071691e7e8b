"""Turns as pages of limited size, with the helper's lines above each turn and the author's words quoted."""

from __future__ import annotations

from ..discussion.captions import turn_heading
from ..discussion.transcript import Turn
from ..text import quote
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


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
