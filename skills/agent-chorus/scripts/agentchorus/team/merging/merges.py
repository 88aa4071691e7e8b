"""Merge a lane into the main checkout's branch. The base moves once, to the very commit that passed the gate."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from ...errors import Interruption, Refusal
from ...text import count, one_line
from ...value import Value
from .. import issues, lanes
from ..issues import claims
from ..issues.reports import report_lines
from ..lanes import worktrees
from ..lanes.worktrees import is_ancestor
from ..ledger import Transaction, read
from ..ledger.notices import notify
from ..ledger.place import Lane, Team
from ..ledger.requests import Change, Request, Result
from ..lines import numbers, some
from ..operations import Option, acts, prints
from ..reservations import granted_lines
from . import candidate, fast_forward, submodules, trial
from .candidate import Candidate
from .gate import refuse_failure, try_merge, verdict_line


@acts(
    name=Option("text", "the lane", word="NAME"),
    ready=Option("switch", "every ready lane, in dependency order, each as it was reported"),
    preview=Option("switch", "show what it would merge; the gate does not run"),
)
def run(team: Team, *, name: str | None = None, ready: bool = False, preview: bool = False) -> Result:
    if ready == (name is not None):
        raise Refusal("usage", "give either a lane's NAME or --ready", "`team status` shows the lanes.")
    if name is None:
        return preview_ready(team) if preview else merge_ready(team)
    return preview_lane(team, name=name) if preview else merge(team, name=name)


@prints(run)
def _lines(result: Result) -> Iterator[str]:
    if "lanes" in result:
        return _ready_lines(result)
    return _preview_lines(result) if result["preview"] else _merged_lines(result)


def preview_lane(team: Team, *, name: str) -> Result:
    """What `merge` would bring, refused as it would be for a conflict. The gate is not run."""
    begin(team)
    work = candidate.examine(team, name)
    if work.commits:
        with trial.merged(team, work):
            pass
    return previewed(team, work)


def previewed(team: Team, work: Candidate) -> Result:
    folder = worktrees.base_folder(team, work.base_branch)
    is_dirty = bool(folder and fast_forward.dirt(team, folder))
    return {**_describe(team, work), "preview": True, "base_is_dirty": is_dirty}


def merge(team: Team, *, name: str) -> Result:
    """If this is killed after the base has moved, a repeat finds nothing to merge and completes the record."""
    begin(team)
    with fast_forward.take_turn(team), ExitStack() as until_recorded:
        fast_forward.recover(team)
        request = Request(team, "participant merge", {"name": name})
        return request.prepare_and_commit(lambda: _merge(team, name, until_recorded))


def begin(team: Team) -> None:
    read(team, lambda ledger: ledger.caller.as_operator("participant merge"))
    trial.discard_abandoned(team)


def _merge(team: Team, name: str, until_recorded: ExitStack) -> Change:
    work = candidate.examine(team, name)
    result: Result = {
        **_describe(team, work),
        "gate": None,
        "commit": None,
        "granted": [],
        "submodules_behind": [],
        "left_out": [],
    }
    if work.commits:
        folder = fast_forward.clean_folder(team, work.base_branch)
        commit, gate = try_merge(team, work)
        refuse_failure(team, work, gate)
        submodules.keep(folder, work.lane.name, result["unpublished"])
        result.update({"gate": gate, "commit": commit, "submodules_behind": submodules.behind(folder, commit)})
        result["left_out"] = _left_out(team, work, commit)
        candidate.refuse_unreviewed(team, work)  # a verdict may have come while the gate ran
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


def _record(ledger: Transaction, work: Candidate, result: Result) -> Result:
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


def _describe(team: Team, work: Candidate) -> Result:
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


def _handoffs_missing(team: Team, work: Candidate) -> list[Result]:
    """The hand-offs of its ready issues whose commits neither the lane nor the base has."""
    accepted = [claim["handoff"] for claim in work.claims if claim["number"] in work.ready and claim["handoff"]]
    return [
        {"issue": offer["issue"], "from": offer["from"], "head": offer["head"]}
        for offer in read(team, lambda ledger: [issues.describe_offer(ledger, offer_id) for offer_id in accepted])
        if offer["head"] and not candidate.contains(team, work, offer["head"])
    ]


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


def preview_ready(team: Team) -> Result:
    """Each lane is tried on top of those before it, so a conflict between two of them shows. No gate is run."""
    begin(team)
    base = worktrees.base(team)

    def attempt(entry: _Entry, turn: Result) -> None:
        nonlocal base
        work = _examine(team, entry)
        turn["would_merge"] = previewed(team, work)
        if not is_ancestor(team, work.head, base):
            base = _merge_onto(team, work, base)

    return {"preview": True, "lanes": _in_order(team, attempt)}


def merge_ready(team: Team) -> Result:
    begin(team)
    fast_forward.recover(team)
    request, done = Request(team, "participant merge --ready", {}), []
    if (first := request.earlier()) is not None:
        return {"preview": False, "lanes": first["lanes"]}

    def attempt(entry: _Entry, turn: Result) -> None:
        _examine(team, entry)
        turn["merge"] = merge(team.replace(key=None), name=entry.lane.name)
        done.append(entry.lane.name)

    try:
        result: Result = {"preview": False, "lanes": _in_order(team, attempt)}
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
    except trial.Conflict as conflict:
        if earlier_lanes == work.base:
            raise
        conflicts = conflict.paths
    with trial.merged(team, work):  # which refuses if the conflict is with the base itself
        name = work.lane.name
        raise Refusal(
            "conflict",
            f"{name} conflicts in {one_line(', '.join(conflicts[:10]))} with the lanes before it",
            f"Once they are merged, {name} must run `git merge {work.base_branch}`, resolve it and commit.",
            conflicts=conflicts,
        )


def _in_order(team: Team, attempt: Callable[[_Entry, Result], None]) -> list[Result]:
    waiting, turns = _ready(team), []
    failed: set[str] = set()
    while waiting:
        entry = waiting.pop(_next(waiting))
        turn: Result = {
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


def _preview_lines(result: Result) -> Iterator[str]:
    if not result["commits"]:
        yield _nothing_new(result)
    else:
        yield f"Would merge {_what(result)}, without a conflict"
        yield f"PATHS: {some(result['paths'], 20)}"
        yield f"GATE: would run {one_line(result['gate_command'])}" if result["gate_command"] else verdict_line(None)
    yield from _claims(result)
    if result["base_is_dirty"]:
        yield "NOTE: the main checkout has uncommitted changes, so the merge would be refused"


def _merged_lines(result: Result) -> Iterator[str]:
    if result["commit"]:
        yield f"Merged {_what(result)}, as {result['commit'][:12]}"
        yield verdict_line(result["gate"])
    else:
        yield _nothing_new(result)
    if result["commit"] or result["issues"]:
        yield from _claims(result)
    if left_out := result.get("left_out"):
        base = one_line(result["base_branch"])
        yield f"NOTE: the merge keeps {base}'s version of {some(left_out)}, not {result['lane']}'s"
    if behind := result.get("submodules_behind"):
        yield f"NOTE: run `git submodule update` to bring the main checkout's {some(behind)} up to date"
    if result["issues"]:
        yield f"DONE: {numbers(result['issues'])}"
    yield from granted_lines(result)


def _ready_lines(result: Result) -> Iterator[str]:
    turns = result["lanes"]
    if not turns:
        yield "Nothing to merge: no lane has work that it reports as ready"
        return
    yield f"ORDER: {', '.join(turn['lane'] for turn in turns)}"
    for turn in turns:
        if turn["contains"]:
            yield f"CONTAINS: {turn['lane']} has all the commits of {some(turn['contains'])}"
        if turn["waits_for"]:
            yield f"AFTER: {turn['lane']} comes after {numbers(turn['waits_for'])}"
    for turn in turns:
        yield ""
        if refusal := turn["refusal"]:
            label = "WOULD NOT MERGE" if result["preview"] else "UNRECORDED" if refusal.get("merged") else "NOT MERGED"
            yield f"{label}: {turn['lane']}: {refusal['message']}\n{refusal['remedy']}"
        elif turn["merge"]:
            yield from _merged_lines(turn["merge"])
        elif turn["would_merge"]:
            yield from _preview_lines(turn["would_merge"])


def _what(result: Result) -> str:
    size = f"{count(result['commits'], 'commit')}, {count(len(result['paths']), 'file')}"
    return f"{result['lane']} into {one_line(result['base_branch'])}: {size}"


def _nothing_new(result: Result) -> str:
    return f"Nothing to merge: {one_line(result['base_branch'])} has all of {result['lane']}'s commits"


def _claims(result: Result) -> Iterator[str]:
    for report in filter(None, [result["report"], *result.get("earlier_reports", ())]):
        verdicts = "".join(f"; {review['reviewer']} claims {review['verdict']}" for review in report["reviews"])
        outdated = "" if report["head"] == result["head"] else "; made before the last commit"
        yield from (line + verdicts + outdated for line in report_lines(report))
    for handoff in result["handoffs_missing"]:
        yield f"NOTE: this lacks what {handoff['from']} handed over with #{handoff['issue']}: {handoff['head'][:12]}"
    for one in result.get("unpublished", ()):
        needs = f"submodule {one_line(one['path'])} needs commit {one['commit'][:12]}"
        yield f"NOTE: {needs}, which was made in a lane and is on no remote: push it from {one_line(one['folder'])}"
    if result["uncommitted"]:
        yield f"NOTE: {result['lane']} has {count(result['uncommitted'], 'uncommitted change')}, not part of this"
