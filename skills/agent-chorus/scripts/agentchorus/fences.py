"""Find the code fences in Markdown. Every part that must tell code from prose asks here, so all of them agree.

The rules are CommonMark's, in list items and block quotes too, but for the indents that models get wrong. A fence may
open at any indent. If its code falls out of its list item, it still runs to its closing line, provided that no other
fence comes first; otherwise it ends with the item. Any text takes linear time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .value import Value

# The pattern is not compiled here: most texts have no fence, and every command imports this module.
_OPENING = r"((?:[ \t>]|(?:[-*+•]|[0-9]{1,9}[.)])[ \t\xa0])*)(`{3,}(?=[^`]*$)|~{3,})(.*)"
_NARROWEST_ITEM = 2  # the indent under "- "


class Fence(Value):
    """A fenced block, which is `lines[start:end]` of the text."""

    start: int
    end: int
    info: str  # what follows the opening marks, such as `json`
    code: tuple[str, ...]  # its lines, without the indent and the `>` marks of what holds it
    is_closed: bool


def find_fences(lines: Sequence[str]) -> Iterator[Fence]:
    """Every fenced block, in order."""
    number = 0
    while number < len(lines):
        fence = fence_at(lines, number)
        if fence:
            yield fence
        number = fence.end if fence else number + 1


def fenced_lines(lines: Sequence[str]) -> set[int]:
    """The indexes of the lines that are code, or that open or close it."""
    return {number for fence in find_fences(lines) for number in range(fence.start, fence.end)}


def closing_line(text: str) -> str:
    """The line that closes a fence which would run on past the end of the text; empty if there is none."""
    lines = text.split("\n")
    left_open = next((fence for fence in find_fences(lines) if fence.end == len(lines) and not fence.is_closed), None)
    opening = _opening(lines[left_open.start]) if left_open else None
    # One that opens behind a list marker or a `>` ends with what holds it.
    return opening[1] + opening[2] if opening and not opening[1].strip() else ""


def with_fence_closed(text: str) -> str:
    return "\n".join(filter(None, (text, closing_line(text))))


def fence_at(lines: Sequence[str], start: int) -> Fence | None:
    """The block that this line opens, if it opens one. The line may begin with list markers and `>` marks."""
    if not (opening := _opening(lines[start])):
        return None
    prefix, marks, info = opening[1], opening[2], opening[3].strip()
    quotes, after_quotes = prefix.count(">"), prefix.rpartition(">")[2]
    margin = len((after_quotes.removeprefix(" ") if quotes else after_quotes).expandtabs(4))
    code: list[str] = []
    within_item = None  # how many lines of code came before the first that left the list item
    for number in range(start + 1, len(lines)):
        if (line := _unquoted(lines[number], quotes)) is None:
            break
        words = line.strip()
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        if words.startswith(marks) and not words.strip(marks[0]) and indent < margin + 4:
            return Fence(start, number + 1, info, tuple(code), is_closed=True)
        if within_item is None and words and indent < margin and margin >= _NARROWEST_ITEM:
            within_item = len(code)
        if within_item is not None and _opening(line):
            break
        code.append(_dedented(line, margin))
    code = code[:within_item]
    return Fence(start, start + 1 + len(code), info, tuple(code), is_closed=False)


def _opening(line: str) -> re.Match[str] | None:
    return re.match(_OPENING, line) if "```" in line or "~~~" in line else None


def _unquoted(line: str, quotes: int) -> str | None:
    """The line without that many `>` marks, or None if it has fewer."""
    if not quotes:
        return line
    *before, rest = line.split(">", quotes)
    return rest.removeprefix(" ") if len(before) == quotes and not "".join(before).strip() else None


def _dedented(line: str, columns: int) -> str:
    """Tabs past the margin stay tabs, as a Makefile needs."""
    width = taken = 0
    while width < columns and line[taken : taken + 1] in (" ", "\t"):
        width, taken = width + (1 if line[taken] == " " else 4 - width % 4), taken + 1
    return line[taken:]
