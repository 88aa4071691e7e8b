"""Have the agents review this branch. Each finds faults alone, and the others check each finding.

  agent-chorus review                        all that differs from the default branch, uncommitted work included
  agent-chorus review 'the locking' --staged
  agent-chorus review --file plan.md         a document, against the repository
  agent-chorus review --dismiss F2 --reason 'Callers hold the lock.'

Run it again after a fix: the seats look at what has changed, and check the open findings.
Exit 0 for pass, 1 for block, and 2 for incomplete or a refusal.
"""

from __future__ import annotations

import json

from ..errors import Refusal
from ..relay.writing import close_by_helper
from ..review.change import Range, check_focus
from ..review.findings import SEVERITIES
from ..review.history import finding_data
from ..review.review import Review, Reviewing, Terms, history_of
from ..runs.consultation import Brief
from ..runs.runner import Runner
from ..text import clean
from ..views.cost import describe_cost, usage_data
from ..views.review import closing_text, review_data, review_lines, review_markdown
from ..views.sarif import review_sarif
from .connect import context_of
from .consulting import Consulting, add_consulting, document_name, screen_of, snapshot_of
from .invocation import DONE, FAULTS_FOUND, REFUSED, Invocation
from .options import Parser, positive_number
from .running import reported_stops, run_plan

_EXITS = {"pass": DONE, "block": FAULTS_FOUND, "incomplete": REFUSED}


def declare(parser: Parser) -> None:
    add = parser.add_argument
    add("focus", nargs="?", metavar="FOCUS", help="what to look at most closely, in quotes")
    add("--base", metavar="REF", help="review what differs from the merge base with this (default: the default branch)")
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--head", metavar="REF", help="review this commit, in place of the work tree")
    end.add_argument("--staged", action="store_true", help="review the index, against HEAD unless --base is given")
    add("--fail-on", choices=SEVERITIES, default="major", help="the least severity that blocks (default major)")
    add("--quorum", type=positive_number, metavar="N", help="how many seats must finish for a pass (default: all)")
    add("--format", choices=("text", "markdown", "sarif"), default="text", help="markdown suits a pull request")
    add("--fresh", action="store_true", help="start over, without this branch's last review")
    add("--dismiss", action="append", metavar="ID", help="rule that this finding does not block; repeatable")
    add("--reason", metavar="TEXT", help="why it is dismissed")
    add_consulting(parser)


def run(call: Invocation) -> int:
    args = call.args
    span = Range(args.base, args.head, args.staged)
    if args.json and args.format != "text":
        raise Refusal("usage", f"--json cannot go with --format {args.format}", "Leave one of them out.")
    if args.dismiss or args.reason is not None:
        return _dismiss(call, span)
    consulting = Consulting(call, "review", args.focus or None)
    terms = Terms(consulting.words, args.fail_on, args.quorum or len(consulting.seats), args.fresh)
    if terms.quorum > len(terms.seats):
        cause = f"--quorum {terms.quorum} is more than the number of seats, {len(terms.seats)}"
        raise Refusal("usage", cause, "Lower it, or add a --seat.")
    with snapshot_of(call) as snapshot:
        check_focus(snapshot, span, args.focus or "")
        reviewing = Reviewing(consulting.context, snapshot, consulting.brief, span, terms)
        if args.id and reviewing.brief.digest != consulting.brief.digest:
            cause = f"the work, or its last review, has changed since #{args.id} began"
            raise Refusal("stale", cause, "Run `review` without --id, to review the work as it is now.")
        known = None if args.id else reviewing.without_calls()
        if args.dry_run:
            return consulting.dry_run(reviewing.request(), 0 if known else reviewing.most_calls())
        if known:
            return _report(call, known, None)
        consulting.brief = reviewing.brief
        with consulting.open(reviewing.request(), snapshot) as consultation:
            runner, relay = consultation.runner, consultation.relay
            resume = consulting.resume_command(consultation, *_flags(call))
            run_plan(
                runner,
                lambda _: reviewing.plan(consultation),
                resume,
                lambda: _so_far(call, reviewing.so_far(consultation)),
            )
            with reported_stops(runner.caller, resume):
                cancelled = relay.status().state.header.closed
                review = reviewing.conclude(consultation, cut_short=cancelled)
                if not cancelled:
                    close_by_helper(relay.context, relay.location, closing_text(review))
            call.console.note("")
            return _report(call, review, runner)


def _so_far(call: Invocation, review: Review | None) -> dict[str, object]:
    if review is None:
        return {}
    if call.args.format == "text":
        call.console.say(*review_lines(review, screen_of(call)))
    else:
        call.console.write(_document(call, review, ""))
    return review_data(review)


def _document(call: Invocation, review: Review, cost: str) -> str:
    is_sarif = call.args.format == "sarif"
    return json.dumps(review_sarif(review), indent=2) + "\n" if is_sarif else review_markdown(review, cost)


def _report(call: Invocation, review: Review, runner: Runner | None) -> int:
    console, players = call.console, runner.players if runner else {}
    usage = {seat: player.usage for seat, player in players.items()}
    cost = describe_cost(usage, {seat: player.label for seat, player in players.items()})
    if call.args.format == "text":
        lines = (*review_lines(review, screen_of(call)), f"COST: {cost}")
        console.result({**review_data(review), "usage": usage_data(usage)}, lines)
    else:
        console.write(_document(call, review, cost))
        console.note(f"VERDICT: {review.verdict}\nCOST: {cost}")
    return _EXITS[review.verdict]


def _flags(call: Invocation) -> list[str]:
    """Those of this command's own options that a resumed run needs."""
    args = call.args
    values = {
        "base": args.base,
        "head": args.head,
        "fail-on": args.fail_on,
        "quorum": args.quorum,
        "format": args.format,
    }
    switches = [f"--{name}" for name in ("staged", "fresh") if getattr(args, name)]
    return [*(f"--{name}={value}" for name, value in values.items() if value is not None), *switches]


def _dismiss(call: Invocation, span: Range) -> int:
    args, context = call.args, context_of(call)
    if context.is_driven:
        raise Refusal("forbidden", "only the operator may dismiss a finding", "Answer it with evidence instead.")
    call.require("dismiss", "reason")
    if args.dry_run or args.id:
        raise Refusal("usage", "--dismiss cannot go with --dry-run or --id", "It applies to this branch's last review.")
    reason = clean(args.reason, "the reason")
    brief = Brief("review", "", {document_name(call, path): "" for path in args.file})
    with snapshot_of(call) as snapshot:
        history = history_of(context, snapshot, brief, span)
    dismissed = history.dismiss([finding_id.upper() for finding_id in args.dismiss], reason)
    call.console.committed = True
    lines = (f"DISMISSED: {finding.id} {finding.claim.place}: {finding.claim.title}" for finding in dismissed)
    call.console.result({"dismissed": [finding_data(finding) for finding in dismissed]}, lines)
    return DONE
