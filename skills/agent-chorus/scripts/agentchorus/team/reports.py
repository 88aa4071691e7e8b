"""What a lane says of its work, and what a peer says of that. Both are claims: only the gate checks anything."""

from __future__ import annotations

import json
from collections.abc import Sequence

from .. import git
from ..errors import Refusal
from ..text import clean, clean_line
from ..timestamps import format_time
from . import issues
from .delivery import excerpt, notify, size
from .operations import prepares, reads, writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team

STATES = ("partial", "blocked", "ready")
VERDICTS = ("pass", "fail")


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
) -> Change[results.Report]:
    """On one issue, or else on all that the lane owns."""
    _check(state, remaining, evidence)
    said = {
        "summary": clean(summary, "--summary"),
        "evidence": None if evidence is None else clean(evidence, "--evidence"),
        "remaining": [clean_line(item, "--remaining", 2000) for item in remaining],
        "head": git.ask(team.cwd, "rev-parse", "--verify", "HEAD"),
    }

    def change(ledger: Transaction) -> results.Report:
        me = ledger.caller.as_lane("report").name
        mine = ledger.column("SELECT number FROM issues WHERE owner = ? ORDER BY number", me)
        numbers = mine if issue is None else [issues.owned(ledger, issue)["number"]]
        made = ledger.insert("reports", lane=me, at=ledger.now, state=state, issues=numbers, backlog=backlog, **said)
        for number in numbers:
            ledger.execute("UPDATE issues SET outcome = ? WHERE number = ?", state, number)
        ledger.execute("UPDATE lanes SET report = ?, untold_backlog = ? WHERE name = ?", made, backlog, me)
        ledger.log("reported", report=made, state=state, issues=numbers, backlog=backlog)
        return describe(ledger, made)

    return change


@writes("report review")
def review(ledger: Transaction, *, id: int, verdict: str, evidence: str) -> results.Reviewed:
    """A reviewer's later verdict on the same report replaces its earlier one."""
    me, author = ledger.caller.member(), describe(ledger, id)["lane"]
    if author == me:
        raise Refusal("forbidden", f"report {id} is your own", "Ask a peer to review it: `team mail send NAME TEXT`.")
    if verdict not in VERDICTS:
        raise Refusal("invalid", f"there is no verdict {verdict!r}", "Choose pass or fail.")
    evidence = clean(evidence, "--evidence")
    earlier = ledger.row("SELECT verdict, evidence FROM reviews WHERE report = ? AND reviewer = ?", id, me)
    ledger.insert("reviews", report=id, reviewer=me, at=ledger.now, verdict=verdict, evidence=evidence)
    if tuple(earlier or ()) != (verdict, evidence):
        notify(ledger, author, f"{me} reviewed your report {id}, and claims: {verdict}. See `team report show {id}`.")
    ledger.log("report_reviewed", report=id, verdict=verdict)
    return {"id": id, "lane": author, "reviewer": me, "verdict": verdict, "claim": True}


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


def _check(state: str, remaining: Sequence[str], evidence: str | None) -> None:
    if state not in STATES:
        raise Refusal("invalid", f"there is no state {state!r}", "Choose partial, blocked or ready.")
    if state == "ready" and evidence is None:
        raise Refusal("invalid", "a ready report needs --evidence", "Add what you ran, and the result that you saw.")
    if state != "ready" and not remaining:
        raise Refusal("invalid", f"a {state} report needs --remaining", "Add it once for each thing left to do.")
