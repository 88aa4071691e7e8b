"""Who has signed what, and whether the turns bear out what a close or the header claims.

All of it is read from the turns' records, so that no text can make a signature.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..text import one_line
from ..value import Value
from . import CALLER, NOBODY, OPERATOR
from .header import Damage
from .transcript import Transcript, Turn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Position = Literal["agree", "dissent", "absent", "unasked"]
    Summary = Literal["all", "dissent", "present", "alone"]

SIGNATURES_TITLE = "## Signatures — Recorded by the Helper"


class Signature(Value):
    position: Position
    turn: int = 0  # in which the seat signed, or wrote the text
    words: str = ""  # its objection, or its remark beside an agreement


class Signatures(Value):
    text: Turn  # holds the consensus: a proposal, or a close that one seat wrote
    seats: dict[str, Signature]  # every seat but a caller

    @property
    def author(self) -> str:
        return self.text.author

    @property
    def positions(self) -> dict[str, str]:
        return {seat: signature.position for seat, signature in self.seats.items()}

    @property
    def summary(self) -> Summary:
        return summary_of(self.positions)

    def describe(self) -> str:
        return describe(self.positions)


def signatures_of(transcript: Transcript) -> Signatures | None:
    """Those of the decision, or of the open proposal. None if there is neither, as after a cancellation."""
    header = transcript.header
    last = transcript.last_turn()
    is_decided = header.closed and last.record.kind == "close" and not last.record.trivial
    if not (is_decided or transcript.open_proposal()):
        return None
    text, *later = _signing_turns(transcript, last) if last.record.proposal else [last]
    if is_decided and later and not repeats(last, text):  # one of the two was edited, so nobody signed it
        later = []
    signed = {text.author: Signature("agree", text.number)}
    for turn in later:
        if turn.record.kind == "signature":
            position: Position = "dissent" if turn.record.dissent else "agree"
            words = turn.body if turn.record.dissent or turn.record.remark else ""
            signed[turn.author] = Signature(position, turn.number, words)
    seats = (seat for seat in header.agents if seat in signed or header.inactive.get(seat) != CALLER)
    unsigned = {seat: Signature("absent" if seat in header.inactive else "unasked") for seat in seats}
    return Signatures(text, {**unsigned, **signed})


def last_words(turns: Iterable[Turn], seat: str, position: str) -> str:
    """What a seat that has not signed the decision last said, so that no failure or later proposal buries an objection.

    That is its standing dissent. For an absent seat, it is also its last turn of debate and what could not be posted.
    """
    dissent, argument, unposted = "", "", []
    for turn in turns:
        record = turn.record
        if record.absence and record.absence.get("seat") == seat:
            unposted.append(str(record.absence.get("said", "")))
        elif turn.author == seat and record.kind in ("signature", "proposal"):
            dissent, argument, unposted = turn.body if record.dissent else "", "", []
        elif turn.author == seat and record.kind == "message" and not record.independent:
            argument = turn.body
    words = [dissent, argument, *unposted] if position == "absent" else [dissent]
    return "\n\n".join(dict.fromkeys(filter(None, words)))


def repeats(close: Turn, proposal: Turn) -> bool:
    """Whether a signed close has exactly the proposal's text above its signatures, as the helper wrote it."""
    text = close.closing_text
    between, title, _ = text[len(proposal.body) :].partition(f"\n\n{SIGNATURES_TITLE}\n")
    is_closing_fence = between.startswith("\n") and not between[1:].strip(" \t`~")
    return text.startswith(proposal.body) and bool(title) and (not between or is_closing_fence)


def summary_of(positions: Mapping[str, str]) -> Summary:
    """`present`: more than one seat agrees and none dissents, but some have not signed."""
    taken = list(positions.values())
    if "dissent" in taken:
        return "dissent"
    if taken.count("agree") < 2:
        return "alone"
    return "all" if set(taken) == {"agree"} else "present"


def describe(positions: Mapping[str, str]) -> str:
    """A decision's signatures in one phrase."""

    def taking(position: str) -> str:
        return ", ".join(seat for seat in positions if positions[seat] == position)

    phrase = {
        "all": "signed by all seats",
        "dissent": f"signed with dissent from {taking('dissent')}",
        "present": f"signed by {taking('agree')}",
        "alone": f"written by {taking('agree')} alone",
    }[summary_of(positions)]
    return f"{phrase}; absent: {taking('absent')}" if taking("absent") else phrase


