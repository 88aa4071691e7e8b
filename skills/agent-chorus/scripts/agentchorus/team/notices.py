"""Tell the rest of the team that work is ready, or that an issue has ended."""

from __future__ import annotations

import json

from . import lanes
from .delivery import deliver
from .identity import HELPER, OPERATOR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from . import results
    from .ledger import Transaction


def reported_ready(ledger: Transaction, report: results.Report) -> None:
    author, number = report["lane"], report["id"]
    commit = f" at commit {report['head'][:12]}" if report["head"] else ""
    notice = f"{author} reports {_issues(report['issues']) or 'its work'} ready{commit}: `team report show {number}`."
    if ledger.policy("require-review") == "on":
        notice += " It needs one review before it can be merged."
    peers = [lane.name for lane in lanes.active(ledger) if lane.name != author]
    deliver(ledger, HELPER, [OPERATOR, *peers], notice)


def issue_ended(ledger: Transaction, number: int, ending: str) -> None:
    """To the owners of the open issues that come after it. `ending` is `merged` or `closed`."""
    followers = "SELECT number, owner, after FROM issues WHERE owner IS NOT NULL AND state = 'open' AND instr(after, ?)"
    for follower, owner, after in ledger.rows(followers, str(number)):
        if number in (earlier := json.loads(after)):
            left = [n for n in earlier if ledger.value("SELECT state FROM issues WHERE number = ?", n) == "open"]
            rest = f"still waits for {_issues(left)}" if left else "waits for nothing else"
            deliver(ledger, HELPER, [owner], f"Issue {number} is {ending}. Your issue {follower} {rest}.")


def _issues(numbers: Sequence[int]) -> str:
    return ", ".join(f"#{number}" for number in numbers)
