"""Print the turns. Every line of an author's words begins with `> `. Nothing is marked as read."""

from __future__ import annotations

from ..views.lines import state_line
from .connect import add_discussion, connect
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_max_chars, seat, whole_number
from .output import turn_lines


def declare(parser: Parser) -> None:
    add_discussion(parser, seat=False)
    parser.add_argument("--agent", type=seat, metavar="N", help="only the turns that this seat has not read")
    parser.add_argument("--after", type=whole_number, metavar="TURN", help="only the turns after this one")
    parser.add_argument("--offset", type=whole_number, default=0, metavar="N", help="skip this much of the first turn")
    add_max_chars(parser)


def run(call: Invocation) -> int:
    args, relay = call.args, connect(call)
    reading = relay.read(args.agent, args.after)
    if call.console.as_json:
        from ..views.data import reading_data

        call.console.result(reading_data(reading), ())
    else:
        turns = turn_lines(call, relay, reading.turns, args.agent, args.offset)
        call.console.say(state_line(reading.state.header), *turns)
    return DONE
