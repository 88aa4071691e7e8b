"""What is kept of a branch's reviews: the last complete one, the findings last shown, and the operator's rulings.

`reviews/KEY/history.json` in the store is a stored format. Beside it are the Git objects of the work that the last
complete review saw, which may never have been committed, so that the next review can show what has changed since.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..errors import Refusal
from ..store import locks
from ..store.files import list_folder, read_bytes, remove_tree, replace_file, write_refusal
from ..store.places import slug
from ..value import Value
from .findings import SEVERITIES, STATUSES, Check, Claim, Finding, Reviewer, in_order

_VERSION = 1


class Reviewed(Value):
    """A review as a later one needs it."""

    id: str
    base: str
    tree: str
    work: str  # a digest of what was reviewed
    setup: str  # a digest of the seats, the focus and the material
    finished: int  # the fewest seats that finished on any part of the work
    findings: tuple[Finding, ...]
    next_number: int
    omitted: tuple[str, ...]
    absent: tuple[dict[str, str], ...]
    end: str  # where the tree came from: `Range.end`

    def with_findings(self, others: Iterable[Finding]) -> Reviewed:
        """Add another review's findings under new IDs, but for those that are open here already."""
        known = {(finding.claim.place, finding.claim.title) for finding in self.findings if finding.is_open}
        new = [finding for finding in others if (finding.claim.place, finding.claim.title) not in known]
        added = (finding.replace(number=number) for number, finding in enumerate(new, self.next_number))
        return self.replace(findings=(*self.findings, *added), next_number=self.next_number + len(new))


class History(Value):
    complete: Reviewed | None = None  # the next review looks at what has changed since this one
    latest: Reviewed | None = None  # complete or not; the next review starts with its findings
    rulings: tuple[Finding, ...] = ()  # the dismissed findings

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.latest.findings if self.latest else ()

    def ruled(self, findings: Iterable[Finding]) -> list[Finding]:
        """These findings, with the rulings in place of those that they dismiss, and every other ruling too."""
        merged = {_identity(finding): finding for finding in findings}
        for ruling in self.rulings:
            shown, numbers = merged.get(_identity(ruling), ruling), [finding.number for finding in merged.values()]
            if shown is ruling and ruling.number in numbers:  # two reviews that were not linked both used this ID
                shown = ruling.replace(number=max(numbers) + 1)
            merged[_identity(ruling)] = shown.replace(status="dismissed", reason=ruling.reason)
        return in_order(merged.values())


