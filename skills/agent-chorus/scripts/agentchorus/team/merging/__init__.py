"""Bring work into the base: a `trial` merge, a gate on its result, and a `fast_forward` to that very commit.

This file does it for any commit, with no lane and no set-up, as `build --merge` needs. `merges` does it for a lane,
whose work `candidate` checks and `gate` tests, with its `submodules`. `pull_requests` goes to the forge instead.
"""

from __future__ import annotations

from collections.abc import Callable

from ... import git
from ...errors import Refusal
from ...value import Value
from ...workspace.checks import CheckRun
from .. import policy, worktrees
from ..ledger import actor_of
from ..ledger.place import Team
from . import fast_forward, trial

_ATTEMPTS = 3  # while someone keeps committing to the base


class Landing(Value):
    """How a merge ended. If `commit` is None, nothing was changed, and `conflicts` or `gate` says why."""

    commit: str | None  # the merge commit
    base: str  # the base's tip before the merge
    conflicts: list[str]
    gate: CheckRun | None  # None if it did not need to run


def check_mergeable(team: Team, into: str | None = None) -> str:
    """Refuse now what `merge_commit` would refuse later. Returns `into`, by default the branch at the root."""
    top = team.places.repository.top if team.places.repository else team.checkout
    into = into or worktrees.branch_at(top)
    if into is None or worktrees.branch_tip(team, into) is None:
        cause = f"{top} is on no branch that has a commit, so there is nothing to merge into"
        raise Refusal("not-clean", cause, "Check out the base branch there, and repeat.")
    with fast_forward.at_rest(team):
        folder = fast_forward.clean_folder(team, into)
    lane = actor_of(team).lane
    if lane and folder != lane.worktree:
        raise Refusal("forbidden", f"lane {lane.name} may merge only into its own branch", "Ask the operator.")
    return into


def merge_commit(
    team: Team, *, commit: str, branch: str, into: str, gate: Callable[[str], CheckRun], resume: str
) -> Landing:
    """Merge `commit`, which is the tip of `branch` and has passed its gate, into the branch `into`.

    `gate` is given the merge commit, unless that has exactly the files of `commit`. After a kill, the same call
    finishes the job, and messages name the command `resume` for that.
    """
    work = trial.Merge("build", branch, resume, branch, commit, base="", base_branch=into, paths=(), remark="")
    with fast_forward.lock_merges(team):
        for _ in range(_ATTEMPTS - 1):
            try:
                return _land(team, work, gate)
            except Refusal as refusal:
                if refusal.kind != "stale":
                    raise
        return _land(team, work, gate)


def _land(team: Team, work: trial.Merge, gate: Callable[[str], CheckRun]) -> Landing:
    fast_forward.recover(team)
    trial.discard_abandoned(team)
    base = worktrees.branch_tip(team, work.base_branch)
    if base and worktrees.is_ancestor(team, work.head, base):
        return Landing(_merge_that_brought(team, work.head, base), base, [], None)
    check_mergeable(team, work.base_branch)
    work = work.replace(base=base, paths=worktrees.changed_paths(team, f"{base}...{work.head}"))
    policy.check_attribution(team, work.base, work.head)
    try:
        commit = trial.commit_of(team, work)
    except trial.Conflict as conflict:
        return Landing(None, work.base, conflict.paths, None)
    run = None
    if worktrees.changed_paths(team, work.head, commit):
        run = gate(commit)
        if not run.passed:
            return Landing(None, work.base, [], run)
    with fast_forward.moving(team, work, commit):
        return Landing(commit, work.base, [], run)


def _merge_that_brought(team: Team, commit: str, base: str) -> str:
    """The commit itself, if the base was fast-forwarded to it."""
    later = git.run(team.checkout, "rev-list", "--ancestry-path", "--merges", "--parents", f"{commit}..{base}")
    merges = (line.split() for line in later.splitlines())
    return next((merge for merge, _first, *others in merges if commit in others), commit)
