"""Bring issues in from outside: the next actions of a discussion's decision, and the forge's issues."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from itertools import islice

from ... import forge
from ...discussion.forms import decision_of
from ...errors import Refusal
from ...store import transcripts
from ...text import count, one_line
from .. import issues
from ..ledger import Change, Result, Transaction, caller_of, notices
from ..ledger.notices import notify
from ..ledger.place import Team
from ..lines import standing
from ..operations import Option, prepares, prints
from . import claims
from .actions import Action, split_actions

MAX_ACTIONS = 200
MAX_ISSUES = 10_000


@prepares("issue import", discussion=Option("discussion", "the six digits of a closed discussion", required=True))
def import_actions(team: Team, *, discussion: str) -> Change:
    """It is safe to repeat: an action that has its issue already is left as it is, even if that has ended."""
    caller_of(team).member()
    source, actions = issues.find_discussion(team, discussion), _actions(team, discussion)

    def change(ledger: Transaction) -> Result:
        ledger.caller.member()
        numbers, added = _imported_before(ledger, source), []
        for position, action in enumerate(() if numbers else actions, 1):
            # With the text's digest, because a removed discussion's ID can be given to a new one.
            key = f"{source['id']}/{position}/{hashlib.sha256(action.text.encode()).hexdigest()[:16]}"
            number = ledger.value("SELECT number FROM issues WHERE action = ?", key)
            if number is None:
                number = issues.next_local_number(ledger)
                ledger.insert(
                    "issues", number=number, title=action.title, body=action.text, discussion=source, action=key
                )
                ledger.log("issue_added", issue=number, discussion=source["id"])
                added.append(number)
            numbers.append(number)
        described = [issues.describe(ledger, issues.get(ledger, number)) for number in numbers]
        return {"discussion": source, "issues": described, "added": added, "warnings": _doubts(source)}

    return change


@prints(import_actions)
def _imported(result: Result) -> Iterator[str]:
    source, new, known = f"discussion #{result['discussion']['id']}", len(result["added"]), len(result["issues"])
    if not known:
        yield f"Nothing to import: {source} recommends no next action"
        return
    earlier = f"; {known - new} had been imported before" if known > new else ""
    yield f"Imported {count(new, 'issue')} from {source}{earlier}"
    yield from standing(result["discussion"])
    yield from map(issues.issue_line, result["issues"])


def _imported_before(ledger: Transaction, source: Result) -> list[int]:
    """Not by each action's key alone, since another version may have split the same decision in another way."""
    rows = ledger.rows("SELECT number, discussion FROM issues WHERE action LIKE ? ORDER BY 1", f"{source['id']}/%")
    recorded = {number: json.loads(discussion) for number, discussion in rows}
    return [n for n, then in recorded.items() if all(then[key] == source[key] for key in ("subject", "decision"))]


def _doubts(source: Result) -> list[str]:
    """A decision that no longer stands is still imported, since its actions may, but never silently."""
    name, outcome = f"discussion #{source['id']}", source["outcome"]
    if source["superseded_by"]:
        return [f"{name} is superseded by #{source['superseded_by']}, so check that these issues still stand"]
    if outcome:
        return [f"the outcome of {name} is recorded as {outcome['result']}, so check that these issues still stand"]
    return []


def _actions(team: Team, discussion: str) -> list[Action]:
    transcript = transcripts.load(transcripts.find(team.places, discussion))
    name, one_by_one = f"discussion #{transcript.header.id}", f"`team issue add --title T --discussion {discussion}`"
    if not transcript.header.closed:
        remedy = f"Import it after it closes, or record one issue now: {one_by_one}."
        raise Refusal("conflict", f"{name} is still open, so it has no decision", remedy)
    consensus = decision_of(transcript)
    if consensus is None:
        cause = f"{name} ended without a decision: it was cancelled, superseded or closed without the form"
        raise Refusal("invalid", cause, f"See `read --id {discussion}`, and record its work with {one_by_one}.")
    actions = list(islice(split_actions(consensus.next_actions), MAX_ACTIONS + 1))
    if len(actions) > MAX_ACTIONS:
        cause = f"{name} has more than {MAX_ACTIONS} next actions, which is the limit"
        raise Refusal("too-large", cause, f"Record those that you need with {one_by_one}.")
    return actions


@prepares("issue sync")
def sync(team: Team) -> Change:
    """It also ends the known issues that the forge has closed."""
    caller_of(team).member()
    found = forge.list_issues(team.checkout, team.env, MAX_ISSUES)

    def change(ledger: Transaction) -> Result:
        added, closed = [], []
        for item in sorted(found, key=lambda item: item["number"]):
            is_open = item.get("state") != "CLOSED"
            if is_open and issues.record(ledger, item["number"]):
                added.append(item["number"])
            _update(ledger, item, is_open)
            if not is_open and _close(ledger, item["number"]):
                closed.append(item["number"])
        ledger.log("issues_synced", added=added, closed=closed)
        return {"seen": len(found), "added": added, "closed": closed, "complete": len(found) < MAX_ISSUES}

    return change


@prints(sync)
def _synced(result: Result) -> Iterator[str]:
    seen = count(result["seen"], "issue") + ("" if result["complete"] else " (the newest only)")
    yield f"Synced {seen}: {len(result['added'])} added, {len(result['closed'])} closed"


def _update(ledger: Transaction, item: Result, is_open: bool) -> None:
    """An issue that was merged here stays so: the forge has yet to hear of it."""
    ledger.execute(
        """UPDATE issues SET title = ?, labels = ?, "group" = coalesce("group", ?),
        state = CASE WHEN ? AND state = 'closed' THEN 'open' ELSE state END WHERE number = ?""",
        one_line(item.get("title") or ""),
        json.dumps([one_line(label["name"]) for label in item.get("labels") or ()]),
        one_line((item.get("milestone") or {}).get("title", "")) or None,
        is_open,
        item["number"],
    )


def _close(ledger: Transaction, number: int) -> bool:
    """Ready work has arrived where it was going. Any other claim stays its owner's to release."""
    issue = ledger.row("SELECT * FROM issues WHERE number = ?", number)
    if issue and issue["outcome"] == "ready":
        claims.disown(ledger, issue, "closed")
    elif not ledger.execute("UPDATE issues SET state = 'closed' WHERE number = ? AND state = 'open'", number):
        return False
    else:
        notices.issue_ended(ledger, number, "closed")
    if issue and issue["owner"]:
        notify(ledger, issue["owner"], f"Issue {number} was closed on the forge.")
    return True
