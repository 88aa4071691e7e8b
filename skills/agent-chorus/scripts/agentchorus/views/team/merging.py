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
        yield from _claims(result)
    else:
        yield _nothing_new(result)
    if result["issues"]:
        yield f"DONE: {numbers(result['issues'])}"
    yield from granted(result)


def published(result: results.Published) -> Iterator[str]:
    yield f"{'Updated' if result['reused'] else 'Opened'} the pull request of {result['lane']}: {result['url']}"
    yield _verdict(result["gate"])


def gate(result: results.Gate) -> Iterator[str]:
    yield f"GATE: {one_line(result['command'])}" if result["command"] else _verdict(None)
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
    if report := result["report"]:
        verdicts = "".join(f"; {review['reviewer']} claims {review['verdict']}" for review in report["reviews"])
        outdated = "; made before the last commit" * (report["head"] != result["head"])
        yield from (line + verdicts + outdated for line in reported(report))
    for handoff in result["handoffs_missing"]:
        yield f"NOTE: this lacks what {handoff['from']} handed over with #{handoff['issue']}: {handoff['head'][:12]}"
    if result["uncommitted"]:
        yield f"NOTE: {result['lane']} has {count(result['uncommitted'], 'uncommitted change')}, not part of this"
