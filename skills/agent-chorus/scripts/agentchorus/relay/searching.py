"""Finding words in turns and decisions."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from ..discussion.forms import decision_of
from ..discussion.header import Header
from ..discussion.transcript import Transcript, Turn
from ..errors import Refusal
from ..store.catalog import Location
from ..store.places import Places
from ..text import clean_line, one_line
from ..timestamps import parse_time
from ..value import Value
from .listing import Unreadable, gather

_BEFORE, _AFTER = 50, 110  # characters of an excerpt, around the start of its first word
_MARKUP = "`*"


class Match(Value):
    header: Header
    path: str
    turn: Turn
    is_decision: bool
    excerpt: str


class Found(Value):
    matches: tuple[Match, ...]  # decisions first, then the latest turns
    unreadable: tuple[Unreadable, ...]


def search(places: Places, terms: Sequence[str], everywhere: bool) -> Found:
    """The turns that hold every term, in any letter case. The subject counts as part of the first turn."""
    terms = [_flat(clean_line(term, "a search word")) for term in terms]
    if not all(terms):
        raise Refusal("invalid", "a search word is nothing but Markdown's marks", "Search for the words themselves.")
    patterns = [re.compile(re.escape(term), re.IGNORECASE) for term in terms]
    plain_words = [word.lower().encode() for term in terms for word in term.split() if word.isascii()]

    def matches_in(location: Location, transcript: Transcript) -> list[Match]:
        stored = transcript.stored.translate(None, _MARKUP.encode()).lower()
        if not all(word in stored for word in plain_words):  # most are ruled out without decoding a turn
            return []
        header, matches = transcript.header, []
        for turn in transcript.turns():
            texts = [_flat(turn.body), *([_flat(header.subject)] if turn.number == 1 else [])]
            if all(any(map(pattern.search, texts)) for pattern in patterns):
                consensus = decision_of(transcript) if turn.number == header.turn else None
                # The form's headings say nothing, so a decision is quoted from its sections where they will do.
                sources = [*map(_flat, vars(consensus).values()), *texts] if consensus else texts
                matches.append(Match(header, location.path, turn, bool(consensus), _excerpt(sources, patterns[0])))
        return matches

    def rank(match: Match) -> tuple[bool, float, int]:
        return match.is_decision, parse_time(match.turn.timestamp) or 0, match.turn.number

    groups, unreadable = gather(places, everywhere, matches_in)
    return Found(tuple(sorted((match for group in groups for match in group), key=rank, reverse=True)), unreadable)


def _flat(text: str) -> str:
    """So that a phrase is found across a line break or in code marks, and an accent however it was composed."""
    return unicodedata.normalize("NFC", one_line(re.sub(f"[{_MARKUP}]", "", text)))


def _excerpt(sources: Sequence[str], pattern: re.Pattern[str]) -> str:
    hit = next(filter(None, map(pattern.search, sources)))
    text, start, end = hit.string, max(0, hit.start() - _BEFORE), max(hit.end(), hit.start() + _AFTER)
    if start:  # cut between words, where there are any
        start = text.find(" ", start, hit.start()) + 1 or start
    if end < len(text):
        end = max(text.rfind(" ", hit.end(), end), 0) or end
    return ("… " if start else "") + text[start:end] + (" …" if end < len(text) else "")
