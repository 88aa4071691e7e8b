"""Advice, and what has been decided."""

from __future__ import annotations

from ...team import planning
from ...views.team import plan as lines
from ..invocation import Invocation
from ..options import Parser, positive_number
from .common import add_full, add_limit, add_optional, answer, limit_of, team_of


def declare_match(parser: Parser) -> None:
    parser.add_argument("goal", nargs="+", metavar="GOAL", help="what you mean to do, in a few words")


def run_match(call: Invocation) -> int:
    return answer(call, planning.match(team_of(call), goal=" ".join(call.args.goal)), lines.matched)


def declare_next(parser: Parser) -> None:
    parser.add_argument("--limit", type=positive_number, default=5, metavar="N", help="at most so many (default 5)")


def run_next(call: Invocation) -> int:
    return answer(call, planning.next_issues(team_of(call), limit=call.args.limit), lines.ranked)


def declare_show(_parser: Parser) -> None:
    """It has only the options of every command."""


def run_show(call: Invocation) -> int:
    return answer(call, planning.plan(team_of(call)), lines.tree)


def declare_decisions(parser: Parser) -> None:
    add_optional(parser, "query", nargs="+", metavar="Q", help="only those that hold every word")
    add_limit(parser)
    add_full(parser)


def run_decisions(call: Invocation) -> int:
    from ...team import decisions

    query = " ".join(call.args.query or ())
    result = decisions.listing(team_of(call), query=query, limit=limit_of(call), full=call.args.full)
    return answer(call, result, lines.decisions)
