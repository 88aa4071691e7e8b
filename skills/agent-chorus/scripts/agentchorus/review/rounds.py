"""The rounds of a review. Each asks only for what the history lacks, and stores every answer as it arrives."""

from __future__ import annotations

import random
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from ..agents.agent import Failure, Task
from ..agents.pool import Outcome, Request
from ..errors import Refusal
from ..harnesses.tokens import redact
from ..runs.run import Run, material_of
from ..text import count, visible
from ..workspace.copies import Copies
from . import prompts
from .answers import ParsedAnswer, read_checks, read_findings, schema
from .case import Asking, Case
from .findings import Answered, Checked, Claim, Finding, Proof, Proved

PROOF_SECONDS = 120
_PROOFS_AT_ONCE = 4
_MAX_SCRIPT_BYTES = 64_000  # it goes on a command line
_KEPT_OUTPUT_CHARS = 4000


class Rounds:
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
