"""Find the discussion that a command's options name, in a local store or on a bridge."""

from __future__ import annotations

from ..relay.context import Context, context_for
from ..relay.local import LocalRelay
from .invocation import Invocation
from .options import Parser, add_id, add_seat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..relay.interface import Relay

URL_VARIABLE = "AGENTCHORUS_URL"


def add_discussion(parser: Parser, *, seat: bool = True, required: bool = True) -> None:
    """The options that `connect` reads."""
    (add_seat if seat else add_id)(parser, required=required)
    parser.add_argument("--url", help=f"the bridge that serves it, if it is on another machine (or {URL_VARIABLE})")


def connect(call: Invocation, discussion_id: str | None = None) -> Relay:
    url = call.args.url
    # A flag outranks a variable, so a command that was printed for a store stays with that store.
    if url is None and call.args.store is None:
        url = call.env.get(URL_VARIABLE) or None
    if url is None:
        return local_relay(call, discussion_id)
    from ..bridge.gate import credentials_from
    from ..bridge.http_client import Link
    from ..bridge.remote import RemoteRelay

    call.end_on_signals()  # retries can take a while, and whoever ends them must learn what may have been written
    link = Link(url, credentials_from(call.env, None, None), call.env)
    return RemoteRelay(link, call.places(), discussion_id or call.args.id)


def local_relay(call: Invocation, discussion_id: str | None = None) -> LocalRelay:
    return LocalRelay.find(context_of(call), discussion_id or call.args.id)


def context_of(call: Invocation) -> Context:
    return context_for(call.places(), call.env, call.args.stale_after)
