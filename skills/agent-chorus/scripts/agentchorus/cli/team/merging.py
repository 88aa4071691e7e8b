"""Bringing a lane's work in, by a merge or a pull request."""

from __future__ import annotations

import shlex

from ...team import gate, merging, pull_requests
from ...views.team import merging as lines
from ..invocation import Invocation
from ..options import Parser
from .common import add_key, answer, team_of


def declare_pr(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the lane")
    add_key(parser)


def run_pr(call: Invocation) -> int:
    call.end_on_signals()
    return answer(call, pull_requests.publish(team_of(call), name=call.args.name, env=call.env), lines.published)


def declare_merge(parser: Parser) -> None:
    declare_pr(parser)
    parser.add_argument("--preview", action="store_true", help="show what it would bring; the gate does not run")


def run_merge(call: Invocation) -> int:
    call.end_on_signals()
    if call.args.preview:
        return answer(call, merging.preview(team_of(call), name=call.args.name), lines.previewed)
    return answer(call, merging.merge(team_of(call), name=call.args.name, env=call.env), lines.merged)


def declare_gate(parser: Parser) -> None:
    parser.add_argument("command", nargs="+", metavar="COMMAND", help="one quoted shell line, or words after `--`")
    add_key(parser)


def run_gate(call: Invocation) -> int:
    words = call.args.command
    result = gate.set_gate(team_of(call), command=words[0] if len(words) == 1 else shlex.join(words))
    return answer(call, result, lines.gate)


def declare_show_gate(_parser: Parser) -> None:
    """It has only the options of every command."""


def run_show_gate(call: Invocation) -> int:
    return answer(call, gate.show_gate(team_of(call)), lines.gate)
