"""The record of issues: adding to it, and reading it."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..errors import Refusal
from ..text import clean_line
from ..timestamps import format_time
from . import lanes
from .delivery import excerpt, size
from .keys import parse_keys
from .operations import reads, writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction


@writes("issue add")
def add(
    ledger: Transaction,
    *,
    number: int,
    title: str,
    labels: Sequence[str] = (),
    after: Sequence[int] = (),
    paths: Sequence[str] = (),
    provider: str | None = None,
    group: str | None = None,
) -> results.IssueAdded:
    """Record an issue. For a known one, replace what is given, keep the rest, and open it if it had ended."""
    ledger.caller.member()
    lanes.check_provider(provider)
    _refuse_circle(ledger, number, after)
    is_new, title = record(ledger, number), clean_line(title, "--title")
    before = get(ledger, number)
    _refuse_renaming_a_peers(ledger, before, title)
    for earlier in after:
        record(ledger, earlier)
    given = {
        "title": title,
        "state": "open",
        "labels": labels and json.dumps([clean_line(label, "--label", 100) for label in labels]),
        "after": after and json.dumps(sorted(set(after))),
        "paths": paths and json.dumps(parse_keys(ledger.team, paths)),
        "provider": provider,
        "group": group and clean_line(group, "--group", 100),
    }
    for column, value in given.items():
        if value:
            ledger.execute(f'UPDATE issues SET "{column}" = ? WHERE number = ?', value, number)
    ledger.log("issue_added" if is_new else "issue_updated", issue=number)
    return {
        "new": is_new,
        "reopened": before["state"] != "open",
        **_describe(ledger, get(ledger, number), lanes.stopped(ledger)),
    }


@reads
def listing(ledger: Transaction, *, include_ended: bool = False) -> results.IssueList:
    stopped = lanes.stopped(ledger)
    rows = ledger.rows("SELECT * FROM issues WHERE ? OR state = 'open' OR owner IS NOT NULL", include_ended)
    return {"issues": [_describe(ledger, row, stopped) for row in rows]}


@reads
def show(ledger: Transaction, *, number: int, full: bool = False) -> results.IssueShown:
    """One issue, with all that its current offer and its last hand-off recorded."""
    issue = get(ledger, number)
    return {
        **_facts(issue, lanes.stopped(ledger)),
        "offer": issue["offer"] and describe_offer(ledger, issue["offer"], full),
        "handoff": issue["handoff"] and describe_offer(ledger, issue["handoff"], full),
        "report": latest_report(ledger, number),
    }


def latest_report(ledger: Transaction, number: int) -> results.IssueReport | None:
    """Who last said how far the issue has come, where that work is, and what reviewers made of it."""
    row = ledger.row(
        """SELECT id, lane, state, head, branch FROM reports JOIN lanes ON name = lane
        WHERE id = (SELECT max(report) FROM issue_reports WHERE issue = ?)""",
        number,
    )
    if row is None:
        return None
    return {
        "id": row["id"],
        "lane": row["lane"],
        "state": row["state"],
        "branch": row["branch"],
        "head": row["head"],
        "verdicts": verdicts(ledger, row["id"]),
    }


def verdicts(ledger: Transaction, report: int) -> dict[str, str]:
    return dict(map(tuple, ledger.rows("SELECT reviewer, verdict FROM reviews WHERE report = ?", report)))


def is_local(number: int) -> bool:
    """Whether the number is too large to be a forge's, whose API numbers issues with signed 32-bit integers."""
    return number >= 2**31


def record(ledger: Transaction, number: int) -> bool:
    """Make sure that the number is known, and say whether it is new."""
    if not 0 < number < 10**15:
        raise Refusal("invalid", f"{number} is not an issue's number", "Give a whole number, 1 or more.")
    return bool(ledger.execute("INSERT OR IGNORE INTO issues (number) VALUES (?)", number))


def get(ledger: Transaction, number: int) -> Row:
    issue = ledger.row("SELECT * FROM issues WHERE number = ?", number)
    if issue is None:
        raise Refusal(
            "not-found", f"issue {number} is not recorded", f"See `team issue list`, or `team issue claim {number}`."
        )
    return issue


def owned(ledger: Transaction, number: int) -> Row:
    """An issue that the caller owns."""
    issue = get(ledger, number)
    if (owner := issue["owner"]) is None:
        raise Refusal("forbidden", f"nobody owns issue {number}", f"Claim it first: `team issue claim {number}`.")
    if owner != ledger.caller.name:
        raise Refusal(
            "forbidden", f"issue {number} is owned by {owner}", f"Ask: `team mail send {owner} TEXT`.", owner=owner
        )
    return issue


def describe_offer(ledger: Transaction, offer_id: str, full: bool = False) -> results.Offer:
    [offer] = ledger.rows("SELECT * FROM offers WHERE id = ?", offer_id)
    context: results.OfferContext = json.loads(offer["context"])
    return {
        **parties(ledger, offer_id),
        "issue": offer["issue"],
        "ts": format_time(offer["at"]),
        "summary": excerpt(offer["summary"], full),
        "summary_bytes": size(offer["summary"]),
        **context,
    }


def parties(ledger: Transaction, offer_id: str) -> results.Parties:
    [(sender, recipient)] = ledger.rows("SELECT sender, recipient FROM offers WHERE id = ?", offer_id)
    return {"offer_id": offer_id, "from": sender, "to": recipient}


def headline(issue: Row) -> results.Headline:
    return {"number": issue["number"], "title": issue["title"], "owner": issue["owner"]}


def _describe(ledger: Transaction, issue: Row, stopped: set[str]) -> results.Issue:
    return {
        **_facts(issue, stopped),
        "offer": issue["offer"] and parties(ledger, issue["offer"]),
        "handoff": issue["handoff"] and parties(ledger, issue["handoff"]),
    }


def _facts(issue: Row, stopped: set[str]) -> results.IssueFacts:
    return {
        **headline(issue),
        "state": issue["state"],
        "taken_from": issue["taken_from"],
        "provider": issue["provider"],
        "group": issue["group"],
        "orphaned": issue["owner"] in stopped,
        "reported": issue["outcome"],
        "labels": json.loads(issue["labels"]),
        "after": json.loads(issue["after"]),
        "paths": list(json.loads(issue["paths"])),
    }


def _refuse_renaming_a_peers(ledger: Transaction, issue: Row, title: str) -> None:
    """Lanes pick their own numbers, so this is more likely a clash than a correction."""
    is_a_peers = issue["owner"] not in (None, ledger.caller.name) and not ledger.caller.is_operator
    if is_a_peers and issue["title"] not in ("", title):
        free = ledger.value("SELECT max(number) + 1 FROM issues")
        cause = f"issue {issue['number']} has another title, and is owned by {issue['owner']}"
        raise Refusal("conflict", cause, f"For a new issue, take a free number, such as {free}.", owner=issue["owner"])


def _refuse_circle(ledger: Transaction, number: int, after: Sequence[int]) -> None:
    seen = set()
    frontier = [(earlier, earlier) for earlier in after]
    while frontier:
        first, reached = frontier.pop()
        if reached == number:
            cause = f"issue {number} would come after itself" + (f", by way of {first}" if first != number else "")
            raise Refusal("invalid", cause, f"Leave out --after {first}. `team plan show` has the order.")
        if reached not in seen:
            seen.add(reached)
            further = json.loads(ledger.value("SELECT after FROM issues WHERE number = ?", reached) or "[]")
            frontier += [(first, earlier) for earlier in further]
