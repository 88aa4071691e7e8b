"""Record the forge's issues."""

from __future__ import annotations

import json

from .. import forge
from ..text import one_line
from . import claims, issues, notices
from .delivery import notify
from .ledger import read
from .operations import prepares

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team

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
