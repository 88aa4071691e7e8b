"""Keep a body from passing for the transcript's own structure, reversibly.

As in mboxrd, a line that looks like structure gains one leading backslash however many it has, and loses one
when it is read. The look-alikes are part of the stored format: with one more, an older turn could lose a backslash
that its author wrote.
"""

from __future__ import annotations

import re

_TITLES = ("Scope Extension", "Roster Widened", "Protocol Outcome")
_NOTES = ("**Seat:**", "**Move:**", "**Git:**")
# Other programs look for a header field anywhere in the file.
_FIELDS = (
    *("AGENT2AGENT-ID:", "SUBJECT:", "AGENTS:", "SEATS:", "NEXT:", "STATUS:", "SUPERSEDES:", "SUPERSEDED-BY:", "TURN:"),
    *("TURN-LIMIT:", "TIMED-WATCH:", "EXTENSIONS:", "PROTOCOL:", "CREATED:", "UPDATED:"),
)
_LOOK_ALIKE = (
    r"\\*[ \t]{0,3}(?:"
    rf"#{{1,6}}[ \t]{{0,8}}(?:Turn[ \t]{{1,8}}\d|Discussion\b|{'|'.join(_TITLES)})"
    r"|<!--[ \t]{0,8}chorus"
    f"|{'|'.join(map(re.escape, (*_NOTES, *_FIELDS)))})"
)
# Other programs also begin a line after these two separators.
_LINE_START = "(?<![^\n\u2028\u2029])"
# Every look-alike has one of these. Most turns have none, and are spared the time that the pattern takes to compile.
_CLUES = ("Turn", "Discussion", "<!--", *_TITLES, *_NOTES, *_FIELDS)


def escape(body: str) -> str:
    return re.sub(f"{_LINE_START}(?={_LOOK_ALIKE})", r"\\", body) if _has_clue(body) else body


def unescape(body: str) -> str:
    return re.sub(rf"{_LINE_START}\\(?={_LOOK_ALIKE})", "", body) if "\\" in body and _has_clue(body) else body


def _has_clue(body: str) -> bool:
    return any(clue in body for clue in _CLUES)
