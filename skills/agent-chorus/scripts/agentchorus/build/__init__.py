"""A build: one agent writes, we run the gate, other agents review, and the author fixes, until it passes or cannot.

The author is never believed. Its "done" only ends its turn, and moves the build to the states in which others judge.
So the one way to `done` leads through `gate` and then `review`, on one commit, and every later edit starts that way
anew. Each way back to the author opens a round, and rounds are counted, so every build ends. One that is `blocked`
can be resumed with more rounds.

A state does its work and names what happened. `NEXT` alone says what follows. The whole of a build is one `Build`,
which is stored after each step, and any step can be done again without a second call. So to resume is only to go on.
What is no fault of the work, such as a failed seat, a bound or Ctrl-C, is no event: the build stays in its state.

This file has the table and the record. `build` has the steps, which use `author`, `gate`, `branch` and `landing`.

`build.json`, in the discussion's runtime folder, is a stored format, under the names of these classes and fields. So
add a field only with a default, and rename none. Agents can write the store, so nothing in that file is ever run.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from ..errors import Interruption, Refusal
from ..review.findings import Finding
from ..review.history import decoded, encoded
from ..review.result import Coverage, Review
from ..store.files import read_json, replace_file
from ..text import count, one_line
from ..usage import Usage
from ..value import Value

NEXT = {
    "write": {"replied": "commit"},
    "fix": {"replied": "commit"},
    "commit": {"changed": "gate", "rebutted": "gate", "left-out": "fix", "unchanged": "blocked", "cannot": "gave-up"},
    "gate": {"passed": "review", "failed": "fix"},
    "review": {"passed": "land", "item-done": "write", "findings": "fix", "upheld": "blocked", "unseen": "blocked"},
    "land": {"landed": "done", "clashed": "fix"},
}
ENDS = ("done", "blocked", "gave-up")
_WHY = {
    "landed": "The gate and the review passed.",
    "cannot": "The author says that it cannot be done.",
    "unchanged": "The author changed nothing, and rebutted nothing.",
    "upheld": "The author rebutted a finding twice, and the reviewers upheld it both times.",
    "unseen": "The reviewers could not be shown the change.",
    "left-out": "Nothing that the author wrote can be committed",
    "failed": "The gate fails",
    "findings": "A finding is open",
    "clashed": "The work does not merge",
}
_VERSION = 1


class GateRun(Value):
    status: int
    output: str  # its end
    seconds: float

    @property
    def passed(self) -> bool:
        return self.status == 0


class Clash(Value):
    """Why the work could not be merged into a base that had moved."""

    base: str
    conflicts: tuple[str, ...]
    gate: GateRun | None  # on the merge, if there was no conflict


class Round(Value):
    """One turn of the author's, and what came of it. The fields are filled in this order."""

    item: int  # which of the build's tasks it is for
    task: str
    base: str  # the commit with which its work is compared
    cause: str = ""  # the event that sent the work back; empty for a task's first round
    reply: str = ""  # done or cannot
    summary: str = ""
    rebuttals: Mapping[str, str] = {}  # the author's evidence, by the finding's ID
    commit: str = ""  # empty if it changed nothing
    has_left_out: bool = False  # it wrote a new path that no commit may hold
    gate: GateRun | None = None
    protected: tuple[str, ...] = ()  # the protected paths that differ from the base
    restored_gate: GateRun | None = None  # the gate with those put back
    review_id: str = ""  # chosen just before the review begins
    review: Review | None = None
    clash: Clash | None = None

    @property
    def blocking(self) -> list[Finding]:
        return self.review.blocking if self.review else []


