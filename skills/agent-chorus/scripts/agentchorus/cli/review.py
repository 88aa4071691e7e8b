"""Have the agents review this branch. Each finds faults alone, and the others check each finding.

  agent-chorus review                        all that differs from the default branch, uncommitted work included
  agent-chorus review --run                  the same, with proofs that are run in a sandbox
  agent-chorus review 'the locking' --staged
  agent-chorus review --pr 12 --post         a pull request, with a comment on each finding
  agent-chorus review --file plan.md         a document, against the repository
  agent-chorus review --dismiss F2 --reason 'Callers hold the lock.'

Run it again after a fix: the seats look at the files that have changed, and check the open findings.
Exit 0 for pass, 1 for block, and 2 for incomplete or a refusal.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from ..agents.pool import Budget, CallPool
from ..errors import Refusal
from ..harnesses.tokens import redact
from ..project import Project, read_project
from ..review import report
from ..review.case import ReviewOptions
from ..review.change import Scope
from ..review.findings import SEVERITIES
from ..review.result import Review
from ..review.review import plan, review
from ..review.span import Span, check_focus, choose_span, pull_request_span, pushed_spans, span_to
from ..runs.run import Brief, resumable_brief, stored_brief
from ..text import clean, count, one_line, visible
from ..views.cost import usage_data
from ..views.review import finding_data, review_data, review_lines, review_sarif
from ..views.screen import Screen
from . import oneline
from .connect import context_of, local_relay
from .invocation import DONE, FAULTS_FOUND, REFUSED, Invocation, Parser, positive_number

if TYPE_CHECKING:
    from ..forge import PullRequest
    from ..workspace.sandbox import Sandbox

_EXITS = {"pass": DONE, "block": FAULTS_FOUND, "incomplete": REFUSED}
# Each option, with those that it cannot go with.
_CLASHES = {
    "pr": ("base", "head", "staged", "pre_push"),
    "pre_push": ("base", "head", "staged", "id"),
    "dismiss": ("undismiss", "proof", "dry_run", "id", "post", "pre_push"),
    "undismiss": ("proof", "dry_run", "id", "post", "pre_push", "reason", "project"),
    "id": ("focus", "file", "continues"),
}
# With any of these, a verdict rests on the choices of whoever typed the command.
_CHOICES = (
    *("seat", "effort", "focus", "file", "continues", "config", "settings_from"),
    *("path", "exclude", "no_run", "fail_on", "quorum", "fresh"),
)


def declare(parser: Parser) -> None:
    parser.add_argument("focus", nargs="?", metavar="FOCUS", help="what to look at most closely, in quotes")
    oneline.add_options(parser)

    add = parser.add_argument_group("what is reviewed").add_argument
    add("--base", metavar="REF", help="review what differs from the merge base with this (default: the default branch)")
    add("--head", metavar="REF", help="review this commit, in place of the work tree")
    add("--staged", action="store_true", help="review the index, against HEAD unless --base is given")
    add("--pr", metavar="N", help="review this pull request, by number or URL, through gh")
    add("--pre-push", nargs=2, metavar=("REMOTE", "URL"), help="as that hook: review what the remote lacks")
    add("--path", action="append", default=[], metavar="GLOB", help="review only these paths; repeatable")
    add("--exclude", action="append", default=[], metavar="GLOB", help="leave these paths out; repeatable")
    add("--max-parts", type=positive_number, metavar="N", help="refuse a change of more 40 KB parts (default 12)")
    add("--settings-from", metavar="REF", help="read the project file and REVIEW.md from this commit, not the base")
    add("--config", metavar="FILE", help="use this in place of the base's .agent-chorus.toml")

    add = parser.add_argument_group("how it is judged").add_argument
    add("--run", action="store_true", help="let the seats run code in a sandbox, and run their proofs")
    add("--no-run", action="store_true", help="run nothing, even if the project file has a test")
    add("--fail-on", choices=SEVERITIES, help="the least severity that blocks (default major)")
    add("--quorum", type=positive_number, metavar="N", help="how many seats must finish for a pass (default: all)")
    add("--fresh", action="store_true", help="start over, without this work's earlier reviews")
    add("--format", choices=("text", "markdown", "sarif"), default="text", help="markdown suits a pull request")
    add("--post", action="store_true", help="with --pr: post the result there, each finding on its line")

    add = parser.add_argument_group("findings").add_argument
    add("--proof", metavar="ID", help="print this finding's proof, to keep as a test")
    add("--dismiss", action="append", metavar="ID", help="rule that this finding does not block; repeatable")
    add("--reason", metavar="TEXT", help="why it is dismissed")
    add("--project", action="store_true", help="also add the dismissal to REVIEW.md, for colleagues and CI")
    add("--undismiss", action="append", metavar="ID", help="undo a dismissal; repeatable")


def run(call: Invocation) -> int:
    args, places = call.args, call.places()
    if any(map(str.isdigit, args.focus or "")):
        _take_pull_request_from_focus(call)
    _check_options(call)
    if places.repository is None:
        raise Refusal("not-found", f"{places.root} is not in a Git repository", "Run this in one, or give --root DIR.")
    top = places.repository.top
    args.config = args.config and os.path.join(call.cwd, args.config)

    if args.pr:
        from ..forge import fetch_pull_request

        request = fetch_pull_request(args.pr, top, call.env)
        span = pull_request_span(top, request.number, request.head, request.base)
        return _rule(call, span) if _is_ruling(call) else _review(call, span, request)
    if args.pre_push:
        spans = pushed_spans(top, args.pre_push[0], call.read("-", "--pre-push"), args.config or "")
        budget = Budget(oneline.limits_of(args))
        return max((_review(call, span, budget=budget) for span in spans), default=DONE)
    if _is_ruling(call) or _is_of_document(call):
        span = span_to(top, args.head)
        if not _is_of_document(call):
            with suppress(Refusal):  # with no base, the branch's own reviews still count
                span = choose_span(top, args.base, args.head, config=args.config or "")
        return _rule(call, span) if _is_ruling(call) else _review(call, span)
    return _review(call, choose_span(top, args.base, args.head, staged=args.staged, config=args.config or ""))


def _review(call: Invocation, span: Span, request: PullRequest | None = None, budget: Budget | None = None) -> int:
    args = call.args
    check_focus(span, args.focus or "")
    span = span.replace(settings=args.settings_from or span.settings)
    project = read_project(span.top, span.settings, config=args.config or "")
    words = oneline.seat_words(call, project.seats)
    with oneline.open_pool(call, "review", words, args.effort or project.effort) as agents:
        agents.budget = budget or agents.budget
        options = _options(call, span, project, agents, words, request)
        if args.dry_run:
            return _dry_run(call, options, agents)
        result = review(options, agents)
    if result.unchanged and result.id:
        from ..relay.listing import recall

        recall(context_of(call), result.id)
    more = _tell_team(call, result)
    if args.post and request and not result.stop:
        try:
            more["posted"] = _post(call, request, span.top, result)
        except Refusal as refusal:
            _print(call, result, agents, more)
            raise oneline.with_results(refusal, agents, review_data(result)) from None
    _print(call, result, agents, more, is_final=not result.stop)
    if result.stop:
        raise oneline.with_results(result.stop, agents, review_data(result))
    return _EXITS[result.verdict]


def _options(
    call: Invocation, span: Span, project: Project, agents: CallPool, words: list[str], request: PullRequest | None
) -> ReviewOptions:
    args = call.args
    quorum = args.quorum or project.quorum
    if quorum and quorum > len(words):
        cause = f"{'--quorum' if args.quorum else 'the quorum'} {quorum} is more than the number of seats, {len(words)}"
        raise Refusal("usage", cause, "Add a --seat, or give a lower --quorum.")
    if args.id:
        brief = resumable_brief(local_relay(call), "review", len(words))
    else:
        focus = call.read("-", "FOCUS") if args.focus == "-" else args.focus
        focus = clean(focus, "the focus") if focus else ""
        brief = Brief("review", focus, oneline.read_documents(call), args.continues or "")
    is_of_document = _is_of_document(call)
    sandbox, notes = (None, ()) if is_of_document else _sandbox(call, span, project)
    max_parts = args.max_parts or project.max_parts or Scope.max_parts
    return ReviewOptions(
        oneline.run_options(call, agents, words, brief, *_own_flags(call, span)),
        span,
        tuple(words),
        is_of_document=is_of_document,
        scope=Scope(tuple(args.path), (*project.exclude, *args.exclude), max_parts=max_parts),
        is_narrowed=bool(args.path or args.exclude),
        fail_on=args.fail_on or project.fail_on or "major",
        quorum=quorum,
        effort=args.effort or project.effort,
        rules=project.rules,
        description=f"{request.title}\n\n{request.description}".strip() if request else "",
        fresh=args.fresh,
        sandbox=sandbox,
        test=project.test,
        notes=notes,
        chosen_by=oneline.calling_agent(call) if any(getattr(args, name) for name in _CHOICES) else "",
    )


def _sandbox(call: Invocation, span: Span, project: Project) -> tuple[Sandbox | None, tuple[str, ...]]:
    """The sandbox if code is to be run, or else a note on why none was. A pull request may be a stranger's code."""
    args = call.args
    if args.no_run or not (args.run or (project.test and not args.pr)):
        return None, ()
    from ..workspace.sandbox import open_sandbox

    try:
        return open_sandbox(span.top, call.env, read=project.read, hide=call.places().stores()), ()
    except Refusal as refusal:
        if args.run:
            raise
        return None, (f"nothing was run, since {refusal.cause}. {refusal.remedy}",)


