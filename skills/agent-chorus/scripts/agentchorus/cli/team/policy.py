"""The policy commands, and the Git hook that enforces the attribution policy."""

from __future__ import annotations

from ...errors import Refusal
from ...team import policy
from ...team.ledger.schema import POLICIES
from ...views.team import status as lines
from ..invocation import DONE, Invocation
from ..options import Parser
from .common import add_key, add_optional, answer, team_of


def declare_policy(parser: Parser) -> None:
    add_optional(parser, "name", choices=tuple(POLICIES), metavar="KEY", help=", ".join(POLICIES))
    add_optional(parser, "value", help="on or off; seconds, or such as 15m; allow or refuse")
    add_key(parser)


def run_policy(call: Invocation) -> int:
    if call.args.name is None:
        return answer(call, policy.show(team_of(call)), lines.policies)
    if call.args.value is None:
        raise Refusal("usage", f"{call.args.name} needs a value", "Run `team policy` alone to see them all.")
    return answer(call, policy.change(team_of(call), name=call.args.name, value=call.args.value), lines.policies)


def declare_check_refs(parser: Parser) -> None:
    parser.epilog = "Git's reference-transaction hook runs it, with the references to be updated on stdin."


def run_check_refs(call: Invocation) -> int:
    with open(0, encoding="utf-8", errors="surrogateescape", closefd=False) as updates:
        policy.check_updates(call.cwd, "" if updates.isatty() else updates.read())
    call.console.result({"allowed": True}, ())
    return DONE
