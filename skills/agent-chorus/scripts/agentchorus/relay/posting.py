"""A seat writes a turn: a message, an extension or the close."""

from __future__ import annotations

from ..discussion.moves import Draft, play, replayed_turn
from ..discussion.transcript import Transcript
from ..store import transcripts
from ..store.catalog import Location
from .context import Context
from .receipts import receipt_for, update_and_look
from .results import Receipt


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

    written, seen = update_and_look(location, change)
    if not replayed and (recorder := context.recorder(location)):
        recorder.turn_written(written.transcript, number)
    receipt = receipt_for(context, location, written.transcript, number, seen)
    return receipt.replace(replayed=replayed, warnings=written.warnings)


def _verified_git(context: Context, location: Location) -> dict[str, str]:
    """A seat may work in another repository than the discussion's, and then the record says in which."""
    from ..git import verify_pushed
    from ..store.repositories import folder_names

    verified, own = verify_pushed(context.places.own_tree), folder_names(context.places)
    if location.in_repository or location.repository_folder in own:
        return verified
    return {**verified, "repository": own[0].rpartition("--")[0]}
