from contextlib import ExitStack
from pathlib import Path

import pytest

from agentchorus.workspace.copies import open_copies
from agentchorus.workspace.snapshot import open_snapshot
from support.panel import start_branch


class Work:
    """A snapshot of a work tree or a commit, and one seat's copy of it."""

    def __init__(self, world, stack, top=None, *, base="", commit="", env=None):
        env = {**world.env, **(env or {})}
        self.snapshot = stack.enter_context(open_snapshot(str(top or world.repo), env))
        if commit:
            self.snapshot.take_commit(commit)
        else:
            self.snapshot.take_work_tree()
        self.copies = stack.enter_context(open_copies(self.snapshot, "", env, for_sandbox=True))
        self.copies.make(["seat"], base=base)
        self.copy = Path(self.copies.folder("seat"))

    def take(self):
        return self.copies.take("seat", self.snapshot.tree)

    @property
    def paths(self):
        found = (path.relative_to(self.copy) for path in self.copy.rglob("*") if path.is_symlink() or path.is_file())
        return sorted(str(path) for path in found if path.parts[0] != ".git")


@pytest.fixture
def work(in_process):
    start_branch(in_process)
    with ExitStack() as stack:
        yield lambda *args, **options: Work(in_process, stack, *args, **options)
