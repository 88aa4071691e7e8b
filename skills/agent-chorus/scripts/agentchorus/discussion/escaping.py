"""Keep a body from passing for the transcript's own structure, reversibly.

As in mboxrd, a line that looks like structure gains one leading backslash however many it has, and loses one
when it is read.
"""

from __future__ import annotations

import re

_LOOK_ALIKE = (
    r"\\*[ \t]{0,3}(?:"
    r"#{1,6}[ \t]{0,8}(?:Turn[ \t]{1,8}\d|Discussion\b|Scope Extension|Roster Widened|Protocol Outcome)"
    r"|\*\*(?:Seat|Move|Git):\*\*"
    r"|<!--[ \t]{0,8}chorus"
    # Other programs look for a header field anywhere in the file.
    r"|(?:AGENT2AGENT-ID|SUBJECT|AGENTS|SEATS|NEXT|STATUS|TURN|TURN-LIMIT|TIMED-WATCH|EXTENSIONS|CREATED|UPDATED"
    r"|SUPERSEDES|SUPERSEDED-BY|PROTOCOL):"
    r")"
)
# Other programs also begin a line after these two separators.
_LINE_START = "(?<![^\n\u2028\u2029])"
_CLUES = ("#", "**", "<!--", ":")


def escape(body: str) -> str:
    if not any(clue in body for clue in _CLUES):
        return body
    return re.sub(f"{_LINE_START}(?={_LOOK_ALIKE})", r"\\", body)


def unescape(body: str) -> str:
    if "\\" not in body:
        return body
    return re.sub(rf"{_LINE_START}\\(?={_LOOK_ALIKE})", "", body)