class HistoryFile:
    def __init__(self, store: str, git_folder: str, branch: str, documents: Iterable[str]) -> None:
        """A document that is reviewed by itself has a history of its own."""
        self.folder = f"{store}/reviews/{slug(branch)}--{digest(git_folder, branch, sorted(documents))[:12]}"
        self.branch, self._store, self._path = branch, store, f"{self.folder}/history.json"

    def objects_of(self, review_id: str) -> str:
        return f"{self.folder}/objects-{review_id}"

    def load(self) -> History:
        try:
            fields = json.loads(read_bytes(self._path))
            if fields["version"] != _VERSION:
                raise ValueError(f"its version is {fields['version']}")
            complete, latest = (fields[name] and _reviewed(fields[name]) for name in ("complete", "latest"))
            return History(complete, latest, tuple(map(_finding, fields["rulings"])))
        except (FileNotFoundError, NotADirectoryError):
            return History()
        except (ValueError, LookupError, TypeError) as error:
            remedy = "Remove that file to start over. This branch's dismissals are lost with it."
            raise Refusal("damaged", f"the review history {self._path} cannot be read: {error}", remedy) from None

    def record(self, review: Reviewed, objects: str | None, before: History, *, fresh: bool) -> None:
        """`objects` is the snapshot's folder of them, for a complete review; None for any other.

        `before` is the history when the review began. What another review has found since then is kept.
        """
        seen = set(map(_identity, before.findings))

        def change(history: History) -> History:
            if objects:
                shutil.copytree(objects, self.objects_of(review.id), dirs_exist_ok=True)
            shown = history.ruled(history.findings)
            meanwhile = [finding for finding in shown if finding.is_open and _identity(finding) not in seen]
            complete = review if objects else None if fresh else history.complete
            return history.replace(latest=review.with_findings(meanwhile), complete=complete)

        self._update(change)

    def dismiss(self, finding_ids: Sequence[str], reason: str) -> list[Finding]:
        last = self.load()
        shown = {finding.id: finding for finding in last.ruled(last.findings)}
        if unknown := [finding_id for finding_id in finding_ids if finding_id not in shown]:
            remedy = f"It has {', '.join(shown)}." if shown else "For a document's review, give the same --file."
            raise Refusal("not-found", f"the last review of this branch has no finding {unknown[0]}", remedy)
        dismissed = [shown[finding_id].replace(status="dismissed", reason=reason) for finding_id in finding_ids]

        def change(history: History) -> History:
            rulings = {_identity(ruling): ruling for ruling in (*history.rulings, *dismissed)}
            return history.replace(rulings=tuple(rulings.values()))

        self._update(change)
        return dismissed

    def _update(self, change: Callable[[History], History]) -> None:
        busy = "another review is writing this branch's history"
        try:
            with locks.exclusive(f"{self.folder}/lock", timeout=60, busy=busy, remedy="Try again in a moment."):
                history = change(self.load())
                replace_file(self._path, [json.dumps(_history_data(history)).encode()], locked=True)
                kept = history.complete and os.path.basename(self.objects_of(history.complete.id))
                for name in list_folder(self.folder):
                    if name.startswith("objects-") and name != kept:
                        remove_tree(f"{self.folder}/{name}")
        except OSError as error:
            raise write_refusal(error, self._store) from None


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def finding_data(finding: Finding) -> dict[str, object]:
    """The stored form, which is also the one in JSON output."""
    checks = [
        {"seat": check.reviewer.seat, "name": check.reviewer.name, "verdict": check.verdict, "evidence": check.evidence}
        for check in finding.checks
    ]
    return {
        "id": finding.id,
        **_claim_data(finding.claim),
        "found_by": [reviewer.seat for reviewer in finding.found_by],
        "found_by_names": [reviewer.name for reviewer in finding.found_by],
        "status": finding.status,
        "checks": checks,
        "duplicates": [_claim_data(claim) for claim in finding.duplicates],
        "carried": finding.carried,
        "reason": finding.reason or None,
    }


def _claim_data(claim: Claim) -> dict[str, object]:
    return {name: getattr(claim, name) for name in ("severity", "path", "line", "title", "evidence", "located")}


def _history_data(history: History) -> dict[str, object]:
    def data(review: Reviewed) -> dict[str, object]:
        plain = ("id", "base", "tree", "work", "setup", "finished", "next_number", "omitted", "absent", "end")
        return {**{name: getattr(review, name) for name in plain}, "findings": list(map(finding_data, review.findings))}

    return {
        "version": _VERSION,
        "complete": history.complete and data(history.complete),
        "latest": history.latest and data(history.latest),
        "rulings": list(map(finding_data, history.rulings)),
    }


def _reviewed(fields: dict[str, Any]) -> Reviewed:
    names = {name: fields[name] for name in ("id", "base", "tree", "work", "setup")}
    if not all(map(str.isalnum, names.values())):  # they go into paths and onto git's command line
        raise ValueError("an ID or a digest is malformed")
    return Reviewed(
        **names,
        finished=int(fields["finished"]),
        findings=tuple(map(_finding, fields["findings"])),
        next_number=int(fields["next_number"]),
        omitted=tuple(fields["omitted"]),
        absent=tuple(fields["absent"]),
        end=fields["end"],
    )


def _finding(fields: dict[str, Any]) -> Finding:
    if fields["status"] not in STATUSES or fields["severity"] not in SEVERITIES:
        raise ValueError(f"the status or the severity of {fields['id']} is unknown")
    return Finding(
        int(fields["id"][1:]),
        _claim(fields),
        tuple(map(Reviewer, fields["found_by"], fields["found_by_names"])),
        fields["status"],
        tuple(Check(Reviewer(one["seat"], one["name"]), one["verdict"], one["evidence"]) for one in fields["checks"]),
        tuple(map(_claim, fields["duplicates"])),
        fields["carried"],
        fields["reason"] or "",
    )


def _claim(fields: dict[str, Any]) -> Claim:
    return Claim(*(fields[name] for name in ("severity", "path", "line", "title", "evidence", "located")))


def _identity(finding: Finding) -> tuple[int, str, str]:
    return finding.number, finding.claim.path, finding.claim.title
