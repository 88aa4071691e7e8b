"""The nouns of a review: findings, and the facts from which they are worked out.

The facts are stored under the names of their classes and fields. So add a field only with a default, and rename none.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Union

from ..text import one_line
from ..value import Value

SEVERITIES = ("blocker", "major", "minor")  # the worst first
OPEN_STATUSES = ("confirmed", "disputed", "unchecked")
STATUSES = (*OPEN_STATUSES, "refuted", "fixed", "dismissed")
PROOF_RESULTS = ("reproduced", "fails-on-base", "not-reproduced", "not-run")  # the most telling first


class Reviewer(Value):
    seat: str
    name: str
    label: str  # as people read it
    key: str  # the same in every review that seats this agent


# A finding of our own, such as `build` makes, is about one tree only: it is made again wherever it holds.
OURSELVES = Reviewer("agent1", "AgentChorus", "AgentChorus", "ourselves")


class Claim(Value):
    """A fault as one seat reported it."""

    severity: str
    path: str
    line: int | None
    title: str
    evidence: str
    script: str = ""  # its proof
    located: bool = False  # the path and the line exist in what was reviewed
    blob: str = ""  # the file's content then
    anchor: tuple[str, ...] = ()  # hashes of the lines around it, by which it is followed
    is_lost: bool = False  # those lines are not in the tree to which it was followed

    @property
    def place(self) -> str:
        path = one_line(self.path) or "no file"
        return f"{path}:{self.line}" if self.line else path

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity)

    @property
    def identity(self) -> tuple[str, int | None, str]:
        return self.path, self.line, self.title.casefold().rstrip(".")


class Check(Value):
    """One seat's verdict on one finding."""

    reviewer: Reviewer
    verdict: str  # confirm, refute or unsure
    evidence: str = ""
    same_as: int = 0  # the number of a finding that reports the same fault
    script: str = ""


class Proof(Value):
    script: str
    result: str = "not-run"
    output: str = ""
    base_output: str = ""

    @property
    def fails(self) -> bool:
        return self.result in ("reproduced", "fails-on-base")


class Work(Value):
    """The fact that a review began, and what it is of."""

    review: str
    digest: str  # of the base and the tree
    tree: str
    base: str
    head: str = ""
    branch: str = ""
    born: str = ""  # tells this branch from an earlier one of the same name
    documents: tuple[str, ...] = ()  # their names, if they are what is reviewed
    files: Mapping[str, tuple[str, str]] = {}  # each changed path's blobs, before and after
    follows: tuple[str, ...] = ()  # earlier reviews that count for any review that this one counts for
    forgets: tuple[str, ...] = ()  # and those that do not
    is_fresh: bool = False
    chosen_by: str = ""  # the agent that chose its seats or settings, if one did
    folder: str = ""  # the top of its work tree


class Answered(Value):
    """A finder's answer, as it arrived. Its claims are numbered when the round ends."""

    review: str
    reviewer: Reviewer
    claims: tuple[Claim, ...]
    part: tuple[str, ...] = ()  # the names of the pieces in its prompt
    shown: tuple[str, ...] = ()  # their keys, if the answer was complete
    words: str = ""  # what it said beside its list


class Reported(Value):
    review: str
    numbers: tuple[int, ...]  # one
    reviewer: Reviewer
    claim: Claim
    part: tuple[str, ...] = ()


class Checked(Value):
    review: str
    numbers: tuple[int, ...]  # of the reports that the seat was asked about, as one finding
    check: Check


class Proved(Value):
    review: str
    numbers: tuple[int, ...]
    proof: Proof


class Rebutted(Value):
    """The author's answer to a finding, which has every seat judge it anew."""

    review: str
    numbers: tuple[int, ...]
    evidence: str


class Dismissed(Value):
    numbers: tuple[int, ...]
    reason: str  # empty undoes a dismissal
    by: str = ""  # the agent in whose shell it was typed; empty for the operator


class Concluded(Value):
    review: str
    is_complete: bool
    absent: tuple[Mapping[str, str], ...] = ()


Event = Union[Reported, Checked, Proved, Rebutted]
Fact = Union[Work, Answered, Event, Dismissed, Concluded]


class Finding(Value):
    """One fault, as it stands on one tree."""

    numbers: tuple[int, ...]  # of the reports that were merged into it, in order
    claim: Claim  # the worst of them
    found_by: tuple[Reviewer, ...]
    standing: str = "unchecked"  # its status but for a dismissal
    checks: tuple[Check, ...] = ()  # those that count
    duplicates: tuple[Claim, ...] = ()  # the other reports
    proofs: tuple[Proof, ...] = ()  # the most telling first
    dismissal: Dismissed | None = None
    rebuttal: str = ""
    origin: str = ""  # the review that found it
    merged: tuple[tuple[str, int], ...] = ()  # the review and the number of each report that had another number
    part: tuple[str, ...] = ()  # the pieces from which it was reported
    heard: tuple[str, ...] = ()  # the keys of the reviewers that have judged it on this tree
    is_new: bool = False  # it was first reported on this tree, where a finder's own verdict does not count
    is_doubtful: bool = False  # a quorum must judge it on this tree before its status can be relied on
    is_listed: bool = True  # if not, it was settled before, and the result leaves it out
    excerpt: tuple[tuple[int, str], ...] = ()  # the numbered lines around it

    @property
    def id(self) -> str:
        return f"F{self.numbers[0]}"

    @property
    def status(self) -> str:
        return "dismissed" if self.dismissal else self.standing

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    @property
    def proof(self) -> Proof | None:
        return self.proofs[0] if self.proofs else None

    @property
    def is_reproduced(self) -> bool:
        return any(proof.result == "reproduced" for proof in self.proofs)

    def reaches(self, fail_on: str) -> bool:
        return self.claim.rank <= SEVERITIES.index(fail_on)

    def blocks(self, fail_on: str) -> bool:
        return self.is_open and self.reaches(fail_on)

    def order(self) -> tuple[bool, bool, int, int, int]:
        """The open findings come first: those that were reproduced, and then the worst."""
        return not self.is_open, not self.is_reproduced, self.claim.rank, STATUSES.index(self.status), self.numbers[0]


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
