"""Merge every ready lane, each after the lanes whose issues it waits for or whose commits it contains."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping

from ..errors import Interruption, Refusal
from ..text import one_line
from ..value import Value
from . import candidate, fast_forward, issues, lanes, merging, trial, worktrees
from .candidate import Candidate, is_ancestor
from .ledger import read
from .operations import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .identity import Lane
    from .ledger import Transaction
    from .place import Team


class _Entry(Value):
    lane: Lane
    issues: list[int]
    waits_for: dict[int, str | None]  # open issues that come before its own, and the lane that has each one ready
    reported: str | None  # the commit of its newest ready report
    was_in_base: bool  # the base had that commit before the report
    has_moved_on: bool  # its newest report is not a ready one
    head: str | None = None
    contains: tuple[str, ...] = ()

    @property
    def needs(self) -> set[str]:
        return {*filter(None, self.waits_for.values()), *self.contains}


def preview(team: Team) -> results.ReadyLanes:
    """Each lane is tried on top of those before it, so a conflict between two of them shows. No gate is run."""
    merging.begin(team)
    base = worktrees.base(team)

    def attempt(entry: _Entry, turn: results.ReadyLane) -> None:
        nonlocal base
        work = _examine(team, entry)
        turn["would_merge"] = merging.previewed(team, work)
        if not is_ancestor(team, work.head, base):
            base = _merge_onto(team, work, base)

    return {"preview": True, "lanes": _in_order(team, attempt)}


def merge(team: Team, *, env: Mapping[str, str]) -> results.ReadyLanes:
    merging.begin(team)
    fast_forward.recover(team)
    request, done = Request(team, "participant merge --ready", {}), []
    if (first := request.earlier()) is not None:
        return {"preview": False, "lanes": first["lanes"]}

    def attempt(entry: _Entry, turn: results.ReadyLane) -> None:
        _examine(team, entry)
        turn["merge"] = merging.merge(team.replace(key=None), name=entry.lane.name, env=env)
        done.append(entry.lane.name)

    try:
        result: results.ReadyLanes = {"preview": False, "lanes": _in_order(team, attempt)}
    except KeyboardInterrupt as interruption:
        so_far = f"Merged so far: {', '.join(done) or 'no lane'}. Repeat the command for the rest."
        doubt = f"\n{interruption}" if getattr(interruption, "details", None) else ""
        raise Interruption(so_far + doubt, lanes_merged=done) from None
    # A run in which a lane failed is not stored under its key, so that a repeat tries that lane again.
    if team.key is None or any(turn["refusal"] for turn in result["lanes"]):
        return result
    return request.commit(lambda _: result)


def _merge_onto(team: Team, work: Candidate, earlier_lanes: str) -> str:
    """The commit that merging the lane into that one would make."""
    try:
        with trial.merged(team, work.replace(base=earlier_lanes)) as merged:
            return merged.commit
    except Refusal as refusal:
        conflicts = refusal.details.get("conflicts")
        if earlier_lanes == work.base or not isinstance(conflicts, list):
            raise
    with trial.merged(team, work):  # which refuses if the conflict is with the base itself
        name = work.lane.name
        raise Refusal(
            "conflict",
            f"{name} conflicts in {one_line(', '.join(conflicts[:10]))} with the lanes before it",
            f"Once they are merged, {name} must run `git merge {work.base_branch}`, resolve it and commit.",
            conflicts=conflicts,
        )


def _in_order(team: Team, attempt: Callable[[_Entry, results.ReadyLane], None]) -> list[results.ReadyLane]:
    waiting, turns = _ready(team), []
    failed: set[str] = set()
    while waiting:
        entry = waiting.pop(_next(waiting))
        turn: results.ReadyLane = {
            "lane": entry.lane.name,
            "issues": entry.issues,
            "waits_for": list(entry.waits_for),
            "contains": list(entry.contains),
            "would_merge": None,
            "merge": None,
            "refusal": None,
        }
        try:
            _refuse_out_of_order(entry, failed)
            attempt(entry, turn)
        except Refusal as refusal:
            turn["refusal"] = refusal.as_json()
            if not refusal.details.get("merged"):
                failed.add(entry.lane.name)
        turns.append(turn)
    return turns


def _next(waiting: dict[str, _Entry]) -> str:
    """The first lane that needs no other. Where lanes need one another, one that is in the circle."""
    name = next((name for name, entry in waiting.items() if not entry.needs & waiting.keys()), next(iter(waiting)))
    seen = set()
    while name not in seen and (needed := waiting[name].needs & waiting.keys()):
        seen.add(name)
        name = min(needed)
    return name


def _refuse_out_of_order(entry: _Entry, failed: set[str]) -> None:
    name = entry.lane.name
    causes = [
        f"it contains the commits of {other}, which was not merged" for other in entry.contains if other in failed
    ]
    causes += [
        f"it waits for issue {number}, " + (f"and {owner} was not merged" if owner else "which is not ready")
        for number, owner in entry.waits_for.items()
        if owner is None or owner in failed
    ]
    if causes:
        raise Refusal("conflict", causes[0], f"Fix that first, or merge it anyway: `team participant merge {name}`.")


def _examine(team: Team, entry: _Entry) -> Candidate:
    work = candidate.examine(team, entry.lane.name)
    if entry.has_moved_on and work.commits and work.head != entry.reported:
        raise Refusal(
            "conflict",
            "it has commits after its ready report, and has since reported work that is not ready",
            f"Wait for its next ready report, or merge all of it: `team participant merge {entry.lane.name}`.",
        )
    if not work.paths and (work.commits or (entry.was_in_base and work.head == entry.reported)):
        raise Refusal(
            "conflict",
            "what it reported as ready changes no file",
            f"Ask it where the work is. If no change was needed: `team participant merge {entry.lane.name}`.",
        )
    return work


def _ready(team: Team) -> dict[str, _Entry]:
    """The lanes that own a ready issue, or whose newest report calls ready a commit that the base lacks."""
    base = worktrees.base(team)
    entries = [
        entry.replace(head=worktrees.branch_tip(team, entry.lane.branch) or entry.reported)
        for entry in read(team, _reported)
        if entry.issues or (entry.reported and not is_ancestor(team, entry.reported, base))
    ]
    unmerged = {
        entry.lane.name: entry.head for entry in entries if entry.head and not is_ancestor(team, entry.head, base)
    }

    def contained(name: str, head: str | None) -> tuple[str, ...]:
        return tuple(
            other for other, tip in unmerged.items() if other != name and head and is_ancestor(team, tip, head)
        )

    return {entry.lane.name: entry.replace(contains=contained(entry.lane.name, entry.head)) for entry in entries}


def _reported(ledger: Transaction) -> list[_Entry]:
    """In the order of their ready reports."""
    entries = {}
    for lane in lanes.active(ledger):
        report = ledger.row(
            "SELECT * FROM reports WHERE lane = ? AND state = 'ready' ORDER BY id DESC LIMIT 1", lane.name
        )
        ready = list(candidate.ready_at(ledger, lane.name))
        # A report on issues that the operator has since released no longer stands.
        if report and (ready or (report["id"] == lane.report and not json.loads(report["issues"]))):
            before = {number for mine in ready for number in json.loads(issues.get(ledger, mine)["after"])} - {*ready}
            waits_for = {
                issue["number"]: issue["owner"] if issue["outcome"] == "ready" else None
                for issue in (issues.get(ledger, number) for number in sorted(before))
                if issue["state"] == "open"
            }
            entries[report["id"]] = _Entry(
                lane, ready, waits_for, report["head"], bool(report["in_base"]), report["id"] != lane.report
            )
    return [entries[number] for number in sorted(entries)]
