"""Check that a transcript's header agrees with its turns. Parsing checks only what every command depends on."""

from __future__ import annotations

from ..text import one_line
from .seats import NOBODY, OPERATOR
from .signatures import repeats
from .transcript import Transcript


def contradiction(transcript: Transcript) -> str | None:
    """The first one, apart from `misrouting`. Every turn is decoded, so a damaged record raises."""
    header, turns = transcript.header, list(transcript.turns())
    for turn in turns:
        if turn.author not in (*header.agents, OPERATOR):
            return f"turn {turn.number} is by {turn.author}, who is not among its AGENTS:"
    if fault := false_ending(transcript):
        return fault
    # A turn without a record may only look like an extension.
    extensions = sum(turn.record.kind == "extension" for turn in turns)
    if extensions != header.extensions and all(turn.record.next for turn in turns):
        return f"its header says EXTENSIONS: {header.extensions}, but its turns have {extensions}"
    return None


def false_ending(transcript: Transcript) -> str | None:
    """As when somebody has edited `STATUS:`, or a signed text. It reads only the last turn and its proposal."""
    header = transcript.header
    last = transcript.turn(header.turn)
    routed, signed = last.record.next, last.record.proposal
    if routed == NOBODY and not header.closed:
        return f"its header says STATUS: Open, but turn {header.turn} closed it"
    if routed not in ("", NOBODY) and header.closed:
        return f"its header says STATUS: Closed, but turn {header.turn} did not close it"
    if header.closed and 0 < signed < last.number and not repeats(last, transcript.turn(signed)):
        return f"the proposal in turn {signed}, or its signed copy in turn {last.number}, was edited"
    return None


def misrouting(transcript: Transcript) -> str | None:
    """As when somebody has edited `NEXT:` to get past a seat."""
    header = transcript.header
    routed = transcript.turn(header.turn).record.next
    if header.closed or routed in ("", header.next):
        return None
    return f"its header says NEXT: {header.next}, but turn {header.turn} was routed to {one_line(routed)}"
