"""Split a decision's Recommended Next Actions into items, so that each can become an issue.

An item is a numbered heading, an entry of the outermost list or a table's row, with what follows up to the next item.
Text that introduces items, such as a plain heading, goes with each of them. A section with no item is one item.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...fences import fenced_lines, find_fences
from ...text import one_line
from ...value import Value

_TITLE_CHARS = 120
_SHARED_CHARS = 2000  # of a lead-in, for each item after the first that it introduces
# The kinds of marker. Even at the same indent, an item holds those of a later kind.
_HEADING, _NUMBER, _BULLET, _ROW = range(4)
_NUMBERED = re.compile(r"(#+\s+)?(\*\*|__)?(?:step\s+)?\(?[0-9]{1,9}(?:[.):](?![0-9])|\s+[-–—]\s)(.*)", re.IGNORECASE)
_BULLETED = re.compile(r"[-*+•–—]\s(?![-*\s]+$)(.*)")  # but not a rule, such as `* * *`
_SECTION = re.compile(r"#{1,3}\s")  # a heading as high as that of the next actions
_OWNER = re.compile(r"\W*(agent ?[0-9]+(?: \([^()]*\))?)\W*", re.IGNORECASE)  # and nothing of what it is to do
_NOTHING = re.compile(r"\W*(none|nothing|n/a|no (further |next )?actions?)( (is |are )?(needed|required))?\W*", re.I)
_RULED_OUT = re.compile(
    r"[#*_ ]*(explicitly )?(not (doing|planned|in scope)|out[- ]of[- ]scope|non-goals|rejected( alternatives| options)?"
    r"|(what )?(we )?(will not|won['’]t|are not) do(ing)?)( now| for now| yet)?( \(.*\))?[*_: ]*",
    re.IGNORECASE,
)


class Action(Value):
    title: str
    text: str


class _Marker(Value):
    kind: int
    indent: int
    rest: str  # the line without it


class _Item(Value):
    marker: _Marker
    lead_in: str
    lines: list[str]


def split_actions(section: str) -> Iterator[Action]:
    """Every line is in some action's text, but for items that say that there is nothing to do."""
    lines = section.strip("\n").split("\n")
    items = _items(lines) or [_Item(_Marker(_BULLET, 0, lines[0].lstrip("# ")), "", lines)]
    return (
        Action(_title(item), "\n\n".join(filter(None, [item.lead_in, "\n".join(item.lines).rstrip()])))
        for item in items
        if not _NOTHING.fullmatch(one_line(" ".join([item.marker.rest, *item.lines[1:]])))
    )


def _items(lines: list[str]) -> list[_Item]:
    fences = list(find_fences(lines))
    code = {number for fence in fences for number in range(fence.start + 1, fence.end)}
    openings = {fence.start for fence in fences}
    items: list[_Item] = []
    loose: list[str] = []  # text outside the list, which introduces the next item or else ends the last
    in_table = False
    ruled_out: _Marker | None = None  # begins a list of what is not to be done, which stays loose text
    for number, line in enumerate(lines):
        last = items[-1] if items else None
        marker = None if number in code else _row(line) if in_table and "|" in line else _marker(line)
        in_table = "|" in line and number not in code and (in_table or ("-" in line and not line.strip("|:- \t")))
        if number and not marker and number not in code and _SECTION.match(line) and not _SECTION.match(lines[0]):
            loose += lines[number:]  # another section, such as a minority's opinion, whose lists are no actions
            break
        if ruled_out and line.strip() and _indent(line) <= ruled_out.indent:
            ruled_out = ruled_out if marker and marker.kind == ruled_out.kind else None
        elif marker and not ruled_out and _RULED_OUT.fullmatch(next(filter(str.strip, reversed(loose)), "")):
            ruled_out = marker
        if marker and not ruled_out and (last is None or _starts_item(marker, last.marker, loose)):
            lead_in = "\n".join(loose).strip() or (last.lead_in[-_SHARED_CHARS:] if last else "")
            items.append(_Item(marker, lead_in, [line]))
            loose = []
        elif last is None or loose:
            loose.append(line)
        elif marker or number in code or number in openings or not _leaves(last.marker, line, lines[number - 1]):
            last.lines.append(line)
        else:
            loose.append(line)
    if items:
        items[-1].lines.extend(loose)
    return items


def _marker(line: str) -> _Marker | None:
    words, indent = line.strip(), _indent(line)
    if found := _NUMBERED.match(words):
        return _Marker(_HEADING if found[1] else _NUMBER, indent, (found[2] or "") + found[3])
    found = _BULLETED.match(words)
    return found and _Marker(_BULLET, indent, found[1])


def _row(line: str) -> _Marker:
    """Its longest cell says what to do; the others are usually a number and an owner."""
    cells = [cell.strip() for cell in line.split("|")]
    return _Marker(_ROW, _indent(line), max(cells, key=lambda cell: 0 if _OWNER.fullmatch(cell) else len(cell)))


def _starts_item(marker: _Marker, last: _Marker, loose: list[str]) -> bool:
    # One more column is no nesting: numbers may be aligned on the right.
    return bool(loose) or (marker.kind <= last.kind and marker.indent <= last.indent + 1)


def _leaves(marker: _Marker, line: str, before: str) -> bool:
    """Whether this line, which has no marker, is a heading or a label for what follows."""
    words = line.strip()
    if not words or marker.kind == _HEADING or _indent(line) > marker.indent:
        return False
    is_label = words.rstrip("*_").endswith(":") or bool(re.fullmatch(r"\*\*[^*]+\*\*", words))
    return words.startswith("#") or (is_label and not before.strip())


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def _title(item: _Item) -> str:
    """The item's first paragraph without its emphasis, cut after a sentence or a word if it is long."""
    words = [item.marker.rest]
    code = fenced_lines(item.lines[:_TITLE_CHARS])
    for number, line in enumerate(item.lines[1:_TITLE_CHARS], 1):
        is_prose = line.strip() and number not in code and not _marker(line) and not line.lstrip().startswith("|")
        if words[0].strip() and (not is_prose or item.marker.kind in (_HEADING, _ROW)):
            break
        words = [*filter(str.strip, words), line]
    nested = [marker.rest.strip() for marker in map(_marker, item.lines[1:_TITLE_CHARS]) if marker]
    if nested and (owner := _OWNER.fullmatch(" ".join(words))):
        words = [f"{owner[1]}:", "; ".join(nested)]
    plain = one_line(" ".join(words))[: 10 * _TITLE_CHARS]
    plain = re.sub(r"(`[^`]*`)|^\[[ xX]\] |(?<!\S)\*\*(?!/)([^*]*)\*\*", r"\1\2", plain).strip()
    if len(plain) <= _TITLE_CHARS:
        return plain or one_line(item.lines[0])
    sentence = re.match(r".{20,}?[.;。](?=\s)", plain[:_TITLE_CHARS])
    return sentence[0].rstrip(";") if sentence else plain[:_TITLE_CHARS].rsplit(" ", 1)[0] + "..."
