"""The operator's turns."""

from __future__ import annotations

from ..discussion import steering
from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..store import presence
from ..store.catalog import Location
from ..store.files import write_refusal
from ..text import clean
from .context import Context
from .receipts import receipt_for, update_and_look
from .results import Receipt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def steer(context: Context, location: Location, wanted: steering.Steering) -> Receipt:
    if wanted.message is not None:
        wanted = wanted.replace(message=clean(wanted.message, "the message"))
    return _operate(context, location, "steer", lambda transcript: steering.steer(transcript, wanted, context.now()))


def invite(context: Context, location: Location, seat: str | None, reason: str | None) -> Receipt:
    reason = clean(reason, "the reason") if reason else None

    def widen(transcript: Transcript) -> Transcript:
        widened = steering.invite(transcript, seat, reason, context.now())
        try:
            presence.add_seats(location, widened.header.agents)
        except OSError as error:
            raise write_refusal(error, location.store) from None
        return widened

    return _operate(context, location, "invite", widen)


def _operate(context: Context, location: Location, command: str, change: Callable[[Transcript], Transcript]) -> Receipt:
    # A guard against mistakes, not a boundary: any of the user's processes can write the store.
    if context.is_driven:
        cause = f"`{command}` is the operator's, and this is a turn command under `drive`"
        raise Refusal("forbidden", cause, "Ask for it in your turn instead.")
    written, seen = update_and_look(location, change)
    if recorder := context.recorder(location):
        recorder.turn_written(written.transcript, written.transcript.header.turn)
    receipt = receipt_for(context, location, written.transcript, written.transcript.header.turn, seen)
    return receipt.replace(warnings=written.warnings)
