"""A build's report for a terminal or a pipe, as Markdown, and as JSON. An agent's words stay text in each."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from ..build import ENDS, Build, GateRun, Round, headline
from ..review.findings import OURSELVES, Finding
from ..review.report import block, finding_markdown, gaps, inline
from ..review.result import Review
from ..text import count, one_line
from .cost import describe_cost, usage_data
from .review import finding_lines, review_data
from .screen import Screen

_COLOURS = {"done": "32", "blocked": "31", "gave-up": "31", "incomplete": "33"}
_MAX_PATHS = 20
_OUTPUT_LINES = 15


def build_lines(build: Build, screen: Screen) -> Iterator[str]:
    """Every line begins with our own words or with an indent, so that an agent's cannot pass for the state."""
    yield screen.styled(f"Build #{build.id}: {build.title}", "1")
    for label, words in _quotations(build):
        yield from ("", label, *screen.quoted(words, "39", indent="  "))
    for finding, review in findings_of(build):
        if finding.is_open:
            yield from ("", *finding_lines(finding, review, screen))
    yield ""
    yield from (f"{key}: {line}" for key, line in facts(build))
    if build.kept:  # a path of this machine, so it is not among the facts, which a pull request has too
        yield f"KEPT: {one_line(build.kept)}"
    yield f"COST: {describe_cost(build.usage, build.names)}"
    yield screen.styled(f"STATE: {build.result}", "1", _COLOURS[build.result])
    yield from screen.indented(one_line(build.reason)) if build.reason else ()
    if command := next_command(build):
        yield f"NEXT: {command}"


def build_markdown(build: Build) -> str:
    """For the transcript, and for a pull request."""
    blocks = [f"## Build: {build.result}", inline(f"{build.title}. {build.reason}")]
    for label, words in _quotations(build):
        blocks += (inline(label), block(words))
    blocks.append("\n".join(f"- **{key.capitalize()}:** {inline(line)}" for key, line in facts(build)))
    blocks += (finding_markdown(finding, review) for finding, review in findings_of(build) if finding.is_open)
    return "\n\n".join((*blocks, f"Cost: {inline(describe_cost(build.usage, build.names))}")) + "\n"


def build_data(build: Build) -> dict[str, object]:
    """`gate` and `review` are those of the last round, and so never of an earlier commit than `commit`."""
    last = _round_data(build.round, build)
    return {
        "id": build.id,
        "state": build.result,
        "reason": build.reason,
        "branch": build.branch,
        "base": build.base,
        "commit": build.tip,
        "tasks": list(build.tasks),
        "rounds": [_round_data(each, build) for each in build.rounds],
        "summary": build.round.summary,
        "gate": last["gate"],
        "review": last["review"],
        "protected": _protected(build),
        "not_committed": {path: why for why, paths in build.left_out_paths().items() for path in paths},
        "kept": build.kept or None,
        "merged": build.merged or None,
        "pull_request": build.pull_request or None,
        "warnings": list(build.notes),
        "usage": usage_data(build.usage),
    }


def facts(build: Build) -> Iterator[tuple[str, str]]:
    """What changed, what was run, and what was found, each on one line under a leading word."""
    changes = [f"{one_line(path)} {lines}" for path, lines in build.changes.items()]
    yield "CHANGED", _some(changes) or "nothing"
    yield "GATE", one_line(build.gate)
    reviewers = [name for key, name in build.names.items() if key != "author"]
    yield "AGENTS", one_line(f"{build.names.get('author')} writes; reviewed by {', '.join(reviewers)}")
    for number, each in enumerate(build.rounds, 1):
        if len(build.tasks) > 1 and not each.cause:
            yield "ITEM", f"{each.item + 1} of {len(build.tasks)}: {headline(each.task)}"
        yield "ROUND", f"{number}: {describe_round(each)}"
    if unbuilt := len(build.tasks) - build.round.item - 1:
        yield "NOTE", f"{count(unbuilt, 'item')} of the plan not begun"
    for finding, _ in findings_of(build):
        if not finding.is_open:
            yield finding.status.upper(), f"{finding.id} {finding.claim.place}: {one_line(finding.claim.title)}"
    if protected := _protected(build):
        yield "PROTECTED", f"the author changed {_some(list(map(one_line, protected)))}"
    yield from (("NOT-COMMITTED", f"{one_line(why)}: {_some(paths)}") for why, paths in build.left_out_paths().items())
    reviews = {each.item: each.review for each in build.rounds if each.review}
    yield from dict.fromkeys(gap for review in reviews.values() for gap in gaps(review, is_public=True))
    yield from (("NOTE", one_line(note)) for note in build.notes)
    yield "BRANCH", f"{one_line(build.branch)} at {build.tip[:7]}"
    if build.merged:
        yield "MERGED", f"into {one_line(build.into)} as {build.merged[:7]}"
    if build.pull_request:
        yield "PULL-REQUEST", one_line(build.pull_request)


