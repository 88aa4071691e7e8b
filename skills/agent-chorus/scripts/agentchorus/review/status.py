"""What stands on one tree, as a pure function of a repository's facts.

No model takes part in this, so no model can drop a finding. A finding stands on every tree that has not been shown to
be free of it, and where seats disagree it stays open. All that was said of a finding on one tree is a `_Hearing`. If
the hearing on this tree decides nothing, the last one that did may still hold.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Protocol

from ..value import Value
from .findings import (
    OPEN_STATUSES,
    OURSELVES,
    PROOF_RESULTS,
    Answered,
    Check,
    Checked,
    Claim,
    Dismissed,
    Event,
    Fact,
    Finding,
    Proof,
    Proved,
    Rebutted,
    Reported,
    Work,
)


class Tree(Protocol):
    """The files under review."""

    def blob(self, path: str) -> str:
        """Empty if there is no such file."""

    def follow(self, claim: Claim) -> Claim:
        """The claim, at the place that its lines have now."""


class Panel(Value):
    keys: tuple[str, ...]  # of the reviewers that are seated now
    quorum: int


def findings_on(work: Work, tree: Tree, facts: Sequence[Fact], line: Mapping[str, Work], panel: Panel) -> list[Finding]:
    """`line` has the reviews that count for `work`. Dismissals count wherever they were made."""
    dismissals = dismissals_in(facts)
    reports: dict[int, Reported] = {}  # the first of each number
    for fact in facts:
        if isinstance(fact, Reported):
            is_stale = fact.reviewer == OURSELVES and line.get(fact.review, work).tree != work.tree
            if fact.numbers[0] in dismissals or (fact.review in line and not is_stale):
                reports.setdefault(fact.numbers[0], fact)
    said: dict[int, list[tuple[int, Event]]] = defaultdict(list)
    for position, fact in enumerate(facts):
        if isinstance(fact, (Reported, Checked, Proved, Rebutted)):
            for number in fact.numbers:
                if number in reports and (fact.review in line or number in dismissals):
                    said[number].append((position, fact))

    groups, settled = _groups(reports, said, dismissals, tree, line)
    forgotten = {review for other in (work, *line.values()) for review in other.forgets}
    findings = []
    for numbers in groups:
        events = [
            event for _, event in sorted({pair for number in numbers for pair in said[number]}, key=itemgetter(0))
        ]
        finding = _judged(numbers, events, work, tree, line, panel, settled)
        if dismissal := next((dismissals[number] for number in numbers if number in dismissals), None):
            finding = finding or _as_reported(numbers, events, tree)
            checks = (
                it.check for it in events if isinstance(it, Checked) and it.check.reviewer not in finding.found_by
            )
            finding = finding.replace(
                dismissal=dismissal,
                checks=finding.checks or tuple(checks),
                is_doubtful=False,
                is_listed=any(event.review in line or event.review in forgotten for event in events),
            )
        if finding:
            findings.append(finding)
    return sorted(findings, key=Finding.order)


def dismissals_in(facts: Iterable[Fact]) -> dict[int, Dismissed]:
    latest = {number: fact for fact in facts if isinstance(fact, Dismissed) for number in fact.numbers}
    return {number: fact for number, fact in latest.items() if fact.reason}


def numbered(facts: Sequence[Fact], line: Collection[str], known: Sequence[Finding], tree: Tree) -> list[Reported]:
    """Give each claim that has no number one: the worst first, so that an ID does not tell who found it.

    A claim that repeats a known finding, in the same words and on the same line, gets that finding's number.
    """
    reports = [fact for fact in facts if isinstance(fact, Reported)]
    done = {(report.review, report.reviewer, report.claim) for report in reports}
    waiting = [
        Reported(fact.review, (), fact.reviewer, claim, fact.part)
        for fact in facts
        if isinstance(fact, Answered) and fact.review in line
        for claim in fact.claims
        if (fact.review, fact.reviewer, claim) not in done
    ]
    waiting.sort(key=lambda it: (it.claim.rank, it.claim.path, it.claim.line or 0, it.claim.title, it.reviewer.seat))
    repeated = {
        claim.identity: finding
        for finding in known
        for claim in (finding.claim, *finding.duplicates)
        if finding.is_open or not claim.is_lost  # what was settled of other lines says nothing of these
    }
    last = max((report.numbers[0] for report in reports), default=0)
    new: dict[object, int] = {}
    for index, report in enumerate(waiting):
        identity = tree.follow(report.claim).identity
        finding = repeated.get(identity)
        if finding and (finding.is_open or report.claim.rank >= finding.claim.rank):
            number = finding.numbers[0]
        else:
            number = new.setdefault(identity, last + len(new) + 1)
        waiting[index] = report.replace(numbers=(number,))
    return waiting


def _groups(
    reports: Mapping[int, Reported],
    said: Mapping[int, Sequence[tuple[int, Event]]],
    dismissals: Mapping[int, Dismissed],
    tree: Tree,
    line: Mapping[str, Work],
) -> tuple[list[tuple[int, ...]], set[int]]:
    """The numbers, with those that a seat called the same together; and all those that a dismissal covers."""
    group_of = {number: {number} for number in reports}

    def merge(one: int, other: int) -> None:
        merged = group_of[one] | group_of[other]
        group_of.update(dict.fromkeys(merged, merged))

    def worst(numbers: Iterable[int]) -> int:
        return min(event.claim.rank for number in numbers for _, event in said[number] if isinstance(event, Reported))

    for number, dismissal in dismissals.items():
        if number in reports and dismissal.numbers[0] in reports:
            merge(number, dismissal.numbers[0])
    links = [
        (number, event.check.same_as, event.review)
        for number in reports
        for _, event in said[number]
        if isinstance(event, Checked) and event.check.same_as in reports and number not in dismissals
    ]
    # Someone ruled on one fault. A seat's word cannot stretch that to another file, a worse fault or an older finding.
    settled = set(dismissals)
    for number, ruled, review in links:
        if ruled in dismissals and number not in settled and worst([number]) >= worst(dismissals[ruled].numbers):
            is_new = line[review].tree == line[reports[number].review].tree
            if is_new and tree.follow(reports[number].claim).path == tree.follow(reports[ruled].claim).path:
                settled.add(number)
                merge(number, ruled)
    for number, other, _ in links:
        if not {number, other} & settled:
            merge(number, other)
    return list({tuple(sorted(group)) for group in group_of.values()}), settled


class _Hearing:
    """All that was said of one finding on one tree."""

    def __init__(self, work: Work, *, is_origin: bool) -> None:
        self.work, self.is_origin = work, is_origin
        self.is_first = is_origin  # if so, it takes a second seat to confirm or refute the finding
        self.reports: list[Reported] = []
        self.checked: list[Checked] = []
        self.proofs: dict[str, Proof] = {}
        self.rebuttal = ""
        self.doubts_proofs = False  # one may pass for another reason than a fix

    def add(self, event: Event) -> None:
        if isinstance(event, Reported):
            self.reports.append(event)
        elif isinstance(event, Checked):
            self.checked.append(event)
        elif isinstance(event, Proved):
            self.proofs[event.proof.script] = event.proof
        else:
            self.reports, self.checked, self.is_first, self.rebuttal = [], [], False, event.evidence

    @property
    def finders(self) -> set[str]:
        return {report.reviewer.key for report in self.reports}

    @property
    def heard(self) -> set[str]:
        return (self.finders | {event.check.reviewer.key for event in self.checked}) - {OURSELVES.key}

    def counted(self) -> list[Checked]:
        if self.is_first:
            return [event for event in self.checked if event.check.reviewer.key not in self.finders]
        again = (
            Checked(it.review, it.numbers, Check(it.reviewer, "confirm", it.claim.evidence)) for it in self.reports
        )
        return [*self.checked, *again]

    def still_fails(self, reproducing: Collection[str]) -> bool:
        return any(proof.fails and script in reproducing for script, proof in self.proofs.items())

    def is_proved_fixed(self, reproducing: Collection[str]) -> bool:
        """No proof may fail: one that never reproduced can be of another report, which was merged by mistake."""
        all_pass = self.proofs.keys() >= set(reproducing) and not any(proof.fails for proof in self.proofs.values())
        return bool(reproducing) and all_pass and not self.doubts_proofs

    def status(self, numbers: Sequence[int], reproducing: Collection[str], panel: Panel, settled: set[int]) -> str:
        """`reproducing` has the scripts that have reproduced the finding on any tree."""
        counted = self.counted()
        # "Refuted, as it is the dismissed F1" would stretch that ruling to a finding that was kept apart from it.
        refutations = [it for it in counted if it.check.verdict == "refute" and it.check.same_as not in settled]
        if len(self.finders) > 1 or any(event.check.verdict == "confirm" for event in counted):
            return "disputed" if refutations else "confirmed"
        if self.is_proved_fixed(reproducing):
            return "fixed"
        # "Refuted, as a duplicate of F1" must not take F1 with it: it counts only if that seat refutes both.
        by_seat: dict[str, set[int]] = defaultdict(set)
        for event in refutations:
            by_seat[event.check.reviewer.key].update(event.numbers)
        on_merit = {number for it in refutations if it.check.same_as not in numbers for number in it.numbers}
        if not any(refuted.issuperset(numbers) for refuted in (on_merit, *by_seat.values())):
            return "unchecked"
        if self.still_fails(reproducing):
            judges = set(panel.keys) - self.finders
            return "refuted" if judges <= by_seat.keys() else "disputed"
        return "refuted" if self.is_origin or self.is_first else "fixed"


def _judged(
    numbers: tuple[int, ...],
    events: Sequence[Event],
    work: Work,
    tree: Tree,
    line: Mapping[str, Work],
    panel: Panel,
    settled: set[int],
) -> Finding | None:
    """None if it was refuted, and the code that it spoke of has changed since."""
    hearings: dict[str, _Hearing] = {}  # by tree, the one that was heard last at the end
    for event in events:
        if about := line.get(event.review):
            hearing = hearings.pop(about.tree, None) or _Hearing(about, is_origin=not hearings)
            hearing.add(event)
            hearings[about.tree] = hearing
    is_heard_here = work.tree in hearings
    here = hearings.pop(work.tree, None) or _Hearing(work, is_origin=False)
    claims = [event.claim for event in events if isinstance(event, Reported)]
    proved = [event.proof for event in events if isinstance(event, Proved)]
    reproducing = {proof.script for proof in proved if proof.result == "reproduced"}

    faulty = next((hearing for hearing in hearings.values() if hearing.is_origin), here)  # the last that had the fault
    cleared, cleared_as = None, ""
    edits = (_fix(faulty.work, hearing.work) for hearing in (*hearings.values(), here))
    doubts_proofs = any(_may_mislead(reproducing, claims, edited, tree) for edited in edits)
    for hearing in (*hearings.values(), here):
        hearing.doubts_proofs = doubts_proofs
        if cleared and cleared_as == "refuted" and hearing.reports and not hearing.is_origin:
            hearing.is_first = True  # to say again what was refuted confirms nothing
            hearing.reports += cleared.reports
        status = hearing.status(numbers, reproducing, panel, settled)
        if hearing is here:
            break
        if status in ("confirmed", "disputed") or (status == "unchecked" and hearing.still_fails(reproducing)):
            faulty, cleared, cleared_as = hearing, None, ""
            doubts_proofs = doubts_proofs or hearing.is_proved_fixed(reproducing)  # they passed with the fault there
        elif status != "unchecked" and (len(hearing.heard) >= panel.quorum or hearing.is_proved_fixed(reproducing)):
            cleared, cleared_as = hearing, status

    finding = _as_reported(numbers, events, tree)
    checks, is_doubtful = here.counted(), not (status == "fixed" and here.is_proved_fixed(reproducing))
    if cleared and status == "unchecked" and not here.is_origin and not here.still_fails(reproducing):
        if cleared_as == "refuted":
            if not here.reports and not _is_unchanged(claims, cleared.work, tree):
                return None
            status, checks, is_doubtful = "refuted", [*cleared.counted(), *checks], bool(here.reports)
        elif not _is_undone(faulty.work, cleared.work, tree):
            is_kept = all(tree.blob(path) == after for path, (_, after) in _fix(faulty.work, cleared.work).items())
            status, is_doubtful = "fixed", not (is_kept and _is_unchanged(claims, cleared.work, tree))

    scripts = [claim.script for claim in claims] + [it.check.script for it in events if isinstance(it, Checked)]
    proofs = [here.proofs.get(script, Proof(script)) for script in dict.fromkeys(filter(None, scripts))]
    return finding.replace(
        standing=status,
        checks=tuple(sorted(dict.fromkeys(it.check.replace(same_as=0) for it in checks), key=_by_seat)),
        proofs=tuple(sorted(proofs, key=lambda proof: PROOF_RESULTS.index(proof.result))),
        rebuttal=here.rebuttal,
        heard=tuple(sorted(here.heard)),
        is_new=here.is_first and status in OPEN_STATUSES,
        is_doubtful=is_doubtful,
        is_listed=status in OPEN_STATUSES or (is_heard_here and _is_news(here, cleared, reproducing)),
    )


def _by_seat(check: Check) -> tuple[int, str]:
    return len(check.reviewer.seat), check.reviewer.seat


def _may_mislead(scripts: Collection[str], claims: Sequence[Claim], edited: Collection[str], tree: Tree) -> bool:
    """A script may no longer find a file that was renamed, or may run a test that was weakened."""
    if any(claim.located and tree.follow(claim).path != claim.path for claim in claims):
        return True
    tests = {path for path in edited if re.search("test|spec", path.lower())} - {claim.path for claim in claims}
    is_named = any(path.rpartition("/")[2] in script for path in tests for script in scripts)
    return is_named or (bool(tests) and len(tests) == len(edited))


def _is_news(here: _Hearing, cleared: _Hearing | None, reproducing: Collection[str]) -> bool:
    """A fix is listed by the review that establishes it, and not by each that finds it still in place."""
    return not cleared or here.is_origin or bool(here.reports) or here.still_fails(reproducing)


def _as_reported(numbers: tuple[int, ...], events: Sequence[Event], tree: Tree) -> Finding:
    reports = [event for event in events if isinstance(event, Reported)]
    claims: dict[object, Claim] = {}
    for report in sorted(reports, key=lambda report: report.claim.rank):
        claim = tree.follow(report.claim)
        is_beside_first = report.review == reports[0].review
        claims.setdefault((claim.identity, claim.evidence if is_beside_first else None), claim)
        claims.setdefault((claim.identity, None), claim)
    worst, *others = dict.fromkeys(claims.values())
    finders = {report.reviewer.key: report.reviewer for report in reports}.values()
    found_by = tuple(sorted(finders, key=lambda reviewer: (len(reviewer.seat), reviewer.seat)))
    origin, part = reports[0].review, reports[0].part
    merged = tuple((report.review, report.numbers[0]) for report in reports if report.numbers[0] != numbers[0])
    return Finding(numbers, worst, found_by, duplicates=tuple(others), origin=origin, merged=merged, part=part)


def _fix(faulty: Work, fixed: Work) -> dict[str, tuple[str, str]]:
    """The blobs, before and after, of each file that differs between the two. Any of them may hold the fix."""
    edits = {}
    for path in {*faulty.files, *fixed.files}:
        before = faulty.files[path][1] if path in faulty.files else fixed.files[path][0]
        after = fixed.files[path][1] if path in fixed.files else faulty.files[path][0]
        if before != after:
            edits[path] = before, after
    return edits


def _is_undone(faulty: Work, fixed: Work, tree: Tree) -> bool:
    return any(tree.blob(path) == before for path, (before, _) in _fix(faulty, fixed).items())


def _is_unchanged(claims: Iterable[Claim], since: Work, tree: Tree) -> bool:
    """Whether the files that the claims name are as they were. A claim that names no file is about all of them."""
    for claim in claims:
        if claim.path in since.files:
            blobs = {claim.path: since.files[claim.path][1]}
        elif claim.blob:
            blobs = {claim.path: claim.blob}
        else:
            blobs = {path: after for path, (_, after) in since.files.items()}
        if not blobs or any(tree.blob(path) != blob for path, blob in blobs.items()):
            return False
    return True
