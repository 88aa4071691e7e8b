"""Take your seat, record who you are, and learn what to do. It is always safe to repeat."""

from __future__ import annotations

from ..discussion.seats import identity
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.results import Joined
from ..views.lines import decision_lines, join_lines
from .binding import bind_seat
from .connect import add_discussion, connect
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_identity, add_max_chars
from .output import next_lines, turn_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..relay.interface import Relay


def declare(parser: Parser) -> None:
    parser.add_argument("--invitation", metavar="TEXT", help="as pasted, instead of --id and --agent; - is stdin")
    add_discussion(parser, required=False)
    parser.add_argument("--expect-subject", metavar="TEXT", help="refuse unless this is the subject")
    parser.add_argument("--show", action="store_true", help="print your unread turns before the decision")
    add_identity(parser)
    add_max_chars(parser)


def run(call: Invocation) -> int:
    args = call.args
    discussion_id, seat, subject = _destination(call)
    who = identity(args.lab, args.model, args.effort)
    try:
        relay = connect(call, discussion_id)
    except Refusal as refusal:
        if refusal.kind != "not-found":
            raise
        remedy = f"{refusal.remedy}\nIf it is on another machine, ask the operator for its bridge's address: --url."
        raise Refusal(refusal.kind, refusal.cause, remedy) from None
    joined = relay.join(seat, who, subject)
    call.console.warn(*joined.warnings)
    if isinstance(relay, LocalRelay) and not joined.verdict.state.header.closed:
        bind_seat(call, relay.context.places.replace(store=relay.location.store), discussion_id, seat)
    if call.console.as_json:
        from ..views.data import joined_data

        call.console.result(joined_data(joined, args.show), ())
    else:
        call.console.say(*_lines(call, relay, joined))
    return DONE


def _destination(call: Invocation) -> tuple[str, str, str | None]:
    args = call.args
    if args.invitation is None:
        call.require("id", "agent")
        return args.id, args.agent, args.expect_subject
    from ..discussion.invitations import parse_address, parse_invitation
    from ..text import clean

    pasted = call.read("-", "--invitation") if args.invitation == "-" else args.invitation
    pasted = clean(pasted, "the invitation")
    found = parse_invitation(pasted, args.agent)
    if args.url is None:
        args.url = parse_address(pasted)
    if args.id not in (None, found.id):
        raise Refusal("usage", f"the invitation is to #{found.id}, not #{args.id}", "Leave --id out.")
    return found.id, found.seat, args.expect_subject or found.subject


def _lines(call: Invocation, relay: Relay, joined: Joined) -> Iterator[str]:
    yield from join_lines(joined)
    if call.args.show or joined.verdict.is_asked_to_sign:
        yield from turn_lines(call, relay, joined.verdict.unread, joined.verdict.seat)
    *notes, decision = decision_lines(joined.verdict)
    yield from (*notes, *next_lines(call, relay, joined.verdict), decision)
