"""A lane begins when a worktree joins, or the operator opens or restores one. It ends when it retires.

Retiring releases all that the lane holds in one transaction. Only then is its worktree removed.
`launcher` runs a harness in a lane.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from ... import git
from ...errors import Refusal
from ...store import locks
from ...store.files import make_folders
from ...store.places import default_store, is_bare, lane_marker
from ...text import count, one_line
from .. import issues, reservations, verdicts, worktrees
from ..issues import claims
from ..ledger import Change, Result, Transaction, actor_of, notices, read, write
from ..ledger.notices import notify
from ..ledger.place import EVERYONE, HELPER, OPERATOR, Actor, Lane, Team
from ..lines import numbers
from ..operations import Option, Write, acts, prepares, prints
from ..reservations import freed_lines

MAX_LANES = 32
NAME = Option("text", "the lane", required=True, word="NAME")


@prepares(
    "join",
    name=NAME.replace(help="what peers will call this lane"),
    provider=Option("provider", "your harness, for `issue next` and `top`"),
)
def join(team: Team, *, name: str, provider: str | None = None) -> Change:
    """Joining again under the same name is harmless."""
    check_name(name)
    here = team.here
    if here is None or here.top == here.checkout:
        raise Refusal(
            "forbidden",
            "only a linked worktree can join: the main checkout is the operator",
            f"Run `git worktree add -b lane/{name} ../{name}` and join from there, or run `team run {name}`.",
        )
    branch = worktrees.branch_at(here.top)

    def change(ledger: Transaction) -> Result:
        mine, namesake = ledger.actor.lane, ledger.find_lane("name", name)
        if mine and ledger.actor.member().lower() != name.lower():
            raise Refusal("conflict", f"this worktree is lane {mine.name} already", "Work under that name.")
        if namesake and not mine:
            where = "has retired, and only the operator brings it back"
            if not namesake.retired:
                where = f"is {namesake.worktree}"
            raise Refusal("conflict", f"lane {namesake.name} {where}", "Choose another name.")
        # A newcomer who joins a launched lane after its process has gone is at work there: no claim is an orphan.
        token = mine.token if mine and (team.token or mine.presence(team) == "running") else None
        lane = enrol(ledger, name, here.top, mine.branch if mine else branch or f"lane/{name}", token, provider)
        ledger.actor = Actor(lane.name, lane)
        ledger.log("lane_joined", worktree=lane.worktree, branch=lane.branch)
        return {**describe(lane), "warnings": _doubts(team)}

    return change


@prepares("participant restore", name=NAME)
def restore(team: Team, *, name: str) -> Change:
    """Only the operator may. Nothing is started in the lane."""
    actor_of(team).as_operator("participant restore")
    before = read(team, lambda ledger: ledger.lane(name, even_retired=True))
    path, branch = ensure_worktree(team, before.name)

    def change(ledger: Transaction) -> Result:
        now = ledger.lane(name, even_retired=True).replace(retired=False)
        lane = enrol(ledger, name, path, branch, now.token if now.presence(team) == "running" else None)
        ledger.log("lane_restored", lane=lane.name, worktree=path)
        if last_launch(ledger, name).get("worktree", path) != path:
            note_launch(ledger, name, worktree=path)
        return describe(lane)

    return change


@prints(join, restore)
def lane_lines(result: Result) -> Iterator[str]:
    yield f"LANE: {result['lane']}, on branch {one_line(result['branch'])}"
    yield f"WORKTREE: {result['worktree']}"


def ensure_worktree(team: Team, name: str) -> tuple[str, str]:
    """The path and branch of the lane's worktree, which is made if need be."""

    def look(ledger: Transaction) -> tuple[str, str, str]:
        _refuse_when_full(ledger, name)
        lane = ledger.find_lane("name", name)
        check_name(spelt := lane.name if lane else name)
        usual = worktrees.usual_path(team, spelt)
        stored = (lane and lane.worktree) or usual
        # A lane can write the store, so that names no place for a new worktree.
        path = stored if worktrees.exists(team, stored) else usual
        if (tenant := ledger.find_lane("worktree", path)) and tenant != lane:
            raise Refusal("conflict", f"{path} is the worktree of lane {tenant.name}", "Choose another name.")
        return path, lane.branch if lane else f"lane/{name}", stored

    path, branch, stored = read(team, look)
    worktrees.ensure(team, path, branch, earlier=stored)
    return path, branch


