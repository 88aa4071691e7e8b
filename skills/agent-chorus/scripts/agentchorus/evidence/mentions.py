"""Find the words in a turn that may name a file or a commit, and whether the author claims that each exists.

Prose is full of look-alikes (`and/or`, `os.path`, `localhost:8080`), so shape alone accuses nobody: a doubtful mention
counts only if it is found. Every pattern here is bounded or cannot start inside its own match, so any line takes
linear time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import unquote

from ..fences import fenced_lines
from ..value import Value
from . import wording
from .pathnames import Place, is_surely_a_file, parse_place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .wording import Stance

_CJK = "\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"  # written without spaces around a path
_WORD = rf"""(?:[^\s`"'‘’“”()\[\],;|—→{_CJK}]|(?<=\d),(?=\d))+"""
_PIECE = re.compile(
    r"(?<![\w\]])\[(?P<label>[^\[\]]{0,300})\]\((?:<(?P<spaced>[^<>]{1,500})>|(?P<target>[^\s()]{1,500}))[^()]{0,200}\)"
    r"|(?P<url>(?:https?|ssh|git|ftp|wss?)://[^\s`]+)"
    r"|(?P<ticks>``?)(?P<code>[^`]{1,500})(?P=ticks)"
    rf"|{_WORD}"
)
_HASHES = re.compile(r"(?:commit[:=])?([0-9a-f]{7,64})(?:\.{2,3}([0-9a-f]{7,64}))?(?:[~^]\d*)?", re.IGNORECASE)
_RANGE = r"(\d{1,9})(?: ?(?:[-–]|to) ?L?(\d{1,9}))?\b"
_LINES_AFTER = re.compile(rf",? \(?(?:(?:at |on )?\**[Ll]ines?[:*]{{0,3}} |L){_RANGE}(?! of)")
_LINES_BEFORE = re.compile(rf"\b[Ll]ines? {_RANGE} (?:of|in) $")
_CONTEXT_CHARS = 120


class Mention(Value):
    text: str  # as it is reported
    place: Place | None  # None for a commit, whose text is its hash
    stance: Stance


def mentions(body: str) -> Iterator[Mention]:
    """In order. Code fences are passed over: they hold commands, output and code not yet written."""
    for paragraph, in_plan in _paragraphs(body):
        is_quotation = paragraph.startswith(">")
        for mention in _in_paragraph(paragraph, in_plan):
            yield mention.replace(stance="doubtful") if is_quotation else mention


def _in_paragraph(paragraph: str, in_plan: bool) -> Iterator[Mention]:
    listing_until = -1  # in "commits A, B and C", each hash hands the word on to the next
    proposed_at = len(paragraph)  # in "a small X, with Y to test it", the first proposal speaks for the sentence
    settings = set()
    for piece in _PIECE.finditer(paragraph):
        before = paragraph[max(0, piece.start() - _CONTEXT_CHARS) : piece.start()]
        after = "" if piece[0].endswith(".") else paragraph[piece.end() : piece.end() + _CONTEXT_CHARS]
        # Pasted output repeats itself, and reading the words around a path is the slow part.
        if (setting := hash((before, piece[0], after))) in settings:
            continue
        settings.add(setting)
        for text, place, is_sure in _candidates(piece):
            if place:
                is_near = 0 < piece.start() - proposed_at < _CONTEXT_CHARS
                follows_proposal = is_near and not wording.ends_sentence(paragraph[proposed_at - 1 : piece.start()])
                mention = _file(text, place, is_sure, before, after, in_plan or follows_proposal)
                proposed_at = piece.end() if mention.stance == "proposed" else proposed_at
                yield mention
                continue
            stance = wording.stance_on_commit(text, before, after, is_sure or piece.start() <= listing_until)
            if stance == "cited":
                listing_until = piece.end() + wording.list_gap(after)
            yield Mention(text, None, stance)


def _file(text: str, place: Place, is_sure: bool, before: str, after: str, in_plan: bool) -> Mention:
    if not place.lines and (lines := _LINES_AFTER.match(after) or _LINES_BEFORE.search(before[-40:])):
        place = place.replace(lines=tuple(int(number) for number in lines.groups() if number))
        text = f"{text}:{'-'.join(map(str, place.lines))}"
    if not (is_sure and is_surely_a_file(place)):
        return Mention(text, place, "doubtful")
    return Mention(text, place, wording.stance_on_file(before, after, bool(place.lines), in_plan))


def _paragraphs(body: str) -> Iterator[tuple[str, bool]]:
    """Each paragraph or list item on one line, and whether it stands under a heading that announces a plan."""
    lines = [*body.split("\n"), ""]
    fenced, in_plan = fenced_lines(lines), False
    held: list[str] = []
    for number, line in enumerate(lines):
        stripped = "" if number in fenced else line.strip()
        if held and (not stripped or held[0].startswith("#") or wording.starts_block(stripped)):
            yield " ".join(held), in_plan
            held = []
        if stripped:
            if wording.is_heading(stripped):
                in_plan = wording.announces_plan(stripped)
            held.append(stripped)


def _candidates(piece: re.Match[str]) -> Iterator[tuple[str, Place | None, bool]]:
    """The text and place of each, and whether its setting leaves no doubt that it is meant as one."""
    if piece["label"] is not None:
        yield from _link(piece["label"], piece["spaced"] or piece["target"])
    elif piece["code"]:
        yield from _code(piece["code"].strip())
    elif not piece["url"]:
        yield from _word(piece[0])


def _link(label: str, target: str) -> Iterator[tuple[str, Place | None, bool]]:
    text = unquote(target.removeprefix("file://")).replace("?plain=1", "")
    if place := parse_place(text, any_name=True):
        labelled = parse_place(label.strip("`"))
        if labelled and labelled.lines and not place.lines:
            place, text = place.replace(lines=labelled.lines), f"{text}:{'-'.join(map(str, labelled.lines))}"
        yield text, place.replace(is_linked=True), True


def _code(code: str) -> Iterator[tuple[str, Place | None, bool]]:
    words = code.split()
    if len(words) == 1 and (plain := list(_word(code))):
        yield from plain
        return
    # A path with spaces or brackets in it, or else a command, whose arguments need not exist.
    if whole := parse_place(code, any_name=True):
        yield code, whole, False
    for position, word in enumerate(re.findall(_WORD, code) if len(words) > 1 else ()):
        for text, place, _ in _word(word):
            yield text, place, bool(position == 0 and place and place.lines)


def _word(word: str) -> Iterator[tuple[str, Place | None, bool]]:
    text = word.lstrip("*").rstrip("*.:!?…")
    if text.startswith("_") and text.endswith("_"):
        text = text.strip("_")
    if hashes := _HASHES.fullmatch(text):
        yield from ((found, None, text.lower().startswith("commit")) for found in hashes.groups() if found)
    elif place := parse_place(text):
        yield text, place, True
