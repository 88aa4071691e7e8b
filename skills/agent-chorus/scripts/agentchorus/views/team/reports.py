"""Reports and reviews, each labelled as the claim that it is."""

from __future__ import annotations

from . import inline, numbers, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results


def reported(result: results.Report) -> Iterator[str]:
    about = numbers(result["issues"]) or "its work"
    backlog = f", with a backlog of {result['backlog']}" * bool(result["backlog"])
    yield f"REPORT {result['id']}: {result['lane']} claims that {about} is {result['state']}{backlog}"


def reviewed(result: results.Reviewed) -> Iterator[str]:
    yield f"REVIEW: {result['reviewer']} claims {result['verdict']} for {result['lane']}'s report {result['id']}"


def shown(result: results.Report) -> Iterator[str]:
    command = f"report show {result['id']}"
    yield from reported(result)
    yield from quoted(result["summary"], result["summary_bytes"], command)
    yield f"AS OF: {result['ts']}" + (f", commit {result['head'][:12]}" if result["head"] else "")
    yield from (f"REMAINING: {inline(item)}" for item in result["remaining"])
    if result["evidence"]:
        yield "EVIDENCE:"
        yield from quoted(result["evidence"], result["evidence_bytes"], command)
    for review in result["reviews"]:
        yield f"REVIEW: {review['reviewer']} claims {review['verdict']}"
        yield from quoted(review["evidence"], review["evidence_bytes"], command)
