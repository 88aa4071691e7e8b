"""A review's result and its verdict, and the forms in which it is stored."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping

from ..errors import Interruption, Refusal
from ..project import PROJECT_FILE, RULES_FILE
from ..runs.run import Run
from ..store.files import read_json
from ..text import count
from ..value import Value
from .case import Case
from .findings import STATUSES, Answered, Finding
from .history import decoded, encoded

_SETTINGS = (PROJECT_FILE, RULES_FILE)
_UNUSED = "the work's {} counts only once the base has it"


class Coverage(Value):
    """Each changed path is in exactly one list."""

    shown: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    binary: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()


class Review(Value):
    id: str | None  # None if no seat has had anything to review
    subject: str
    base: str
    head: str
    digest: str  # of what was reviewed
    fail_on: str
    seats: int
    parts: int = 0
    coverage: Coverage = Coverage()
    why_unseen: Mapping[str, str] = {}  # for each path that cannot be shown
    findings: tuple[Finding, ...] = ()
    finished: int = 0  # seats
    is_complete: bool = True  # a quorum has answered for every part and every finding
    cut_short: bool = False
    absent: tuple[Mapping[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    remarks: tuple[tuple[str, str], ...] = ()  # who said what beside a list
    previous: str | None = None  # the ID of the review that this one follows
    unchanged: bool = False  # this is an earlier result again, and no seat was called
    chosen_by: tuple[str, ...] = ()  # the agents that chose seats or settings on which it rests
    tree: str = ""  # empty for a document
    settings: str = ""  # the commit whose project file applied
    is_narrowed: bool = False  # an option left paths out
    stop: Refusal | Interruption | None = None

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks(self.fail_on)]

    @property
    def is_judged(self) -> bool:
        """If not, it has only what the finders said: its findings have no numbers, and nobody has located them."""
        return bool(self.digest)

    @property
    def verdict(self) -> str:
        if self.blocking and self.is_judged and not self.stop:
            return "block"
        return "pass" if self.is_complete and not self.coverage.unseen and not self.stop else "incomplete"

    def for_sharing(self) -> Review:
        """A seat can name any file, so the lines of one that the change does not touch stay at home.

        So do a failed program's own words, which may hold a key.
        """
        shown = set(self.coverage.shown)
        findings = (it if it.claim.path in shown else it.replace(excerpt=()) for it in self.findings)
        return self.replace(findings=tuple(findings), absent=tuple({**it, "message": ""} for it in self.absent))

    def explanation(self) -> str:
        """Why the verdict is what it is."""
        coverage = self.coverage
        if not self.is_judged:
            return f"{count(len(self.findings), 'finding')} so far. The review has not come to a result."
        if self.id is None and coverage.withheld and not (coverage.excluded or coverage.binary or coverage.unseen):
            return "No seat was called. To have a withheld file reviewed, `git add` it."
        if self.id is None and not (coverage.excluded or coverage.binary or coverage.unseen):
            return "No seat was called. To review earlier commits, say where they begin with `--base REF`."
        statuses = Counter(finding.status for finding in self.findings)
        tally = ", ".join(f"{statuses[status]} {status}" for status in STATUSES if statuses[status])
        sentences = [f"{count(len(self.findings), 'finding')}: {tally}." if tally else "No findings."]
        if not self.parts:
            sentences = ["Nothing was reviewed, since no changed file can be shown.", *(sentences if tally else ())]
        if self.blocking:
            sentences.append(f"Blocking: {', '.join(finding.id for finding in self.blocking)}.")
        if self.cut_short:
            sentences.append("The review was cut short.")
        if self.finished < self.seats:
            sentences.append(f"{self.finished} of {count(self.seats, 'seat')} finished.")
        if coverage.unseen:
            sentences.append(f"{count(len(coverage.unseen), 'file')} went unseen.")
        if self.why_unseen:
            sentences.append("To pass without a file that cannot be shown, name it with --exclude.")
        return " ".join(sentences)


def result_of(case: Case, run: Run | None = None) -> Review:
    """With no `run`, as the history has it."""
    options, change, line = case.options, case.change, case.line
    seen = case.seen_by()
    short = {piece.path for piece, keys in seen.items() if len(keys) < case.panel.quorum}
    unseen = sorted({*short, *change.unreadable})
    shown = sorted({piece.path for piece in change.pieces} - set(unseen))
    review = Review(
        None,
        case.subject(),
        options.span.base,
        options.span.head,
        case.digest,
        options.fail_on,
        len(case.reviewers),
        len(case.parts),
        Coverage(tuple(shown), change.excluded, change.withheld, change.binary, tuple(unseen)),
        change.unreadable,
        finished=len(case.reviewers),
        notes=(*change.notes, *options.notes, *(_UNUSED.format(name) for name in _SETTINGS if name in change.files)),
        tree="" if options.is_of_document else case.snapshot.tree,
        settings=options.span.settings,
        is_narrowed=options.is_narrowed,
    )
    if change.is_empty:
        return review

    findings = [it.replace(excerpt=case.files.excerpt(it.claim)) for it in case.findings() if it.is_listed]
    is_complete = not short and not case.short_of_quorum()
    finished = set(case.panel.keys).intersection(*seen.values(), *(finding.heard for finding in case.due()))
    answers = [fact for fact in case.history.facts if isinstance(fact, Answered) and fact.review in line]
    remarks = [(it.reviewer.label, it.words) for it in answers if it.words and line[it.review].digest == case.digest]
    review = review.replace(
        findings=tuple(findings),
        finished=len(finished),
        is_complete=is_complete,
        remarks=tuple(dict.fromkeys(remarks)),
        chosen_by=tuple(dict.fromkeys(work.chosen_by for work in (*line.values(), case.work) if work.chosen_by)),
    )
    conclusions = case.conclusions()
    if run:
        previous = [fact.review for fact in conclusions if fact.is_complete and fact.review != run.id]
        cut_short = run.read().state.header.closed
        return review.replace(
            id=run.id,
            is_complete=is_complete and not cut_short,
            cut_short=cut_short,
            absent=tuple(absence.as_json() for absence in run.absent()),
            previous=previous[-1] if previous else None,
        )
    last = case.last_of_this_work() or next(reversed(line.values()), None)
    if not last or not (change.pieces or findings):
        return review
    absent = next((fact.absent for fact in reversed(conclusions) if fact.review == last.review), ())
    return review.replace(id=last.review, absent=absent, unchanged=True)


def stored_form(review: Review) -> dict[str, object]:
    """For `run.json`. Like a fact, it is stored under the names of its fields."""
    return dict(json.loads(json.dumps(review.replace(stop=None), default=encoded)))


def stored_review(runtime: str) -> Review | None:
    """The result of the review that has this runtime folder, with the dismissals since. None if it has not ended."""
    try:
        review = decoded(read_json(f"{runtime}/run.json").get("report"), {"Review": Review, "Coverage": Coverage})
    except (ValueError, LookupError, TypeError):
        return None
    return review if isinstance(review, Review) else None