def last_launch(ledger: Transaction, name: str) -> Result:
    """The `worktree`, `provider` and `profile` with which the operator last ran the lane; empty if never."""
    return dict(ledger.settings["launched"].get(name.lower(), {}))


def note_launch(ledger: Transaction, name: str, **choices: str | None) -> None:
    ledger.choose(launched={**ledger.settings["launched"], name.lower(): {**last_launch(ledger, name), **choices}})


def enrol(
    ledger: Transaction, name: str, worktree: str, branch: str, token: str | None, provider: str | None = None
) -> Lane:
    _refuse_when_full(ledger, name)
    marker = lane_marker(ledger.team.store, worktree)
    make_folders(os.path.dirname(marker))
    locks.create(marker)
    ledger.execute("INSERT OR IGNORE INTO lanes (name, branch, active_at) VALUES (?, ?, ?)", name, branch, ledger.now)
    changes = "worktree = ?, branch = ?, token = ?, provider = coalesce(?, provider), retired = 0, active_at = ?"
    ledger.execute(f"UPDATE lanes SET {changes} WHERE name = ?", worktree, branch, token, provider, ledger.now, name)
    return ledger.lane(name)


def describe(lane: Lane) -> Result:
    return {"lane": lane.name, "worktree": lane.worktree or "", "branch": lane.branch, "provider": lane.provider}


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", name) or name.lower() in (OPERATOR, HELPER, EVERYONE):
        raise Refusal(
            "invalid",
            f"{name[:40]!r} cannot be a lane's name",
            f"Use up to 32 letters, digits, - and _; not `{OPERATOR}`, `{HELPER}` or `{EVERYONE}`.",
        )


def _doubts(team: Team) -> list[str]:
    """Git records no main checkout for a clone made with --separate-git-dir, and the default store is beside that."""
    has_no_checkout = team.checkout == team.git_folder and not is_bare(team.git_folder)
    if not has_no_checkout or team.places.store != default_store(team.checkout):
        return []
    return [
        "git does not know where this clone's main checkout is, so the operator may be using another store and team."
        ' Run `git config core.worktree "$PWD"` in the main checkout, then join again.'
    ]


def _refuse_when_full(ledger: Transaction, name: str) -> None:
    if ledger.value("SELECT count(*) FROM lanes WHERE NOT retired AND name != ?", name) >= MAX_LANES:
        remedy = "First run `team retire NAME`."
        raise Refusal("conflict", f"the team has {MAX_LANES} lanes, which is the limit", remedy)


@acts(name=Option("text", "for the operator: a lane that is not running", word="NAME", for_tools=False))
def retire(team: Team, *, name: str | None = None) -> Result:
    """A clean worktree is removed; its branch is kept."""
    request = Write(team, "retire", {"name": name})
    # The worktree that said who is calling may be the very thing that the first attempt removed.
    homeless = actor_of(team).lane is None and name is None
    result: Result = request.earlier(of_anyone=homeless) or request.commit(_change(team, name))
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


@prints(retire)
def _retired(result: Result) -> Iterator[str]:
    yield f"Retired {result['lane']}. Branch {one_line(result['branch'])} is kept."
    if result["issues_released"]:
        yield f"Released {numbers(result['issues_released'])}"
    if result["offers_declined"]:
        yield f"Declined the offer of {numbers(result['offers_declined'])}"
    yield from freed_lines(result)
    if result["worktree_removed"]:
        yield f"REMOVED: {result['worktree']}"
    else:
        yield f"KEPT: {result['worktree']}: {'; '.join(result['kept_because'])}"


