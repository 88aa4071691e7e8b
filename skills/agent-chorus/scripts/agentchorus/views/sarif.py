"""A review's result as SARIF 2.1.0, which code-scanning services and editors read."""

from __future__ import annotations

from urllib.parse import quote

from .. import __version__
from ..review.findings import SEVERITIES, Finding
from ..review.history import digest, finding_data
from ..review.review import Review
from .review import explanation, gaps

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"blocker": "error", "major": "error", "minor": "warning"}


def review_sarif(review: Review) -> dict[str, object]:
    rules = [{"id": severity, "shortDescription": {"text": f"A {severity} finding"}} for severity in SEVERITIES]
    notes = [_message(f"{key}: {line}") for key, line in gaps(review, is_public=True)]
    invocation = {
        "executionSuccessful": review.id is None or (review.finished >= review.terms.quorum and not review.cut_short),
        "exitCodeDescription": explanation(review),
        "toolExecutionNotifications": [{"level": "warning", "message": note} for note in notes],
    }
    run = {
        "tool": {"driver": {"name": "AgentChorus", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": [_result(finding) for finding in review.findings],
        "properties": {"id": review.id, "verdict": review.verdict, "base": review.base, "head": review.head},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> dict[str, object]:
    claim = finding.claim
    words = f"{finding.id} ({finding.status}): {claim.title}\n\n{claim.evidence}".strip()
    result: dict[str, object] = {
        "ruleId": claim.severity,
        # Some readers ignore `suppressions`, and must not raise an alert for a finding that is no longer open.
        "level": _LEVELS[claim.severity] if finding.is_open else "none",
        "message": _message(words),
        "partialFingerprints": {"finding/v1": digest(claim.path, claim.title)},
        "properties": finding_data(finding),
    }
    if claim.path:
        region = {"region": {"startLine": claim.line}} if claim.line else {}
        result["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": quote(claim.path)}, **region}}]
    if not finding.is_open:
        result["suppressions"] = [{"kind": "external", "justification": finding.reason or finding.status}]
    return result


def _message(text: str) -> dict[str, str]:
    """In a SARIF message `{0}` is a placeholder, and `[text](target)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}