class Build(Value):
    id: str
    tasks: tuple[str, ...]  # one, or a plan's items
    branch: str
    into: str  # the branch that it began on; empty if HEAD was detached
    base: str
    tip: str
    rounds: tuple[Round, ...]
    gate: str  # the command, to show and to compare
    state: str = "write"
    reason: str = ""  # why it ended, or last stopped
    ended_by: str = ""  # the event that ended it, until another round is opened
    most_fixes: int = 3  # for each task
    names: Mapping[str, str] = {}  # of `author`, `reviewer1` and so on
    usage: Mapping[str, Usage] = {}  # by the same keys, of all its runs
    lent: str = ""  # the tree of the author's copy, while that may hold work which no commit has
    changes: Mapping[str, str] = {}  # such as "+12 -1", for each path that differs from the base
    left_out: Mapping[str, str] = {}  # why no commit has each of these paths, which the author wrote
    kept: str = ""  # the folder that has them instead, and the copy while it is lent; only to show
    notes: tuple[str, ...] = ()
    merged: str = ""  # the merge commit
    pull_request: str = ""
    stop: Refusal | Interruption | None = None  # what stopped this run of it; not stored

    @property
    def round(self) -> Round:
        return self.rounds[-1]

    @property
    def task_rounds(self) -> list[Round]:
        return [each for each in self.rounds if each.item == self.round.item]

    @property
    def result(self) -> str:
        return self.state if self.state in ENDS and not self.stop else "incomplete"

    @property
    def title(self) -> str:
        more = f", and {count(len(self.tasks) - 1, 'more item')}" if len(self.tasks) > 1 else ""
        return headline(self.tasks[0]) + more

    def with_round(self, **changes: object) -> Build:
        return self.replace(rounds=(*self.rounds[:-1], self.round.replace(**changes)))

    @property
    def can_go_on(self) -> bool:
        """Whether it is blocked by something that another round may fix."""
        return self.state == "blocked" and self.ended_by not in ("", "unseen")

    def left_out_paths(self) -> dict[str, list[str]]:
        """By the reason. A folder with many comes last, so that a compiler's output cannot crowd out a source file."""
        sizes, groups = Counter(path.partition("/")[0] for path in self.left_out), dict[str, list[str]]()
        for path in sorted(self.left_out, key=lambda path: (sizes[path.partition("/")[0]], path)):
            groups.setdefault(self.left_out[path], []).append(one_line(os.fsencode(path).decode(errors="replace")))
        return groups

    def after(self, event: str) -> Build:
        state, item = NEXT[self.state][event], self.round.item + 1
        if state == "write":
            return self.replace(
                state=state, ended_by="", rounds=(*self.rounds, Round(item, self.tasks[item], self.tip))
            )
        if state in ENDS:
            return self.replace(state=state, reason=_WHY[event], ended_by=event)
        if state != "fix":
            return self.replace(state=state)
        over = f"{_WHY[event]}, and the rounds are over."
        return self.replace(state="blocked", reason=over, ended_by=event).with_another_round()

    def with_another_round(self) -> Build:
        """For a blocked build, which stays so if it has no round left."""
        if len(self.task_rounds) > self.most_fixes:
            return self
        last = self.round
        cause = {"unchanged": last.cause, "left-out": last.cause or "left-out"}
        opened = Round(last.item, last.task, last.base, cause.get(self.ended_by, self.ended_by))
        if last.clash:  # what is compared with the new base is the work of every item
            opened = opened.replace(task="\n\n".join(self.tasks), base=last.clash.base)
        elif not last.review:  # a rebuttal waits for the next review
            opened = opened.replace(rebuttals=last.rebuttals)
        return self.replace(state="fix", reason="", ended_by="", rounds=(*self.rounds, opened))


def headline(task: str) -> str:
    line = one_line(task.strip().partition("\n")[0]).lstrip("# ").rstrip(".")
    return line if len(line) <= 72 else f"{line[:71].rsplit(' ', 1)[0]}…"


def save_build(runtime: str, build: Build) -> None:
    stored = json.dumps({"version": _VERSION, "build": build.replace(stop=None)}, default=encoded)
    replace_file(f"{runtime}/build.json", [stored.encode(), b"\n"], locked=True)


def stored_build(runtime: str) -> Build | None:
    """The build that has this runtime folder, whether it runs, has stopped or has ended. None if it cannot be read."""
    fields = read_json(f"{runtime}/build.json")
    kinds: list[type[Value]] = [Build, Round, GateRun, Clash, Review, Coverage, Usage]
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        build: Build = decoded(fields["build"], {kind.__name__: kind for kind in kinds})
        names = (build.base, build.tip, build.lent or build.tip, *(each.base for each in build.rounds))
        is_sound = all(re.fullmatch("[0-9a-f]{40,64}", name) for name in names)  # they become arguments of git
        is_sound = is_sound and not build.branch.startswith("-") and not build.into.startswith("-")
        if fields["version"] == _VERSION and is_sound and build.state in (*NEXT, *ENDS) and build.round:
            return build
    return None