def _dry_run(call: Invocation, options: ReviewOptions, agents: CallPool) -> int:
    planned = plan(options, agents)
    paths = [list(dict.fromkeys(piece.path for piece in part)) for part in planned.parts]
    sizes = [sum(len(piece.text.encode()) for piece in part) for part in planned.parts]
    lines = [
        f"PART: {number}, {size:,} bytes in {count(len(names), 'file')}: {one_line(', '.join(names))[:300]}"
        for number, (size, names) in enumerate(zip(sizes, paths), 1)
    ]
    coverage = planned.review.coverage.replace(shown=(), unseen=tuple(planned.review.why_unseen))
    lines += (f"{key}: {line}" for key, line in report.gaps(planned.review.replace(coverage=coverage), is_public=False))
    left_out = {name: list(names) for name, names in vars(coverage).items() if name != "shown"}
    data = {"parts": len(paths), "part_paths": paths, "left_out": left_out}
    return oneline.dry_run(call, agents, options.seats, planned.packet, planned.most_calls, data=data, lines=lines)


def _print(call: Invocation, result: Review, agents: CallPool, more: dict[str, str], *, is_final: bool = False) -> None:
    """In JSON, a result that is not final goes out with the refusal that follows it."""
    console, cost = call.console, oneline.cost_of(agents)
    relay = local_relay(call) if call.args.id else None
    ending = [*(f"{key.upper()}: {value}" for key, value in more.items()), *oneline.cost_lines(agents, relay)]
    if not result.unchanged and result.id:
        console.recovery = f"The review is stored. To print it with no call: agent-chorus show {result.id}"
        console.note("")
    if call.args.format == "sarif":
        console.write(redact(json.dumps(review_sarif(result), indent=2), call.env) + "\n")
    elif call.args.format == "markdown":
        console.write(redact(report.markdown(result, cost), call.env))
    else:
        console.say(*review_lines(result, Screen(call.columns())), *ending)
        if is_final:
            console.result({**review_data(result), **more, "usage": usage_data(agents.usage)}, ())
        return
    console.note("\n".join((f"VERDICT: {result.verdict}", *ending)))


