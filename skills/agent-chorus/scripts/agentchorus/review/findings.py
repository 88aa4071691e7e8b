"""The rules of a review: how claims become findings, checks decide their status, and statuses decide the verdict.

No model takes part in this, so no model can drop a finding. Where seats disagree, the finding stays open.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence

from ..text import one_line
from ..value import Value

SEVERITIES = ("blocker", "major", "minor")  # the worst first
OPEN_STATUSES = ("confirmed", "disputed", "unchecked")
STATUSES = (*OPEN_STATUSES, "refuted", "fixed", "dismissed")


class Reviewer(Value):
    seat: str
    name: str

    @property
    def label(self) -> str:
        return f"{self.seat} ({self.name})"


class Claim(Value):
    """A fault as one seat reported it."""

    severity: str
    path: str
    line: int | None
    title: str
    evidence: str
    located: bool = False  # the path and the line exist in what was reviewed

    @property
    def place(self) -> str:
        return f"{one_line(self.path) or 'no file'}{f':{self.line}' if self.line else ''}"


class Check(Value):
    """One seat's verdict on one finding."""

    reviewer: Reviewer
    verdict: str  # confirm, refute or unsure
    evidence: str = ""
    same_as: str = ""  # the ID of a finding that reports the same fault


class Finding(Value):
    number: int
    claim: Claim
    found_by: tuple[Reviewer, ...]
    status: str = "unchecked"
    checks: tuple[Check, ...] = ()  # those that counted
    duplicates: tuple[Claim, ...] = ()  # the other reports of this fault
    carried: bool = False  # from an earlier review
    reason: str = ""  # why the operator dismissed it

    @property
    def id(self) -> str:
        return f"F{self.number}"

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    def blocks(self, fail_on: str) -> bool:
        return self.is_open and _rank(self.claim) <= SEVERITIES.index(fail_on)


def carry(earlier: Iterable[Finding], *, work_changed: bool) -> list[Finding]:
    """The findings that a later review starts with. Checks of work that has since changed no longer count."""
    return [
        finding.replace(carried=True, checks=() if work_changed and finding.is_open else finding.checks)
        for finding in earlier
        if finding.is_open or finding.status == "dismissed"
    ]


def reopened(findings: Iterable[Finding], statuses: Sequence[str]) -> tuple[Finding, ...]:
    """The earlier findings that were closed with one of these statuses are open again, and will be checked again."""
    return tuple(
        finding.replace(status="unchecked", checks=()) if finding.carried and finding.status in statuses else finding
        for finding in findings
    )


def gather(claims: Mapping[Reviewer, Sequence[Claim]], carried: Sequence[Finding], first_number: int) -> list[Finding]:
    """Number the new claims, the worst first, so that an ID does not tell who found it. Repeats are merged."""
    findings = list(carried)
    earlier = {_wording(claim): at for at, known in enumerate(findings) for claim in (known.claim, *known.duplicates)}
    places: dict[tuple[object, ...], int] = {}
    reports = [(claim, reviewer) for reviewer, reported in claims.items() for claim in reported]
    for claim, reviewer in sorted(reports, key=lambda report: _order(report[0])):
        index = earlier.get(_wording(claim))
        if index is not None and _rank(claim) >= _rank((known := findings[index]).claim):
            # The same title on another line, with other evidence, may be a second instance of the fault.
            is_repeat = any(
                claim.line == other.line or claim.evidence == other.evidence
                for other in (known.claim, *known.duplicates)
            )
            if known.is_open:
                findings[index] = known.replace(
                    checks=(*known.checks, Check(reviewer, "confirm", claim.evidence)),
                    duplicates=known.duplicates if is_repeat else (*known.duplicates, claim),
                )
            if known.is_open or is_repeat:
                continue
        index = places.setdefault((*_wording(claim), claim.line), len(findings))
        if index == len(findings):
            findings.append(Finding(first_number + len(places) - 1, claim, (reviewer,)))
        else:
            findings[index] = _joined([findings[index], Finding(0, claim, (reviewer,))])
    return findings


def to_check(findings: Iterable[Finding], seats: int, fail_on: str) -> list[Finding]:
    """Open findings of an earlier review always, and new ones that would block if there is a second seat to ask."""
    return [each for each in findings if each.is_open and (each.carried or (seats > 1 and each.blocks(fail_on)))]


