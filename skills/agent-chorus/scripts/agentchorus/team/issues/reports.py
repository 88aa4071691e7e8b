"""What a lane says of its work, and what reviewers say of that. Each is a claim: only the gate checks anything."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ... import git
from ...errors import Refusal
from ...text import clean, clean_line, count, format_time
from .. import issues, worktrees
from ..ledger import Change, Result, Transaction, actor_of, notices
from ..ledger.notices import notify
from ..ledger.place import Team
from ..lines import excerpt, inline, numbers, quoted
from ..operations import FULL, Option, prepares, prints, reads, writes

STATES = ("partial", "blocked", "ready")
VERDICTS = ("pass", "fail")
_REPORT = Option("number", "the report", required=True, word="ID")
_EVIDENCE = Option("long", "what you ran, and the result that you saw")


@prepares(
    "report",
    state=Option("text", "partial and blocked need `remaining`; ready needs `evidence`", required=True, choices=STATES),
    summary=Option("long", "what you did", required=True),
    issue=Option("number", "the issue (default: all that you own)"),
    remaining=Option("text", "what is left to do, an item each", repeats=True),
    evidence=_EVIDENCE,
    backlog=Option("count", "how many items a peer could take over"),
)
def report(
    team: Team,
    *,
    state: str,
    summary: str,
    issue: int | None = None,
    remaining: Sequence[str] = (),
    evidence: str | None = None,
    backlog: int = 0,
) -> Change:
    """Commit before a ready report: it is a report of that commit."""
    if state == "ready" and evidence is None:
        raise Refusal("invalid", "a ready report needs --evidence", "Add what you ran, and the result that you saw.")
    if state != "ready" and not remaining:
        raise Refusal("invalid", f"a {state} report needs --remaining", "Add it once for each thing left to do.")
    top = actor_of(team).as_lane("report").worktree or team.cwd
    head = git.ask(top, "rev-parse", "--verify", "HEAD")
    is_ready = state == "ready" and head is not None
    fork = git.ask(team.checkout, "merge-base", "HEAD", f"{head}") if is_ready else None
    in_base = is_ready and fork == head
    stashed = fork is not None and worktrees.has_stash(top, since=fork)
    warnings = _warnings(worktrees.changes(team, top), in_base, stashed) if is_ready else []
    said = {
        "summary": clean(summary, "--summary"),
        "evidence": None if evidence is None else clean(evidence, "--evidence"),
        "remaining": [clean_line(item, "--remaining", 2000) for item in remaining],
        "head": head,
        "in_base": in_base,
        "fork": fork,
        "stashed": stashed,
    }

    def change(ledger: Transaction) -> Result:
        me = ledger.actor.as_lane("report").name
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


@prints(report)
def report_lines(result: Result) -> Iterator[str]:
    about = numbers(result["issues"]) or "its work"
    backlog = f", with a backlog of {result['backlog']}" if result["backlog"] else ""
    yield f"REPORT {result['id']}: {result['lane']} claims that {about} is {result['state']}{backlog}"


@reads(id=_REPORT, full=FULL)
def show(ledger: Transaction, *, id: int, full: bool = False) -> Result:
    """All of them are claims."""
    return describe(ledger, id, full)


@prints(show)
def _shown(result: Result) -> Iterator[str]:
    command = f"report show {result['id']}"
    yield from report_lines(result)
    yield from quoted(result, "summary", command)
    yield f"AS OF: {result['ts']}" + (f", commit {result['head'][:12]}" if result["head"] else "")
    yield from (f"REMAINING: {inline(item)}" for item in result["remaining"])
    if result["evidence"]:
        yield "EVIDENCE:"
        yield from quoted(result, "evidence", command)
    for review in result["reviews"]:
        yield f"REVIEW: {review['reviewer']} claims {review['verdict']}"
        yield from quoted(review, "evidence", command)


def describe(ledger: Transaction, report_id: int, full: bool = False) -> Result:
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
        **excerpt("summary", row["summary"], full),
        **excerpt("evidence", row["evidence"], full),
        "reviews": [
            {"reviewer": one["reviewer"], "verdict": one["verdict"], **excerpt("evidence", one["evidence"], full)}
            for one in reviews
        ],
    }


def _warnings(uncommitted: list[str], in_base: bool, stashed: bool) -> list[str]:
    faults = []
    if uncommitted:
        faults.append(f"your worktree has {count(len(uncommitted), 'uncommitted change')}")
    if stashed:
        faults.append("your branch has a stash, so no merge will end the issue until you report without one")
    if in_base:
        faults.append("the base already has your commit, so there is nothing to merge")
    advice = "Only commits are reviewed and merged: commit any work that belongs to this, and report again."
    return [f"{', and '.join(faults)}. {advice}"] if faults else []


@writes(
    "report review",
    id=_REPORT,
    verdict=Option("text", "your verdict", required=True, choices=VERDICTS),
    evidence=_EVIDENCE.replace(required=True),
)
def review(ledger: Transaction, *, id: int, verdict: str, evidence: str) -> Result:
    """It replaces your earlier one."""
    me, author = ledger.actor.member(), describe(ledger, id)["lane"]
    if author == me:
        raise Refusal("forbidden", f"report {id} is your own", "Ask a peer to review it: `team mail send NAME TEXT`.")
    evidence = clean(evidence, "--evidence")
    earlier = ledger.row("SELECT verdict, evidence FROM reviews WHERE report = ? AND reviewer = ?", id, me)
    ledger.insert("reviews", report=id, reviewer=me, at=ledger.now, verdict=verdict, evidence=evidence)
    if tuple(earlier or ()) != (verdict, evidence):
        notify(ledger, author, f"{me} reviewed your report {id}, and claims: {verdict}. See `team report show {id}`.")
    ledger.log("report_reviewed", report=id, verdict=verdict)
    return {"id": id, "lane": author, "reviewer": me, "verdict": verdict, "claim": True}


@prints(review)
def _reviewed(result: Result) -> Iterator[str]:
    yield f"REVIEW: {result['reviewer']} claims {result['verdict']} for {result['lane']}'s report {result['id']}"
