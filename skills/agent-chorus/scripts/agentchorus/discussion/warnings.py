"""What a close or a proposal does not show, though it may seem to."""

from __future__ import annotations

from .forms import decision_of, parse_consensus
from .transcript import Transcript, Turn


def close_warnings(transcript: Transcript, number: int | None = None) -> tuple[str, ...]:
    """For a turn, by default the last. A turn that is neither a close nor a proposal has none."""
    turn = transcript.turn(number or transcript.header.turn)
    record = turn.record
    if record.kind not in ("close", "proposal"):
        return ()
    if record.kind == "proposal":
        silent = (
            seat for seat in transcript.header.others(turn.author) if not transcript.last_turn_of(seat, turn.number)
        )
        warnings = [f"{seat} has never written a turn, so this proposal cannot hold its view" for seat in silent]
    else:  # once it is signed, the signatures show who agrees
        warnings = [] if record.proposal else _unheard(transcript, turn) + _passed_over(transcript, turn)
    consensus = parse_consensus(turn.body) if record.kind == "proposal" else decision_of(transcript)
    if consensus and consensus.denies_dissent():
        warnings.append('the dissent section begins "None"; assumptions that nobody checked belong there too')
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
    """A close by one seat voids the open proposal, and must not bury the dissent that was signed to it."""
    proposal = transcript.turn(close.number - 1).record.proposal if close.number > 1 else 0
    dissents = (turn for turn in transcript.turns(after=proposal or close.number) if turn.record.dissent)
    return [
        f"{turn.author} dissented in turn {turn.number}, from a proposal that this close voids" for turn in dissents
    ]