def settle(findings: Sequence[Finding], checks: Mapping[str, Sequence[Check]], *, work_changed: bool) -> list[Finding]:
    """Merge the duplicates and give each finding its status. `checks` has the new ones for each finding's ID."""
    checked = [finding.replace(checks=(*finding.checks, *checks.get(finding.id, ()))) for finding in findings]
    dismissed = {finding.id for finding in findings if not finding.is_open}
    return in_order(_settled(group, dismissed, work_changed) for group in _groups(checked))


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The open findings first, and among them the worst."""
    return sorted(findings, key=lambda one: (not one.is_open, _rank(one.claim), STATUSES.index(one.status), one.number))


def verdict(findings: Iterable[Finding], fail_on: str, finished: int, quorum: int, *, cut_short: bool) -> str:
    if any(finding.blocks(fail_on) for finding in findings):
        return "block"
    return "incomplete" if cut_short or finished < max(quorum, 1) else "pass"


def _groups(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The findings, with those that a seat called the same in one list."""
    group_of = {finding.id: [finding] for finding in findings}
    for finding in findings:
        for check in finding.checks if finding.is_open else ():
            mine, theirs = group_of[finding.id], group_of.get(check.same_as)
            if theirs and theirs is not mine and _may_merge([*mine, *theirs]):
                theirs += mine
                group_of.update({member.id: theirs for member in mine})
    return list({id(group): group for group in group_of.values()}.values())


def _may_merge(group: Sequence[Finding]) -> bool:
    """The operator ruled on one fault. A seat's word cannot stretch that to another file, or to a worse fault."""
    dismissed = [finding.claim for finding in group if not finding.is_open]
    return len(dismissed) <= 1 and all(
        not finding.carried and finding.claim.path == ruled.path and _rank(finding.claim) >= _rank(ruled)
        for ruled in dismissed
        for finding in group
        if finding.is_open
    )


def _settled(group: Sequence[Finding], dismissed: Container[str], work_changed: bool) -> Finding:
    merged = _joined(group)
    if ruled := [finding for finding in group if not finding.is_open]:
        return ruled[0].replace(duplicates=merged.duplicates)
    checks = [check for finding in group for check in finding.checks]
    if merged.carried:  # every seat's verdict counts, and to find the fault again confirms it
        again = [finding for finding in group if not finding.carried]
        checks += (Check(who, "confirm", new.claim.evidence) for new in again for who in new.found_by)
    else:
        checks = [check for check in checks if check.reviewer not in merged.found_by]
    # "Refuted, as it is the dismissed F1" would stretch that ruling to a finding that `_may_merge` kept apart.
    refutations = {check for check in checks if check.verdict == "refute" and check.same_as not in dismissed}
    is_confirmed = any(check.verdict == "confirm" for check in checks)
    found_twice, may_be_fixed = len(merged.found_by) > 1, merged.carried and work_changed
    if not refutations:
        status = "confirmed" if is_confirmed or found_twice else "unchecked"
    elif is_confirmed or (found_twice and not may_be_fixed):
        status = "disputed"
    elif all(refutations.intersection(finding.checks) for finding in group):
        status = "fixed" if may_be_fixed else "refuted"
    else:  # "refuted, as a duplicate of F1" must not take F1 with it
        status = "unchecked"
    return merged.replace(status=status, checks=tuple(dict.fromkeys(check.replace(same_as="") for check in checks)))


def _joined(group: Sequence[Finding]) -> Finding:
    """One finding with the worst claim and every finder. An ID from an earlier review is kept."""
    ordered = sorted(group, key=lambda finding: (_rank(finding.claim), not finding.carried))
    claims = list(dict.fromkeys(claim for finding in ordered for claim in (finding.claim, *finding.duplicates)))
    number = min(finding.number for finding in group if finding.number)
    finders = sorted({who for finding in group for who in finding.found_by}, key=lambda who: (len(who.seat), who.label))
    carried = any(finding.carried for finding in group)
    return Finding(number, claims[0], tuple(finders), duplicates=tuple(claims[1:]), carried=carried)


def _rank(claim: Claim) -> int:
    return SEVERITIES.index(claim.severity)


def _order(claim: Claim) -> tuple[int, str, int, str]:
    return _rank(claim), claim.path, claim.line or 0, claim.title


def _wording(claim: Claim) -> tuple[str, str]:
    return claim.path, claim.title.casefold().rstrip(".")
