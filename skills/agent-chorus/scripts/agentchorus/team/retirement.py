"""End a lane. One transaction releases all that it holds; only then is its worktree removed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from .. import git
from ..errors import Refusal
from ..store import locks
from ..text import count, one_line
from . import claims, deadlines, holdings, issues, lanes, offers, worktrees
from .delivery import notify
from .identity import OPERATOR
from .ledger import read, write
from .operations import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .identity import Lane
    from .ledger import Transaction
    from .operations import Change
    from .place import Team


def retire(team: Team, *, name: str | None = None) -> results.Retired:
    """The caller's own lane; or, for the operator, the one that is named."""
    request = Request(team, "retire", {"name": name})
    # The worktree that said who is calling may be the very thing that the first attempt removed.
    homeless = read(team, lambda ledger: ledger.caller.lane is None) and name is None
    result: results.Retired = request.earlier(of_anyone=homeless) or request.commit(_change(team, name))
    if result["worktree_removed"] is not None:
        return result
    kept = clear_away(team, result["lane"])
    result = {**result, "worktree_removed": not kept, "kept_because": kept}
    left = _what_is_left(team, result) if result["by"] != OPERATOR else None

    def complete(ledger: Transaction) -> None:
        request.complete(ledger, result["by"], result)
        if left:
            notify(ledger, OPERATOR, left)

    _after_commit(team, complete)
    return result


def clear_away(team: Team, name: str) -> list[str]:
    """Remove a retired lane's worktree if it is clean. Returns the reasons why it stays, and never refuses."""
    try:
        lane = read(team, lambda ledger: lanes.named(ledger, name, even_retired=True))
        if not lane.retired:
            return ["the lane is at work"]
        kept = worktrees.remove_if_clean(team, lane.worktree) if lane.worktree else []
    except Refusal as refusal:
        return [refusal.cause]
    if not kept:
        _after_commit(
            team, lambda ledger: ledger.execute("UPDATE lanes SET worktree = NULL WHERE name = ? AND retired", name)
        )
    return kept


def _change(team: Team, name: str | None) -> Change[results.Retired]:
    """A retirement that was cut short has only its worktree left to remove. Any other repeat is refused."""

    def retired(ledger: Transaction) -> Lane | None:
        lane = lanes.find(ledger, "name", name) if name and ledger.caller.is_operator else ledger.caller.lane
        if lane and lane.retired and name in (None, lane.name):
            # The operator must not pull the folder from under an agent that is still there.
            return None if ledger.caller.is_operator and locks.is_shared(team.alive_lock(lane.name)) else lane
        return None

    lane = read(team, retired)
    if lane and lane.worktree and not worktrees.reasons_to_keep(team, lane.worktree):
        return lambda ledger: _result(ledger, lane, [], [], {"reservations_released": [], "granted": []})
    return lambda ledger: _retire(ledger, name)


def _what_is_left(team: Team, result: results.Retired) -> str:
    name, branch = result["lane"], result["branch"]
    notice = f"{name} has retired."
    if released := result["issues_released"]:
        notice += f" Unclaimed again: {', '.join(f'#{number}' for number in released)}."
    with suppress(Refusal):
        if commits := int(git.run(team.checkout, "rev-list", "--count", f"HEAD..refs/heads/{branch}", "--")):
            notice += f" {one_line(branch)} has {count(commits, 'unmerged commit')}: `team participant merge {name}`."
    if result["kept_because"]:
        notice += f" Its worktree {result['worktree']} stays: {'; '.join(result['kept_because'])}."
    return notice


def _after_commit(team: Team, change: Callable[[Transaction], object]) -> None:
    """The lane has retired whether or not this is recorded, and a retry records it again."""
    with suppress(Refusal):
        write(team.replace(here=None), change)


def _retire(ledger: Transaction, name: str | None) -> results.Retired:
    lane = _chosen(ledger, name)
    owned = ledger.rows("SELECT * FROM issues WHERE owner = ? ORDER BY number", lane.name)
    if ready := [str(issue["number"]) for issue in owned if issue["outcome"] == "ready"]:
        raise Refusal(
            "conflict",
            f"lane {lane.name} holds ready work: issue {', '.join(ready)}",
            f"The operator must first run `team participant merge {lane.name}`, or `team issue release {ready[0]}`.",
        )
    incoming = ledger.rows("SELECT issues.* FROM issues JOIN offers ON id = offer WHERE recipient = ?", lane.name)
    for issue in incoming:
        offers.withdraw(ledger, issue, "declined")
    dropped = holdings.drop(ledger, lane.name)
    for issue in owned:
        claims.disown(ledger, issue)
        if issue["handoff"] and (handoff := issues.parties(ledger, issue["handoff"]))["to"] == lane.name:
            notice = f"{lane.name} has retired. Issue {issue['number']}, which you had handed it, is unclaimed again."
            notify(ledger, handoff["from"], notice)
    at_hand = lane.worktree and worktrees.exists(ledger.team, lane.worktree) and worktrees.branch_at(lane.worktree)
    branch = at_hand or lane.branch
    ledger.execute("UPDATE lanes SET retired = 1, untold_backlog = 0, branch = ? WHERE name = ?", branch, lane.name)
    ledger.bells.add(lane.name)
    deadlines.settle(ledger)
    ledger.log("lane_retired", lane=lane.name, reservations_released=dropped["reservations_released"])
    released, declined = ([issue["number"] for issue in rows] for rows in (owned, incoming))
    return _result(ledger, lane.replace(branch=branch), released, declined, dropped)


def _result(
    ledger: Transaction, lane: Lane, released: list[int], declined: list[int], dropped: results.Freed
) -> results.Retired:
    return {
        "lane": lane.name,
        "by": ledger.caller.reader(),
        "issues_released": released,
        "offers_declined": declined,
        **dropped,
        "branch": lane.branch,
        "worktree": lane.worktree,
        "worktree_removed": None,
        "kept_because": [],
    }


def _chosen(ledger: Transaction, name: str | None) -> Lane:
    if name is None or (ledger.caller.lane and ledger.caller.lane.name == name):
        if ledger.caller.is_operator:
            raise Refusal("usage", "the main checkout is the operator, not a lane", "Name one: `team retire NAME`.")
        return ledger.caller.as_lane("retire")
    ledger.caller.as_operator("retire NAME")
    lane = lanes.named(ledger, name)
    if lane.presence(ledger.team) == "running":
        remedy = f"Ask it to retire with `team say {lane.name} TEXT`, or end its session first."
        raise Refusal("conflict", f"lane {lane.name} is running", remedy)
    return lane
