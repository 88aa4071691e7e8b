"""Parse the Markdown that models write into blocks, and a block's text into spans, in linear time.

Each level of nesting passes over its lines once, the levels are limited, and the spans take one pass that never looks
back. Where CommonMark would surprise a model (`__init__`, `src/*.py`, a sub-list indented by two), its intent wins.
"""

from __future__ import annotations

import html
import re
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import groupby

from ..fences import fence_at
from ..text import visible
from ..value import Value

MAX_DEPTH = 8  # deeper markers stay text

_HEADING = re.compile(r" {0,3}(#{1,6})\s(.*)")
_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"( *)(?:[-*+•]|([0-9]{1,9})[.)])(?:\s{1,4}|$)")
_ALIGNMENT = re.compile(r"(:?)-+(:?)")
_CELL_PART = re.compile(r"`[^`]*`|\\.|\|")  # a bar in code, or escaped, ends no cell
_ALIGNMENTS = {(":", ":"): "center", ("", ":"): "right"}

# A kind and its text. `text`, `code` and `url` stand alone, and `break` has no text. `open` and `close` have
# "em", "strong" or "del", and `link` and `unlink` an address that `is_safe`.
Span = tuple[str, str]

_MAX_OPEN = 8  # unclosed markers of one kind; with older ones forgotten, nesting stays shallow
_WRAPPED_FROM = 60  # a line this long was probably ended by a margin, and a shorter one on purpose
_NOTHING: Span = ("text", "")
# With no space after it, such punctuation is all that ends a URL in Chinese, Japanese or Korean.
_WIDE_PUNCTUATION = (
    "\u2014\u2018-\u201f\u2026\u3001-\u3003\u3008-\u301f\u30fb\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
)
# In a word with one of these, a backslash escapes nothing: it is a Windows path, or a regular expression.
_LITERAL_BACKSLASH = re.compile(r"\\[^\W_]|\b[A-Za-z]:\\|(?<!\d)(?<!www)\\\.")

_TOKEN = re.compile(
    r"(?P<escape>\\[!-/:-@\[-`{-~])"
    r"|(?P<newline>\\?\n|<br ?/?>)"
    r"|(?P<code>`+)"
    r"|(?P<autolink><(?:https?://|mailto:)[^\s<>]+>)"
    rf"|(?P<url>(?<![A-Za-z0-9_])https?://[^\s<>\[\]`\"{_WIDE_PUNCTUATION}]+)"
    r"|(?P<entity>&#?\w{2,10};)"
    r"|(?P<dunder>(?<!\w)__[a-z]\w{0,40}__(?!\w))"
    r"|(?P<emphasis>\*+|_+|~+)"
    r"|(?P<bracket>!?\[)"
    r"|(?P<target>\])"
)
_TARGET = re.compile(r"\((?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\))+))(?: (\"[^\"\n]*\"))?\)")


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


class Grid(Block):
    alignments: Sequence[str]  # "", "center" or "right"
    rows: Sequence[Sequence[str]]  # the titles first; a row may be short, since padding each would not be linear


def parse_blocks(text: str) -> list[Block]:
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

    def _table(self) -> Grid | None:
        if not (alignments := self._alignments()):
            return None
        rows = [_cells(self._take())]
        self._take()
        last = len(alignments) - 1
        while "|" in self._line:
            cells = _cells(self._take())
            rows.append([*cells[:last], " | ".join(cells[last:])] if len(cells) > last else cells)
        return Grid(alignments, rows)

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


def parse_spans(text: str) -> list[Span]:
    spans = (span for span in _Scanner(text).spans() if span != _NOTHING)
    merged: list[Span] = []
    for kind, group in groupby(spans, key=lambda span: span[0]):
        if kind in ("text", "code"):
            merged.append((kind, "".join(text for _kind, text in group)))
        else:
            merged += group
    return merged


def is_safe(address: str) -> bool:
    return address.lower().startswith(("http://", "https://", "mailto:")) and address.isprintable()


