"""Merge a lane into the main checkout's branch. The base moves once, to the very commit that passed the gate."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .. import git
from ..errors import Refusal
from ..text import count, one_line
from . import claims, issues, lanes, trial, worktrees
from .delivery import notify
from .gate import refuse_failure, run_gate
from .ledger import read
from .operations import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team
    from .trial import Candidate


def preview(team: Team, *, name: str) -> results.Preview:
    """What `merge` would bring, refused as it would be for a conflict. The gate is not run."""
    work = _examine(team, name)
    if work.commits:
        with trial.merged(team, work):
            pass
    return {**_describe(team, work), "preview": True, "base_is_dirty": bool(_dirt(team))}


def merge(team: Team, *, name: str, env: Mapping[str, str]) -> results.Merged:
    """If this is killed after the base has moved, a repeat finds nothing to merge and completes the record."""
    return Request(team, "participant merge", {"name": name}).prepare_and_commit(lambda: _merge(team, name, env))


def _merge(team: Team, name: str, env: Mapping[str, str]) -> Change[results.Merged]:
    work = _examine(team, name)
    about, gate, commit = _describe(team, work), None, None
    if work.commits:
        _refuse_unless_unchanged(team, work)
        with trial.merged(team, work) as folder:
            commit = git.run(folder, "rev-parse", "HEAD")  # now, since the gate could commit
            gate = run_gate(team, work, folder, env)
            refuse_failure(work, gate)
            _refuse_unless_unchanged(team, work)
            git.run(team.checkout, "merge", "-q", "--ff-only", "--no-squash", "--no-overwrite-ignore", commit)
    elif about["uncommitted"]:
        cause = f"{work.lane.name} has no commit to merge, but {count(about['uncommitted'], 'uncommitted change')}"
        raise Refusal("not-clean", cause, f"Ask it to commit: `team say {work.lane.name} TEXT`.")
    elif about["handoffs_missing"]:
        handoff = about["handoffs_missing"][0]
        raise Refusal(
            "conflict",
            f"{work.lane.name} has no commit to merge, and never took {handoff['from']}'s for issue {handoff['issue']}",
            f"Nothing was changed. Ask it to: `team say {work.lane.name} 'git merge {handoff['head'][:12]}'`.",
        )
    return lambda ledger: _record(ledger, work, {**about, "gate": gate, "commit": commit, "granted": []})


def _record(ledger: Transaction, work: Candidate, result: results.Merged) -> results.Merged:
    name, commit, ended, granted = work.lane.name, result["commit"], [], []
    for number in work.ready:
        issue = issues.get(ledger, number)
        if (issue["owner"], issue["outcome"]) == (name, "ready"):
            granted += claims.disown(ledger, issue, "merged")["granted"]
            ended.append(number)
    if commit or ended:
        done = "".join(f" Issue {number} is done, and its reservations are released." for number in ended)
        notify(ledger, name, f"Your work up to {work.head[:12]} is merged into {work.base_branch}.{done}")
        ledger.log("lane_merged", lane=name, head=work.head, commit=commit, issues=ended)
    return {**result, "merged": commit is not None, "issues": ended, "granted": granted}


def _examine(team: Team, name: str) -> Candidate:
    read(team, lambda ledger: ledger.caller.as_operator("participant merge"))
    return trial.examine(team, name)


def _describe(team: Team, work: Candidate) -> results.LaneWork:
    folder = work.lane.worktree
    return {
        "lane": work.lane.name,
        "preview": False,
        "merged": False,
        "base_branch": work.base_branch,
        "base": work.base,
        "head": work.head,
        "commits": work.commits,
        "paths": worktrees.changed_paths(team, work.base, work.head),
        "uncommitted": len(worktrees.changes(folder)) if folder and worktrees.exists(team, folder) else 0,
        "issues": work.ready,
        "handoffs_missing": _handoffs_missing(team, work),
        "report": work.report,
        "gate_command": work.gate,
    }


def _handoffs_missing(team: Team, work: Candidate) -> list[results.MissingHandoff]:
    """The hand-offs of its ready issues whose commits neither the lane nor the base has, even as cherry-picks."""

    def handoffs(ledger: Transaction) -> list[results.Offer]:
        accepted = (issues.get(ledger, number)["handoff"] for number in work.ready)
        return [issues.describe_offer(ledger, offer_id) for offer_id in accepted if offer_id]

    def is_missing(head: str) -> bool:
        lacking = ("rev-list", "-1", "--no-merges", "--cherry-pick", "--right-only")
        return all(git.ask(team.checkout, *lacking, f"{holder}...{head}") for holder in (work.head, work.base))

    return [
        {"issue": offer["issue"], "from": offer["from"], "head": offer["head"]}
        for offer in read(team, handoffs)
        if offer["head"] and is_missing(offer["head"])
    ]


def _dirt(team: Team) -> list[str]:
    """The main checkout's changes. A lane's worktree that stands inside it is none of them."""
    nested = [lane.worktree for lane in read(team, lanes.everyone)]
    paths = [entry[3:] for entry in worktrees.changes(team.checkout, "--untracked-files=all")]
    return [path for path in paths if os.path.join(team.checkout, path.rstrip("/")) not in nested]


def _refuse_unless_unchanged(team: Team, work: Candidate) -> None:
    if dirt := _dirt(team):
        cause = f"the main checkout has {count(len(dirt), 'uncommitted change')}: {one_line(', '.join(dirt[:3]))}"
        raise Refusal("not-clean", cause, "Nothing was changed. Commit or stash there, then repeat the command.")
    if (worktrees.branch_at(team.checkout), worktrees.base(team)) != (work.base_branch, work.base):
        raise Refusal(
            "stale", f"{work.base_branch} moved while the gate ran", "Nothing was merged. Repeat the command."
        )
