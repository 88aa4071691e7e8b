"""Turning a transcript, and who is listening to it, into result values."""

from __future__ import annotations

from ..discussion.header import Header
from ..discussion.transcript import Transcript
from ..store import presence, transcripts
from ..store.catalog import Location
from ..timestamps import parse_time
from .context import Context
from .results import Doorbell, Proposal, State, Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from ..discussion.protocol_state import Standing
    from .results import Decision


def state_of(context: Context, location: Location, transcript: Transcript) -> State:
    state, number = _turn_state(context, location, transcript), transcript.open_proposal()
    if number or transcript.header.closed:
        from ..discussion.signatures import signatures_of

        signatures = signatures_of(transcript)
        state = state.replace(signatures=signatures.positions if signatures else {})
    if number:
        from ..discussion.warnings import close_warnings

        state = state.replace(
            proposal=Proposal(number, transcript.authors[number - 1], close_warnings(transcript, number))
        )
    return state


def _turn_state(context: Context, location: Location, transcript: Transcript) -> State:
    if transcript.header.closed:
        last = transcript.turn(transcript.header.turn).record
        cancelled = last.trivial or last.kind == "steer"
        successor = transcript.header.superseded_by or transcripts.successor_of(location)
        header = transcript.header.replace(superseded_by=successor)
        return State(header, location.path, 0, _standing(transcript), cancelled, last.outcome)
    given = parse_time(transcript.last_hand_off().timestamp) or parse_time(transcript.header.updated)
    held_for = 0 if given is None else max(0, int(context.clock() - given))
    return State(transcript.header, location.path, held_for, _standing(transcript))


def verdict_for(context: Context, location: Location, transcript: Transcript, seat: str) -> Verdict:
    state = state_of(context, location, transcript)
    return Verdict(state, seat, decision_for(state.header, seat), transcript.unread(seat))


def decision_for(header: Header, seat: str) -> Decision:
    return "closed" if header.closed else "take-turn" if header.next == seat else "wait"


def doorbells(context: Context, location: Location, state: State, seats: Iterable[str]) -> tuple[Doorbell, ...]:
    return doorbells_as_seen(context, state, sightings(location, seats))


def doorbells_as_seen(context: Context, state: State, seen: Mapping[str, presence.Sighting]) -> tuple[Doorbell, ...]:
    return tuple(_doorbell(context, sighting, state, seat) for seat, sighting in seen.items())


def sightings(location: Location, seats: Iterable[str]) -> dict[str, presence.Sighting]:
    return {seat: presence.look(location, seat) for seat in seats}


def _standing(transcript: Transcript) -> Standing | None:
    if not transcript.header.protocol:
        return None
    from ..discussion import protocol_moves

    return protocol_moves.standing(transcript)


def _doorbell(context: Context, sighting: presence.Sighting, state: State, seat: str) -> Doorbell:
    silence = None if sighting.marked_at is None else max(0.0, context.clock() - sighting.marked_at)
    pid = int(sighting.pid) if sighting.pid.isdigit() else None
    bell = Doorbell(seat, "armed", sighting.is_live, None if silence is None else int(silence), pid, needs_nudge=False)
    if seat == state.header.next:
        silent_for = state.held_for if silence is None else min(silence, state.held_for)
        return bell.replace(state="active", needs_nudge=not sighting.is_live and silent_for > context.stale_after)
    if sighting.is_live:
        return bell
    if silence is None:
        return bell.replace(state="none")
    if pid is not None and not sighting.runs_unlocked:
        return bell.replace(state="dead")
    return bell.replace(state="stale") if silence > context.stale_after else bell
