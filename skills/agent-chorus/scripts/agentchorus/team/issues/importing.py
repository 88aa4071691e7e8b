"""Turn the next actions of a discussion's decision into issues."""

from __future__ import annotations

import hashlib
import json
from itertools import islice

from ... import forge
from ...discussion.forms import decision_of
from ...errors import Refusal
from ...store import catalog, transcripts
from ...text import one_line
from .. import issues, lanes
from ..ledger import notices, read
from ..ledger.notices import notify
from ..ledger.operations import prepares
from . import claims
from .actions import Action, split_actions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .. import results
    from ..ledger import Transaction
    from ..ledger.operations import Change
    from ..ledger.place import Team


MAX_ACTIONS = 200


@prepares("issue import")
def import_actions(team: Team, *, discussion: str) -> Change[results.Imported]:
    """One issue for each action. An action that has its issue already is left as it is, even if that has ended."""
    read(team, lambda ledger: ledger.caller.member())
    source, actions = issues.find_discussion(team, discussion), _actions(team, discussion)

    def change(ledger: Transaction) -> results.Imported:
        ledger.caller.member()
        numbers, added = [], []
        for position, action in enumerate(actions, 1):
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
        stopped = lanes.stopped(ledger)
        described = [issues.describe(ledger, issues.get(ledger, number), stopped) for number in numbers]
        return {"discussion": source, "issues": described, "added": added, "warnings": _doubts(source)}

    return change


def _doubts(source: results.Discussion) -> list[str]:
    """A decision that no longer stands is still imported, since its actions may, but never silently."""
    name, outcome = f"discussion #{source['id']}", source["outcome"]
    if source["superseded_by"]:
        return [f"{name} is superseded by #{source['superseded_by']}, so check that these issues still stand"]
    if outcome:
        return [f"the outcome of {name} is recorded as {outcome['result']}, so check that these issues still stand"]
    return []


def _actions(team: Team, discussion: str) -> list[Action]:
    transcript = transcripts.load(catalog.find(team.places, discussion))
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


MAX_ISSUES = 10_000


@prepares("issue sync")
def sync(team: Team) -> Change[results.Synced]:
    """Record the forge's open issues, and end the known ones that it has closed."""
    read(team, lambda ledger: ledger.caller.member())
    found = forge.list_issues(team.checkout, team.env, MAX_ISSUES)

    def change(ledger: Transaction) -> results.Synced:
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


def _update(ledger: Transaction, item: dict[str, Any], is_open: bool) -> None:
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
