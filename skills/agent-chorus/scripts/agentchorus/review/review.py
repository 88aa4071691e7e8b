"""`review`: find, locate, check and report.

The result is worked out from the answers in the transcript, and from nothing that a run holds in memory. So a run that
was resumed or cancelled is judged by the same code as any other, and a seat with no answer there has not finished.
"""

from __future__ import annotations

import random
from collections.abc import Sequence
from contextlib import suppress

from ..discussion.opening import StartRequest
from ..errors import Refusal
from ..relay.context import Context
from ..runs.consultation import Brief, Consultation, request_for
from ..runs.conversations import Conversation
from ..runs.runner import BlindRound
from ..text import count
from ..value import Value
from ..workspace.snapshot import Snapshot
from . import findings as rules
from . import prompts
from .answers import read_checks, read_findings
from .change import Diff, Range, branch_of, diff_from, locate, take_range
from .findings import Check, Finding, Reviewer
from .history import HistoryFile, Reviewed, digest


class Terms(Value):
    seats: tuple[str, ...]  # as the user wrote them
    fail_on: str
    quorum: int
    fresh: bool


class Review(Value):
    """The result."""

    subject: str
    base: str
    head: str
    digest: str  # of what was reviewed
    terms: Terms
    warnings: tuple[str, ...]  # each names work that the seats were not shown
    id: str | None = None  # None if there was nothing to review
    verdict: str = "pass"
    findings: tuple[Finding, ...] = ()
    omitted: tuple[str, ...] = ()
    absent: tuple[dict[str, str], ...] = ()
    finished: int = 0  # seats
    cut_short: bool = False
    previous: str | None = None  # the ID of the review that this one follows
    unchanged: bool = False  # this is the last result again, and no seat was called


def history_of(context: Context, snapshot: Snapshot, brief: Brief, span: Range) -> HistoryFile:
    documents = brief.documents if _is_of_document(brief, span) else ()
    return HistoryFile(context.places.store, snapshot.common_folder, branch_of(snapshot, span), documents)


