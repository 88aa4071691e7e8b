"""A receipt is read back from the transcript, so that a keyed retry can be given the first one again."""

from __future__ import annotations

from ..discussion.citations import line_citations
from ..discussion.transcript import Transcript, Turn
from ..store.catalog import Location
from ..store.presence import Sighting
from ..store.transcripts import Written, update
from .context import Context
from .results import Receipt
from .state import doorbells_as_seen, sightings, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def update_and_look(
    location: Location, change: Callable[[Transcript], Transcript]
) -> tuple[Written, dict[str, Sighting]]:
    """Also gives who was listening just before the write. Afterwards, the watch that it woke has probably exited."""
    seen = {}

    def change_and_look(transcript: Transcript) -> Transcript:
        changed = change(transcript)
        seen.update(sightings(location, changed.header.agents))
        return changed

    return update(location, change_and_look), seen


def receipt_for(
    context: Context, location: Location, transcript: Transcript, number: int, seen: dict[str, Sighting] | None = None
) -> Receipt:
    """`seen` is from `update_and_look`; without it, the doorbells are as they are now."""
    turn = transcript.turn(number)
    signals = []
    for following in transcript.turns(after=number):
        if following.record.kind != "signal":
            break
        signals.append(following.record)
    others = transcript.header.others(turn.author)
    peer_turns = {seat: transcript.last_turn_of(seat, before=number) for seat in others}
    state = state_of(context, location, transcript)
    return Receipt(
        state,
        turn,
        (signals[-1] if signals else turn.record).next,
        tuple(signal.label for signal in signals),
        len(turn.body.encode()),
        len(line_citations(turn.body)),
        peer_turns,
        doorbells_as_seen(
            context, state, {seat: seen[seat] for seat in others} if seen else sightings(location, others)
        ),
        _close_warnings(transcript, turn, peer_turns) if turn.record.kind == "close" else (),
    )


def _close_warnings(transcript: Transcript, close: Turn, peer_turns: dict[str, int]) -> tuple[str, ...]:
    from ..discussion.forms import decision_of

    previous = transcript.last_turn_of(close.author, before=close.number)
    warnings = []
    for seat, last in peer_turns.items():
        if not last:
            warnings.append(f"{seat} has never written a turn, so this close does not show that it agrees")
        elif last < previous:
            warnings.append(f"{seat} has been silent since turn {last}, before {close.author}'s turn {previous}")
    consensus = decision_of(transcript)
    if consensus and consensus.denies_dissent():
        warnings.append('the dissent section begins "None"; assumptions that nobody checked belong there too')
    return tuple(warnings)
