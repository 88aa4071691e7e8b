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
from .options import Parser, add_identity
from .output import add_max_chars, reply_lines, turn_lines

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
    relay = connect(call, discussion_id)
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
    from ..discussion.invitations import parse_invitation
    from ..text import clean

    pasted = call.read("-", "--invitation") if args.invitation == "-" else args.invitation
    found = parse_invitation(clean(pasted, "the invitation"), args.agent)
    if args.id not in (None, found.id):
        raise Refusal("usage", f"the invitation is to #{found.id}, not #{args.id}", "Leave --id out.")
    return found.id, found.seat, args.expect_subject or found.subject


def _lines(call: Invocation, relay: Relay, joined: Joined) -> Iterator[str]:
    yield from join_lines(joined)
    if call.args.show:
        yield from turn_lines(call, relay, joined.verdict.unread, joined.verdict.seat)
    yield from decision_lines(joined.verdict)
    if joined.verdict.decision == "take-turn" and joined.verdict.state.proposal:
        yield from reply_lines(call, relay, joined.verdict)
