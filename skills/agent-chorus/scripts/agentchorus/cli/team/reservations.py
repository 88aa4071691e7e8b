"""Reservations and their queues."""

from __future__ import annotations

from ...team import reservations
from ...views.team import reservations as lines
from ..invocation import Invocation
from ..options import Parser
from .common import add_key, add_optional, answer, number, team_of


def declare_reserve(parser: Parser) -> None:
    parser.add_argument("keys", nargs="+", metavar="KEY", help="a path, a folder, a quoted glob, or such as port:5432")
    parser.add_argument("--issue", type=number, metavar="N", help="the issue that they go with, in a hand-off too")
    parser.add_argument("--reason", metavar="TEXT", help="shown to a peer who asks for the same")
    parser.add_argument(
        "--queue", action="store_true", help="on a conflict, wait in line; you get mail once it is yours"
    )
    add_key(parser)


def run_reserve(call: Invocation) -> int:
    args = call.args
    result = reservations.reserve(team_of(call), keys=args.keys, issue=args.issue, reason=args.reason, queue=args.queue)
    return answer(call, result, lines.reserved)


def declare_unreserve(parser: Parser) -> None:
    add_optional(parser, "keys", nargs="+", metavar="KEY", help="as reserved (default: all of yours)")
    add_key(parser)


def run_unreserve(call: Invocation) -> int:
    return answer(call, reservations.unreserve(team_of(call), keys=call.args.keys or ()), lines.unreserved)


def declare_unqueue(parser: Parser) -> None:
    add_optional(parser, "id", type=number, help="a place in the queue (default: all of yours)")
    add_key(parser)


def run_unqueue(call: Invocation) -> int:
    return answer(call, reservations.unqueue(team_of(call), id=call.args.id), lines.unqueued)
