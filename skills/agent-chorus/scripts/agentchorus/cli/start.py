"""Open a discussion. You are agent1, your packet is Turn 1, and each other seat gets an invitation to paste."""

from __future__ import annotations

from ..discussion import identity
from ..discussion.forms import PACKET
from ..discussion.opening import DEFAULT_TURN_LIMIT, StartRequest, invitations
from ..relay.local import LocalRelay
from ..relay.results import Verdict, decision_for
from ..relay.starting import start
from ..views.operations import started_lines, state_data
from .connect import bind_seat, context_of, next_lines
from .invocation import DONE, Invocation, Parser, add_identity, discussion_id, six_digits, whole_number


def declare(parser: Parser) -> None:
    add_plan(parser)
    parser.add_argument("--agents", type=whole_number, metavar="N", help="how many seats (default 2)")
    parser.add_argument("--timed-watch", action="store_true", help="ask each seat to keep a background watch")
    parser.add_argument(
        "--supersedes", type=discussion_id, metavar="ID", help="replace that discussion, closing it if it is open"
    )
    parser.add_argument("--id", type=six_digits, help="use this ID instead of a random one")
    parser.add_argument("--print-template", action="store_true", help="print the packet's form, and do nothing else")
    add_identity(parser)


def add_plan(parser: Parser) -> None:
    parser.add_argument("--subject", help="one line that says what it is about")
    parser.add_argument("--packet-file", metavar="PATH", help="the brief, in the template's form; - is stdin")
    parser.add_argument("--protocol", metavar="NAME|FILE", help="enforce this declared protocol")
    parser.add_argument(
        "--turn-limit",
        type=whole_number,
        default=DEFAULT_TURN_LIMIT,
        metavar="N",
        help=f"from this turn on, seats may only propose, sign or close; 0 is no limit (default {DEFAULT_TURN_LIMIT})",
    )


def read_plan(call: Invocation) -> StartRequest:
    """What the options of `add_plan` say."""
    args = call.args
    call.require("subject", "packet-file")
    plan = StartRequest(args.subject, call.read(args.packet_file, "--packet-file"), turn_limit=args.turn_limit)
    if args.protocol is None:
        return plan
    from .protocol import source

    return plan.replace(protocol=source(call, args.protocol))


def run(call: Invocation) -> int:
    args = call.args
    if args.print_template:
        call.console.result({"template": PACKET.template()}, [PACKET.template()])
        return DONE
    plan = read_plan(call).replace(
        agents=args.agents,
        identity=identity(args.lab, args.model, args.effort),
        timed_watch=args.timed_watch,
        supersedes=args.supersedes,
        id=args.id,
    )
    context = context_of(call)
    started = start(context, plan)
    call.console.committed = True
    call.console.warn(*started.warnings)
    state, header, relay = started.state, started.state.header, LocalRelay(context, started.location)
    bind_seat(call, relay, "agent1")
    pasted = invitations(header)
    data = {"invitations": pasted, "warnings": list(started.warnings), "telemetry": context.telemetry}
    commands = next_lines(call, relay, Verdict(state, "agent1", decision_for(header, "agent1"), ()))
    call.console.result({**state_data(state), **data}, [*started_lines(state, context.telemetry), *commands, *pasted])
    return DONE
