"""Bringing a lane's work in, by a merge or a pull request."""

from __future__ import annotations

from ...team import merging, pulls
from ...views.team import integration as lines
from ..invocation import Invocation
from ..options import Parser
from .common import add_key, answer, team_of


def declare_pr(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the lane")
    add_key(parser)


def run_pr(call: Invocation) -> int:
    call.end_on_signals()
    return answer(call, pulls.publish(team_of(call), name=call.args.name, env=call.env), lines.published)


def declare_merge(parser: Parser) -> None:
    declare_pr(parser)
    parser.add_argument("--preview", action="store_true", help="show what it would bring; the gate does not run")


def run_merge(call: Invocation) -> int:
    call.end_on_signals()
    if call.args.preview:
        return answer(call, merging.preview(team_of(call), name=call.args.name), lines.previewed)
    return answer(call, merging.merge(team_of(call), name=call.args.name, env=call.env), lines.merged)
