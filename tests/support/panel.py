"""Scripted seats for the one-line commands, and a branch for them to review."""

import json
import shlex
import sys
from pathlib import Path

from .world import until

PROGRAM = Path(__file__).with_name("scripted_reviewer.py")


def fault(title="The lock leaks", severity="major", path="cache.py", line=2, evidence="It is never released."):
    return {"severity": severity, "path": path, "line": line, "title": title, "evidence": evidence}


def start_branch(world):
    """`work` changes cache.py and notes.txt."""
    world.begin_history(
        {"cache.py": "def get():\n    return 1\n", "notes.txt": "Old notes.\n", ".gitignore": "*.log\n"},
        work={"cache.py": "def get():\n    lock()\n    return 1\n", "notes.txt": "New notes.\n"},
    )


class Panel:
    def __init__(self, world):
        self.world, self.folder = world, world.folder / "panel"
        self.folder.mkdir()
        self.seat = f"cmd:{shlex.join([sys.executable, '-S', str(PROGRAM), str(self.folder)])}"
        self.flags = []

    def script(self, *scripts):
        """One script for each seat, from agent2 on; see scripted_reviewer.py. Earlier calls are forgotten."""
        for path in self.folder.iterdir():
            path.unlink()
        for number, script in enumerate(scripts, 2):
            (self.folder / f"script-agent{number}.json").write_text(json.dumps(script))
        self.flags = ["--seat", self.seat] * len(scripts)
        return self

    def run(self, *args, **options):
        return self.world.run(*args, *self.flags, **options)

    def spawn(self, *args, **options):
        return self.world.spawn(*args, *self.flags, **options)

    def review(self, *args, **options):
        return self.run("review", "--json", *args, **options).json

    def calls(self, task="*"):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"call-*-{task}-*"))]

    def wait_for_calls(self, number, task="*"):
        until(lambda: len(self.calls(task)) >= number, f"{number} calls")

    def release(self, name):
        (self.folder / name).touch()
