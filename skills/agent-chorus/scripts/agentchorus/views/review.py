"""A review's result for a terminal or a pipe, as JSON, and as SARIF 2.1.0. A seat's words stay text in each."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import quote

from .. import __version__
from ..review.findings import SEVERITIES, Claim, Finding, digest
from ..review.report import gaps, heading, remarks, status_words, testimony, warnings
from ..review.result import Review
from ..text import one_line
from .screen import Screen

_SEVERITY_COLOURS = {"blocker": "31", "major": "33", "minor": "36"}
_VERDICT_COLOURS = {"block": "31", "incomplete": "33", "pass": "32"}
_SIDE_COLOURS = {"for": "31", "against": "32", "neutral": "39"}
_BOLD, _DIM = "1", "2"
_SARIF_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_SARIF_LEVELS = {"blocker": "error", "major": "error", "minor": "warning"}


def review_lines(review: Review, screen: Screen) -> Iterator[str]:
    """Every line begins with our own words or with an indent, so that a seat's cannot pass for the verdict."""
    yield screen.styled(heading(review), _BOLD)
    for finding in review.findings:
        yield ""
        yield from finding_lines(finding, review, screen)
    for label, words in remarks(review):
        yield ""
        yield from _said(label, words, "neutral", screen)
    yield ""
    yield from (f"{key}: {line}" for key, line in gaps(review, is_public=False))
    yield screen.styled(f"VERDICT: {review.verdict}", _BOLD, _VERDICT_COLOURS[review.verdict])
    yield review.explanation()


def finding_lines(finding: Finding, review: Review, screen: Screen) -> Iterator[str]:
    claim = finding.claim
    colour = _SEVERITY_COLOURS[claim.severity] if finding.is_open else _DIM
    head = screen.styled(f"{finding.id if review.is_judged else '-'} {claim.severity}", _BOLD, colour)
    miss = " (not located)" if review.is_judged and not claim.located else ""
    yield f"{head} {screen.styled(status_words(finding), colour)} {claim.place}{miss}"
    yield from (screen.styled(row, _BOLD if finding.is_open else _DIM) for row in screen.indented(claim.title))
    for label, words, side in testimony(finding, review):
        yield from _said(label, words, side, screen)
    if finding.is_open and finding.proof and finding.proof.fails:
        yield screen.styled(f"  `agent-chorus review --proof {finding.id}` prints the script", _DIM)


def review_data(review: Review) -> dict[str, object]:
    return {
        "id": review.id,
        "verdict": review.verdict,
        "base": review.base,
        "head": review.head,
        "digest": review.digest,
        "previous": review.previous,
        "unchanged": review.unchanged,
        "parts": review.parts,
        "coverage": {name: list(paths) for name, paths in vars(review.coverage).items()},
        "omitted": list(review.coverage.unseen),
        "warnings": [*review.why_unseen.values(), *warnings(review)],
        "remarks": [{"name": label, "text": words} for label, words in review.remarks],
        "absent": list(review.absent),
        "findings": [finding_data(finding, review.id) for finding in review.findings],
    }


def finding_data(finding: Finding, review_id: str | None = None) -> dict[str, object]:
    proof, dismissal = finding.proof, finding.dismissal
    checks = [
        {"seat": check.reviewer.seat, "name": check.reviewer.name, "verdict": check.verdict, "evidence": check.evidence}
        for check in finding.checks
    ]
    return {
        "id": finding.id if finding.numbers[0] else None,
        **_claim_data(finding.claim),
        "found_by": [reviewer.seat for reviewer in finding.found_by],
        "found_by_names": [reviewer.name for reviewer in finding.found_by],
        "status": finding.status,
        "proof": proof and {"script": proof.script, "output": proof.output, "result": proof.result},
        "checks": checks,
        "duplicates": [_claim_data(claim) for claim in finding.duplicates],
        "carried": review_id is not None and finding.origin != review_id,
        "reason": dismissal and dismissal.reason,
        "dismissed_by": dismissal and (dismissal.by or "operator"),
    }


def review_sarif(review: Review) -> dict[str, object]:
    """Only the open findings: GitHub raises an alert for every result, and closes it once that is absent."""
    rules = [{"id": severity, "shortDescription": {"text": f"A {severity} finding"}} for severity in SEVERITIES]
    notes = [_sarif_message(f"{key}: {line}") for key, line in gaps(review, is_public=True)]
    invocation = {
        "executionSuccessful": review.is_complete and not review.coverage.unseen and not review.stop,
        "exitCodeDescription": review.explanation(),
        "toolExecutionNotifications": [{"level": "warning", "message": note} for note in notes],
    }
    run = {
        "tool": {"driver": {"name": "AgentChorus", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [_sarif_result(finding, review) for finding in review.findings if finding.is_open],
        "properties": {"id": review.id, "verdict": review.verdict, "base": review.base, "head": review.head},
    }
    return {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _said(label: str, words: str, side: str, screen: Screen) -> Iterator[str]:
    yield from (screen.styled(row, _DIM) for row in screen.indented(one_line(label)))
    yield from screen.quoted(words.strip("\n"), _SIDE_COLOURS[side], indent="  ")


def _claim_data(claim: Claim) -> dict[str, object]:
    return {name: getattr(claim, name) for name in ("severity", "path", "line", "title", "evidence", "located")}


def _sarif_result(finding: Finding, review: Review) -> dict[str, object]:
    """GitHub rejects the whole file if one result lacks a file or a line."""
    claim, coverage = finding.claim, review.coverage
    path, line = claim.path, (claim.line if claim.located else None) or 1
    words = f"{finding.id} ({status_words(finding)}): {claim.title}\n\n{claim.evidence}".strip()
    if not (claim.located or claim.blob):
        path = next(iter((*coverage.shown, *coverage.unseen, *coverage.excluded, *coverage.binary)), ".")
        words += f"\n\nIt was reported at {claim.place}, which was not located."
    place = {"artifactLocation": {"uri": quote(path)}, "region": {"startLine": line}}
    return {
        "ruleId": claim.severity,
        "level": _SARIF_LEVELS[claim.severity],
        "message": _sarif_message(words),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"finding/v1": digest(claim.path, claim.title)},
        "properties": finding_data(finding, review.id),
    }


def _sarif_message(text: str) -> dict[str, str]:
    """In a SARIF message `{0}` is a placeholder, and `[text](target)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