class _Scanner:
    """A marker is first kept as text. Whatever closes it later rewrites it in place."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._line_start = text, 0, 0
        self._spans: list[Span] = []
        # By character: where in `_spans` each unclosed marker begins, and how many of its characters are left;
        # or, for a bracket, where it is in the text.
        self._open: dict[str, deque[tuple[int, int]]] = {marker: deque(maxlen=_MAX_OPEN) for marker in "*_~["}
        self._backticks: dict[int, deque[int]] = defaultdict(deque)  # where the runs of each length are
        for run in re.finditer("`+", text):
            self._backticks[len(run[0])].append(run.start())
        self._literal: set[int] = set()  # where a backslash is only itself
        for word in re.finditer(r"\S+", text) if "\\" in text else ():
            if _LITERAL_BACKSLASH.search(word[0]):
                self._literal.update(word.start() + at for at, mark in enumerate(word[0]) if mark == "\\")

    def spans(self) -> list[Span]:
        readers: dict[str, Callable[[str], None]] = {
            "escape": self._escape,
            "newline": self._newline,
            "code": self._code,
            "autolink": lambda token: self._add(token[1:-1], "url" if is_safe(token[1:-1]) else "text"),
            "url": self._url,
            "entity": self._entity,
            "dunder": self._add,
            "emphasis": self._emphasis,
            "bracket": self._bracket,
            "target": self._target,
        }
        while token := _TOKEN.search(self._text, self._at):
            self._add(self._text[self._at : token.start()])
            self._at = token.end()
            readers[token.lastgroup or ""](token[0])
        self._add(self._text[self._at :])
        return self._spans

    def _add(self, text: str, kind: str = "text") -> None:
        self._spans.append((kind, text))

    def _escape(self, token: str) -> None:
        if self._at - 2 not in self._literal:
            self._add(token[1])
        elif token[1] == "`":  # which still opens code
            self._at -= 1
            self._add("\\")
        else:
            self._add(token)

    def _newline(self, token: str) -> None:
        if token == "\\\n" and self._at - 2 in self._literal:
            self._add("\\")
        is_asked_for = token != "\n" or self._text.endswith("  \n", 0, self._at)
        is_wrapped = self._at - self._line_start > _WRAPPED_FROM and not self._text.startswith("**", self._at)
        self._spans.append(("text", " ") if is_wrapped and not is_asked_for else ("break", ""))
        self._line_start = self._at

    def _code(self, token: str) -> None:
        later = self._backticks[len(token)]
        while later and later[0] < self._at:
            later.popleft()
        code = self._text[self._at : later[0]].replace("\n", " ").strip() if later else ""
        if code:
            self._at = later[0] + len(token)
        self._add(code or token, "code" if code else "text")

    def _url(self, token: str) -> None:
        """What ends the sentence around a bare address is no part of it."""
        end, unopened = len(token), token.count(")") - token.count("(")
        while token[end - 1] in ".,:;!?'*_~" or (token[end - 1] == ")" and unopened > 0):
            end, unopened = end - 1, unopened - (token[end - 1] == ")")
        self._at -= len(token) - end
        self._add(token[:end], "url" if is_safe(token[:end]) else "text")

    def _entity(self, token: str) -> None:
        character = html.unescape(token).replace("\xa0", " ")
        self._add(character if len(character) == 1 and character.isprintable() else token)

    def _emphasis(self, token: str) -> None:
        marker, left = token[0], len(token)
        before = self._text[self._at - left - 1] if self._at > left else " "
        may_open, may_close = _flanking(token, before, self._text[self._at : self._at + 1])
        opened = self._open[marker]
        if may_open and opened and opened[-1][1] + left == 3:  # as the middle of *a**b**c*
            may_close = False
        while may_close and left and opened:
            position, length = opened[-1]
            used = min(2, left, length)
            tag = "del" if marker == "~" else "strong" if used == 2 else "em"
            self._forget_from(position)
            length, left = length - used, left - used
            self._spans[position + length : position + length + used] = [("open", tag), _NOTHING][:used]
            self._add(tag, "close")
            if length:
                opened.append((position, length))
        if may_open and left:
            opened.append((len(self._spans), left))
        self._spans += [("text", marker)] * left

    def _bracket(self, token: str) -> None:
        self._open["["].append((len(self._spans), self._at - len(token)))
        self._add(token)

    def _target(self, token: str) -> None:
        brackets = self._open["["]
        opening = brackets.pop() if brackets else None
        target = _TARGET.match(self._text, self._at) if opening else None
        address = (target[1] or target[2] or "") if target else ""
        if not opening or not target or self._is_call(opening[1], address):
            self._add(token)
            return
        position, is_image = opening[0], self._text[opening[1]] == "!"
        self._forget_from(position)
        brackets.clear()  # no link holds another
        self._at = target.end()
        label = [("text" if kind == "url" else kind, text) for kind, text in self._spans[position + 1 :]]
        words = "".join(text for _kind, text in label)
        if is_image:  # never loaded
            label.insert(0, ("text", "image: "))
        if is_safe(address):
            label = [("link", address), *(label if words.strip() else [("text", address)]), ("unlink", address)]
        elif address.strip() and address != words:  # a path in the repository, as a rule: shown, and not followed
            label += [("text", " ("), ("code", address), ("text", ")")]
        self._spans[position:] = [*label, ("text", f" {target[3]}" if target[3] else "")]

    def _is_call(self, start: int, address: str) -> bool:
        """As `handlers[name](request)`: the bracket follows a name, or what it leads to is no path."""
        is_attached = re.fullmatch(r"[A-Za-z0-9_\])]", self._text[start - 1 : start])
        return not is_safe(address) and bool(is_attached or not re.search("[./#:]", address))

    def _forget_from(self, position: int) -> None:
        for opened in self._open.values():
            while opened and opened[-1][0] >= position:
                opened.pop()


def _flanking(token: str, before: str, after: str) -> tuple[bool, bool]:
    """Whether a run of markers may open emphasis, and whether it may close it."""
    if len(token) > 3 or (token[0] == "~" and len(token) != 2):
        return False, False
    may_open = bool(after.strip()) and before != "/" and after not in ",;:)"
    may_close = bool(before.strip()) and before not in "([{"
    if token[0] == "_" or token == "*":  # snake_case, 2*3*4, *.py
        is_glob = token == "*" and after in (".", "/")
        return may_open and not before.isalnum() and not is_glob, may_close and not after.isalnum()
    return may_open, may_close
