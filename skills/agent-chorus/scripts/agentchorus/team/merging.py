"""Merge a lane into the main checkout's branch. The base moves once, to the very commit that passed the gate."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack

from ..errors import Refusal
from ..text import count
from . import candidate, claims, fast_forward, issues, submodules, trial, worktrees
from .delivery import notify
from .gate import refuse_failure, try_merge
from .ledger import read
from .operations import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .candidate import Candidate
    from .ledger import Transaction
    from .operations import Change
    from .place import Team


def preview(team: Team, *, name: str) -> results.Preview:
    """What `merge` would bring, refused as it would be for a conflict. The gate is not run."""
    begin(team)
    work = candidate.examine(team, name)
    if work.commits:
        with trial.merged(team, work):
            pass
    return previewed(team, work)


def previewed(team: Team, work: Candidate) -> results.Preview:
    folder = worktrees.base_folder(team, work.base_branch)
    is_dirty = bool(folder and fast_forward.dirt(team, folder))
    return {**_describe(team, work), "preview": True, "base_is_dirty": is_dirty}


def merge(team: Team, *, name: str, env: Mapping[str, str]) -> results.Merged:
    """If this is killed after the base has moved, a repeat finds nothing to merge and completes the record."""
    begin(team)
    fast_forward.recover(team)
    with ExitStack() as until_recorded:
        request = Request(team, "participant merge", {"name": name})
        return request.prepare_and_commit(lambda: _merge(team, name, env, until_recorded))


def begin(team: Team) -> None:
    read(team, lambda ledger: ledger.caller.as_operator("participant merge"))
    trial.discard_abandoned(team)


def _merge(team: Team, name: str, env: Mapping[str, str], until_recorded: ExitStack) -> Change[results.Merged]:
    work = candidate.examine(team, name)
    result: results.Merged = {
        **_describe(team, work),
        "gate": None,
        "commit": None,
        "granted": [],
        "submodules_behind": [],
        "left_out": [],
    }
    if work.commits:
        folder = fast_forward.refuse_unless_fit(team, work)
        commit, gate = try_merge(team, work, env)
        refuse_failure(team, work, gate)
        submodules.keep(folder, work.lane.name, result["unpublished"])
        result.update({"gate": gate, "commit": commit, "submodules_behind": submodules.behind(folder, commit)})
        result["left_out"] = _left_out(team, work, commit)
        until_recorded.enter_context(fast_forward.moving(team, work, commit))
    elif result["uncommitted"]:
        cause = f"{work.lane.name} has no commit to merge, but {count(result['uncommitted'], 'uncommitted change')}"
        raise Refusal("not-clean", cause, f"Ask it to commit: `team say {work.lane.name} TEXT`.")
    elif result["handoffs_missing"]:
        handoff = result["handoffs_missing"][0]
        raise Refusal(
            "conflict",
            f"{work.lane.name} has no commit to merge, and never took {handoff['from']}'s for issue {handoff['issue']}",
            f"Nothing was changed. Ask it to: `team say {work.lane.name} 'git merge {handoff['head'][:12]}'`.",
        )
    return lambda ledger: _record(ledger, work, result)


def _record(ledger: Transaction, work: Candidate, result: results.Merged) -> results.Merged:
    name, commit, granted = work.lane.name, result["commit"], []
    # An issue that was reported again while the gate ran has work which this merge never saw.
    ended = [number for number, _ in sorted(work.ready.items() & candidate.ready_at(ledger, name).items())]
    for number in ended:
        granted += claims.disown(ledger, issues.get(ledger, number), "merged")["granted"]
    if commit or ended:
        done = "".join(f" Issue {number} is done, and its reservations are released." for number in ended)
        notify(ledger, name, f"Your work up to {work.head[:12]} is merged into {work.base_branch}.{done}")
        ledger.log("lane_merged", lane=name, head=work.head, commit=commit, issues=ended)
    return {**result, "merged": commit is not None, "issues": ended, "granted": granted}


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
        "paths": list(work.paths),
        "uncommitted": len(worktrees.changes(folder)) if folder and worktrees.exists(team, folder) else 0,
        "issues": list(work.ready),
        "handoffs_missing": _handoffs_missing(team, work),
        "unpublished": submodules.unpublished(team, work),
        "report": work.report,
        "earlier_reports": work.earlier_reports,
        "gate_command": work.gate,
    }


def _left_out(team: Team, work: Candidate, commit: str) -> list[str]:
    """The files that the lane changed and the merge does not, as under a merge driver that keeps the base's side."""
    differing, merged = (set(worktrees.changed_paths(team, work.base, tip)) for tip in (work.head, commit))
    return [path for path in work.paths if path in differing and path not in merged]


def _handoffs_missing(team: Team, work: Candidate) -> list[results.MissingHandoff]:
    """The hand-offs of its ready issues whose commits neither the lane nor the base has."""
    accepted = [claim["handoff"] for claim in work.claims if claim["number"] in work.ready and claim["handoff"]]
    return [
        {"issue": offer["issue"], "from": offer["from"], "head": offer["head"]}
        for offer in read(team, lambda ledger: [issues.describe_offer(ledger, offer_id) for offer_id in accepted])
        if offer["head"] and not candidate.contains(team, work, offer["head"])
    ]
