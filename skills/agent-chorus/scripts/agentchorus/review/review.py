"""A review, from the top: read the change, find, prove, check, and judge.

The result is worked out from the repository's history, and from nothing that a run holds in memory. So a review that
was stopped, resumed or repeated is judged by the same code as any other, and asks only for what is missing.
"""

from __future__ import annotations

from contextlib import nullcontext, suppress

from ..agents.pool import CallPool
from ..discussion.opening import StartRequest
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.writing import close_by_helper
from ..runs.run import Cancelled, Run, start_request
from ..store import locks
from ..value import Value
from ..workspace.copies import open_copies
from ..workspace.snapshot import open_snapshot
from . import prompts
from .answers import read_findings
from .case import Case, ReviewOptions
from .change import Piece
from .findings import Concluded
from .report import markdown
from .result import Review, result_of, stored_form
from .rounds import Rounds

_MAX_PACKET_DIFF_BYTES = 600_000  # a packet holds 1 MiB


class Plan(Value):
    """What a review would do."""

    packet: str
    parts: list[tuple[Piece, ...]]
    most_calls: int  # without the repeats of answers that cannot be read
    review: Review  # as it stands before any call


def review(options: ReviewOptions, agents: CallPool) -> Review:
    """If something stops it part-way, the result is what it has so far, with the cause as its `stop`."""
    with open_snapshot(options.span.top, options.run.env) as snapshot:
        case = Case(options, agents, snapshot)
        if case.is_settled():
            return result_of(case)

        request = _request(case)
        if f"digest {case.digest}." not in request.packet:
            cause = f"the work has changed since #{options.run.resumes} began"
            raise Refusal("stale", cause, "Run `review` without --id, to review the work as it is now.")
        for agent in agents.seats.values():
            agent.keep_rules(options.span.top, options.span.settings or options.span.base)

        run = Run.open(options.run, request, agents)
        copying = open_copies(snapshot, run.id, options.run.env)
        stopping = nullcontext() if options.run.brief.parent else run.until_stopped()  # a build explains its own stop
        with stopping, run.seated(options.run.resume_flags), copying as copies:
            case.begin(run.id)
            _take_in_unnamed_answers(case, run)
            rounds = Rounds(case, run, copies)
            with suppress(Cancelled):
                rounds.prove()  # earlier findings, of which one whose proof now passes is fixed
                rounds.find()
                rounds.prove()
                rounds.check()
                rounds.prove()  # a check may bring a proof too

            result = result_of(case, run)
            case.history.append(Concluded(run.id, result.is_complete, result.absent))
            run.close(markdown(result))
            run.save_result(result.verdict, stored_form(result))
            _close_stopped(case, run)
            return result
        return _so_far(case, run)  # `stopping` has kept what ended the block


def plan(options: ReviewOptions, agents: CallPool) -> Plan:
    with open_snapshot(options.span.top, options.run.env) as snapshot:
        case = Case(options, agents, snapshot)
        calls = 0
        if not case.is_settled():
            finds = case.finds()
            # If a finding names another part than the one that it came from, checking it takes a call more.
            checks = len(case.checks())
            if finds and len(case.reviewers) > 1:
                checks += len(case.reviewers) * max(asking.part for asking in finds)
            calls = len(finds) + (min(checks, len(case.reviewers)) if len(case.parts) == 1 else checks)
        return Plan(_request(case).packet, case.parts, calls, result_of(case))


def _close_stopped(case: Case, run: Run) -> None:
    """This review has taken up the answers of those that stopped on its branch, so nobody need resume them."""
    concluded = {fact.review for fact in case.conclusions()}
    for work in case.line.values():
        if work.review not in concluded and (work.branch, work.folder) == (case.work.branch, case.work.folder):
            with suppress(Refusal, OSError):  # it has been closed or removed
                relay = LocalRelay.find(case.options.run.context, work.review)
                if not locks.is_held(f"{relay.runtime}/run.lock"):
                    text = f"## Review: incomplete\n\nIt stopped, and review {run.id} took up its answers."
                    close_by_helper(relay.context, relay.location, text)


def _so_far(case: Case, run: Run) -> Review:
    result = result_of(case).replace(id=run.id, unchanged=False, is_complete=False, absent=(), cut_short=True)
    with suppress(Refusal, OSError):  # a store that cannot be written may be why the run stopped
        result = result.replace(absent=tuple(absence.as_json() for absence in run.absent()))
        if not (isinstance(run.stop, Refusal) and run.stop.kind == "locked"):
            run.save_result("", stored_form(result))
    return result.replace(stop=run.stop)


def _request(case: Case) -> StartRequest:
    options, wanted = case.options, {piece for asking in case.finds() for piece in asking.pieces}
    pieces = [piece for piece in case.change.pieces if piece in wanted]
    if sum(len(piece.text.encode()) for piece in pieces) > _MAX_PACKET_DIFF_BYTES:
        pieces = []
    work = f"Base {options.span.base}, head {options.span.head or 'none'}, digest {case.digest}."
    if not options.is_of_document:
        work += f"\n\n{prompts.diff(case.change, pieces)}"
    return start_request(options.run, f"Review of {case.subject()}", work).replace(id=options.new_id)


def _take_in_unnamed_answers(case: Case, run: Run) -> None:
    """Version 0.2.0 kept a stopped review's answers only in its transcript, where a seat's first is its findings."""
    turns = run.relay.read().turns if case.options.run.resumes else []
    for reviewer in case.reviewers:
        first = next((it for it in turns if it.author == reviewer.seat and it.record.independent), None)
        if first and not first.record.round and any(asking.reviewer == reviewer for asking in case.finds()):
            shown = [it for it in case.change.pieces if it.text.partition("\n@@")[2].strip() in turns[0].body]
            claims = [case.files.locate(claim) for claim in read_findings(first.body).claims]
            case.history.append(case.answer(reviewer, shown, claims))