def _tell_team(call: Invocation, result: Review) -> dict[str, str]:
    """A verdict on a lane's work counts in the team's merge."""
    if not (result.id and result.tree and oneline.may_have_lanes(call)):
        return {}
    from ..team.ledger.place import locate
    from ..team.verdicts import BranchVerdict, record_verdict

    dismissers = (finding.dismissal.by for finding in result.findings if finding.dismissal)
    verdict = BranchVerdict(
        result.id,
        "block" if result.blocking else result.verdict,
        result.head,
        result.tree,
        result.base,
        result.settings,
        covers_all=bool(result.parts) and not result.is_narrowed,
        chosen_by=list(dict.fromkeys(filter(None, (*result.chosen_by, *dismissers)))),
    )
    said = record_verdict(locate(call.env, call.cwd, call.args.root, call.args.store), verdict)
    return {"team": said} if said else {}


def _post(call: Invocation, request: PullRequest, top: str, result: Review) -> str:
    from ..forge import Comment, post_review

    comments, times = [], Counter[str]()
    for finding in sorted(result.findings, key=lambda it: it.numbers):
        claim = finding.claim
        # In CI each run has new IDs and new words for a fault. The lines at which it stands stay the same.
        around = [text.strip() for number, text in finding.excerpt if abs(number - (claim.line or 0)) <= 1]
        place = "\n".join((claim.path, *(around or [claim.title])))
        times[place] += 1
        if finding.is_open:
            line, body = claim.line if claim.located else None, report.finding_markdown(finding, result)
            comments.append(Comment(claim.path, line, body, f"{place}\n{times[place]}"))
    return post_review(request, top, call.env, report.summary_markdown(result), comments)


