"""Have one agent build a task on a new branch. AgentChorus runs the tests, the others review, and the author fixes.

  agent-chorus build 'Add Cache.resize(), evicting what no longer fits'
  agent-chorus build --from 482913 --author codex --seat claude --gate 'make test' --merge
  agent-chorus build --plan PLAN.md --open-pr

It starts from HEAD, asks you nothing, and leaves your checkout alone. The gate runs in a sandbox.
Exit 0 if it is done, 1 if it is blocked or the author gave up, and 2 if it is incomplete or refused.
"""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING

from .. import git
from ..agents.choosing import found_seats, saved_seats
from ..agents.pool import CallPool
from ..build import Build, headline, stored_build
from ..build.branch import free_name
from ..build.build import BuildOptions, build
from ..build.gate import GateOptions
from ..errors import Refusal
from ..fences import fenced_lines
from ..project import Project, read_project
from ..relay.local import LocalRelay
from ..relay.report import account_of
from ..review.case import ReviewOptions
from ..review.change import Scope
from ..review.span import Span, span_to
from ..runs.run import Brief, RunOptions, start_request, stored_command
from ..text import clean, one_line
from ..views.build import build_data, build_lines, build_markdown
from ..views.operations import TELEMETRY_NOTICE
from ..views.screen import Screen
from ..workspace.sandbox import Sandbox, no_sandbox, open_sandbox
from . import oneline
from .connect import command_line, context_of, local_relay
from .invocation import DONE, FAULTS_FOUND, Invocation, Parser, discussion_id, positive_number, seconds, whole_number
from .progress import Progress

if TYPE_CHECKING:
    from ..build.landing import Destination

_CLASHES = {"merge": ("open_pr",), "plan": ("task", "decision"), "id": ("task", "decision", "plan", "branch")}
# It takes more than GitHub does, since a plan would be called done without an item that was passed over.
_ITEM = re.compile(r"(\s*)(?:(?:[-*+•>#]|\d{1,9}[.)])\s*)*\\?\[(\s*|[xX])\\?\](?![(\[:])\s*(.*)")


def declare(parser: Parser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="what to build, in quotes")
    parser.add_argument("--from", dest="decision", type=discussion_id, metavar="ID", help="build this decision")
    parser.add_argument("--plan", metavar="FILE", help="build each unchecked `- [ ]` item of this file, in order")
    parser.add_argument("--author", metavar="SEAT", help="who writes (default: the first default seat); --seat reviews")
    oneline.add_options(parser)

    add = parser.add_argument_group("how it is judged").add_argument
    add("--gate", metavar="COMMAND", help="the shell command that must pass (default: the project file's test)")
    add("--rounds", type=whole_number, metavar="N", help="the most fixes of each task, over all its runs (default 3)")
    add("--timeout", type=seconds, default=7200, metavar="S", help="stop after S seconds; 0 is never (default 7200)")
    add("--max-parts", type=positive_number, metavar="N", help="stop at a change of more 40 KB parts (default 12)")
    add("--allow-failing-base", action="store_true", help="begin although the gate fails, as the task is to fix that")
    add("--no-sandbox", action="store_true", help="run the gate and the proofs as you, with your files and network")

    add = parser.add_argument_group("where it goes").add_argument
    add("--branch", metavar="NAME", help="a new branch (default: build/ and a few words of the task)")
    add("--merge", action="store_true", help="once it is done, merge it into the current branch")
    add("--open-pr", action="store_true", help="once it is done, push it and open a pull request, through gh")


