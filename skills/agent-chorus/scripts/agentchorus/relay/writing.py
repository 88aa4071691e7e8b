"""Writing a turn, a seat's or the operator's, and its receipt.

A receipt is read back from the transcript, so that a keyed retry can be given the first one again. What an
ordinary `send` does not need is imported where it is used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from ..discussion.fields import Draft
from ..discussion.moves import play, replayed_turn, report
from ..discussion.signatures import close_warnings
from ..discussion.transcript import Transcript, Turn
from ..errors import Refusal
from ..store import doorbell, transcripts
from ..store.doorbell import Sighting
from ..store.files import write_refusal
from ..store.places import Location, identify, is_within
from ..store.transcripts import own_folders
from ..text import clean, line_citations
from . import Context
from .results import Receipt, doorbell_of, state_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.steering import Absence, Steering
    from ..usage import Usage


def post(context: Context, location: Location, draft: Draft) -> Receipt:
    draft = draft.cleaned()
    # Git is slow, so it runs before the lock is taken; and a retry must get its receipt whatever git says by now.
    if draft.check_clean and not (draft.key and replayed_turn(transcripts.load(location), draft)):
        draft = draft.replace(git=_verified_git(context, location))
    return _write(context, location, lambda old: play(old, draft, context.now()), lambda old: replayed_turn(old, draft))


def post_round(
    context: Context,
    location: Location,
    answers: Mapping[str, str],
    usage: Mapping[str, Usage] | None = None,
    *,
    round_: str = "",
    part: int = 0,
) -> tuple[list[Turn], tuple[str, ...]]:
    """Independent answers, in one write: no reader ever sees some without the others. Return them, and any warnings."""
    from ..discussion import steering

    cleaned = {seat: clean(answer, f"the answer of {seat}") for seat, answer in answers.items()}
    written = transcripts.update(
        location,
        lambda old: steering.append_round(old, cleaned, context.now(), usage, round_=round_, part=part),
    )
    before = written.transcript.header.turn - len(cleaned)
    if recorder := context.recorder(location):
        recorder.turn_written(written.transcript, before + 1)
    return list(written.transcript.turns(after=before)), written.warnings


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
            doorbell.add_seats(location, widened.header.agents)
        except OSError as error:
            raise write_refusal(error, location.store, is_turn=True) from None
        return widened

    return _operate(context, location, "invite", widen)


def mark_absent(context: Context, location: Location, absence: Absence) -> Receipt:
    from ..discussion import steering

    return _write(context, location, lambda transcript: steering.mark_absent(transcript, absence, context.now()))


def close_by_helper(context: Context, location: Location, text: str) -> Receipt:
    cleaned = clean(text, "the report")
    return _write(context, location, lambda transcript: report(transcript, cleaned, context.now()))


def _receipt(
    context: Context, location: Location, transcript: Transcript, number: int, seen: dict[str, Sighting]
) -> Receipt:
    """`seen` is who was listening just before the write."""
    turn = transcript.turn(number)
    written = [turn]  # the helper may have added a protocol's signals, or the signed close, in the same write
    for following in transcript.turns(after=number):
        if following.record.kind != "signal" and not (following.record.kind == "close" and following.record.proposal):
            break
        written.append(following)
    standing = transcript.turn(number - 1).record.proposal if number > 1 else 0
    others = transcript.header.others(turn.author)
    peer_turns = {seat: transcript.last_turn_of(seat, before=number) for seat in others}
    state = state_of(context, location, transcript)
    return Receipt(
        state,
        turn,
        written[-1].record.next,
        tuple(each.record.label for each in written if each.record.kind == "signal"),
        len(turn.body.encode()),
        len(line_citations(turn.body)),
        peer_turns,
        tuple(doorbell_of(context, state, seat, seen[seat]) for seat in others),
        close_warnings(transcript, written[-1].number),
        voided=0 if standing == turn.record.proposal else standing,
    )


def _operate(context: Context, location: Location, command: str, change: Callable[[Transcript], Transcript]) -> Receipt:
    # This stops only mistakes, since any of the user's processes can write the store.
    if context.is_driven:
        cause = f"`{command}` is the operator's, and this is a turn command under `drive`"
        raise Refusal("forbidden", cause, "Ask for it in your turn instead.")
    return _write(context, location, change)


def _write(
    context: Context,
    location: Location,
    change: Callable[[Transcript], Transcript],
    find_earlier: Callable[[Transcript], int | None] = lambda _: None,
) -> Receipt:
    """Add the turns of `change`, unless `find_earlier` shows that an earlier call did. The receipt is the first's."""
    number, replayed, seen = 0, False, {}

    def change_and_look(transcript: Transcript) -> Transcript:
        nonlocal number, replayed, seen
        earlier = find_earlier(transcript)
        number, replayed = earlier or transcript.header.turn + 1, earlier is not None
        changed = transcript if replayed else change(transcript)
        # A watch that this write wakes will exit, so the doorbells are read before it.
        seen = {seat: doorbell.look(location, seat) for seat in changed.header.agents}
        return changed

    written = transcripts.update(location, change_and_look)
    if not replayed and (recorder := context.recorder(location)):
        recorder.turn_written(written.transcript, number)
    receipt = _receipt(context, location, written.transcript, number, seen)
    return receipt.replace(replayed=replayed, warnings=written.warnings)


def _verified_git(context: Context, location: Location) -> dict[str, str]:
    """A seat may work in another repository than the discussion's, and then the record says in which."""
    from ..git import verify_pushed

    places = context.places
    verified = verify_pushed(places.own_tree)
    if location.in_repository or any(is_within(location.path, own) for own in own_folders(places, location.store)):
        return verified
    return {**verified, "repository": os.path.basename(identify(places).folder).rpartition("--")[0]}
