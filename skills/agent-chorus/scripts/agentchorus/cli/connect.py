"""From a command line to the discussion that it means."""

from __future__ import annotations

from ..relay.context import Context, context_for
from ..relay.local import LocalRelay
from .call import Call
from .options import Parser, add_id, add_seat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..relay.interface import Relay


def add_discussion(parser: Parser, *, seat: bool = True, required: bool = True) -> None:
    """The options that `connect` reads."""
    (add_seat if seat else add_id)(parser, required=required)


def connect(call: Call, discussion_id: str | None = None) -> Relay:
    return local_relay(call, discussion_id)


def local_relay(call: Call, discussion_id: str | None = None) -> LocalRelay:
    return LocalRelay.find(context_of(call), discussion_id or call.args.id)


def context_of(call: Call) -> Context:
    return context_for(call.places(), call.env, call.args.stale_after)
