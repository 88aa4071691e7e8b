"""The forge, through `gh`. Only `issue sync` and `participant pr` come here."""

from __future__ import annotations

import json
import os
import shutil
import subprocess

from ..errors import Refusal
from ..text import one_line
from . import claims, issues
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
_TIMEOUT_SECONDS = 600


def require_gh() -> None:
    if not shutil.which("gh"):
        remedy = "Install the GitHub CLI and run `gh auth login`. `issue add` and `participant merge` work without it."
        raise Refusal("unreachable", "gh is not on PATH", remedy)


def gh(team: Team, *arguments: str, stdin: str = "") -> str:
    require_gh()
    env = {**os.environ, "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1", "CLICOLOR_FORCE": "0", "GH_FORCE_TTY": ""}
    try:
        done = subprocess.run(
            ["gh", *arguments],
            cwd=team.checkout,
            env=env,
            input=stdin.encode(),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise _failed(arguments, f"no answer in {_TIMEOUT_SECONDS} seconds") from None
    if done.returncode:
        raise _failed(arguments, one_line(done.stderr.decode(errors="replace"))[:600])
    return done.stdout.decode(errors="replace")


def gh_list(team: Team, *arguments: str) -> list[dict[str, Any]]:
    """The answer of a command with `--json`: numbered issues or pull requests."""
    try:
        items = json.loads(gh(team, *arguments))
    except ValueError:
        items = None
    if not isinstance(items, list) or not all(isinstance(i, dict) and isinstance(i.get("number"), int) for i in items):
        raise _failed(arguments, "its answer is not the JSON that was asked for")
    return items


@prepares("issue sync")
def sync(team: Team) -> Change[results.Synced]:
    """Record the forge's open issues, and end the known ones that it has closed."""
    read(team, lambda ledger: ledger.caller.member())
    fields = "number,title,state,labels,milestone"
    found = gh_list(team, "issue", "list", "--state", "all", "--limit", str(MAX_ISSUES), "--json", fields)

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
    """Ready work has arrived where it was going. Any other claim stays its owner's to give up."""
    issue = ledger.row("SELECT * FROM issues WHERE number = ?", number)
    if issue and issue["outcome"] == "ready":
        claims.disown(ledger, issue, "closed")
    elif not ledger.execute("UPDATE issues SET state = 'closed' WHERE number = ? AND state = 'open'", number):
        return False
    if issue and issue["owner"]:
        notify(ledger, issue["owner"], f"Issue {number} was closed on the forge.")
    return True


def _failed(arguments: tuple[str, ...], why: str) -> Refusal:
    return Refusal("unreachable", f"gh {' '.join(arguments[:2])} failed: {why}", "Check `gh auth status`, then repeat.")
