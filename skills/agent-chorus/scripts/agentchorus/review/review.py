"""A review, from the top: read the change, find, prove, check, and judge.

The result is worked out from the repository's history, and from nothing that a run holds in memory. So a review that
was stopped, resumed or repeated is judged by the same code as any other, and asks only for what is missing.
"""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress

from ..agents.agent import Failure, Task
from ..agents.pool import CallPool, Outcome, Request
from ..discussion.opening import StartRequest
from ..errors import Refusal
from ..harnesses.tokens import redact
from ..relay.local import LocalRelay
from ..relay.writing import close_by_helper
from ..runs.run import Cancelled, Run, material_of, start_request, stored_brief
from ..store import locks
from ..text import count, visible
from ..value import Value
from ..workspace.copies import Copies, open_copies
from ..workspace.snapshot import open_snapshot
from . import prompts
from .answers import ParsedAnswer, read_checks, read_findings, schema
from .case import Asking, Case, ReviewOptions
from .change import Piece
from .findings import Answered, Checked, Claim, Concluded, Finding, Proof, Proved
from .report import markdown
from .result import Review, result_of, stored_form

_MAX_PACKET_DIFF_BYTES = 600_000  # a packet holds 1 MiB
PROOF_SECONDS = 120
_PROOFS_AT_ONCE = 4
_MAX_SCRIPT_BYTES = 64_000  # it goes on a command line
_KEPT_OUTPUT_CHARS = 4000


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
        is_confined = bool(options.sandbox and options.sandbox.program)
        copying = open_copies(snapshot, run.id, options.run.env, for_sandbox=is_confined)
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
        is_alike = (work.branch, work.folder, work.base) == (case.work.branch, case.work.folder, case.work.base)
        if is_alike and work.review not in concluded:
            with suppress(Refusal, OSError):  # it has been closed or removed
                relay = LocalRelay.find(case.options.run.context, work.review)
                brief = stored_brief(relay)
                if brief and brief.question == run.brief.question and not locks.is_held(f"{relay.runtime}/run.lock"):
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