def _rule(call: Invocation, span: Span) -> int:
    from ..review.rulings import Rulings, add_to_rules

    args, context = call.args, context_of(call)
    if context.is_driven and not args.proof:
        raise Refusal("forbidden", "only the operator may dismiss a finding", "Answer it with evidence instead.")
    documents = [oneline.document_name(call, path) for path in args.file] if _is_of_document(call) else []
    rulings = Rulings(context, span, documents)
    if args.proof:
        finding = rulings.find(args.proof)
        if not finding.proof:
            raise Refusal("not-found", f"{finding.id} has no proof", "`review --run` asks the seats for proofs.")
        call.console.result(finding_data(finding), [visible(finding.proof.script)])
        return DONE

    if not args.undismiss:
        call.require("dismiss", "reason")
    reason = "" if args.undismiss else clean(args.reason, "the reason")
    ids = args.undismiss or args.dismiss
    written = [add_to_rules(span.top, list(map(rulings.find, ids)), reason)] if args.project else []
    findings = rulings.dismiss(ids, reason, oneline.calling_agent(call))
    call.console.committed = True
    key = "undismissed" if args.undismiss else "dismissed"
    lines = [f"{key.upper()}: {finding.id} {finding.claim.place}: {finding.claim.title}" for finding in findings]
    lines += (f"Added to {path}. It counts for others once it is committed to the base." for path in written)
    more = _tell_team(call, rulings.amended) if rulings.amended else {}
    lines += (f"TEAM: {said}" for said in more.values())
    call.console.result({key: list(map(finding_data, findings)), **more}, lines)
    return DONE


def _take_pull_request_from_focus(call: Invocation) -> None:
    """Whoever names a pull request means that request, and must not get a pass for the current branch."""
    from ..forge import pull_request_in

    args = call.args
    named = pull_request_in(args.focus)
    if not named or args.pr:
        return
    if len(args.focus.split()) == 1:
        args.pr, args.focus = named, None
    elif not (args.base or args.head or args.staged):
        remedy = f"To review that request, add --pr {named}. To review your own work, add --base REF."
        raise Refusal("ambiguous", "the focus names a pull request", remedy)


def _check_options(call: Invocation) -> None:
    args = call.args
    pairs = [("head", "staged"), ("run", "no_run"), *((one, it) for one, others in _CLASHES.items() for it in others)]
    for one, other in pairs:
        if getattr(args, one) and getattr(args, other):
            cause = f"{_flag(one)} cannot go with {_flag(other)}"
            raise Refusal("usage", cause, "Leave one of them out.")
    if args.json and args.format != "text":
        raise Refusal("usage", f"--json cannot go with --format {args.format}", "Leave one of them out.")
    for name in ("pr", "proof", "config", "settings_from"):
        if getattr(args, name) == "":
            raise Refusal("usage", f"{_flag(name)} is empty", "Give it a value, or leave it out.")
    if args.post:
        call.require("pr")


def _own_flags(call: Invocation, span: Span) -> list[str]:
    """Those of this command's own options that a resumed run needs."""
    args = call.args
    flags = [f"--{name}={glob}" for name in ("path", "exclude") for glob in getattr(args, name)]
    if args.pre_push:
        flags += (f"--base={span.base}", f"--head={span.head}", f"--settings-from={span.settings or span.base}")
    names = ("base", "head", "staged", "pr", "config", "max_parts", "run", "no_run", "fail_on", "quorum", "fresh")
    return [*flags, *oneline.given_flags(call, *names, "settings_from", "format", "post")]


def _is_ruling(call: Invocation) -> bool:
    args = call.args
    return bool(args.dismiss or args.undismiss or args.proof or args.project or args.reason is not None)


def _is_of_document(call: Invocation) -> bool:
    args = call.args
    if args.base is not None or args.head is not None or args.staged or args.pr or args.pre_push:
        return False
    brief = stored_brief(local_relay(call)) if args.id else None
    return bool(brief.documents if brief else args.file)


def _flag(name: str) -> str:
    return {"focus": "a focus", "continues": "--continue"}.get(name, f"--{name.replace('_', '-')}")