def describe_round(round_: Round) -> str:
    steps = []
    if round_.commit:
        steps.append(f"{'fixed in' if round_.cause else 'wrote'} {round_.commit[:7]}")
    elif round_.reply:
        steps.append("wrote nothing that can be committed" if round_.has_left_out else "changed nothing")
    if round_.reply != "done":
        steps.append("gave up" if round_.reply else "the author has not replied")
    if round_.rebuttals:
        steps.append(f"rebutted {', '.join(round_.rebuttals)}")
    if round_.gate:
        steps.append(f"the gate {_how(round_.gate)} in {round_.gate.seconds:.1f}s")
    if round_.restored_gate:
        steps.append(f"with the base's protected files it {_how(round_.restored_gate)}")
    if round_.review and round_.review.id:
        blocking = ", ".join(finding.id for finding in round_.blocking)
        steps.append(f"review #{round_.review.id}: {round_.review.verdict} {blocking}".rstrip())
    elif round_.review_id:
        steps.append(f"review #{round_.review_id} has not ended")
    if clash := round_.clash:
        steps.append(f"conflicts in {_some(clash.conflicts)}" if clash.conflicts else "the gate failed on the merge")
    return one_line("; ".join(steps))


def findings_of(build: Build) -> list[tuple[Finding, Review]]:
    """Each finding as the last review that lists it has it."""
    reviews = [each.review for each in build.rounds if each.review]
    latest = {finding.id: (finding, review) for review in reviews for finding in review.findings}
    # A blocker of our own is about one commit. If the last review has none, then the earlier ones were fixed.
    still_holds = any(OURSELVES in finding.found_by for review in reviews[-1:] for finding in review.findings)
    found = []
    for finding, review in latest.values():
        if review is reviews[-1] or not finding.is_open:
            found.append((finding, review))
        elif OURSELVES in finding.found_by and not still_holds:
            found.append((finding.replace(standing="fixed"), review))
    return found


def next_command(build: Build) -> str:
    """For a build that is over. One that can go on has a command to resume it."""
    if build.state not in ENDS or build.can_go_on or build.merged or build.pull_request or build.tip == build.base:
        return ""
    return one_line(shlex.join(["git", "merge" if build.result == "done" else "switch", build.branch]))


def _quotations(build: Build) -> Iterator[tuple[str, str]]:
    """The author's first word on each task and its last, and the output of a gate that still fails."""
    for number, each in enumerate(build.rounds, 1):
        if each.summary and (not each.cause or each is build.round):
            when = f", in round {number}" if len(build.rounds) > 1 else ""
            yield f"The author says{when}:", each.summary
    gate = next((each.gate for each in reversed(build.rounds) if each.gate), None)
    if gate and not gate.passed and gate.output:
        yield "The gate's output ends:", "\n".join(gate.output.splitlines()[-_OUTPUT_LINES:])


def _protected(build: Build) -> list[str]:
    latest = {each.item: each.protected for each in build.rounds if each.gate}
    return sorted({path for paths in latest.values() for path in paths})


def _round_data(round_: Round, build: Build) -> dict[str, object]:
    def gate_data(run: GateRun | None) -> dict[str, object] | None:
        return {"command": build.gate, "passed": run.passed, **run.as_json()} if run else None

    return {
        "task": round_.item + 1,
        "cause": round_.cause or None,
        "summary": round_.summary,
        "rebuttals": [{"id": name, "evidence": evidence} for name, evidence in round_.rebuttals.items()],
        "commit": round_.commit or None,
        "gate": gate_data(round_.gate),
        "restored_gate": gate_data(round_.restored_gate),
        "review": review_data(round_.review) if round_.review else None,
    }


def _how(run: GateRun) -> str:
    return "passed" if run.passed else "failed"


def _some(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - _MAX_PATHS} more" if len(names) > _MAX_PATHS else ""
    return ", ".join(names[:_MAX_PATHS]) + more
