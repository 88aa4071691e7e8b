"""The lines for merges, pull requests and the gate."""

from __future__ import annotations

from ...text import count, one_line, quote
from . import numbers, some
from .reports import reported
from .reservations import granted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results


def previewed(result: results.Preview) -> Iterator[str]:
    if not result["commits"]:
        yield _nothing_new(result)
    else:
        yield f"Would merge {_what(result)}, without a conflict"
        yield f"PATHS: {some(result['paths'], 20)}"
        yield f"GATE: would run {one_line(result['gate_command'])}" if result["gate_command"] else _verdict(None)
    yield from _claims(result)
    if result["base_is_dirty"]:
        yield "NOTE: the main checkout has uncommitted changes, so the merge would be refused"


def merged(result: results.Merged) -> Iterator[str]:
    if result["commit"]:
        yield f"Merged {_what(result)}, as {result['commit'][:12]}"
        yield _verdict(result["gate"])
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
    yield from granted(result)


def ready_lanes(result: results.ReadyLanes) -> Iterator[str]:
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
            yield from merged(turn["merge"])
        elif turn["would_merge"]:
            yield from previewed(turn["would_merge"])


def published(result: results.Published) -> Iterator[str]:
    yield f"{'Updated' if result['reused'] else 'Opened'} the pull request of {result['lane']}: {result['url']}"
    yield _verdict(result["gate"])


def gate(result: results.Gate) -> Iterator[str]:
    yield f"GATE: {one_line(result['command'])}" if result["command"] else _verdict(None)
    if timeout := result.get("timeout"):
        yield f"TIMEOUT: {timeout:g} s"
    if run := result["last_run"]:
        yield f"LAST RUN: exit {run['status']} on {run['lane']} at {run['head'][:12]}, {run['ts']}"
        if run["status"] and run["output"].strip():
            yield quote(run["output"])


def _what(result: results.LaneWork) -> str:
    size = f"{count(result['commits'], 'commit')}, {count(len(result['paths']), 'file')}"
    return f"{result['lane']} into {one_line(result['base_branch'])}: {size}"


def _nothing_new(result: results.LaneWork) -> str:
    return f"Nothing to merge: {one_line(result['base_branch'])} has all of {result['lane']}'s commits"


def _verdict(run: results.GateRun | None) -> str:
    if run is None:
        return "GATE: none is set; `team verify set COMMAND` sets one"
    return "GATE: passed" if run["passed"] else f"GATE: FAILED with exit {run['status']}; see `team verify show`"


def _claims(result: results.LaneWork) -> Iterator[str]:
    for report in filter(None, [result["report"], *result.get("earlier_reports", ())]):
        verdicts = "".join(f"; {review['reviewer']} claims {review['verdict']}" for review in report["reviews"])
        outdated = "; made before the last commit" * (report["head"] != result["head"])
        yield from (line + verdicts + outdated for line in reported(report))
    for handoff in result["handoffs_missing"]:
        yield f"NOTE: this lacks what {handoff['from']} handed over with #{handoff['issue']}: {handoff['head'][:12]}"
    for one in result.get("unpublished", ()):
        needs = f"submodule {one_line(one['path'])} needs commit {one['commit'][:12]}"
        yield f"NOTE: {needs}, which was made in a lane and is on no remote: push it from {one_line(one['folder'])}"
    if result["uncommitted"]:
        yield f"NOTE: {result['lane']} has {count(result['uncommitted'], 'uncommitted change')}, not part of this"