def clear_away(team: Team, name: str) -> list[str]:
    """Remove a retired lane's worktree if it is clean. Returns the reasons why it stays, and never refuses."""
    try:
        lane = read(team, lambda ledger: ledger.lane(name, even_retired=True))
        if not lane.retired:
            return ["the lane is at work"]
        kept = worktrees.remove_if_clean(team, lane.worktree) if lane.worktree else []
    except Refusal as refusal:
        return [refusal.cause]
    if not kept:
        forget = "UPDATE lanes SET worktree = NULL WHERE name = ? AND retired"
        _after_commit(team, lambda ledger: ledger.execute(forget, name))
    return kept


def _change(team: Team, name: str | None) -> Change:
    """A retirement that was cut short has only its worktree left to remove. Any other repeat is refused."""

    def retired(ledger: Transaction) -> Lane | None:
        lane = ledger.find_lane("name", name) if name and ledger.actor.is_operator else ledger.actor.lane
        if lane and lane.retired and name in (None, lane.name):
            # The operator must not pull the folder from under an agent that is still there.
            return None if ledger.actor.is_operator and locks.is_shared(team.alive_lock(lane.name)) else lane
        return None

    lane = read(team, retired)
    if lane and lane.worktree and not worktrees.reasons_to_keep(team, lane.worktree):
        return lambda ledger: _result(ledger, lane, [], [], {"reservations_released": [], "granted": []})
    return lambda ledger: _retire(ledger, name)


def _what_is_left(team: Team, result: Result) -> str:
    name, branch = result["lane"], result["branch"]
    notice = f"{name} has retired."
    if released := result["issues_released"]:
        notice += f" Unclaimed again: {numbers(released)}."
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


def _retire(ledger: Transaction, name: str | None) -> Result:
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
        claims.withdraw(ledger, issue, "declined")
    dropped = reservations.drop(ledger, lane.name)
    for issue in owned:
        claims.disown(ledger, issue)
        if issue["handoff"] and (handoff := issues.parties(ledger, issue["handoff"]))["to"] == lane.name:
            notice = f"{lane.name} has retired. Issue {issue['number']}, which you had handed it, is unclaimed again."
            notify(ledger, handoff["from"], notice)
    at_hand = lane.worktree and worktrees.exists(ledger.team, lane.worktree) and worktrees.branch_at(lane.worktree)
    branch = at_hand or lane.branch
    ledger.execute("UPDATE lanes SET retired = 1, untold_backlog = 0, branch = ? WHERE name = ?", branch, lane.name)
    ledger.bells.add(lane.name)
    notices.settle_deadlines(ledger)
    verdicts.release(ledger, lane.name)
    ledger.log("lane_retired", lane=lane.name, reservations_released=dropped["reservations_released"])
    released, declined = ([issue["number"] for issue in rows] for rows in (owned, incoming))
    return _result(ledger, lane.replace(branch=branch), released, declined, dropped)


def _result(ledger: Transaction, lane: Lane, released: list[int], declined: list[int], dropped: Result) -> Result:
    return {
        "lane": lane.name,
        "by": ledger.actor.reader(),
        "issues_released": released,
        "offers_declined": declined,
        **dropped,
        "branch": lane.branch,
        "worktree": lane.worktree,
        "worktree_removed": None,
        "kept_because": [],
    }


def _chosen(ledger: Transaction, name: str | None) -> Lane:
    if name is None or (ledger.actor.lane and ledger.actor.lane.name == name):
        if ledger.actor.is_operator:
            raise Refusal("usage", "the main checkout is the operator, not a lane", "Name one: `team retire NAME`.")
        return ledger.actor.as_lane("retire")
    ledger.actor.as_operator("retire NAME")
    lane = ledger.lane(name)
    if lane.presence(ledger.team) == "running":
        remedy = f"Ask it to retire with `team say {lane.name} TEXT`, or end its session first."
        raise Refusal("conflict", f"lane {lane.name} is running", remedy)
    return lane
