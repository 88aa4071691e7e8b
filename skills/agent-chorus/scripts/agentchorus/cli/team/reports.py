"""Say how your work stands, show a report, or review a peer's. Reports and verdicts are claims."""

from __future__ import annotations

from ...errors import Refusal
from ...team.issues import reports
from ...views.team import reports as lines
from ..invocation import Invocation
from ..options import Parser, add_text, whole_number
from .common import add_full, add_key, add_optional, answer, number, team_of

_USAGE = """%(prog)s --state STATE --summary TEXT [--issue N] [--remaining TEXT]... [--evidence TEXT]
       %(prog)s show ID [--full]
       %(prog)s review ID --verdict pass|fail --evidence TEXT"""
_WRITING = ("evidence", "evidence_file", "idempotency_key")
_OPTIONS = {
    None: ("state", "summary", "summary_file", "issue", "remaining", "backlog", *_WRITING),
    "show": ("full",),
    "review": ("verdict", *_WRITING),
}


def declare(parser: Parser) -> None:
    parser.usage = _USAGE
    add_optional(parser, "action", choices=("show", "review"), metavar="show|review", help="leave it out to report")
    add_optional(parser, "id", type=number, help="the report to show or review")
    parser.add_argument(
        "--state", choices=reports.STATES, help="partial and blocked need --remaining, ready --evidence"
    )
    add_text(parser, "summary", "what you did")
    parser.add_argument("--issue", type=number, metavar="N", help="the issue (default: all that you own)")
    parser.add_argument("--remaining", action="append", metavar="TEXT", help="a thing left to do; repeat it")
    add_text(parser, "evidence", "what you ran, and the result that you saw")
    parser.add_argument("--backlog", type=whole_number, metavar="N", help="how many items a peer could take over")
    parser.add_argument("--verdict", choices=reports.VERDICTS, help="for a review")
    add_full(parser)
    add_key(parser)


def run(call: Invocation) -> int:
    args = call.args
    for option in sorted({option for options in _OPTIONS.values() for option in options} - {*_OPTIONS[args.action]}):
        if getattr(args, option):
            cause = f"--{option.replace('_', '-')} does not go with `{' '.join(filter(None, ['report', args.action]))}`"
            raise Refusal("usage", cause, "Run `agent-chorus team report --help` for its three forms.")
    if args.action is None:
        return _report(call)
    if args.id is None:
        raise Refusal("usage", f"`report {args.action}` needs a report's ID", "`team status` names each lane's newest.")
    if args.action == "show":
        return answer(call, reports.show(team_of(call), id=args.id, full=args.full), lines.shown)
    call.require("verdict")
    result = reports.review(team_of(call), id=args.id, verdict=args.verdict, evidence=call.required_text("evidence"))
    return answer(call, result, lines.reviewed)


def _report(call: Invocation) -> int:
    call.require("state")
    result = reports.report(
        team_of(call),
        state=call.args.state,
        summary=call.required_text("summary"),
        issue=call.args.issue,
        remaining=call.args.remaining or (),
        evidence=call.text("evidence"),
        backlog=call.args.backlog or 0,
    )
    return answer(call, result, lines.reported)
