"""Starting and ending lanes."""

from __future__ import annotations

import argparse

from ...harnesses.registry import DEFAULT, HARNESSES
from ...team.lanes import launcher, membership
from ...views.team import lanes as lines
from ..invocation import Invocation
from ..options import Parser
from .common import add_key, add_optional, answer, team_of


def declare_launch(parser: Parser) -> None:
    parser.usage = f"%(prog)s NAME [--provider {'|'.join(HARNESSES)}] [--credentials PROFILE] [-- COMMAND...]"
    parser.add_argument("name", metavar="NAME", help="the lane; its worktree and branch are made if need be")
    parser.add_argument(
        "--provider", choices=tuple(HARNESSES), help=f"the harness (default: the lane's last, or {DEFAULT})"
    )
    parser.add_argument("--credentials", metavar="PROFILE", help="a separate config folder, for a second account")
    add_optional(parser, "command", nargs=argparse.PARSER, help="what to run instead, or options for the harness")
    add_key(parser)


def run_launch(call: Invocation) -> int:
    args, command = call.args, call.args.command or []
    result = launcher.launch(
        team_of(call),
        name=args.name,
        env=call.env,
        provider=args.provider,
        credentials=args.credentials,
        command=command[1:] if command[:1] == ["--"] else command,
        on_start=lambda opened: call.console.note("\n".join(lines.lane(opened))),  # stdout is the harness's
        warn=call.console.warn,
        stdout=2 if call.console.as_json else None,
    )
    answer(call, result, lambda _: ())
    return result["exit_status"] or 0


def declare_join(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="what peers will call this lane")
    parser.add_argument("--provider", choices=tuple(HARNESSES), help="your harness, for `issue next` and `top`")
    add_key(parser)


def run_join(call: Invocation) -> int:
    return answer(call, membership.join(team_of(call), name=call.args.name, provider=call.args.provider), lines.lane)


def declare_restore(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the lane")
    add_key(parser)


def run_restore(call: Invocation) -> int:
    return answer(call, membership.restore(team_of(call), name=call.args.name), lines.lane)


def declare_retire(parser: Parser) -> None:
    add_optional(parser, "name", help="for the operator: a lane that is not running")
    add_key(parser)


def run_retire(call: Invocation) -> int:
    return answer(call, membership.retire(team_of(call), name=call.args.name), lines.retired)
