"""The record of issues: adding to it, and reading it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from ...errors import Refusal
from ...text import clean, clean_line
from ...timestamps import format_time
from .. import lanes
from ..ledger import read
from ..ledger.notices import excerpt, size
from ..ledger.operations import consult, prepares, reads
from ..reservations.keys import parse_keys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from .. import results
    from ..ledger import Transaction
    from ..ledger.operations import Change
    from ..ledger.place import Team


# Above every number that a forge can have: see `is_local`.
_LOCAL_NUMBERS = range(9_000_000_001, 10_000_000_000)


@prepares("issue add")
def add(
    team: Team,
    *,
    title: str | None = None,
    number: int | None = None,
    body: str | None = None,
    discussion: str | None = None,
    labels: Sequence[str] = (),
    after: Sequence[int] = (),
    paths: Sequence[str] = (),
    provider: str | None = None,
    group: str | None = None,
) -> Change[results.IssueAdded]:
    """Record an issue. For a known one, replace what is given, keep the rest, and open it if it had ended."""
    read(team, lambda ledger: ledger.caller.member())
    lanes.check_provider(provider)
    given = {
        "title": None if title is None else clean_line(title, "--title"),
        "state": "open",
        "body": None if body is None else clean(body, "--body"),
        "discussion": discussion and json.dumps(find_discussion(team, discussion)),
        "labels": labels and json.dumps([clean_line(label, "--label", 100) for label in labels]),
        "after": after and json.dumps(sorted(set(after))),
        "paths": paths and json.dumps(parse_keys(team, paths)),
        "provider": provider,
        "group": group and clean_line(group, "--group", 100),
    }

    def change(ledger: Transaction) -> results.IssueAdded:
        ledger.caller.member()
        for earlier in after:
            record(ledger, earlier)
        chosen = next_local_number(ledger) if number is None else number
        _refuse_circle(ledger, chosen, after)
        is_new, before = record(ledger, chosen), get(ledger, chosen)
        if is_new and title is None:
            raise Refusal("usage", "a new issue needs --title", "Add it, or give the number of a recorded issue.")
        _refuse_rewriting_a_peers(ledger, before, given)
        for column, value in given.items():
            if value:
                ledger.execute(f'UPDATE issues SET "{column}" = ? WHERE number = ?', value, chosen)
        ledger.log("issue_added" if is_new else "issue_updated", issue=chosen)
        described = describe(ledger, get(ledger, chosen), lanes.stopped(ledger))
        return {"new": is_new, "reopened": before["state"] != "open", **described}

    return change


@reads
def listing(ledger: Transaction, *, include_ended: bool = False) -> results.IssueList:
    stopped = lanes.stopped(ledger)
    rows = ledger.rows("SELECT * FROM issues WHERE ? OR state = 'open' OR owner IS NOT NULL", include_ended)
    return {"issues": [describe(ledger, row, stopped) for row in rows]}


def show(team: Team, *, number: int, full: bool = False) -> results.IssueShown:
    """One issue, with all that its last hand-off recorded, and its discussion as that stands now."""

    def look(ledger: Transaction) -> results.IssueShown:
        issue = get(ledger, number)
        handoff = issue["handoff"] and describe_offer(ledger, issue["handoff"], full)
        return {**_facts(ledger, issue, lanes.stopped(ledger), full), "handoff": handoff, "warnings": []}

    shown = consult(team, look)
    if recorded := shown["discussion"]:
        try:
            shown["discussion"] = find_discussion(team, recorded["id"])
        except Refusal as refusal:
            shown["warnings"].append(f"discussion #{recorded['id']} is shown as it was recorded: {refusal.cause}")
    return shown


def find_discussion(team: Team, discussion_id: str) -> results.Discussion:
    from ..mail import decisions  # which loads the transcript's parser, and few commands need that

    return decisions.find_discussion(team, discussion_id)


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
        "verdicts": _verdicts(ledger, row["id"]),
    }


def _verdicts(ledger: Transaction, report: int) -> dict[str, str]:
    return dict(map(tuple, ledger.rows("SELECT reviewer, verdict FROM reviews WHERE report = ?", report)))


def is_local(number: int) -> bool:
    """Whether the number is too large to be a forge's, whose API numbers issues with signed 32-bit integers."""
    return number >= 2**31


def next_local_number(ledger: Transaction) -> int:
    first, end = _LOCAL_NUMBERS.start, _LOCAL_NUMBERS.stop
    highest: int | None = ledger.value("SELECT max(number) FROM issues WHERE number >= ? AND number < ?", first, end)
    number = first if highest is None else highest + 1
    while ledger.value("SELECT 1 FROM issues WHERE number = ?", number):  # only if someone typed the range's last
        number += 1
    return number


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
    context.setdefault("reservations_staying", [])  # which format 1 did not record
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


def describe(ledger: Transaction, issue: Row, stopped: set[str]) -> results.Issue:
    return {**_facts(ledger, issue, stopped, False), "handoff": issue["handoff"] and parties(ledger, issue["handoff"])}


def _facts(ledger: Transaction, issue: Row, stopped: set[str], full: bool) -> results.IssueFacts:
    return {
        **headline(issue),
        "state": issue["state"],
        "taken_from": issue["taken_from"],
        "provider": issue["provider"],
        "group": issue["group"],
        "orphaned": issue["owner"] in stopped,
        "reported": issue["outcome"],
        "report": latest_report(ledger, issue["number"]),
        "labels": json.loads(issue["labels"]),
        "after": json.loads(issue["after"]),
        "paths": list(json.loads(issue["paths"])),
        "body": issue["body"] and excerpt(issue["body"], full),
        "body_bytes": size(issue["body"]),
        "discussion": issue["discussion"] and json.loads(issue["discussion"]),
        "offer": issue["offer"] and describe_offer(ledger, issue["offer"], full),
    }


def _refuse_rewriting_a_peers(ledger: Transaction, issue: Row, given: Mapping[str, object]) -> None:
    """Lanes may pick their own numbers, so this is more likely a clash than a correction."""
    if issue["owner"] in (None, ledger.caller.name) or ledger.caller.is_operator:
        return
    for column in ("title", "body"):
        if issue[column] and given[column] not in (None, issue[column]):
            cause = f"issue {issue['number']} has another {column}, and is owned by {issue['owner']}"
            raise Refusal("conflict", cause, "For a new issue, leave out the number.", owner=issue["owner"])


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
