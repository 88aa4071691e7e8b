"""The commands that merge a lane or publish it as a pull request, and those of the gate."""

from __future__ import annotations

import shlex

from ...errors import Refusal
from ...team.merging import gate, merges, pull_requests
from ...views.team import merging as lines
from ..invocation import DONE, REFUSED, Invocation
from ..options import Parser
from .common import add_key, add_optional, answer, team_of


def declare_pr(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the lane")
    add_key(parser)


def run_pr(call: Invocation) -> int:
    call.end_on_signals()
    return answer(call, pull_requests.publish(team_of(call), name=call.args.name, env=call.env), lines.published)


def declare_merge(parser: Parser) -> None:
    add_optional(parser, "name", help="the lane")
    parser.add_argument("--ready", action="store_true", help="every ready lane, in dependency order")
    parser.add_argument("--preview", action="store_true", help="show what it would merge; the gate does not run")
    add_key(parser)


def run_merge(call: Invocation) -> int:
    args = call.args
    if args.ready == (args.name is not None):
        raise Refusal("usage", "give either a lane's NAME or --ready", "`team status` shows the lanes.")
    call.end_on_signals()
    team = team_of(call)
    if args.ready:
        result = merges.preview_ready(team) if args.preview else merges.merge_ready(team, env=call.env)
        answer(call, result, lines.ready_lanes)
        return REFUSED if any(turn["refusal"] for turn in result["lanes"]) else DONE
    if args.preview:
        return answer(call, merges.preview(team, name=args.name), lines.previewed)
    return answer(call, merges.merge(team, name=args.name, env=call.env), lines.merged)


def declare_gate(parser: Parser) -> None:
    parser.usage = "%(prog)s [--timeout S] [COMMAND...]"
    add_optional(parser, "command", nargs="+", help="one quoted shell line, or words after `--`")
    parser.add_argument("--timeout", metavar="S", help="fail the gate after S seconds, or such as 10m; 0 for no limit")
    add_key(parser)


def run_gate(call: Invocation) -> int:
    words, timeout = call.args.command, call.args.timeout
    if not words and timeout is None:
        raise Refusal("usage", "the gate's COMMAND is missing", "For example: `team verify set 'make test'`.")
    command = words and (words[0] if len(words) == 1 else shlex.join(words))
    return answer(call, gate.set_gate(team_of(call), command=command, timeout=timeout), lines.gate)


def declare_show_gate(_parser: Parser) -> None:
    """It has only the options of every command."""


def run_show_gate(call: Invocation) -> int:
    return answer(call, gate.show_gate(team_of(call)), lines.gate)