class Rounds:
    """Each round asks only for what the history lacks, and stores every answer as it arrives."""

    def __init__(self, case: Case, run: Run, copies: Copies) -> None:
        self._case, self._run, self._copies, self._options = case, run, copies, case.options

    def find(self) -> None:
        """Each seat reports the faults in each part, unseen by the others."""
        case, preamble, known = self._case, self._preamble(), self._known()
        askings = {it: prompts.find(preamble, it.pieces, known) for it in self._of_present(case.finds())}
        unused: dict[Asking, tuple[Claim, ...]] = {}  # from an answer that did not count, and must not be lost
        try:
            for asking, outcome in self._ask("find", askings, schema("findings")):
                reading = read_findings(outcome.answer.text).with_prose(self._redacted)
                claims = tuple(case.files.locate(claim, [outcome.request.cwd]) for claim in reading.claims)
                claims += _not_repeated(unused.pop(asking, ()), claims)
                if self._accept(outcome, reading):
                    case.history.append(case.answer(asking.reviewer, asking.pieces, claims, reading.words))
                else:
                    unused[asking] = claims
        finally:
            answers = (case.answer(it.reviewer, it.pieces, claims) for it, claims in unused.items() if claims)
            case.history.append(*(answer.replace(shown=()) for answer in answers))
            case.number_claims()

    def check(self) -> None:
        """Each seat confirms or refutes the findings of the others, and those that earlier reviews left open."""
        case, preamble, review = self._case, self._preamble(), self._run.id
        due = {finding.id for finding in case.due()}
        listed = [it for it in self._known() if it.is_open or it.dismissal or it.id in due]
        askings = {}
        for asking in self._of_present(case.checks()):
            shuffled = random.sample(asking.findings, len(asking.findings))
            others = [finding for finding in listed if finding not in shuffled]
            askings[asking] = prompts.check(preamble, asking.pieces, shuffled, others)
        numbers = {finding.numbers[0] for finding in listed}
        for asking, outcome in self._ask("check", askings, schema("checks")):
            asked = [finding.numbers[0] for finding in asking.findings]
            reading = read_checks(outcome.answer.text, asking.reviewer, asked).with_prose(self._redacted)
            is_accepted = self._accept(outcome, reading)
            facts = [
                Checked(review, finding.numbers, check if check.same_as in numbers else check.replace(same_as=0))
                for finding in asking.findings
                for check in reading.checks.get(finding.numbers[0], ())
                # An answer that does not count cannot clear a finding, but what it confirms stands.
                if is_accepted or check.verdict == "confirm"
            ]
            said = [Answered(review, asking.reviewer, (), words=reading.words)] if is_accepted and reading.words else []
            case.history.append(*facts, *said)

    def prove(self) -> None:
        """Run each proof ourselves, in new copies of the change and of the base."""
        unproved = self._case.unproved()
        if not unproved:
            return
        scripts = list(dict.fromkeys(script for _, script in unproved))
        reporter, stop = self._run.pool.reporter, threading.Event()
        reporter.say(f"Running {count(len(scripts), 'proof')}.")
        with ThreadPoolExecutor(_PROOFS_AT_ONCE) as workers:
            running = {workers.submit(self._proof, script, f"proof{n}", stop) for n, script in enumerate(scripts)}
            try:
                while running:
                    done, running = wait(running, timeout=0.1)
                    for proof in (future.result() for future in done):
                        findings = (finding for finding, script in unproved if script == proof.script)
                        self._case.history.append(*(Proved(self._run.id, it.numbers, proof) for it in findings))
                    self._run.pool.budget.check_time()
            finally:
                stop.set()
                for future in running:
                    future.cancel()

    def _proof(self, script: str, label: str, stop: threading.Event) -> Proof:
        from ..workspace.checks import CheckRun, run_check  # only a review that runs proofs needs them

        def attempt(tree: str) -> CheckRun:
            try:
                folder = self._copies.make_exact(label, tree)
                env, sandbox = self._options.run.env, self._options.sandbox
                return run_check(script, folder, env, timeout=PROOF_SECONDS, stop=stop, sandbox=sandbox)
            finally:
                self._copies.remove(label)

        def printed(run: CheckRun) -> str:
            output = self._redacted(run.output)
            return visible(output.replace("\r\n", "\n"))[-_KEPT_OUTPUT_CHARS:].strip("\n")

        if len(script.encode()) > _MAX_SCRIPT_BYTES:
            return Proof(script, "not-reproduced", f"[not run: it is longer than {_MAX_SCRIPT_BYTES:,} bytes]")
        on_change = attempt(self._case.snapshot.tree)
        if on_change.passed:
            return Proof(script, "not-reproduced", printed(on_change))
        on_base = attempt(self._options.span.base)
        return Proof(script, "reproduced" if on_base.passed else "fails-on-base", printed(on_change), printed(on_base))

    def _ask(self, task: Task, askings: dict[Asking, str], form: dict[str, object]) -> Iterator[tuple[Asking, Outcome]]:
        """In new copies, since a seat that had fixed a fault in its own would refute it."""
        if not askings:
            return
        sandbox, pool = self._options.sandbox, self._run.pool
        is_in_parts = any(asking.part > 1 for asking in askings)
        # Calls that can run commands would see each other's edits in one copy.
        labels = {it: f"{it.reviewer.seat}-{it.part}" if sandbox else it.reviewer.seat for it in askings}
        self._copies.make(list(dict.fromkeys(labels.values())), base=self._options.span.base)
        requests = {}
        for asking, prompt in askings.items():
            seat, folder = asking.reviewer.seat, self._copies.folder(labels[asking])
            part = asking.part if is_in_parts else 0
            label = f"{asking.reviewer.label}, part {part}" if part else asking.reviewer.label
            tool = sandbox.tool_command(folder) if sandbox and pool.seats[seat].can_run else ()
            env = self._run.environment(seat)
            requests[label] = asking, Request(seat, label, task, prompt, folder, env, part, schema=form, run_tool=tool)
        for outcome in self._run.ask(request for _, request in requests.values()):
            yield requests[outcome.request.label][0], outcome

    def _redacted(self, text: str) -> str:
        return redact(text, self._options.run.env)

    def _accept(self, outcome: Outcome, reading: ParsedAnswer) -> bool:
        """Whether the answer counts. If not, its seat is asked once more, or has failed."""
        if reading.gave_up:
            self._run.fail(outcome, Failure("no-answer", "it could not complete the review", reading.gave_up))
            return False
        try:
            if cause := reading.error or ("" if outcome.request.is_repeat else reading.oddity):
                remedy = "Answer with one JSON object in the form given."
                raise Refusal("invalid", f"the answer cannot be read: {cause}", remedy)
            self._run.keep(outcome, self._redacted(outcome.answer.text))
        except Refusal as refusal:
            self._run.reject(outcome, refusal)
            return False
        return True

    def _of_present(self, askings: Sequence[Asking]) -> list[Asking]:
        """Each seat's first part comes before any seat's second, so that a bound falls on all alike."""
        present = self._run.present()
        return sorted((it for it in askings if it.reviewer.seat in present), key=lambda asking: asking.part)

    def _known(self) -> list[Finding]:
        """The findings that the seats are told of: not a fix that is old news, nor a ruling on other files."""
        files = self._case.change.files

        def is_told(finding: Finding) -> bool:
            if finding.dismissal:
                return not finding.claim.is_lost and (finding.is_listed or finding.claim.path in files)
            return finding.status != "fixed" or finding.is_listed or finding.is_doubtful

        return list(filter(is_told, self._case.findings()))

    def _preamble(self) -> prompts.Preamble:
        options = self._options
        background = (material_of(options.run.context, options.run.brief), self._run.remarks())
        return prompts.Preamble(
            self._case.change,
            options.is_of_document,
            self._case.author_says(),
            options.task,
            options.run.brief.question,
            options.rules,
            "\n\n".join(filter(None, background)),
            bool(options.sandbox),
            options.test,
        )


def _not_repeated(first: Sequence[Claim], second: Sequence[Claim]) -> tuple[Claim, ...]:
    def repeats(new: Claim, old: Claim) -> bool:
        is_reworded = new.line == old.line and new.rank <= old.rank and new.evidence == old.evidence
        return new.path == old.path and (new.title == old.title or is_reworded)

    return tuple(old for old in first if not any(repeats(new, old) for new in second))
