"""Writing a turn, a seat's or the operator's, and its receipt.

A receipt is read back from the transcript, so that a keyed retry can be given the first one again. Rules that an
ordinary `send` does not need are imported where they are used.
"""

from __future__ import annotations

import os

from ..discussion.citations import line_citations
from ..discussion.moves import play, replayed_turn
from ..errors import Refusal
from ..store import presence, transcripts
from ..store.files import write_refusal
from ..store.places import is_within
from ..text import clean
from .results import Receipt
from .state import doorbells_as_seen, sightings, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from ..discussion.fields import Draft
    from ..discussion.steering import Steering
    from ..discussion.transcript import Transcript, Turn
    from ..store.catalog import Location
    from ..store.presence import Sighting
    from .context import Context


def post(context: Context, location: Location, draft: Draft) -> Receipt:
    draft = draft.cleaned()
    # Git is slow, so it runs before the lock is taken; and a retry must get its receipt whatever git says by now.
    if draft.check_clean and not (draft.key and replayed_turn(transcripts.load(location), draft)):
        draft = draft.replace(git=_verified_git(context, location))
    number, replayed = 0, False

    def change(transcript: Transcript) -> Transcript:
        nonlocal number, replayed
        earlier = replayed_turn(transcript, draft)
        number, replayed = earlier or transcript.header.turn + 1, earlier is not None
        return transcript if replayed else play(transcript, draft, context.now())

    written, seen = _update_and_look(location, change)
    if not replayed and (recorder := context.recorder(location)):
        recorder.turn_written(written.transcript, number)
    receipt = receipt_for(context, location, written.transcript, number, seen)
    return receipt.replace(replayed=replayed, warnings=written.warnings)


def post_round(context: Context, location: Location, answers: Mapping[str, str]) -> list[Receipt]:
    """Every seat's independent answer, in one write: no reader ever sees some without the others."""
    from ..discussion.independent import append_round

    cleaned = {seat: clean(answer, f"the answer of {seat}") for seat, answer in answers.items()}
    written = transcripts.update(location, lambda transcript: append_round(transcript, cleaned, context.now()))
    last = written.transcript.header.turn
    numbers = range(last - len(cleaned) + 1, last + 1)
    if recorder := context.recorder(location):
        recorder.turn_written(written.transcript, numbers[0])
    receipts = [receipt_for(context, location, written.transcript, number) for number in numbers]
    return [*receipts[:-1], receipts[-1].replace(warnings=written.warnings)]


def steer(context: Context, location: Location, wanted: Steering) -> Receipt:
    from ..discussion import steering

    if wanted.message is not None:
        wanted = wanted.replace(message=clean(wanted.message, "the message"))
    return _operate(context, location, "steer", lambda transcript: steering.steer(transcript, wanted, context.now()))


def invite(context: Context, location: Location, seat: str | None, reason: str | None) -> Receipt:
    from ..discussion import steering

    reason = clean(reason, "the reason") if reason else None

    def widen(transcript: Transcript) -> Transcript:
        widened = steering.invite(transcript, seat, reason, context.now())
        try:
            presence.add_seats(location, widened.header.agents)
        except OSError as error:
            raise write_refusal(error, location.store) from None
        return widened

    return _operate(context, location, "invite", widen)


def receipt_for(
    context: Context, location: Location, transcript: Transcript, number: int, seen: dict[str, Sighting] | None = None
) -> Receipt:
    """`seen` is from `_update_and_look`; without it, the doorbells are as they are now."""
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


def _operate(context: Context, location: Location, command: str, change: Callable[[Transcript], Transcript]) -> Receipt:
    # A guard against mistakes, not a boundary: any of the user's processes can write the store.
    if context.is_driven:
        cause = f"`{command}` is the operator's, and this is a turn command under `drive`"
        raise Refusal("forbidden", cause, "Ask for it in your turn instead.")
    written, seen = _update_and_look(location, change)
    if recorder := context.recorder(location):
        recorder.turn_written(written.transcript, written.transcript.header.turn)
    receipt = receipt_for(context, location, written.transcript, written.transcript.header.turn, seen)
    return receipt.replace(warnings=written.warnings)


def _update_and_look(
    location: Location, change: Callable[[Transcript], Transcript]
) -> tuple[transcripts.Written, dict[str, Sighting]]:
    """Also returns who was listening just before the write. Afterwards, the watch that it woke has probably exited."""
    seen = {}

    def change_and_look(transcript: Transcript) -> Transcript:
        changed = change(transcript)
        seen.update(sightings(location, changed.header.agents))
        return changed

    return transcripts.update(location, change_and_look), seen


def _verified_git(context: Context, location: Location) -> dict[str, str]:
    """A seat may work in another repository than the discussion's, and then the record says in which."""
    from ..git import verify_pushed
    from ..store.repositories import identify, own_folders

    places = context.places
    verified = verify_pushed(places.own_tree)
    if location.in_repository or any(is_within(location.path, own) for own in own_folders(places, location.store)):
        return verified
    return {**verified, "repository": os.path.basename(identify(places).folder).rpartition("--")[0]}
