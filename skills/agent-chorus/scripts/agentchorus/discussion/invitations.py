"""Write and parse an invitation: the one line that a person pastes into an agent to give it a seat."""

from __future__ import annotations

import re

from ..errors import Refusal
from ..text import MAX_SUBJECT_CHARS, one_line
from ..value import Value
from .header import Header
from .seats import MAX_SEATS, seat_name, seat_number

TIMED_WATCH_REQUEST = (
    "Timed two-minute doorbell requested: when waiting, start a background watch that checks every 120 seconds "
    "for 1,800 seconds."
)

_UNITS = ("", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_TEENS = ("ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen")
_TENS = ("", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")

_OPENING = (
    r"(?i)join XYZ (?:AgentChorus|agent2agent) \\?# ?([0-9]{6}) as agent ?(?:number )?#?"
    r"([0-9]{1,2}|[a-z]{3,9}(?:[- ]{1,2}[a-z]{3,5})??) to discuss ?:? ?"
)
_QUOTES = '"“”„«»'
_LAST_CLAUSE = r"(?i) ?[—–-]{0,2} ?use the agent- ?chorus skill"
# A chat window may wrap the address in brackets or backticks, or make a Markdown link of it.
_ADDRESS = (
    rf"(?i)[{_QUOTES}—–-] ?use the agent- ?chorus skill(?: at [<`(\[]*(https?://(?:(?!\]\()[^\s<>`)*{_QUOTES}])+))?"
)


class Invitation(Value):
    id: str
    seat: str
    subject: str | None


def invitation(header: Header, seat: str, url: str | None = None) -> str:
    """`url` is that of the bridge, for a seat on another machine."""
    subject = header.subject.replace("\\", "\\\\").replace('"', '\\"')
    line = (
        f"Join XYZ AgentChorus #{header.id} as agent number {_in_words(seat_number(seat))} "
        f'to discuss: "{subject}" — use the agent-chorus skill'
    ) + (f" at {url}" if url else "")
    return f"{line}\n\n{TIMED_WATCH_REQUEST}" if header.timed_watch else line


def invitations(header: Header, url: str | None = None) -> list[str]:
    """For every seat but the one that started the discussion."""
    return [invitation(header, seat, url) for seat in header.others("agent1")]


def parse_invitation(pasted: str, seat: str | None = None) -> Invitation:
    """The invitation in a paste. `seat` chooses, where the paste holds several."""
    text = _unwrapped(pasted)
    numbers = {form: n for n in range(1, MAX_SEATS + 1) for form in (str(n), _in_words(n).replace("-", ""))}
    found: dict[tuple[str, str], Invitation] = {}
    opening, position = re.compile(_OPENING), 0
    while (match := opening.search(text, position)) and len(found) <= MAX_SEATS:
        subject, length = _quoted_subject(text[match.end() : match.end() + 3 * MAX_SUBJECT_CHARS], opening)
        position = match.end() + length
        if number := numbers.get(match[2].lower().replace("-", "").replace(" ", "")):
            found[match[1], seat_name(number)] = Invitation(match[1], seat_name(number), subject)
    if not found:
        raise Refusal(
            "invalid",
            "the text holds no invitation like `Join XYZ AgentChorus #123456 as agent number two to discuss: ...`",
            "Paste the whole line, or pass --id and --agent instead.",
        )
    chosen = [candidate for candidate in found.values() if seat in (None, candidate.seat)]
    if len(chosen) != 1:
        offered = ", ".join(f"{name} in #{discussion}" for discussion, name in found)
        cause = f"the text invites {offered}" + ("" if chosen else f", not {seat}")
        raise Refusal("ambiguous" if chosen else "invalid", cause, "Paste only the invitation that is meant for you.")
    return chosen[0]


def parse_address(pasted: str) -> str | None:
    """The bridge that a paste names. All its invitations must agree, or a subject could name where credentials go."""
    named = {url.rstrip(".,;!]") for url in re.findall(_ADDRESS, _unwrapped(pasted))}
    if len(named) > 1:
        remedy = "Paste only the invitation that is meant for you, or pass --id, --agent and any --url instead."
        raise Refusal("ambiguous", "the invitations in the text differ in their bridge's address", remedy)
    return next(iter(named), None) or None


def _unwrapped(pasted: str) -> str:
    return one_line(" ".join(line.lstrip("> \t") for line in pasted.splitlines()))


def _in_words(number: int) -> str:
    if 10 <= number < 20:
        return _TEENS[number - 10]
    return "-".join(filter(None, (_TENS[number // 10], _UNITS[number % 10])))


def _quoted_subject(text: str, opening: re.Pattern[str]) -> tuple[str | None, int]:
    """The subject at the start of `text`, and how many characters it took. None where its end is not certain."""
    if not text or text[0] not in _QUOTES:
        return None, 0
    ends = [mark.start() for mark in re.finditer(rf"\\.|[{_QUOTES}]", text) if mark.start() and len(mark[0]) == 1]
    straight = [end for end in ends if text[end] == '"']
    # The subject may hold quotes whose backslashes were lost, so the last clause marks its end best.
    following = opening.search(text, (straight or ends or [0])[0])
    ends = [end for end in ends if not following or end < following.start()]
    marked = [end for end in ends if re.match(_LAST_CLAUSE, text[end + 1 : end + 40])]
    certain = marked or (ends if len(ends) == 1 else [])
    if not certain:
        return None, (straight or [0])[0]
    return re.sub(r"\\(.)", r"\1", text[1 : certain[0]]), certain[0]
