"""Finding words in turns and decisions."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from ..discussion.forms import decision_of
from ..discussion.header import Header
from ..discussion.signatures import signatures_of
from ..discussion.transcript import Transcript, Turn
from ..errors import Refusal
from ..store import transcripts
from ..store.catalog import Location
from ..store.places import Places
from ..text import clean_line, one_line
from ..timestamps import parse_time
from ..value import Value
from .listing import Unreadable, gather, unreadable_indexes
from .outcomes import Outcome, Outcomes

_BEFORE, _AFTER = 50, 110  # characters of an excerpt, around the start of its first word
_MARKUP = "`*"
_JOINERS = "-_\u2010\u2011"
_LOWER_CASE = bytes(range(256)).lower()
_NOT_ALPHANUMERIC = bytes(code for code in range(256) if not bytes([code]).isalnum())


class Query:
    """Terms that must all occur, in any letter case and however their parts are joined: `sha256` finds `SHA-256`."""

    def __init__(self, terms: Sequence[str]) -> None:
        terms = [_flat(term) for term in terms]
        self.patterns = [re.compile(_pattern(term), re.IGNORECASE) for term in terms]
        self._runs = [_letters(run.encode()) for term in terms for run in re.findall(r"[ -~]+", term)]
        self._others = [_spellings(other) for other in set("".join(terms)) if other.isalpha() and not other.isascii()]

    def matches(self, *texts: str) -> bool:
        flat = [_flat(text) for text in texts]
        return all(any(map(pattern.search, flat)) for pattern in self.patterns)

    def may_match(self, data: bytes) -> bool:
        """False only if no text within these bytes matches. It decodes nothing."""
        letters = _letters(data)
        return all(run in letters for run in self._runs) and all(
            any(spelling in data for spelling in spellings) for spellings in self._others
        )


class Match(Value):
    header: Header
    path: str
    turn: Turn
    is_decision: bool
    excerpt: str
    signatures: dict[str, str]  # of a decision
    outcome: Outcome | None  # of its discussion


class Found(Value):
    matches: tuple[Match, ...]  # decisions first, then the latest turns
    unreadable: tuple[Unreadable, ...]


def search(places: Places, terms: Sequence[str], everywhere: bool) -> Found:
    """The turns that hold every term. The subject counts as part of the first turn."""
    terms = [_flat(clean_line(term, "a search word")) for term in terms]
    if not all(terms):
        raise Refusal("invalid", "a search word is nothing but Markdown's marks", "Search for the words themselves.")
    query, outcomes = Query(terms), Outcomes()

    def matches_in(location: Location, transcript: Transcript) -> list[Match]:
        header, matches, outcome = transcript.header, [], None
        if header.closed:
            header = header.replace(superseded_by=header.superseded_by or transcripts.successor_of(location))
            outcome = outcomes.of(location)
        for turn in transcript.turns():
            texts = [turn.body, *([header.subject] if turn.number == 1 else [])]
            if query.matches(*texts):
                consensus = decision_of(transcript) if turn.number == header.turn else None
                # The form's headings say nothing, so a decision is quoted from its sections where they will do.
                sources = [*vars(consensus).values(), *texts] if consensus else texts
                excerpt = _excerpt(sources, query.patterns[0])
                signatures = signatures_of(transcript) if consensus else None
                positions = signatures.positions if signatures else {}
                matches.append(Match(header, location.path, turn, bool(consensus), excerpt, positions, outcome))
        return matches

    def rank(match: Match) -> tuple[bool, float, int]:
        return match.is_decision, parse_time(match.turn.timestamp) or 0, match.turn.number

    groups, unreadable = gather(places, everywhere, matches_in, query.may_match)
    unreadable += unreadable_indexes(outcomes)
    return Found(tuple(sorted((match for group in groups for match in group), key=rank, reverse=True)), unreadable)


def _flat(text: str) -> str:
    """So that a phrase is found across a line break or in code marks, and an accent however it was composed."""
    return unicodedata.normalize("NFC", one_line(re.sub(f"[{_MARKUP}]", "", text)))


def _pattern(term: str) -> str:
    """A joiner between two letters, or a letter and a digit, is optional. Between digits it is not: 1-2 is not 12."""
    letter = r"[^\W\d_]"
    term = re.sub(rf"(?<={letter})[{_JOINERS}](?=[^\W_])|(?<=\d)[{_JOINERS}](?={letter})", "", term)
    pieces = []
    for character, following in zip(term, f"{term[1:]} "):
        pieces.append(re.escape(character))
        if character.isalnum() and following.isalnum() and not (character.isdigit() and following.isdigit()):
            pieces.append(f"[{_JOINERS} ]?" if character.isdigit() or following.isdigit() else f"[{_JOINERS}]?")
    return "".join(pieces)


def _letters(data: bytes) -> bytes:
    """Only the ASCII letters, in lower case, and the digits."""
    return data.translate(_LOWER_CASE, _NOT_ALPHANUMERIC)


def _spellings(letter: str) -> set[bytes]:
    cases = {letter, letter.lower(), letter.upper(), letter.upper().lower()}
    return {unicodedata.normalize(form, case).encode() for case in cases for form in ("NFC", "NFD")}


def _excerpt(sources: Sequence[str], pattern: re.Pattern[str]) -> str:
    hit = next(filter(None, map(pattern.search, map(_flat, sources))))
    text, start, end = hit.string, max(0, hit.start() - _BEFORE), max(hit.end(), hit.start() + _AFTER)
    if start:  # cut between words, where there are any
        start = text.find(" ", start, hit.start()) + 1 or start
    if end < len(text):
        end = max(text.rfind(" ", hit.end(), end), 0) or end
    return ("… " if start else "") + text[start:end] + (" …" if end < len(text) else "")
