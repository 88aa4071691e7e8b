"""Parse lines into blocks. Each level of nesting passes over its lines once, and the levels are limited."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...fences import fence_at
from ...text import visible
from ...value import Value

MAX_DEPTH = 8  # deeper markers stay text

_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")
_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"( *)(?:[-*+•]|([0-9]{1,9})[.)])(?:\s{1,4}|$)")
_ALIGNMENT = re.compile(r"(:?)-+(:?)")
_CELL_PART = re.compile(r"`[^`]*`|\\.|\|")  # a bar in code, or escaped, ends no cell
_ALIGNMENTS = {(":", ":"): "center", ("", ":"): "right"}


class Block(Value):
    pass


class Paragraph(Block):
    text: str


class Heading(Block):
    level: int
    text: str


class Code(Block):
    info: str  # the words after its opening fence: as a rule, its language
    lines: Sequence[str]


class Rule(Block):
    pass


class Quote(Block):
    blocks: Sequence[Block]


class Items(Block):
    numbers: Sequence[int]  # as they were written; none for bullets
    items: Sequence[Sequence[Block]]
    is_signed: bool = False  # a list of `+` and `-`, in which each item's text begins with its sign

    def numbering(self) -> list[tuple[int, bool]]:
        """Each number, and whether it is the one that a renderer would count to."""
        return [(number, not at or number == self.numbers[at - 1] + 1) for at, number in enumerate(self.numbers)]


class Table(Block):
    alignments: Sequence[str]  # "", "center" or "right"
    rows: Sequence[Sequence[str]]  # the titles first; a row may be short, since padding each would not be linear


def parse(text: str) -> list[Block]:
    return _Reader([_spaced(line) for line in visible(text).splitlines()], 0).blocks()


class _Reader:
    """Each kind's method takes its block from the current line on, or returns None and takes nothing."""

    def __init__(self, lines: list[str], depth: int) -> None:
        self._lines, self._depth, self._at = lines, depth, 0

    def blocks(self) -> list[Block]:
        kinds = (self._fenced, self._ruled, self._heading, self._quote, self._list, self._table, self._indented)
        blocks = []
        while self._skip_blank_lines():
            blocks.append(next(filter(None, (kind() for kind in kinds)), None) or self._paragraph())
        return blocks

    @property
    def _line(self) -> str:
        return self._lines[self._at] if self._at < len(self._lines) else ""

    def _take(self) -> str:
        self._at += 1
        return self._lines[self._at - 1]

    def _skip_blank_lines(self) -> bool:
        """False at the end."""
        while self._at < len(self._lines) and not self._line.strip():
            self._at += 1
        return self._at < len(self._lines)

    def _nested(self, lines: list[str]) -> list[Block]:
        return _Reader(lines, self._depth + 1).blocks()

    def _fenced(self) -> Code | None:
        if not (fence := _opens_fence(self._line) and fence_at(self._lines, self._at)):
            return None
        self._at = fence.end
        return Code(fence.info, fence.code)

    def _indented(self) -> Code | None:
        lines = []
        while self._depth == 0 and _indent(self._line) >= 4 and self._line.strip():
            lines.append(self._take()[4:])
            blank_from = self._at
            if self._skip_blank_lines() and _indent(self._line) >= 4:
                lines += [""] * (self._at - blank_from)
        return Code("", lines) if lines else None

    def _ruled(self) -> Rule | None:
        if not _is_rule(self._line):
            return None
        self._take()
        return Rule()

    def _heading(self) -> Heading | None:
        if not (heading := _HEADING.match(self._line)):
            return None
        self._take()
        text = heading[2].strip()
        unclosed = text.rstrip("#")
        return Heading(len(heading[1]), unclosed.rstrip() if unclosed.endswith(" ") else text)

    def _quote(self) -> Quote | None:
        lines = []
        while self._depth < MAX_DEPTH and (marker := _QUOTE.match(self._line)):
            lines.append(self._take()[marker.end() :])
        return Quote(self._nested(lines)) if lines else None

    def _list(self) -> Items | None:
        first = marker = self._marker()
        marks, items = [], []
        while first and marker and bool(marker[2]) == bool(first[2]):
            marks.append(marker[2] or marker[0].strip())
            items.append(self._nested(self._item(marker)))
            marker = self._marker()
        if "+" in marks:
            return Items((), [_signed(sign, item) for sign, item in zip(marks, items)], is_signed=True)
        return Items([int(mark) for mark in marks if first[2]], items) if first else None

    def _marker(self) -> re.Match[str] | None:
        return _ITEM.match(self._line) if self._depth < MAX_DEPTH and not _is_rule(self._line) else None

    def _item(self, marker: re.Match[str]) -> list[str]:
        taken, columns = self._take_with_code(), marker.end()
        lines = [taken[0][columns:], *(_dedented(line, columns) for line in taken[1:])]
        while self._at < len(self._lines):
            if not self._line.strip() or _indent(self._line) >= len(marker[1]) + 2:
                if self._line.strip():  # what follows `1. ` may be indented by only two
                    columns = min(columns, _indent(self._line))
                taken = self._take_with_code()
                lines += (_dedented(line, columns) for line in taken)
            elif len(taken) == 1 and taken[0].strip() and not self._marker() and not self._interrupts():
                lines.append(self._take().lstrip())  # wrapped without an indent
            else:
                break
        return lines

    def _take_with_code(self) -> list[str]:
        """The current line, and the rest of any fenced block that it opens."""
        start, fence = self._at, fence_at(self._lines, self._at)
        self._at = fence.end if fence else start + 1
        return self._lines[start : self._at]

    def _table(self) -> Table | None:
        if not (alignments := self._alignments()):
            return None
        rows = [_cells(self._take())]
        self._take()
        last = len(alignments) - 1
        while "|" in self._line:
            cells = _cells(self._take())
            rows.append([*cells[:last], " | ".join(cells[last:])] if len(cells) > last else cells)
        return Table(alignments, rows)

    def _alignments(self) -> list[str]:
        """Of the table that begins here; none if none does."""
        below = self._lines[self._at + 1] if self._at + 1 < len(self._lines) else ""
        if "|" not in self._line or "|" not in below:
            return []
        marks = [_ALIGNMENT.fullmatch(cell) for cell in _cells(below)]
        if not all(marks) or len(marks) != len(_cells(self._line)):
            return []
        return [_ALIGNMENTS.get((mark[1], mark[2]), "") for mark in marks if mark]

    def _paragraph(self) -> Block:
        lines = [self._take().lstrip()]
        underline = self._line.strip()
        if len(underline) >= 3 and not underline.strip("="):
            self._take()
            return Heading(1, lines[0].rstrip())
        while self._line.strip() and not self._interrupts():
            lines.append(self._take().lstrip())
        return Paragraph("\n".join(lines).rstrip())

    def _interrupts(self) -> bool:
        line, marker = self._line, self._marker()
        # A wrapped sentence may well begin a line with "2026. ".
        begins_list = marker and len(marker[2] or "") < 3 and line[marker.end() :].strip()
        begins_quote = self._depth < MAX_DEPTH and _QUOTE.match(line)
        begins_other = _opens_fence(line) or _HEADING.match(line) or _is_rule(line) or self._alignments()
        return bool(begins_list or begins_quote or begins_other)


