"""A peer's verdict on a report, and the policy that requires one before work is merged or published."""

from __future__ import annotations

from ..errors import Refusal
from ..text import clean
from . import reports
from .delivery import notify
from .operations import writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction

VERDICTS = ("pass", "fail")


@writes("report review")
def review(ledger: Transaction, *, id: int, verdict: str, evidence: str) -> results.Reviewed:
    """A reviewer's later verdict on the same report replaces its earlier one."""
    me, author = ledger.caller.member(), reports.describe(ledger, id)["lane"]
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


def refuse_unreviewed(ledger: Transaction, lane: str, head: str) -> None:
    """Under `require-review`, refuse unless somebody passed the lane's report of this commit and nobody fails it."""
    if ledger.policy("require-review") != "on":
        return
    refuse_failed(ledger, lane, head)
    if any((row["lane"], row["verdict"]) == (lane, "pass") for row in _verdicts(ledger, head)):
        return
    work = f"commit {head[:12]} of {lane}"
    if report := ledger.value("SELECT max(id) FROM reports WHERE lane = ? AND head = ?", lane, head):
        remedy = f"A peer or the operator must run `team report review {report} --verdict pass --evidence TEXT`."
        raise _unreviewed(f"nobody has passed {work}", remedy, "missing")
    remedy = f"{lane} must run `team report` on that commit, and a peer or the operator must review the report."
    raise _unreviewed(f"no report covers {work}, so no review does", remedy, "missing")


def refuse_failed(ledger: Transaction, lane: str, head: str) -> None:
    """Under `require-review`, refuse if a reviewer's last verdict on this commit is a failure.

    It counts whichever report it was given to, so neither reporting again nor handing the commit to a peer removes it.
    """
    last = {row["reviewer"]: row for row in _verdicts(ledger, head)}.values()
    failed = next((row for row in last if row["verdict"] == "fail"), None)
    if failed and ledger.policy("require-review") == "on":
        reviewer, report = failed["reviewer"], failed["report"]
        remedy = f"{lane} must fix what `team report show {report}` says and report again, or {reviewer} must pass it."
        raise _unreviewed(f"{reviewer} failed commit {head[:12]} of {lane}", remedy, "failed")


def _verdicts(ledger: Transaction, head: str) -> list[Row]:
    return ledger.rows("SELECT * FROM reviews JOIN reports ON id = report WHERE head = ? ORDER BY reviews.rowid", head)


def _unreviewed(cause: str, remedy: str, state: str) -> Refusal:
    return Refusal("forbidden", f"require-review is on, and {cause}", remedy, review=state)
