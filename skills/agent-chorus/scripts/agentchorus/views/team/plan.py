"""Advice, and the decision log."""

from __future__ import annotations

from ...text import one_line
from . import inline, numbers, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team.ledger import Result


_MOST_MATCHES = 10
_DEEPEST_INDENT = 12


def matched(result: Result) -> Iterator[str]:
    issues, reservations = result["issues"], result["reservations"]
    for issue in issues[:_MOST_MATCHES]:
        yield f"{_issue(issue)}; shares {', '.join(issue['words'])}"
    for held in reservations[:_MOST_MATCHES]:
        yield f"RESERVED: {held['owner']} holds {held['key']}; shares {', '.join(held['words'])}"
    if more := len(issues[_MOST_MATCHES:]) + len(reservations[_MOST_MATCHES:]):
        yield f"({more} more; --json has them all)"
    if not issues and not reservations:
        yield "No open issue or reservation shares a subject word with that."


def ranked(result: Result) -> Iterator[str]:
    for issue in result["issues"]:
        reasons = "; ".join(issue["reasons"]) or "nothing stands in its way"
        yield f"#{issue['number']} {inline(issue['title'])}: {reasons}"
    if result["left_out"]:
        yield f"({result['left_out']} more; --limit N shows them)"
    if not result["issues"]:
        yield "No issue is both unclaimed and unblocked. See `team plan show`."


def tree(result: Result) -> Iterator[str]:
    for issue in result["issues"]:
        unclear = len(issue["after"]) > 1 or issue["depth"] > _DEEPEST_INDENT
        after = f"; after {numbers(issue['after'])}" * unclear
        yield f"{'  ' * min(issue['depth'], _DEEPEST_INDENT)}{_issue(issue)}{after}"
    if not result["issues"]:
        yield "No open issues. `team issue add` records one."


def decisions(result: Result) -> Iterator[str]:
    if result["left_out"]:
        yield f"({result['left_out']} older; narrow the search, or raise --limit)"
    for entry in result["decisions"]:
        about = f"by {entry['author']}" if entry["source"] == "mail" else f"on {inline(entry['subject'])}"
        yield f"DECIDED: {entry['source']} {entry['id']}, {one_line(entry['ts'][:10])}, {about}"
        yield from quoted(entry, "body", "decision list")
    if not result["decisions"]:
        yield "No decisions found."


def _issue(issue: Result) -> str:
    return f"#{issue['number']} {inline(issue['title'])}: {issue['owner'] or 'unclaimed'}"
