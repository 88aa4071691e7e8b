"""What a user does with findings between reviews: look one up, dismiss it, or undo that."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from ..errors import Refusal
from ..project import RULES_FILE
from ..relay import Context
from ..relay.local import LocalRelay
from ..store.files import read_bytes, read_json, replace_file, save_output
from ..text import decode, one_line
from .findings import Claim, Dismissed, Finding, Reported, Work
from .history import History, Lineage
from .report import code
from .result import Review, stored_form, stored_review
from .span import Span
from .status import Panel, findings_on


class _AsReported:
    """A tree on which nothing has moved."""

    def __init__(self, work: Work) -> None:
        self._work = work

    def blob(self, path: str) -> str:
        return self._work.files.get(path, ("", ""))[1]

    def follow(self, claim: Claim) -> Claim:
        return claim


class Rulings:
    """The findings as the last review of some work left them."""

    def __init__(self, context: Context, span: Span, documents: Sequence[str] = ()) -> None:
        self._context, self._history, lineage = context, History(context.places), Lineage(span)
        here = Work(
            "", "", "", span.base, span.head, span.branch, lineage.born, tuple(sorted(documents)), folder=span.top
        )
        self._history.migrate(here)
        self._line = lineage.line(here, self._history.works, whole=True)
        self.amended: Review | None = None  # the last review of this work whose result a ruling has changed
        self._last = next(reversed(self._line.values()), here)

    def find(self, finding_id: str) -> Finding:
        """An ID is the repository's, but one of another branch is more likely a slip than meant."""
        found = re.fullmatch(r"[Ff]?(\d{1,9})", finding_id.strip())
        number = int(found[1]) if found else 0
        findings = findings_on(self._last, _AsReported(self._last), self._history.facts, self._line, Panel((), 1))
        if finding := next((it for it in findings if number in it.numbers), None):
            return finding
        listed = ", ".join(finding.id for finding in findings if finding.is_listed)
        remedy = f"It has {listed}." if listed else "For a document's review, give the same --file."
        for fact in self._history.facts:
            if isinstance(fact, Reported) and number in fact.numbers and fact.review not in self._line:
                work = self._history.works[fact.review]
                flag = f"--file {work.documents[0]}" if work.documents else f"--head {work.head[:12]}"
                remedy = one_line(f"Review #{fact.review} of {work.branch} found it. If you mean that one, add {flag}.")
        raise Refusal("not-found", f"the reviews of this work have no finding {one_line(finding_id)}", remedy)

    def dismiss(self, finding_ids: Sequence[str], reason: str, by: str = "") -> list[Finding]:
        """With no `reason`, this undoes their dismissals."""
        findings = list(map(self.find, finding_ids))
        if not reason and (standing := [finding.id for finding in findings if not finding.dismissal]):
            raise Refusal("invalid", f"{standing[0]} is not dismissed", "Nothing was changed.")
        rulings = [Dismissed(finding.numbers, reason, by) for finding in findings]
        self._history.append(*rulings)
        numbers = {number for ruling in rulings for number in ruling.numbers}
        reports = [it for it in self._history.facts if isinstance(it, Reported) and it.numbers[0] in numbers]
        works = list(self._history.works)
        for review in works[works.index(reports[0].review) :]:
            with suppress(Refusal, OSError):  # it has been removed, and the history is what later reviews read
                amended = _amend_stored(LocalRelay.find(self._context, review).runtime, rulings)
                if amended and review in self._line:
                    self.amended = amended
        return [it.replace(dismissal=ruling if reason else None) for it, ruling in zip(findings, rulings)]


def add_to_rules(top: str, findings: Sequence[Finding], reason: str) -> str:
    """Append the rulings to the work tree's `REVIEW.md`, and give its path. A seat's words go in as code."""
    path = os.path.join(top, RULES_FILE)
    if os.path.islink(path):
        raise Refusal("invalid", f"{path} is a symbolic link", "Put a plain file in its place.")
    text = decode(read_bytes(path), path) if os.path.exists(path) else ""
    line_end = "\r\n" if "\r\n" in text else "\n"
    for finding in findings:
        title, place = (code(words) for words in (finding.claim.title, finding.claim.path or "no file"))
        ruling = f"- A finding titled {title}, in {place}, is dismissed. Do not report it again: {one_line(reason)}"
        if ruling not in text:
            text += ("" if not text or text.endswith("\n") else line_end) + ruling + line_end
    save_output(path, text)
    return path


def _amend_stored(runtime: str, rulings: Sequence[Dismissed]) -> Review | None:
    """So that a list of runs has each one's verdict as it stands now, without reading the history."""
    if not (review := stored_review(runtime)):
        return None
    findings = list(review.findings)
    for ruling in rulings:
        for index, finding in enumerate(findings):
            if set(finding.numbers) & set(ruling.numbers):
                findings[index] = finding.replace(dismissal=ruling if ruling.reason else None)
    if tuple(findings) == review.findings:
        return None
    review = review.replace(findings=tuple(sorted(findings, key=Finding.order)))
    fields = {**read_json(f"{runtime}/run.json"), "report": stored_form(review)}
    if fields.get("result"):
        fields["result"] = review.verdict
    replace_file(f"{runtime}/run.json", [json.dumps(fields).encode()], durable=False)
    return review