def run(call: Invocation) -> int:
    args, progress = call.args, Progress(call, to_stderr=True, show_turns=False)
    _check_options(call)
    head = _head(call)
    project = read_project(head.top, head.head)
    if args.id:
        _require_same_flags(call, project)
    gate = _gate(call, head, project)
    author, seats = _agents(call, project)
    authors = oneline.open_pool(call, "build", [author], args.effort or "", progress=progress)
    reviewers = oneline.open_pool(call, "build", seats, args.effort or project.effort, progress=progress)
    brief, tasks = _task(call, authors)
    running = RunOptions(context_of(call), oneline.seat_environment(call, "build"), brief, args.id or "")
    rounds = next(number for number in (args.rounds, project.rounds, 3) if number is not None)
    sandbox = _sandbox(call, head, project)
    notices = [f"AUTHOR: {one_line(author)}", *(f"REVIEWER: {one_line(seat)}" for seat in seats)]
    if args.dry_run:
        name = "" if args.id else free_name(head.top, args.branch or "", headline(tasks[0]))
        lines = [*notices[1:], f"GATE: {one_line(gate)}", f"BRANCH: {name}", *(f"TASK: {headline(it)}" for it in tasks)]
        data = {"reviewers": seats, "gate": gate, "branch": name, "tasks": tasks}
        most = max(len(tasks), 1) * (rounds + 1) * (1 + 2 * len(seats))  # for a change of one part
        return oneline.dry_run(call, authors, [author], start_request(running).packet, most, data=data, lines=lines)

    own = oneline.given_flags(call, "timeout", "max_parts", "no_sandbox", "merge", "open_pr")
    own += [] if args.rounds is None else [f"--rounds={rounds}"]
    flags = oneline.resume_flags(call, seats, "--author", author, f"--gate={gate}", *own)
    notices += [TELEMETRY_NOTICE] if running.context.telemetry else []
    reviewing = ReviewOptions(
        running,
        head,
        tuple(seats),
        scope=Scope((), project.exclude, True, args.max_parts or project.max_parts or Scope.max_parts),
        fail_on=project.fail_on or "major",
        quorum=min(project.quorum or len(seats), len(seats)),
        effort=args.effort or project.effort,
        rules=project.rules,
        sandbox=sandbox,
        test=gate,
        chosen_by=oneline.calling_agent(call),
    )
    options = BuildOptions(
        running.replace(resume_flags=flags, notices=notices),
        tuple(tasks),
        GateOptions(gate, sandbox, project.protect),
        reviewing,
        build_markdown,
        build_data,
        branch=args.branch or "",
        most_fixes=rounds,
        allows_failing_base=args.allow_failing_base,
        landing=_landing(call),
        notes=_notes(call, head, author, seats),
    )
    with authors, reviewers:
        return _report(call, *build(options, authors, reviewers))


def plan_items(plan: str) -> list[str]:
    """Each unchecked item, with all that is indented under it. What stands in code or a comment is no item."""
    lines = [line.rstrip().expandtabs(4) for line in plan.split("\n")]
    code, items, margin, in_comment = fenced_lines(lines), list[list[str]](), None, False
    for number, line in enumerate(lines):
        if in_comment or (number not in code and re.match(" {0,3}<!--", line)):
            in_comment = "-->" not in line
        elif margin is not None and not line[: margin + 1].strip():
            items[-1].append(line[margin:])
        elif number not in code and (item := _ITEM.fullmatch(line)) and not item[2].strip():
            items.append([item[3]])
            margin = len(item[1])
        else:
            margin = None
    return list(filter(None, ("\n".join(item).strip() for item in items)))


def _report(call: Invocation, result: Build, resume: str) -> int:
    lines, data = list(build_lines(result, Screen(call.columns()))), build_data(result)
    if result.stop:
        call.console.say(*lines)
        result.stop.details = {**data, **result.stop.details}
        raise result.stop
    show = command_line(call, LocalRelay.find(context_of(call), result.id), "show", None)
    call.console.recovery = f"The build is stored. To print it: {show}"
    if result.can_go_on:
        lines.append(f"NEXT: {resume}")
        data["resume"] = resume
    call.console.note("")
    call.console.result(data, lines)
    return DONE if result.state == "done" else FAULTS_FOUND


def _check_options(call: Invocation) -> None:
    args, flags = call.args, {"task": "a task", "decision": "--from", "open_pr": "--open-pr"}
    for one, others in _CLASHES.items():
        for other in others:
            if getattr(args, one) and getattr(args, other) is not None and getattr(args, other) is not False:
                cause = f"--{one} cannot go with {flags.get(other, f'--{other}')}"
                raise Refusal("usage", cause, "Leave one of them out.")
    if args.task is None and not (args.id or args.decision or args.plan):
        remedy = "For example: agent-chorus build 'Add Cache.resize()'"
        raise Refusal("usage", "build needs a task, --from ID or --plan FILE", remedy)


def _head(call: Invocation) -> Span:
    places = call.places()
    if places.repository is None:
        raise Refusal("not-found", f"{places.root} is not in a Git repository", "Run this in one, or give --root DIR.")
    head = span_to(places.repository.top)
    if not head.head:
        raise Refusal("not-found", "a build starts from HEAD, and there is no commit yet", "Make a first commit.")
    return head


def _require_same_flags(call: Invocation, project: Project) -> None:
    """The store may say that a resumed build lacks one of these. It never supplies one, since agents can write it."""
    args, relay = call.args, local_relay(call)
    given = {"--no-sandbox": args.no_sandbox, "--merge": args.merge, "--open-pr": args.open_pr}
    missing = [word for word in stored_command(relay) if not given.get(word, True)]
    stored = stored_build(relay.runtime)
    if stored and args.gate is None and stored.gate != project.test:
        missing += ("--gate", one_line(stored.gate)[:500])
    if missing and not relay.status().state.header.closed:
        cause = f"the store says that #{relay.id} was run with {shlex.join(missing)}"
        raise Refusal("usage", cause, "If you chose that, add it to this command.")


