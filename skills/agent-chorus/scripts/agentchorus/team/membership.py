"""Create a lane: a worktree joins by itself, or the operator opens or restores one."""

from __future__ import annotations

import re

from ..errors import Refusal
from ..store.places import default_store, is_bare
from . import lanes, worktrees
from .identity import EVERYONE, HELPER, OPERATOR, Caller
from .ledger import read
from .operations import prepares

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .identity import Lane
    from .ledger import Transaction
    from .operations import Change
    from .place import Team

MAX_LANES = 32


@prepares("join")
def join(team: Team, *, name: str, provider: str | None = None) -> Change[results.NewlyJoined]:
    """Make the caller's linked worktree a lane. Joining again under the same name is harmless."""
    check_name(name)
    lanes.check_provider(provider)
    here = team.here
    if here is None or here.top == here.checkout:
        raise Refusal(
            "forbidden",
            "only a linked worktree can join: the main checkout is the operator",
            f"Run `git worktree add -b lane/{name} ../{name}` and join from there, or run `team run {name}`.",
        )
    branch = worktrees.branch_at(here.top)

    def change(ledger: Transaction) -> results.NewlyJoined:
        mine, namesake = ledger.caller.lane, lanes.find(ledger, "name", name)
        if mine and ledger.caller.member().lower() != name.lower():
            raise Refusal("conflict", f"this worktree is lane {mine.name} already", "Work under that name.")
        if namesake and not mine:
            where = (
                "has retired, and only the operator brings it back" if namesake.retired else f"is {namesake.worktree}"
            )
            raise Refusal("conflict", f"lane {namesake.name} {where}", "Choose another name.")
        # A newcomer who joins a launched lane after its process has gone is at work there: no claim is an orphan.
        token = mine.token if mine and (team.token or mine.presence(team) == "running") else None
        lane = enrol(ledger, name, here.top, mine.branch if mine else branch or f"lane/{name}", token, provider)
        ledger.caller = Caller(lane.name, lane)
        ledger.log("lane_joined", worktree=lane.worktree, branch=lane.branch)
        return {**describe(lane), "warnings": _doubts(team)}

    return change


@prepares("participant restore")
def restore(team: Team, *, name: str) -> Change[results.Joined]:
    """Bring a lane back, and its worktree if that is gone, without starting anything in it."""

    def existing(ledger: Transaction) -> Lane:
        ledger.caller.as_operator("participant restore")
        return lanes.named(ledger, name, even_retired=True)

    before = read(team, existing)
    path, branch = ensure_worktree(team, before.name)

    def change(ledger: Transaction) -> results.Joined:
        now = existing(ledger).replace(retired=False)
        lane = enrol(ledger, name, path, branch, now.token if now.presence(team) == "running" else None)
        ledger.log("lane_restored", lane=lane.name, worktree=path)
        return describe(lane)

    return change


def ensure_worktree(team: Team, name: str) -> tuple[str, str]:
    """The path and branch of the lane's worktree, which is made if need be."""

    def look(ledger: Transaction) -> tuple[str, str]:
        _refuse_when_full(ledger, name)
        lane = lanes.find(ledger, "name", name)
        path = (lane and lane.worktree) or worktrees.usual_path(team, lane.name if lane else name)
        if (tenant := lanes.find(ledger, "worktree", path)) and tenant != lane:
            raise Refusal("conflict", f"{path} is the worktree of lane {tenant.name}", "Choose another name.")
        return path, lane.branch if lane else f"lane/{name}"

    path, branch = read(team, look)
    worktrees.ensure(team, path, branch)
    return path, branch


def enrol(
    ledger: Transaction, name: str, worktree: str, branch: str, token: str | None, provider: str | None = None
) -> Lane:
    _refuse_when_full(ledger, name)
    ledger.team.mark(worktree)
    ledger.execute("INSERT OR IGNORE INTO lanes (name, branch, active_at) VALUES (?, ?, ?)", name, branch, ledger.now)
    changes = "worktree = ?, branch = ?, token = ?, provider = coalesce(?, provider), retired = 0, active_at = ?"
    ledger.execute(f"UPDATE lanes SET {changes} WHERE name = ?", worktree, branch, token, provider, ledger.now, name)
    return lanes.named(ledger, name)


def describe(lane: Lane) -> results.Joined:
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
    if (
        team.checkout != team.git_folder
        or is_bare(team.git_folder)
        or team.places.store != default_store(team.checkout)
    ):
        return []
    return [
        "git does not know where this clone's main checkout is, so the operator may be using another store and team."
        ' Run `git config core.worktree "$PWD"` in the main checkout, then join again.'
    ]


def _refuse_when_full(ledger: Transaction, name: str) -> None:
    if ledger.value("SELECT count(*) FROM lanes WHERE NOT retired AND name != ?", name) >= MAX_LANES:
        raise Refusal(
            "conflict", f"the team has {MAX_LANES} lanes, which is the limit", "First run `team retire NAME`."
        )