def _signed(sign: str, item: list[Block]) -> list[Block]:
    if item and isinstance(item[0], Paragraph):
        return [Paragraph(f"{sign} {item[0].text}"), *item[1:]]
    return [Paragraph(sign), *item]


def _opens_fence(line: str) -> bool:
    """Whether it does so at this level, and not inside a list item or a quote that it also opens."""
    return line.lstrip()[:1] in ("`", "~") and fence_at([line], 0) is not None


def _spaced(line: str) -> str:
    """Tabs before a list's marker count as its indent. In code they must stay tabs."""
    if "\t" in line and (marker := re.match(r"[ \t]*(?:[-*+]|[0-9]{1,9}[.)])[ \t]", line)):
        return marker[0].expandtabs(4) + line[marker.end() :]
    return line


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _dedented(line: str, columns: int) -> str:
    return line[min(columns, _indent(line)) :]


def _is_rule(line: str) -> bool:
    marks = line.replace(" ", "")
    return len(marks) >= 3 and marks[0] in "-*_" and not marks.strip(marks[0])


def _cells(line: str) -> list[str]:
    row = line.strip().removeprefix("|")
    bars = [part.start() for part in _CELL_PART.finditer(row) if part[0] == "|"]
    cells = [row[start + 1 : end].strip().replace("\\|", "|") for start, end in zip([-1, *bars], [*bars, len(row)])]
    return cells[:-1] if bars and not cells[-1] else cells