def _gate(call: Invocation, head: Span, project: Project) -> str:
    if call.args.gate is not None:
        return clean(call.args.gate, "--gate")
    if not project.test:
        from ..install.scaffold import find_test_command

        example = find_test_command(head.top) or "make test"
        remedy = f"Give one, such as --gate '{example}'. Or run `init`, and commit the project file that it writes."
        raise Refusal("usage", "a build needs a gate: a command that passes only if the tests do", remedy)
    return project.test


def _agents(call: Invocation, project: Project) -> tuple[str, list[str]]:
    """The author and the reviewers."""
    args, places = call.args, call.places()
    author, seats = args.author, args.seat
    if args.id:
        author = author or next(iter(oneline.earlier_seats(call, "--author")), "")
        seats = seats or oneline.earlier_seats(call)
    saved = [] if author and seats else saved_seats(places, call.env)
    author = author or ("" if saved else project.author)  # as with seats, the user's own choice beats the project's
    defaults = saved or list(project.seats) or found_seats(call.env)
    if not (author or defaults):
        raise Refusal("not-found", "no agent is installed to be the author", "Install one, or name it with --author.")
    author = author or defaults[0]
    return author, seats or [it for it in defaults if it not in (author, author.partition(":")[0])] or [author]


def _task(call: Invocation, authors: CallPool) -> tuple[Brief, list[str]]:
    args = call.args
    if args.plan:
        text = clean(call.read(args.plan, "--plan"), f"--plan {args.plan}")
        name, items = oneline.document_name(call, args.plan), plan_items(text)
        if not items:
            raise Refusal("invalid", f"{name} has no unchecked item", "Begin each task's line with `- [ ] `.")
        brief = oneline.read_brief(call, "build", f"Build the plan in {name}", authors)
        return brief.replace(documents={name: text, **brief.documents}), items
    brief = oneline.read_brief(call, "build", args.task, authors)
    if args.decision:
        brief = _with_decision(call, brief)
    return brief, [] if args.id else [brief.question]


def _with_decision(call: Invocation, brief: Brief) -> Brief:
    from ..views.documents import decision_markdown

    relay = LocalRelay.find(context_of(call), call.args.decision)
    account = account_of(relay.context, relay.location)
    if account.damage:
        raise account.damage
    if not (account.consensus and account.signatures):
        raise Refusal("invalid", f"#{relay.id} has no decision", "Name one that `decide` has ended, or give a task.")
    if list(account.signatures.positions.values()).count("agree") < 2:
        cause = f"only its proposer agreed to the decision in #{relay.id}"
        raise Refusal("invalid", cause, "Settle it with `decide --continue`, or give the task in your own words.")
    name = f"decision-{relay.id}.md"
    task = (brief.question, account.consensus.decision, f"That was decided in {name}. Heed its reasons and dissent.")
    documents = {name: decision_markdown(account), **brief.documents}
    return brief.replace(question="\n\n".join(filter(None, task)), documents=documents)


def _sandbox(call: Invocation, head: Span, project: Project) -> Sandbox:
    if call.args.no_sandbox:
        return no_sandbox(head.top, call.env, read=project.read)
    try:
        return open_sandbox(head.top, call.env, read=project.read, hide=call.places().stores())
    except Refusal as refusal:
        if refusal.kind != "command-failed":
            raise
        remedy = f"{refusal.remedy}\nWith --no-sandbox, what the agents write runs as you. That suits a container."
        raise Refusal(refusal.kind, refusal.cause, remedy) from None


def _landing(call: Invocation) -> Destination | None:
    args = call.args
    if not (args.merge or args.open_pr):
        return None
    from ..build.landing import Destination
    from ..team.ledger.place import locate

    return Destination(locate(call.env, call.cwd, args.root, args.store), args.merge)


def _notes(call: Invocation, head: Span, author: str, seats: list[str]) -> tuple[str, ...]:
    notes = []
    if set(seats) == {author}:
        notes.append("the author's work is reviewed only by a new conversation of the same agent")
    if call.args.no_sandbox:
        notes.append("the gate and the proofs run with no sandbox")
    if not call.args.id and git.run(head.top, "status", "--porcelain", "--untracked-files=no"):
        notes.append("the build began from HEAD, without the checkout's uncommitted changes")
        call.console.warn(notes[-1])
    return tuple(notes)
