"""Find the words in a turn that may name a file or a commit, and whether the author claims that each exists.

Prose is full of look-alikes (`and/or`, `os.path`, `localhost:8080`), so shape alone accuses nobody: a doubtful mention
counts only if it is found. Every pattern here is bounded or cannot start inside its own match, so any line takes
linear time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote

from ..fences import fenced_lines
from ..value import Value

Stance = Literal["claimed", "cited", "proposed", "absent", "foreign", "doubtful"]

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

_MAX_CHARS = 500
_SPAN = r"L?\d{1,12}(?:C\d{1,4})?(?:(?:[-–]|\.\.)L?\d{1,12}(?:C\d{1,4})?)?"
_ENDING = rf"(?:(?::|#(?=L))(?P<lines>{_SPAN}(?:,{_SPAN})*)(?::\d{{1,4}}|\+)?|(?:::?|#)[^\W\d][\w.:()-]*|#[\w-]+)?"
_PLAIN = re.compile(rf"(?P<path>(?:…/)?[\w./~@+-]+){_ENDING}")
_ANY_NAME = re.compile(rf"(?P<path>[\w./~@+()\[\] -]+){_ENDING}")

_WITHOUT_EXTENSION = re.compile("Makefile|Dockerfile|Justfile|Gemfile|Rakefile|Jenkinsfile|LICENSE|CODEOWNERS")
# A missing file is the more telling the higher it stands here. Programs write data files, and `response.json` or
# `self.c` may be code, so those need more than a bare name.
_SOURCE = re.compile("py|pyi|sh|bash|rs|go|ts|tsx|jsx|mjs|cjs|java|kt|swift|rb|php|cpp|cc|hpp|cs|scala|lua|zig|vue")
_WRITTEN = re.compile("js|c|h|md|mdx|rst|txt|toml|yaml|yml|ini|cfg|sql|html|css|scss|proto|tf|ex|exs")
_DATA = re.compile("json|jsonl|xml|csv|lock|conf")
_NOT_A_FILE = re.compile(
    r"(?:^|/)(?:site-packages|node_modules)/"
    r"|^(?:docs|lib)\.rs$|^[A-Z]\w*(?:/[A-Z]\w*)*\.js$|(?:^|/)[.-]\w+$|^[@-]"
)

# All of these are matched against lower case.
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?;][*_)]{0,3} ")
_CLAIM = re.compile(r"(?<!\bbe )\b(?:added|created|wrote|written|implemented|committed|pushed|updated|fixed|landed)\b")
_PROPOSAL = re.compile(
    r"(?<!\bthe )(?<!\ba )\b(?:add|create|write|put|draft|introduce|generate|scaffold|propose|suggest|recommend)\b"
    r"|\b(?:adding|creating|introducing|proposed|planned|future|(?:a|one|two) (?:new|separate))\b"
    r"|\bnew (?:file|module|test|script|page)s?\b|\bnew:? \W{0,3}$"
    r"|\b(?:call|name) it\b|\b(?:its|their) own (?:file|module)|\ban? (?:\w+ )?\W{0,3}$"
    r"|\b(?:move|moving|rename|renaming|split|splitting|extract|extracting|factor)\b.* (?:to|into|as)\b"
    r"|\b(?:would|will|should|could|can|to) (?:go|live|belong|be|become)\b|\bbelongs? in\b|\bneeds? (?:an?\b|\W{0,3}$)"
)
_PROPOSAL_AFTER = re.compile(
    r"\W{0,4}(?:\((?:new|proposed|to be|planned)|(?:\||[-–—:]) \W{0,2}(?:new|create)\b|would\b"
    r"|will (?:hold|contain|be|own)\b)"
)
_EXISTING = re.compile(r"\bexisting (?:\w+ (?:in|of) )?\W{0,3}$")
_EXISTING_AFTER = re.compile(r"\W{0,4}(?:which |that )?(?:currently|already)\b")
_IMAGINED = re.compile(r"\b(?:imagine|suppose|hypothetical(?:ly)?)\b")
_CONDITION = re.compile(r"(?:^\W{0,4}|, )(?:if|when) (?:an?|some\w*) [^,]*$")
# "h11's `_state.py`", but not "it's", "agent2's" or "this repo's".
_ELSEWHERE = re.compile(
    r"(?:\b(?!(?:it|that|there|here|what|let|agent\d+|repo|repository|project|package)[’'])\w+[’']s"
    r"|\b(?:their|stdlib|upstream|equivalent in|(?:does|do|did) the same in)) \W{0,3}$"
)
_ANOTHERS_SENTENCE = re.compile(r"\W{0,4}(?:in )?(?:upstream|cpython|the stdlib|the standard library)\b")
_ELSEWHERE_AFTER = re.compile(
    r"\W{0,4}(?:in|from) (?:the stdlib|the standard library|cpython|another|their|upstream)\b"
)
_ABSENT = re.compile(
    r"\b(?:no|not|without(?: an?)?|missing|removed|deleted|dropped|renamed|moved|old|former|instead of"
    r"|e\.g\.|such as|like|say|for example|writes|creates|generates|emits)[,:]? \W{0,3}$"
)
_ABSENT_AFTER = re.compile(
    r"\W{0,4}(?:which |that )?(?:(?:does|did)(?: not|n[’']t)(?: yet)? exist|no longer exists|is not a commit"
    r"|(?:is|was|has been) (?:missing|absent|gone|deleted|removed|renamed|not (?:yet )?(?:written|there|in )))"
)
_COMMIT = re.compile(
    r"(?:\b(?:commits?|committed|sha|rev|revision|head|cherry-pick(?:ed)?|revert(?:s|ed)?)"
    r"(?:\W{1,4}(?:hash|id|sha|range|is|was|now|at|as|in)){0,3}"
    r"|\b(?:fixed|landed|merged|introduced|pushed) (?:in|as|at))\W{0,5}$"
)
# These words also go with dates and amounts.
_LIKELY_COMMIT = re.compile(
    r"\b(?:as of|(?:introduced|fixed|broken|reverted) by|regressed in|(?:pushed|committed|merged) (?:it|this))\W{1,4}$"
)
_COMMIT_AFTER = re.compile(r"\W{0,3} commit\b")
_OTHER_HASH = re.compile(r"\b(?:image|file|blob|tree|content|layer|package|upstream)(?:[’']s)? \w+\W{0,5}$")
_LIST_GAP = re.compile(r"(?:,? and |,? or |, ?)")
_BLOCK = re.compile(r"[-*+] |\d{1,3}[.)] |[#>|]")
_HEADING = re.compile(r"#{1,6} |(?:\d{1,3}[.)] )?\*\*[^*]{1,80}\*\*:?$|[\w ]{1,40}:$")
_PLAN = re.compile(
    r"\b(?:next (?:steps|actions)|plan|proposal|proposed|to ?do|new files|requested outcome|what i.d do"
    r"|suggest(?:ed|ions?)|to (?:create|add))\b"
)


class Place(Value):
    path: str
    lines: tuple[int, ...] = ()  # each line named, and both ends of each range
    is_linked: bool = False  # the target of a Markdown link
    is_backwards: bool = False  # a range that ends before it starts


# A word's text, its place or None for a hash, and whether its setting leaves no doubt that it is meant as one.
Candidate = tuple[str, "Place | None", bool]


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
                follows_proposal = is_near and not _SENTENCE_END.search(paragraph[proposed_at - 1 : piece.start()])
                mention = _file(text, place, is_sure, before, after, in_plan or follows_proposal)
                proposed_at = piece.end() if mention.stance == "proposed" else proposed_at
                yield mention
                continue
            stance = _stance_on_commit(text, before, after, is_sure or piece.start() <= listing_until)
            if stance == "cited":
                gap = _LIST_GAP.match(after)
                listing_until = piece.end() + (gap.end() if gap else 0)
            yield Mention(text, None, stance)


def _file(text: str, place: Place, is_sure: bool, before: str, after: str, in_plan: bool) -> Mention:
    if not place.lines and (lines := _LINES_AFTER.match(after) or _LINES_BEFORE.search(before[-40:])):
        place = place.replace(lines=tuple(int(number) for number in lines.groups() if number))
        text = f"{text}:{'-'.join(map(str, place.lines))}"
    if not (is_sure and _is_surely_a_file(place)):
        return Mention(text, place, "doubtful")
    return Mention(text, place, _stance_on_file(before, after, bool(place.lines), in_plan))


def _paragraphs(body: str) -> Iterator[tuple[str, bool]]:
    """Each paragraph or list item on one line, and whether it stands under a heading that announces a plan."""
    lines = [*body.split("\n"), ""]
    fenced, in_plan = fenced_lines(lines), False
    held: list[str] = []
    for number, line in enumerate(lines):
        stripped = "" if number in fenced else line.strip()
        if held and (not stripped or held[0].startswith("#") or _BLOCK.match(stripped)):
            yield " ".join(held), in_plan
            held = []
        if stripped:
            if _HEADING.match(stripped):
                in_plan = bool(_PLAN.search(stripped[:200].lower()))
            held.append(stripped)


def _candidates(piece: re.Match[str]) -> Iterator[Candidate]:
    if piece["label"] is not None:
        yield from _link(piece["label"], piece["spaced"] or piece["target"])
    elif piece["code"]:
        yield from _code(piece["code"].strip())
    elif not piece["url"]:
        yield from _word(piece[0])


def _link(label: str, target: str) -> Iterator[Candidate]:
    text = unquote(target.removeprefix("file://")).replace("?plain=1", "")
    if place := _parse_place(text, any_name=True):
        labelled = _parse_place(label.strip("`"))
        if labelled and labelled.lines and not place.lines:
            place, text = place.replace(lines=labelled.lines), f"{text}:{'-'.join(map(str, labelled.lines))}"
        yield text, place.replace(is_linked=True), True


def _code(code: str) -> Iterator[Candidate]:
    words = code.split()
    if len(words) == 1 and (plain := list(_word(code))):
        yield from plain
        return
    # A path with spaces or brackets in it, or else a command, whose arguments need not exist.
    if whole := _parse_place(code, any_name=True):
        yield code, whole, False
    for position, word in enumerate(re.findall(_WORD, code) if len(words) > 1 else ()):
        for text, place, _ in _word(word):
            yield text, place, bool(position == 0 and place and place.lines)


def _word(word: str) -> Iterator[Candidate]:
    text = word.lstrip("*").rstrip("*.:!?…")
    if text.startswith("_") and text.endswith("_"):
        text = text.strip("_")
    if hashes := _HASHES.fullmatch(text):
        yield from ((found, None, text.lower().startswith("commit")) for found in hashes.groups() if found)
    elif place := _parse_place(text):
        yield text, place, True


def _parse_place(text: str, *, any_name: bool = False) -> Place | None:
    """None unless it has a folder, an extension or a well-known name. `any_name` admits spaces and brackets."""
    match = (_ANY_NAME if any_name else _PLAIN).fullmatch(text) if len(text) <= _MAX_CHARS else None
    if not match:
        return None
    path = re.sub(r"^(?:…|\.\.\.)/", "", match["path"])
    has_shape = "/" in path or "." in path or _WITHOUT_EXTENSION.fullmatch(path)
    if not has_shape or not any(map(str.isalpha, path)):
        return None
    parts = (match["lines"] or "").split(",")
    ranges = [[int(number) for number in re.findall(r"(?<![C\d])\d+", part)] for part in parts]
    lines = tuple(number for ends in ranges for number in ends)
    return Place(path, lines, is_backwards=any(ends != sorted(ends) for ends in ranges))


def _is_surely_a_file(place: Place) -> bool:
    *folders, name = place.path.split("/")
    extension = name.rpartition(".")[2] if "." in name else ""
    is_host = folders and re.search(r"\w\.[a-z]{2}", folders[0])  # as in `github.com/a/b.py`
    is_choice = any(re.search(rf"\w\.(?:{_SOURCE.pattern}|{_WRITTEN.pattern})$", folder) for folder in folders)
    if _NOT_A_FILE.search(place.path) or is_host or is_choice:  # a choice is `src/send.py/close.py`
        return False
    if _SOURCE.fullmatch(extension):
        return True
    is_written = bool(_WRITTEN.fullmatch(extension))
    if place.lines or place.is_linked:
        is_known = is_written or _DATA.fullmatch(extension) or _WITHOUT_EXTENSION.fullmatch(name)
        return bool(is_known or (folders and extension.isalpha()))
    # Tools keep their settings in hidden folders, mostly outside any repository.
    return is_written and bool(folders) and not re.match(r"\.\w", folders[0])


def _stance_on_file(before: str, after: str, has_lines: bool, in_plan: bool) -> Stance:
    sentence, after = _SENTENCE_END.split(before.lower())[-1], after.lower()
    if _ABSENT_AFTER.match(after) or _IMAGINED.search(sentence):
        return "absent"
    if _ELSEWHERE.search(sentence[-30:]) or _ELSEWHERE_AFTER.match(after) or _ANOTHERS_SENTENCE.match(sentence):
        return "foreign"
    if has_lines:  # nobody knows the lines of a file that is still to be written
        return "claimed"
    if _ABSENT.search(sentence[-30:]) or _CONDITION.search(sentence):
        return "absent"
    if _EXISTING.search(sentence[-50:]) or _EXISTING_AFTER.match(after):
        return "cited"
    # Of "I added X, and will add Y", the nearer verb speaks for each; "added a new test" is still a claim.
    claim = max((match.end() for match in _CLAIM.finditer(sentence)), default=0)
    rest = re.sub(r"^ (?:an? |one |two |the )?(?:new|separate)\b", "", sentence[claim:]) if claim else sentence
    if _PROPOSAL.search(rest) or _PROPOSAL_AFTER.match(after):
        return "proposed"
    if claim:
        return "claimed"
    return "proposed" if in_plan else "cited"


def _stance_on_commit(digits: str, before: str, after: str, is_listed: bool) -> Stance:
    before, after = before[-50:].lower(), after.lower()
    is_likely = not digits.isdigit() and _LIKELY_COMMIT.search(before)
    is_called = is_listed or is_likely or _COMMIT.search(before) or _COMMIT_AFTER.match(after)
    is_amount = digits.isdigit() and digits.endswith("000") and digits[0] != "0"  # "commit 1000000 rows"
    if not is_called or is_amount or _OTHER_HASH.search(before):
        return "doubtful"
    return "absent" if _ABSENT_AFTER.match(after) else "cited"
