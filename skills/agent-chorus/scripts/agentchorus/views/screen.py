"""Results that mix our lines with a seat's words: coloured and wrapped for a terminal, plain for a pipe."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from ..discussion import OPERATOR, seat_number
from ..text import quote, visible

HELPER = "helper"
# The terminal's own palette, which suits its background. The first is the operator's and the helper's.
COLOURS = ("39", "36", "33", "35", "32", "34", "31")

_WIDEST = 120  # longer rows of prose are hard to read
_LEAD = re.compile(r" *(?:(?:[-*+>]|\d{1,3}[.)]) +)?")


class Screen:
    def __init__(self, columns: int | None) -> None:
        """With no `columns`, the output is plain."""
        self._columns = columns and min(max(columns, 20), _WIDEST)

    def styled(self, text: str, *codes: str) -> str:
        return styled(text, *codes) if self._columns else text

    def indented(self, line: str) -> list[str]:
        return [f"  {row}" for row in (wrap(line, self._columns - 2) if self._columns else [line])]

    def quoted(self, words: str, colour: str, indent: str = "") -> list[str]:
        """A mark opens every row, so that none can pass for one of our lines."""
        if not self._columns:
            return [indent + line for line in quote(words).splitlines()]
        width = self._columns - len(indent) - 2
        rows = (row for line in visible(words).expandtabs(4).splitlines() for row in wrap(line, width))
        return [f"{indent}{styled('┃', colour)} {row}" for row in rows]


def wrap(line: str, columns: int) -> Iterator[str]:
    """Rows of at most `columns` cells, broken between words where possible, and hanging under a list's marker."""
    marker = _LEAD.match(line)
    hanging = min(marker.end() if marker else 0, columns // 2)
    indent, start, used = "", 0, 0
    for position, character in enumerate(line):
        used += _cells(character)
        while used > columns and start < position:
            end = line.rfind(" ", start + hanging - len(indent), position + 1) + 1 or position
            yield (indent + line[start:end]).rstrip()
            indent, start = " " * hanging, end
            used = hanging + sum(map(_cells, line[start : position + 1]))
    if start < len(line) or not line:
        yield indent + line[start:]


def _cells(character: str) -> int:
    if character.isascii():
        return 1
    if unicodedata.combining(character) and unicodedata.category(character) == "Mn":
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def styled(text: str, *codes: str) -> str:
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m"


def colour_of(author: str) -> int:
    """An index into COLOURS."""
    return 0 if author in (OPERATOR, HELPER) else (seat_number(author) - 1) % (len(COLOURS) - 1) + 1