class Reviewing:
    """One review. Making this settles what is under review, and stores and calls nothing."""

    def __init__(self, context: Context, snapshot: Snapshot, brief: Brief, span: Range, terms: Terms) -> None:
        self._context, self._snapshot, self._terms = context, snapshot, terms
        self._of_document = _is_of_document(brief, span)
        self._base = take_range(snapshot, Range(base="HEAD") if self._of_document else span)
        self._whole = Diff() if self._of_document else diff_from(snapshot, self._base)
        self._work = digest(self._base, snapshot.tree, sorted(brief.documents.items()) if self._of_document else ())
        self._setup = digest(sorted(terms.seats), brief.question, sorted(brief.documents.items()), brief.continues)

        self._file = history_of(context, snapshot, brief, span)
        self._history, self._end = self._file.load(), span.end
        last, latest = (None, None) if terms.fresh else (self._history.complete, self._history.latest)
        self._last = last
        self._work_changed = any(review.work != self._work for review in (last, latest) if review)
        earlier = latest.findings if latest else ()
        if latest and latest.end != span.end and latest.tree != snapshot.tree:
            earlier = rules.reopened(earlier, ["fixed"])  # a fix in the work tree may never have been committed
        self._carried = rules.carry(self._history.ruled(earlier), work_changed=self._work_changed)
        self._first_number = max([latest.next_number if latest else 1, *(each.number + 1 for each in self._carried)])
        self._since_last = self._diff_since_last()

        # A resumed run must number and check the same findings.
        known = [(finding.id, finding.status, finding.claim.title) for finding in self._carried]
        self.brief = brief.replace(digest=digest(self._work, last and last.id, known, terms.fail_on))
        self._blank = Review(self._subject(span), self._base, snapshot.head, self._work, terms, self._warnings())

    def without_calls(self) -> Review | None:
        """The result, if there is nothing to review or nothing has changed since the last review."""
        if not self._of_document and not self._whole.files:
            return self._blank
        last = self._last
        # An incomplete review since then may have found what the complete one missed.
        if not last or last != self._history.latest or self._work_changed or not self._builds_on(last):
            return None
        review = self._blank.replace(id=last.id, omitted=last.omitted, absent=last.absent, unchanged=True)
        return self._judged(review, last.findings, last.finished)

    def request(self) -> StartRequest:
        follows = f" It follows review #{self._last.id}." if self._last else ""
        record = f"Base {self._base}, head {self._snapshot.head}, digest {self._work}.{follows}"
        work = "\n\n".join(filter(None, (record, self._change(self._since_last))))
        return request_for(self._context, self.brief, f"Review of {self._blank.subject}", work)

    def most_calls(self) -> int:
        seats = len(self._terms.seats)
        return seats * (2 if seats > 1 or any(finding.is_open for finding in self._carried) else 1)

    def plan(self, consultation: Consultation) -> None:
        answers = consultation.answers()
        consultation.copies.make(list(answers), base=self._base)
        # Once a check is in, one more finder would change the IDs that it refers to.
        if all(len(posted) < 2 for posted in answers.values()):
            self._find(consultation, [seat for seat in consultation.runner.present() if not answers[seat]])
        answers = consultation.answers()
        findings, doubtful = self._found(consultation, answers)
        seats = [seat for seat in consultation.runner.present() if len(answers[seat]) == 1]
        if doubtful and seats:
            consultation.copies.make(seats, base=self._base)  # a seat that fixed a fault in its copy would refute it
            self._check(consultation, seats, doubtful, [finding for finding in findings if not finding.is_open])

    def conclude(self, consultation: Consultation, *, cut_short: bool) -> Review:
        """Judge the answers that the transcript holds, and keep the result for the branch's next review."""
        before, self._history = self._history, self._file.load()  # the operator may have ruled meanwhile
        review, findings = self._weighed(consultation, cut_short=cut_short)
        finished = review.finished
        is_complete = finished >= self._terms.quorum and not cut_short
        reviewed = Reviewed(
            consultation.relay.id,
            self._base,
            self._snapshot.tree,
            self._work,
            self._setup,
            min(finished, self._last.finished) if self._last and self._since_last else finished,
            # A seat that did not finish might have confirmed what the others refuted.
            review.findings if is_complete else rules.reopened(review.findings, ["fixed", "refuted"]),
            max([self._first_number, *(finding.number + 1 for finding in findings)]),
            review.omitted,
            review.absent,
            self._end,
        )
        self._file.record(reviewed, self._snapshot.objects if is_complete else None, before, fresh=self._terms.fresh)
        return review

    def so_far(self, consultation: Consultation) -> Review | None:
        """What a stopped run has found, if any seat has answered. Nothing is kept, so that it can be resumed."""
        if not any(consultation.answers().values()):
            return None
        return self._weighed(consultation, cut_short=True)[0].replace(verdict="incomplete")

    def _weighed(self, consultation: Consultation, *, cut_short: bool) -> tuple[Review, list[Finding]]:
        """The result, and the findings as they were before any were merged."""
        answers = consultation.answers()
        findings, doubtful = self._found(consultation, answers)
        checks: dict[str, list[Check]] = {finding.id: [] for finding in doubtful}
        for seat, posted in answers.items():
            if len(posted) > 1:
                for finding_id, given in read_checks(posted[1], _reviewer(consultation, seat), list(checks)).items():
                    checks[finding_id] += given
        finished = sum(len(posted) >= (2 if doubtful else 1) for posted in answers.values())
        review = self._blank.replace(
            id=consultation.relay.id,
            omitted=(self._since_last or self._whole).omitted,
            absent=tuple(absence.as_json() for absence in consultation.runner.absent),
            cut_short=cut_short,
            previous=self._last and self._last.id,
        )
        review = self._judged(review, rules.settle(findings, checks, work_changed=self._work_changed), finished)
        return review, findings

    def _find(self, consultation: Consultation, seats: Sequence[str]) -> None:
        def prompt(seat: str, conversation: Conversation | None) -> str:
            parts = (self._change(self._since_last), consultation.background(seat, conversation))
            material = "\n\n".join(filter(None, parts))
            return prompts.find(self.brief.question, material, self._carried, of_document=self._of_document)

        def read(_seat: str, answer: str) -> str:
            read_findings(answer)
            return answer

        consultation.runner.blind_round(BlindRound("find", prompt, read, _hold), seats)

    def _check(
        self, consultation: Consultation, seats: Sequence[str], doubtful: list[Finding], dismissed: list[Finding]
    ) -> None:
        orders = {seat: random.sample(doubtful, len(doubtful)) for seat in seats}

        def prompt(seat: str, _conversation: Conversation | None) -> str:
            material = "\n\n".join(filter(None, (self._change(None), consultation.background(seat, None))))
            return prompts.check(material, orders[seat], dismissed)

        def read(seat: str, answer: str) -> str:
            read_checks(answer, _reviewer(consultation, seat), [finding.id for finding in doubtful])
            return answer

        consultation.runner.blind_round(BlindRound("check", prompt, read, _hold, fresh=True), seats)

    def _found(self, consultation: Consultation, answers: dict[str, list[str]]) -> tuple[list[Finding], list[Finding]]:
        """Every finding, and those of them that are to be checked."""
        folders = [*map(consultation.copies.folder, consultation.runner.players), self._snapshot.top]
        claims = {
            _reviewer(consultation, seat): locate(
                read_findings(posted[0]), self._snapshot, folders, self.brief.documents
            )
            for seat, posted in answers.items()
            if posted
        }
        places = locate([finding.claim for finding in self._carried], self._snapshot, (), self.brief.documents)
        carried = [finding.replace(claim=claim) for finding, claim in zip(self._carried, places)]
        findings = rules.gather(claims, carried, self._first_number)
        return findings, rules.to_check(findings, len(claims), self._terms.fail_on)

    def _judged(self, review: Review, findings: Sequence[Finding], finished: int) -> Review:
        ruled, terms = self._history.ruled(findings), self._terms
        verdict = rules.verdict(ruled, terms.fail_on, finished, terms.quorum, cut_short=review.cut_short)
        return review.replace(findings=tuple(ruled), finished=finished, verdict=verdict)

    def _builds_on(self, last: Reviewed) -> bool:
        """Other seats, another focus or too few finishers have not looked for what this review looks for."""
        return (last.base, last.setup) == (self._base, self._setup) and last.finished >= self._terms.quorum

    def _diff_since_last(self) -> Diff | None:
        last = self._last
        if last and self._builds_on(last) and last.work != self._work and not self._of_document:
            with suppress(Refusal):  # git has pruned what the last review saw, so all of the work is shown
                return diff_from(self._snapshot, last.tree, self._file.objects_of(last.id))
        return None

    def _change(self, since_last: Diff | None) -> str:
        if self._of_document:
            return ""
        return prompts.change(since_last or self._whole, self._base, since_review=since_last is not None)

    def _subject(self, span: Range) -> str:
        if self._of_document:
            return ", ".join(self.brief.documents)
        branch = self._file.branch
        name = branch[:7] if branch == self._snapshot.head else branch.removeprefix("refs/remotes/")
        what = f"what is staged on {name}" if span.staged else name
        return f"{what} against {self._base[:7]} ({count(self._whole.files, 'file')})"

    def _warnings(self) -> tuple[str, ...]:
        binary = self._whole.binary
        shown = ", ".join(binary[:10]) + (f" and {len(binary) - 10} more" if len(binary) > 10 else "")
        return (
            *self._snapshot.left_out.values(),
            *([f"binary, so named in the diff but not shown: {shown}"] if binary else []),
        )


def _is_of_document(brief: Brief, span: Range) -> bool:
    return bool(brief.documents) and span == Range()


def _hold(_seat: str, _answer: str) -> None:
    """An answer is shown only as part of the report."""


def _reviewer(consultation: Consultation, seat: str) -> Reviewer:
    return Reviewer(seat, consultation.runner.players[seat].program.name)
