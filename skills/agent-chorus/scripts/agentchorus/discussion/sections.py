"""Find named sections in Markdown as people and models type it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence

from ..fences import fenced_lines
from ..value import Value

_MAX_HEADING_CHARS = 200
_NUMBERING = re.compile(r"(?:section )?\(?(?:\d{1,2}(?:\.\d{1,2})*[.):]?|[ivx]{1,4}[.)]|[a-z][.)]) +(?:[-–—] +)?")
_BOLD_LEAD = re.compile(r"(?:\d{1,2}[.)] +)?(\*\*|__)(.{1,80}?)(?::\1|\1:)")
_QUALIFIER = re.compile(r": +| [-–—] +| ?— ?| \(")


class Heading(Value):
    line: int
    name: str  # see `comparable`
    level: int  # 0 if it has no `#`s
    rest: str = ""  # text after it on its own line, as in `**Goal:** choose a lock`
    remark: str = ""  # in brackets after it, as in `## Scope (writes only)`; it fills no section
    is_qualified: bool = False  # by a remark, or as in `### Decision: flock`


class Sections(Value):
    content: dict[str, str]  # of the titles that were found in order
    misplaced: tuple[str, ...]  # found, but only out of order
    remarks: dict[str, str]  # of the headings that have one
    before: str  # the text above the first section


def find_sections(text: str, titles: Sequence[str], *, whole: bool = False) -> Sections:
    """A section ends at the next heading of its rank. With `whole`, only the next title ends it, so no text is lost."""
    lines = text.split("\n")
    wanted = {comparable(title): title for title in titles}
    headings = [heading for heading in _headings(lines, wanted) if heading.level or heading.name in wanted]
    found: list[tuple[str, int]] = []
    misplaced = []
    for name, title in wanted.items():
        matches = [index for index, heading in enumerate(headings) if heading.name == name]
        later = [index for index in matches if not found or index > found[-1][1]]
        if later:
            found.append((title, min(later, key=lambda index: _rank(headings[index]))))
        elif matches:
            misplaced.append(title)
    content = {}
    for (title, index), (_, following) in zip(found, [*found[1:], ("", len(headings))]):
        heading = headings[index]
        ends = (other.line for other in headings[index + 1 : following] if 0 < other.level <= heading.level)
        next_title = headings[following].line if following < len(headings) else len(lines)
        end = next_title if whole else next(ends, next_title)
        body = lines[heading.line + 1 : end]
        is_underlined = body and not body[0].strip("-= ")
        content[title] = "\n".join([heading.rest, *(body[1:] if is_underlined else body)]).strip()
    remarks = {title: headings[index].remark for title, index in found if headings[index].remark}
    before = "\n".join(lines[: headings[found[0][1]].line] if found else lines).strip()
    return Sections(content, tuple(misplaced), remarks, before)


def opens_with(text: str, title: str) -> bool:
    first = next(_headings(text.split("\n", 1)[:1], [comparable(title)]), None)
    return first is not None and first.name == comparable(title)


def has_substance(content: str) -> bool:
    """Whether a section says anything, apart from sub-headings, rules and comments."""
    first, *others = content.split("<!--")
    uncommented = first + "".join(other.partition("-->")[2] for other in others)
    lines = (line.strip() for line in uncommented.split("\n"))
    return any(line.strip("-=*_ ") and not _level(line) for line in lines)


def comparable(title: str) -> str:
    words = re.sub(r"[*_`#:]", " ", title.lower().replace("&amp;", "&")).replace("&", " and ").replace("/", " / ")
    name = " ".join(words.split())
    numbering = _NUMBERING.match(name)
    name = name[numbering.end() :] if numbering else name
    return name.strip("".join(character for character in name if not character.isalnum()))


def _rank(heading: Heading) -> tuple[bool, bool, int]:
    """A real heading wins over a bare word, a plain one over a qualified one, and a section over a sub-heading."""
    return not heading.level, heading.is_qualified, heading.level


def _headings(lines: list[str], wanted: Container[str]) -> Iterator[Heading]:
    """Every line outside a code fence that could be a heading."""
    fenced = fenced_lines(lines)
    for number, raw in enumerate(lines):
        line = "" if number in fenced else raw.strip()
        if lead := _BOLD_LEAD.match(line):
            yield Heading(number, comparable(lead[2]), 0, line[lead.end() :])
        elif 4 <= len(line) <= _MAX_HEADING_CHARS and not line.startswith(("- ", "* ", "+ ", ">", "|")):
            yield _heading(number, line, wanted)


def _heading(number: int, line: str, wanted: Container[str]) -> Heading:
    name, level = comparable(line), _level(line)
    for mark in _QUALIFIER.finditer(line) if level and name not in wanted else ():
        if (lead := comparable(line[: mark.start()])) in wanted:
            if "(" in mark[0]:
                return Heading(number, lead, level, remark=line[mark.start() :].strip(" #*_:"), is_qualified=True)
            return Heading(number, lead, level, line[mark.end() :], is_qualified=True)
    return Heading(number, name, level)


def _level(line: str) -> int:
    hashes = len(line) - len(line.lstrip("#"))
    return hashes if hashes <= 6 and line[hashes : hashes + 1].isspace() else 0
