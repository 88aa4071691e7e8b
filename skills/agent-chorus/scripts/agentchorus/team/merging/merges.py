"""Merge one lane, or every ready lane in turn. The base moves once for each, to the commit that passed the gate."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from ...errors import Interruption, Refusal
from ...text import count, one_line
from ...value import Value
from .. import issues, verdicts, worktrees
from ..issues import claims
from ..issues.reports import report_lines
from ..ledger import Change, Result, Transaction, actor_of, read
from ..ledger.notices import notify
from ..ledger.place import Team
from ..lines import numbers, some
from ..operations import Option, Write, acts, prints
from ..reservations import granted_lines
from ..worktrees import is_ancestor
from . import candidate, fast_forward, submodules, trial
from .candidate import Candidate
from .gate import try_merge, verdict_line

_NOTHING_MERGED: Result = {"gate": None, "commit": None, "submodules_behind": [], "left_out": []}


@acts(
    name=Option("text", "the lane, with all of its commits", word="NAME"),
    ready=Option("switch", "every ready lane, in dependency order, each at the commit that it reported"),
    preview=Option("switch", "show what it would merge; the gate does not run"),
    no_change=Option("switch", "merge nothing, and end the lane's ready issues that needed no change"),
)
def run(
    team: Team, *, name: str | None = None, ready: bool = False, preview: bool = False, no_change: bool = False
) -> Result:
    if ready == (name is not None):
        raise Refusal("usage", "give either a lane's NAME or --ready", "`team status` shows the lanes.")
    if no_change and (ready or preview):
        raise Refusal("usage", "--no-change goes with a lane's NAME alone", "Leave out --ready and --preview.")
    if name is None:
        return preview_ready(team) if preview else merge_ready(team)
    if no_change:
        return end_unchanged(team, name=name)
    return preview_lane(team, name=name) if preview else merge(team, name=name)


@prints(run)
def _lines(result: Result) -> Iterator[str]:
    if "lanes" in result:
        return _ready_lines(result)
    return _preview_lines(result) if result["preview"] else _merged_lines(result)


def preview_lane(team: Team, *, name: str) -> Result:
    """What `merge` would bring, refused as it would be for a conflict. The gate is not run."""
    _begin(team)
    work = _examine(team, name, as_reported=False)
    if work.commits:
        trial.commit_of(team, work)
    return _previewed(team, work)


def _previewed(team: Team, work: Candidate) -> Result:
    folder = worktrees.base_folder(team, work.base_branch)
    is_dirty = bool(folder and fast_forward.dirt(team, folder))
    return {**_describe(team, work), "preview": True, "base_is_dirty": is_dirty}


def merge(team: Team, *, name: str, as_reported: bool = False) -> Result:
    """If this is killed after the base has moved, a repeat finds nothing to merge and completes the record."""
    _begin(team)
    with fast_forward.lock_merges(team), ExitStack() as until_recorded:
        fast_forward.recover(team)
        request = Write(team, "participant merge", {"name": name})
        return request.prepare_and_commit(lambda: _merge(team, _examine(team, name, as_reported), until_recorded))


def end_unchanged(team: Team, *, name: str) -> Result:
    def prepare() -> Change:
        work = candidate.examine(team, name, to_merge=False)
        # A stash is no reason to end an issue whose commits have yet to be merged.
        done = [n for n in work.unchanged if not (work.ready[n]["stashed"] and work.paths)]
        if not done:
            remedy = f"Merge its work with `team participant merge {name}`."
            raise Refusal("not-found", f"{work.name} has no ready issue that changes nothing", remedy)
        result = {**_describe(team, work), **_NOTHING_MERGED, "left_open": []}
        return lambda ledger: _record(ledger, work, result, done)

    _begin(team)
    return Write(team, "participant merge --no-change", {"name": name}).prepare_and_commit(prepare)


def _begin(team: Team) -> None:
    actor_of(team).as_operator("participant merge")
    trial.discard_abandoned(team)


def _examine(team: Team, name: str, as_reported: bool) -> Candidate:
    """Besides what `candidate` refuses, a lane that seems to bring work and brings none."""
    work = candidate.examine(team, name, as_reported=as_reported)
    missing = _handoffs_missing(team, work)
    if missing and (as_reported or not work.commits):
        cause = f"{work.name} never took {missing[0]['from']}'s commits for issue {missing[0]['issue']}"
        advice = f"Ask it to: `team say {work.name} 'git merge {missing[0]['head'][:12]}'`."
        raise candidate.held_back(work.name, cause, advice) if work.commits else Refusal("conflict", cause, advice)
    if not work.commits and not as_reported and (changes := _uncommitted(team, work)):
        cause = f"{work.name} has no commit to merge, but {count(changes, 'uncommitted change')}"
        raise Refusal("not-clean", cause, f"Ask it to commit: `team say {work.name} TEXT`.")
    if work.ready and len(work.unchanged) == len(work.ready) and (as_reported or not work.paths):
        cause = f"what {work.name} reported as ready for {numbers(work.unchanged)} changes no file, or is in a stash"
        raise Refusal("conflict", cause, _where_is_it(work.name), left_open=work.unchanged)
    if as_reported and not work.ready and not work.paths:
        raise candidate.held_back(work.name, "what it reported as ready changes no file", "Ask it where the work is.")
    return work


def _where_is_it(name: str) -> str:
    return (
        f"Ask it to commit the work and report again. If none is missing: `team participant merge {name} --no-change`."
    )


def _merge(team: Team, work: Candidate, until_recorded: ExitStack) -> Change:
    result = {**_describe(team, work), **_NOTHING_MERGED}
    if work.commits:
        folder = fast_forward.clean_folder(team, work.base_branch)
        commit, gate = try_merge(team, work)
        submodules.keep(folder, work.name, result["unpublished"])
        left_out = _left_out(team, work, commit)
        dropped = [number for number, files in work.files.items() if files and set(files) <= set(left_out)]
        result.update(gate=gate, commit=commit, submodules_behind=submodules.behind(folder, commit), left_out=left_out)
        result["left_open"] += dropped
        read(team, lambda ledger: candidate.refuse_unreviewed(ledger, work))  # a verdict may have come meanwhile
        until_recorded.enter_context(fast_forward.moving(team, work, commit))
    return lambda ledger: _record(ledger, work, result, [n for n in work.ready if n not in result["left_open"]])


def _record(ledger: Transaction, work: Candidate, result: Result, done: list[int]) -> Result:
    commit, granted = result["commit"], []
    # An issue that was reported again while the gate ran has work which this merge never saw.
    now = candidate.ready_reports(ledger, work.name)
    ended = [number for number in done if number in now and now[number]["head"] == work.ready[number]["head"]]
    for number in ended:
        granted += claims.disown(ledger, issues.get(ledger, number), "merged")["granted"]
    if commit or ended:
        said = [f"Issue {number} is done, and its reservations are released." for number in ended]
        said += [f"Issue {number} stays open: the merge lacks its work." for number in result["left_open"]]
        if commit or not work.commits:
            said.insert(0, f"Your work up to {work.head[:12]} is merged into {work.base_branch}.")
        notify(ledger, work.name, " ".join(said))
        verdicts.release(ledger, work.name)
        ledger.log("lane_merged", lane=work.name, head=work.head, commit=commit, issues=ended)
    return {**result, "merged": commit is not None, "issues": ended, "granted": granted}


def _uncommitted(team: Team, work: Candidate) -> int:
    folder = work.lane.worktree
    return len(worktrees.changes(team, folder)) if folder and worktrees.exists(team, folder) else 0


def _describe(team: Team, work: Candidate) -> Result:
    objection = read(team, lambda ledger: candidate.objection(ledger, work))
    return {
        "lane": work.name,
        "preview": False,
        "merged": False,
        "base_branch": work.base_branch,
        "base": work.base,
        "head": work.head,
        "commits": work.commits,
        "paths": list(work.paths),
        "later_commits": work.later_commits,
        "uncommitted": _uncommitted(team, work),
        "issues": [number for number in work.ready if number not in work.unchanged],
        "left_open": work.unchanged,
        "objection": objection.cause if objection else None,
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
    lane: str
    issues: list[int]
    waits_for: dict[int, str | None]  # open issues that come before its own, and the lane that has each one ready
    commit: str | None  # that of its last ready report
    contains: tuple[str, ...] = ()

    @property
    def needs(self) -> set[str]:
        return {*filter(None, self.waits_for.values()), *self.contains}


def preview_ready(team: Team) -> Result:
    """Each lane is tried on top of those before it, so a conflict between two of them shows. No gate is run."""
    _begin(team)
    base = worktrees.base(team)

    def attempt(entry: _Entry, turn: Result) -> None:
        nonlocal base
        work = _examine(team, entry.lane, as_reported=True)
        turn["would_merge"] = _previewed(team, work)
        if not is_ancestor(team, work.head, base):
            base = _merge_onto(team, work, base)

    return {"preview": True, "lanes": _in_order(team, attempt)}


def check_ready(team: Team) -> list[Result]:
    """The lanes that `merge_ready` would try, and why it would hold any back. This writes and merges nothing."""
    return _in_order(team, lambda entry, _turn: _examine(team, entry.lane, as_reported=True))


def merge_ready(team: Team) -> Result:
    _begin(team)
    fast_forward.recover(team)
    request, done = Write(team, "participant merge --ready", {}), []
    if (first := request.earlier()) is not None:
        return {"preview": False, "lanes": first["lanes"]}

    def attempt(entry: _Entry, turn: Result) -> None:
        turn["merge"] = merge(team.replace(key=None), name=entry.lane, as_reported=True)
        done.append(entry.lane)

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
        return trial.commit_of(team, work.replace(base=earlier_lanes))
    except trial.Conflict as conflict:
        if earlier_lanes == work.base:
            raise
        paths = conflict.paths
    trial.commit_of(team, work)  # which refuses if the conflict is with the base itself
    cause = f"{work.name} conflicts in {one_line(', '.join(paths[:10]))} with the lanes before it"
    remedy = f"Once they are merged, {work.name} must run `git merge {work.base_branch}`, resolve it and commit."
    raise trial.Conflict(cause, remedy, paths)


def _in_order(team: Team, attempt: Callable[[_Entry, Result], object]) -> list[Result]:
    waiting, turns = _ready(team), []
    failed: set[str] = set()
    while waiting:
        entry = waiting.pop(_next(waiting))
        turn: Result = {
            "lane": entry.lane,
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
                failed.add(entry.lane)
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
    for other in entry.contains:
        if other in failed:
            cause = f"it contains the commits of {other}, which was not merged"
            raise candidate.held_back(entry.lane, cause, "Fix that first.")
    for number, owner in entry.waits_for.items():
        if owner is None or owner in failed:
            why = f"and {owner} was not merged" if owner else "which is not ready"
            raise candidate.held_back(entry.lane, f"it waits for issue {number}, {why}", "Fix that first.")


def _ready(team: Team) -> dict[str, _Entry]:
    """The lanes that own a ready issue, or whose newest report calls ready a commit that the base lacks."""
    base, reported = worktrees.base(team), read(team, _reported)
    unmerged = {it.lane: it.commit for it in reported if it.commit and not is_ancestor(team, it.commit, base)}

    def contained(name: str) -> tuple[str, ...]:
        others = (other for other in unmerged if other != name and name in unmerged)
        return tuple(other for other in others if is_ancestor(team, unmerged[other], unmerged[name]))

    return {it.lane: it.replace(contains=contained(it.lane)) for it in reported if it.issues or it.lane in unmerged}


def _reported(ledger: Transaction) -> list[_Entry]:
    """In the order of their ready reports."""
    entries = {}
    for lane in ledger.active_lanes():
        if report := candidate.last_ready_report(ledger, lane):
            ready = list(candidate.ready_reports(ledger, lane.name))
            before = {number for mine in ready for number in json.loads(issues.get(ledger, mine)["after"])} - {*ready}
            waits_for = {
                issue["number"]: issue["owner"] if issue["outcome"] == "ready" else None
                for issue in (issues.get(ledger, number) for number in sorted(before))
                if issue["state"] == "open"
            }
            entries[report["id"]] = _Entry(lane.name, ready, waits_for, report["head"])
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
    elif not result["commits"]:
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
            label = "WOULD NOT MERGE" if result["preview"] else "NOT MERGED"
            if refusal.get("merged"):
                label = "UNRECORDED"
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
    if result.get("objection"):
        yield f"NOTE: {result['objection']}"
    if later := result.get("later_commits"):
        yield f"NOTE: {result['lane']} has made {count(later, 'commit')} since its report, not part of this"
    if left_open := result.get("left_open"):
        yield f"OPEN: {numbers(left_open)}, whose work this lacks. {_where_is_it(result['lane'])}"
    if result["uncommitted"]:
        yield f"NOTE: {result['lane']} has {count(result['uncommitted'], 'uncommitted change')}, not part of this"
