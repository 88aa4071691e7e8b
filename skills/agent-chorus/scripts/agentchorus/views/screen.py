"""Results that mix our lines with a seat's words: coloured and wrapped for a terminal, plain for a pipe."""

from __future__ import annotations

from ..text import quote, visible
from .terminal import styled, wrap

_WIDEST = 120  # longer rows of prose are hard to read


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
