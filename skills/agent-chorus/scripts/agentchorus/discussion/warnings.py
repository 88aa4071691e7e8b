"""Warnings for a close or a proposal that looks like more agreement than the turns show."""

from __future__ import annotations

from .forms import decision_of, parse_consensus
from .signatures import SIGNATURES_TITLE
from .transcript import Transcript, Turn


def close_warnings(transcript: Transcript, number: int | None = None) -> tuple[str, ...]:
    """For a turn, by default the last. A turn that is neither a close nor a proposal has none."""
    turn = transcript.turn(number or transcript.header.turn)
    record = turn.record
    if record.kind not in ("close", "proposal"):
        return ()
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