def _signing_turns(transcript: Transcript, last: Turn) -> list[Turn]:
    """The turns from the proposal on. The helper writes an unbroken run, so anything else is an edit of the file."""
    number = last.record.proposal
    turns = list(transcript.turns(after=number - 1)) if 0 < number <= last.number else []
    if not turns or turns[0].record.kind != "proposal" or any(turn.record.proposal != number for turn in turns):
        raise Damage(f"turn {last.number} names a proposal in turn {number}, but the turns between do not")
    return turns


def close_warnings(transcript: Transcript, number: int | None = None) -> tuple[str, ...]:
    """Where a close or a proposal, by default the last turn, looks like more agreement than the turns show."""
    turn = transcript.turn(number or transcript.header.turn)
    record = turn.record
    if record.kind not in ("close", "proposal"):
        return ()
    from .forms import decision_of, parse_consensus

    if record.kind == "proposal":
        silent = (seat for seat in transcript.header.others(turn.author) if not transcript.last_turn_of(seat))
        warnings = [f"{seat} has never written a turn, so this proposal cannot hold its view" for seat in silent]
    else:  # once it is signed, the signatures show who agrees
        warnings = ([] if record.proposal else _unheard(transcript, turn)) + _passed_over(transcript, turn)
    consensus = parse_consensus(turn.body) if record.kind == "proposal" else decision_of(transcript)
    if consensus and consensus.denies_dissent():
        warnings.append('the dissent section begins "None"; assumptions that nobody checked belong there too')
    if SIGNATURES_TITLE.lstrip("# ") in (transcript.turn(record.proposal) if record.proposal else turn).body:
        warnings.append(f"the text has a list of signatures of its own, which {turn.author} wrote and not the helper")
    return tuple(warnings)


def _unheard(transcript: Transcript, close: Turn) -> list[str]:
    previous = transcript.last_turn_of(close.author, before=close.number)
    warnings = []
    for seat in transcript.header.others(close.author):
        last = transcript.last_turn_of(seat, before=close.number)
        if not last:
            warnings.append(f"{seat} has never written a turn, so this close does not show that it agrees")
        elif last < previous:
            warnings.append(f"{seat} has been silent since turn {last}, before {close.author}'s turn {previous}")
        elif last == 1 and transcript.turn(1).record.by_operator:
            warnings.append(f"{seat} has written nothing but the packet, so this close does not show that it agrees")
    return warnings


def _passed_over(transcript: Transcript, close: Turn) -> list[str]:
    """Voiding a proposal must not bury its dissent, which stands until that seat signs or proposes another text."""
    latest = {
        turn.author: turn
        for turn in transcript.turns()
        if turn.record.kind in ("signature", "proposal") or (turn.record.kind == "close" and not turn.record.proposal)
    }
    return [
        f"{turn.author} dissented in turn {turn.number}, from an earlier proposal, and has not signed this text"
        for turn in latest.values()
        if turn.record.dissent and turn.record.proposal != close.record.proposal
    ]


def contradiction(transcript: Transcript) -> str | None:
    """The first way, apart from `misrouting`, in which the header disagrees with the turns. A damaged record raises."""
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
    """The fault, if `STATUS:` or a signed text was edited. This reads only the last turn and its proposal."""
    header = transcript.header
    last = transcript.last_turn()
    routed, signed = last.record.next, last.record.proposal
    if routed == NOBODY and not header.closed:
        return f"its header says STATUS: Open, but turn {header.turn} closed it"
    if routed not in ("", NOBODY) and header.closed:
        return f"its header says STATUS: Closed, but turn {header.turn} did not close it"
    if header.closed and 0 < signed < last.number and not repeats(last, transcript.turn(signed)):
        return f"the proposal in turn {signed}, or its signed copy in turn {last.number}, was edited"
    return None


def misrouting(transcript: Transcript) -> str | None:
    """The fault, if `NEXT:` was edited to get past a seat."""
    header = transcript.header
    routed = transcript.last_turn().record.next
    if header.closed or routed in ("", header.next):
        return None
    return f"its header says NEXT: {header.next}, but turn {header.turn} was routed to {one_line(routed)}"
