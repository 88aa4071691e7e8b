"""The places that a turn cites as `file:line`, for its receipt."""

from __future__ import annotations

import re

# The look-behind lets a match begin only where a word does, which keeps the search linear on any line.
_LINE_CITATION = r"(?<![\w./:@~-])([\w./~-]{1,300}):\d{1,9}"


def line_citations(text: str) -> list[str]:
    """Each cited `file:line`, repeats included."""
    if ":" not in text:
        return []
    return [match[0] for match in re.finditer(_LINE_CITATION, text) if _is_file(match[1])]


def _is_file(word: str) -> bool:
    name = word.rpartition("/")[2]
    stem, dot, extension = name.rpartition(".")
    if dot:
        return extension[:1].isalpha() and (bool(stem) or len(extension) > 1)
    return name.endswith("file") or ("/" in word and name[:1].isalpha())
