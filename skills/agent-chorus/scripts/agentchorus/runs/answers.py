"""Read an answer as models write one: in a code fence, with words around it, or with its marker lines in bold.

A marker line is `NEXT:`, `LABEL:` or `SIGN:`. One inside a quotation or a code block is text, unless the block wraps
the answer. Only a marker says what an answer means: the words beside it are kept, and never judged. These functions are
pure, and take cleaned text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..discussion import NOBODY, OPERATOR, seat_name
from ..discussion.fields import LegalMove
from ..discussion.forms import CLOSE, comparable, find_sections
from ..errors import Refusal
from ..fences import fenced_lines, find_fences
from ..text import trim_blank_lines
from ..value import Value

_STYLE = " \t\xa0*_`"
_MARKER = re.compile(r"(?:[-+•] |#{1,6} )?[*_` \xa0]{0,6}(next|label|sign)[*_` ]{0,4}[:：]", re.IGNORECASE)
_TARGET = re.compile(r"(?:to |the )?[@<\[]?(?:(?:agent|seat)[ _-]?(?:number )?#?(\w{1,5})|([\w.-]{1,60}))[>\]]?")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_NOT_SEATS = {"operator": OPERATOR, "human": OPERATOR, "user": OPERATOR, "none": NOBODY, "nobody": NOBODY}
_SIGN_OFF_LINES = 4
_MAX_LEAD_CHARS = 200
_POSITION = re.compile(
    r"""["']?(?:I )?(agree|dissent|revise)(?:d|s|ing)?(?![a-z|/]| or | [|/] )(?:[*_`"'.,;:!]*(?: *[—–]| -+ )? *)""",
    re.IGNORECASE,
)


class Routed(Value):
    text: str  # without its `NEXT:` line, unless that says more than a name
    target: str | None = None  # a seat, the operator, or a name that stands for nobody


class Vote(Value):
    position: str  # agree, dissent or revise
    words: str


class Played(Value):
    label: str | None
    payload: str
    left_out: bool = False  # the answer has words that the move has no place for


class _Marker(Value):
    line: int
    value: str  # what follows the colon, or the next line if nothing does
    end: int  # the line after it
    is_exact: bool  # in capitals, as the prompt spells it


def read_route(text: str, names: Mapping[str, str]) -> Routed:
    """Find whom the answer hands over to. `names` maps lowercase words, such as `claude`, to seats."""
    lines = _lines(text, "NEXT")
    written = [number for number, line in enumerate(lines) if line.strip()]
    tail = written[-_SIGN_OFF_LINES - 1 :][0] if written else 0
    for marker in reversed(list(_markers(lines, "next"))):
        target, rest = _target(marker.value, names)
        is_bare = not re.search(r"[^\W_]", re.sub(r"^\W*\([\w .-]{1,30}\)|^ (?:code|cli)\b", "", rest))
        is_known = target in (*_NOT_SEATS.values(), *names.values()) or re.fullmatch(r"agent\d+", target or "")
        # "Next: agent2 writes the tests" is a sentence, and so is "NEXT: tests".
        is_meant = is_bare or (marker.is_exact and not re.match(r"(?i)(?:the )?(?:user|human) \w", marker.value))
        if is_known and is_meant and (marker.line >= tail or (target == OPERATOR and marker.is_exact)):
            kept = trim_blank_lines("\n".join(lines[: marker.line] + lines[marker.end :])) if is_bare else text
            return Routed(kept, None if target == NOBODY else target)
    return Routed(text)


def read_consensus(text: str) -> str | None:
    """The answer, unwrapped, if it tries to be a consensus. `CLOSE.faults` says whether it succeeds."""
    attempts = [form for form in _unwrappings(text) if _has_close_headings(form)]
    return next((form for form in attempts if not CLOSE.faults(form)), attempts[0] if attempts else None)


def is_quoted(text: str) -> bool:
    """Whether the answer's consensus stands in a code fence among other words, which may well dispute it."""
    lines = text.split("\n")
    if not any(any(map(_is_close_heading, fence.code)) for fence in find_fences(lines)) or not CLOSE.faults(text):
        return False
    opens = lines[0].lstrip().startswith(("```", "~~~"))
    consensus = read_consensus(text) or ""
    has_closer = len(consensus.split("\n")) < len(lines) - 1
    return not opens or (has_closer and bool(lines[-1].strip("`~ ")))


def read_signature(text: str) -> Vote | None:
    """Refuses a signature that could mean either thing."""
    lines = _lines(_without_wrapper(text), "SIGN")
    markers = [marker for marker in _markers(lines, "sign") if marker.is_exact or _POSITION.match(marker.value)]
    if not markers:
        return None
    found = [match for marker in markers if (match := _POSITION.match(marker.value))]
    if len(found) < len(markers) or len({match[1].lower() for match in found}) > 1:
        raise unclear_signature("its `SIGN:` does not name just one position")
    position, same_line = found[0][1].lower(), markers[0].value[found[0].end() :]
    after = "\n".join([same_line, *lines[markers[0].end :]]).strip()
    words = trim_blank_lines("\n".join([*lines[: markers[0].line], after]))
    # In `SIGN: agree with none of this` the marker is part of a sentence, unlike in `SIGN: agree. Well put.`
    runs_on = same_line.strip(_STYLE) and not re.search("[.!—–-]", found[0][0])
    if position == "agree" and runs_on:
        raise unclear_signature("`SIGN: agree` must stand alone on its line")
    if position != "agree" and not re.search(r"\w", words):
        raise unclear_signature(f"`SIGN: {position}` must be followed by your objection")
    return Vote(position, words)


def unclear_signature(cause: str) -> Refusal:
    return Refusal("invalid", cause, "Answer `SIGN: agree`, or `SIGN: dissent` and the objection.")


