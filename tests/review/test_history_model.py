"""Seeded sequences of edits, commits, failed seats, bounds and dismissals, against a simple model.

A file holds a fault while it has a line `BUG n`. A seat notices one in its diff only some of the time, but never lies
in a check. The model knows which faults have been reported, and which contents each seat has answered for.
"""

import os
import random
import re
from pathlib import Path

import pytest

from support.desk import Seat

FILES = ("a.py", "b.py", "c.py")
SEEDS = int(os.environ.get("HISTORY_SEEDS", "4"))


class Model:
    def __init__(self, desk, draw):
        self.desk, self.world, self.draw = desk, desk.world, draw
        self.reported, self.dismissed, self.answered, self.ids = set(), set(), [], {}
        self.edits = 0

    def edit(self):
        self.edits += 1
        path = self.world.repo / self.draw.choice(FILES)
        lines = path.read_text().splitlines() if path.exists() else []
        kind = self.draw.choice(["fault", "fix", "fix", "line"])
        if kind == "fix":
            lines = [line for line in lines if "BUG" not in line]
        lines.insert(self.draw.randint(0, len(lines)), f"{'BUG' if kind == 'fault' else 'line'} {self.edits}")
        path.write_text("".join(f"{line}\n" for line in lines))

    def commit(self):
        self.world.git("add", "-A")
        self.world.git("commit", "-qm", "On", "--allow-empty", *self.draw.choice([[], [], ["--amend"]]))

    def discard(self):
        self.world.git("checkout", "-q", ".")

    def stack(self):
        self.edits += 1
        self.world.git("checkout", "-qb", f"stacked{self.edits}")

    def dismiss(self):
        if self.ids:
            title = self.draw.choice(sorted(self.ids))
            self.desk.dismiss(self.ids.pop(title))
            self.dismissed.add(title)

    def seat(self, number):
        fails, notices = self.draw.choice([None] * 4 + ["find", "check"]), self.draw.random() < 0.6

        def find(call):
            if fails == "find":
                return None
            found = []
            for path in set(re.findall(r"(?m)^\+\+\+ b/(.*)", call.prompt)):
                text = Path(call.cwd, path).read_text()
                self.answered.append((number, path, text))
                for line, title in enumerate(text.splitlines(), 1):
                    if notices and "BUG" in title:
                        found.append({"severity": "major", "path": path, "line": line, "title": title, "evidence": "."})
                        self.reported.add(title)
            return found

        def check(call):
            there = {line for path in Path(call.cwd).glob("?.py") for line in path.read_text().splitlines()}
            verdicts = {title: "confirm" if title in there else "refute" for title in self.reported}
            return None if fails == "check" else verdicts

        return Seat(find, check)

    def review(self):
        head = self.draw.choice([None, None, "HEAD"])
        result = self.desk.review(
            self.seat(0), self.seat(1), head=head, max_calls=self.draw.choice([None] * 4 + [1, 2])
        )
        self.ids = {finding.claim.title: finding.id for finding in result.findings if finding.is_open}
        if head:
            names = self.world.git("ls-tree", "--name-only", "HEAD", "--", *FILES).split()
            texts = {name: self.world.git("show", f"HEAD:{name}") + "\n" for name in names}
        else:
            texts = {path.name: path.read_text() for path in self.world.repo.glob("?.py")}
        faults = {line for text in texts.values() for line in text.splitlines()} & self.reported - self.dismissed
        is_seen = all((seat, path, text) in self.answered for seat in (0, 1) for path, text in texts.items())

        assert faults <= set(self.ids), "a finding that stands is not open"
        assert result.verdict != "pass" or (is_seen and not faults)
        if not (result.stop or result.absent or faults):
            assert result.verdict == "pass", "sound work that every seat has seen does not pass"
        if not (result.stop or result.absent):
            assert self.desk.review(self.seat(0), self.seat(1), head=head).verdict == result.verdict
            assert self.desk.calls == 0, "an answer was bought twice"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_tree_passes_with_a_standing_finding_or_an_unseen_line(desk, seed):
    draw = random.Random(seed)
    model = Model(desk, draw)
    steps = [
        *[model.edit] * 5,
        *[model.review] * 5,
        model.commit,
        model.commit,
        model.discard,
        model.stack,
        model.dismiss,
    ]
    for _ in range(36):
        draw.choice(steps)()
    model.review()
