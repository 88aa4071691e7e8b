"""What a lane says of its work. A report is a claim: only the gate checks anything."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .. import git
from ..errors import Refusal
from ..text import clean, clean_line, count
from ..timestamps import format_time
from . import issues, notices, worktrees
from .delivery import excerpt, size
from .operations import prepares, reads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team

STATES = ("partial", "blocked", "ready")


@prepares("report")
def report(
    team: Team,
    *,
    state: str,
    summary: str,
    issue: int | None = None,
    remaining: Sequence[str] = (),
    evidence: str | None = None,
    backlog: int = 0,
) -> Change[results.Reported]:
    """On one issue, or else on all that the lane owns."""
    _check(state, remaining, evidence)
    top = team.here.top if team.here else team.cwd
    head = git.ask(top, "rev-parse", "--verify", "HEAD")
    is_ready = state == "ready" and head is not None
    in_base = is_ready and git.ask(team.checkout, "merge-base", "--is-ancestor", f"{head}", "HEAD") is not None
    warnings = _warnings(worktrees.changes(top), in_base) if is_ready else []
    said = {
        "summary": clean(summary, "--summary"),
        "evidence": None if evidence is None else clean(evidence, "--evidence"),
        "remaining": [clean_line(item, "--remaining", 2000) for item in remaining],
        "head": head,
        "in_base": in_base,
    }

    def change(ledger: Transaction) -> results.Reported:
        me = ledger.caller.as_lane("report").name
        mine = ledger.column("SELECT number FROM issues WHERE owner = ? ORDER BY number", me)
        numbers = mine if issue is None else [issues.owned(ledger, issue)["number"]]
        made = ledger.insert("reports", lane=me, at=ledger.now, state=state, issues=numbers, backlog=backlog, **said)
        for number in numbers:
            ledger.execute("UPDATE issues SET outcome = ? WHERE number = ?", state, number)
            ledger.insert("issue_reports", issue=number, report=made)
        ledger.execute("UPDATE lanes SET report = ?, untold_backlog = ? WHERE name = ?", made, backlog, me)
        ledger.log("reported", report=made, state=state, issues=numbers, backlog=backlog)
        described = describe(ledger, made)
        if state == "ready":
            notices.reported_ready(ledger, described)
        return {**described, "warnings": warnings}

    return change


@reads
def show(ledger: Transaction, *, id: int, full: bool = False) -> results.Report:
    return describe(ledger, id, full)


def describe(ledger: Transaction, report_id: int, full: bool = False) -> results.Report:
    row = ledger.row("SELECT * FROM reports WHERE id = ?", report_id)
    if row is None:
        raise Refusal("not-found", f"there is no report {report_id}", "`team status` names each lane's newest.")
    reviews = ledger.rows("SELECT * FROM reviews WHERE report = ? ORDER BY at", report_id)
    return {
        "id": row["id"],
        "lane": row["lane"],
        "state": row["state"],
        "head": row["head"],
        "backlog": row["backlog"],
        "issues": json.loads(row["issues"]),
        "remaining": json.loads(row["remaining"]),
        "claim": True,
        "ts": format_time(row["at"]),
        "summary": excerpt(row["summary"], full),
        "summary_bytes": size(row["summary"]),
        "evidence": row["evidence"] and excerpt(row["evidence"], full),
        "evidence_bytes": size(row["evidence"]),
        "reviews": [
            {
                "reviewer": one["reviewer"],
                "verdict": one["verdict"],
                "evidence": excerpt(one["evidence"], full),
                "evidence_bytes": size(one["evidence"]),
            }
            for one in reviews
        ],
    }


def _warnings(uncommitted: list[str], in_base: bool) -> list[str]:
    faults = [f"your worktree has {count(len(uncommitted), 'uncommitted change')}"] * bool(uncommitted)
    faults += ["the base already has your commit, so there is nothing to merge"] * in_base
    advice = "Only commits are reviewed and merged: commit any work that belongs to this, and report again."
    return [f"{', and '.join(faults)}. {advice}"] if faults else []


def _check(state: str, remaining: Sequence[str], evidence: str | None) -> None:
    if state not in STATES:
        raise Refusal("invalid", f"there is no state {state!r}", "Choose partial, blocked or ready.")
    if state == "ready" and evidence is None:
        raise Refusal("invalid", "a ready report needs --evidence", "Add what you ran, and the result that you saw.")
    if state != "ready" and not remaining:
        raise Refusal("invalid", f"a {state} report needs --remaining", "Add it once for each thing left to do.")