def read_move(text: str, moves: Sequence[LegalMove]) -> Played:
    """A protocol's move. Whether it is legal is for the protocol to say."""
    by_label = {move.label.lower(): move for move in moves}
    lines = _without_wrapper(text).split("\n")
    for marker in _markers(lines, "label"):
        named = re.match(r"(\w{1,200})[*`]*(?: \([^)]*\)| to \w+[*`]*$)?[ *`.:—–-]*(.*)", marker.value)
        if not named or not (marker.is_exact or named[1].lower() in by_label):
            continue
        move = next((move for move in moves if move.label == named[1]), by_label.get(named[1].lower()))
        before = trim_blank_lines("\n".join(lines[: marker.line]))
        after = trim_blank_lines("\n".join([named[2], *lines[marker.end :]]))
        return _played(move, before, after) if move else Played(named[1], after)
    return _played(moves[0], "", text).replace(label=None) if len(moves) == 1 else Played(None, text)


def _lines(text: str, word: str) -> list[str]:
    """The text's lines. A marker that follows the last sentence is given a line of its own."""
    lines = text.split("\n")
    if not lines[-1].startswith(">"):
        lines[-1:] = re.split(rf"(?<=[.?!]) (?=[*_`]{{0,3}}{word}[*_`]{{0,3}}:)", lines[-1], maxsplit=1)
    return lines


def _markers(lines: Sequence[str], word: str) -> Iterator[_Marker]:
    code = fenced_lines(lines)
    for number, line in enumerate(lines):
        found = _MARKER.match(line.lstrip()) if number not in code else None
        if found and found[1].lower() == word:
            value, end = line.lstrip()[found.end() :].lstrip(_STYLE), number + 1
            if not value and end < len(lines):
                value, end = lines[end].lstrip(_STYLE), end + 1
            yield _Marker(number, value, end, found[1].isupper())


def _target(value: str, names: Mapping[str, str]) -> tuple[str | None, str]:
    """The name that a route begins with, and the words after it."""
    found = _TARGET.match(value.lower())
    if not found:
        return None, ""
    word, rest = (found[1] or found[2]).rstrip("._"), value.lower()[found.end() :]
    if found[1] and word in _NUMBERS:
        word = str(_NUMBERS.index(word) + 1)
    if re.fullmatch("[0-9]{1,4}", word) and (found[1] or not re.match(r" \w", rest)):
        return seat_name(int(word)), rest
    return _NOT_SEATS.get(word) or names.get(word), rest


def _played(move: LegalMove, before: str, after: str) -> Played:
    if move.payload == "nothing":
        return Played(move.label, "", bool(before or after))
    if move.payload.startswith("text"):
        # A short lead only introduces the move. A long one is part of what the seat has to say.
        if after and len(before) <= _MAX_LEAD_CHARS:
            return Played(move.label, after, bool(before))
        return Played(move.label, "\n\n".join(filter(None, (before, after))))
    said = after or before
    fences = list(find_fences(said.split("\n")))
    payload = "\n".join(fences[0].code) if len(fences) == 1 else said
    for candidate in (payload.strip().strip("`"), payload.partition("\n\n")[0].strip().strip("`")):
        if _is_bare(candidate, move.payload):
            return Played(move.label, candidate, bool(before and after) or _has_other_words(said, candidate))
    return Played(move.label, said)


def _has_other_words(said: str, payload: str) -> bool:
    return bool(re.sub(r"[`~]{3,}\w*", "", said.replace(payload, "")).strip("` \n"))


def _is_bare(text: str, payload: str) -> bool:
    if payload == "path":
        return "\n" not in text
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _unwrappings(text: str) -> Iterator[str]:
    yield text
    lines = text.split("\n")
    if all(line.startswith(">") for line in lines if line.strip()):  # as the prompt shows turns
        yield "\n".join(line[1:].removeprefix(" ") for line in lines)
    if fence := next((fence for fence in find_fences(lines) if any(map(_is_close_heading, fence.code))), None):
        yield _unfenced(lines, fence.start)


def _without_wrapper(text: str) -> str:
    """The text without the marks of its first fence, if that opens with a marker line and begins or ends the text."""
    lines = text.split("\n")
    fence = next(find_fences(lines), None)
    if fence and _MARKER.match("".join(fence.code[:1])) and (not fence.start or not lines[-1].strip("`~ ")):
        return _unfenced(lines, fence.start)
    return text


def _unfenced(lines: Sequence[str], start: int) -> str:
    """Remove the marks of the fence that opens at `start`. Models nest fences of one length, which Markdown cannot."""
    opening = re.match(r"\s*(`+|~+)", lines[start])
    later = [n for n in range(start + 1, len(lines)) if opening and lines[n].lstrip().startswith(opening[1])]
    is_bare = [not lines[number].strip(" \t`~") for number in later]
    closers = (later[at] for at in range(0, len(later), 2) if is_bare[at] and not any(is_bare[at + 1 : at + 2]))
    end = next(closers, len(lines))
    return trim_blank_lines(
        "\n".join([*lines[:start], *lines[start + 1 : end], *lines[end + 1 :]] if opening else lines)
    )


def _has_close_headings(text: str) -> bool:
    if _is_close_heading(text.partition("\n")[0]):
        return True
    sections = find_sections(text, CLOSE.titles())
    found = {*sections.content, *sections.misplaced}
    return (CLOSE.title in found or len(found) > 1) and CLOSE.template() not in text


def _is_close_heading(line: str) -> bool:
    name = comparable(line[:200]) if line.lstrip().startswith(("#", "**", "Final")) else ""
    return name in ("consensus", "final consensus", comparable(CLOSE.title), comparable(CLOSE.title) + "s")
