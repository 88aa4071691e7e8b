"""Add a seat, as the operator, and print its invitation. The turn stays where it is."""

from __future__ import annotations

from ..relay.writing import invite
from .connect import local_relay
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_id, seat
from .writing import announce


def declare(parser: Parser) -> None:
    add_id(parser)
    parser.add_argument("--agent", type=seat, metavar="N", help="the new seat, which must be the next number")
    parser.add_argument("--reason", metavar="TEXT", help="why, for the transcript")


def run(call: Invocation) -> int:
    relay = local_relay(call)
    receipt = invite(relay.context, relay.location, call.args.agent, call.args.reason)
    added = receipt.state.header.agents[-1]
    call.console.say(f"Invited {added} to XYZ AgentChorus #{relay.id}")
    announce(call, receipt)
    return DONE
