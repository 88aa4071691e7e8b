"""As the operator, whoever holds the turn: add a remark, skip or drop a seat, set the limit, or cancel."""

from __future__ import annotations

from ..discussion.steering import Steering
from ..relay.writing import steer
from .connect import local_relay
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_id, add_text, seat, whole_number
from .writing import announce


def declare(parser: Parser) -> None:
    add_id(parser)
    add_text(parser, "message", "what the seats should know")
    parser.add_argument("--next-agent", type=seat, metavar="N", help="give the turn to this seat")
    parser.add_argument(
        "--drop", type=seat, metavar="N", help="take this seat out for good; nothing waits for it again"
    )
    parser.add_argument("--turn-limit", type=whole_number, metavar="N", help="set the turn limit; 0 is none")
    parser.add_argument("--close", action="store_true", help="cancel the discussion")


def run(call: Invocation) -> int:
    args = call.args
    steering = Steering(call.text("message"), args.next_agent, args.turn_limit, args.close, args.drop)
    relay = local_relay(call)
    announce(call, steer(relay.context, relay.location, steering))
    return DONE
