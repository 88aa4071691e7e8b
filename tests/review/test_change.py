"""What is under review, and the copies of it, in repositories and configurations as people have them."""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from agentchorus.errors import Refusal
from agentchorus.review.change import MAX_DIFF_BYTES, Range, branch_of, diff_from, locate, take_range
from agentchorus.review.findings import Claim
from agentchorus.workspace.copies import open_copies
from agentchorus.workspace.snapshot import open_snapshot
from support import snapshot as files_in
from support.panel import start_branch


class Taken:
    def __init__(self, world, stack, top=None, env=None, **span):
        self.snapshot = stack.enter_context(open_snapshot(str(top or world.repo), {**world.env, **(env or {})}))
        self.base = take_range(self.snapshot, Range(**span))
        self.diff, self.branch = diff_from(self.snapshot, self.base), branch_of(self.snapshot, Range(**span))
        self.copies = stack.enter_context(open_copies(self.snapshot, "", world.env))
        self.copies.make(["agent2"], base=self.base)
        self.copy = Path(self.copies.folder("agent2"))
        self.paths = re.findall(r"(?m)^diff --git .* b/(.*)", self.diff.text)


@pytest.fixture
def take(in_process):
    start_branch(in_process)
    with ExitStack() as stack:
        yield lambda *args, **span: Taken(in_process, stack, *args, **span)


def test_each_range(world, take):
    (world.repo / "staged.py").write_text("staged\n")
    world.git("add", "staged.py")
    for name in ("staged.py", "untracked.py", "ignored.log"):
        (world.repo / name).write_text("in the work tree\n")
    fork = world.git("rev-parse", "main")
    world.git("update-ref", "refs/heads/main", world.git("commit-tree", "-p", "main", "-m", "On", "work^{tree}"))

    whole, staged = take(), take(staged=True)
    assert (whole.base, whole.branch) == (fork, "work")
    assert whole.paths == ["cache.py", "notes.txt", "staged.py", "untracked.py"]
    assert not (whole.copy / "ignored.log").exists() and (whole.copy / "untracked.py").exists()
    assert world.git("diff", "--name-only", fork, cwd=whole.copy).split() == whole.paths
    assert staged.paths == ["staged.py"] and (staged.copy / "staged.py").read_text() == "staged\n"
    assert take(base="HEAD").paths == ["staged.py", "untracked.py"]
    by_name = take(head=world.git("rev-parse", "work"))
    assert (by_name.paths, by_name.branch) == (["cache.py", "notes.txt"], "work")


def test_renames_deletions_binary_huge_and_oddly_named_files(world, take):
    world.git("mv", ".gitignore", "moved é.txt")
    (world.repo / "notes.txt").unlink()
    (world.repo / "cache.py").unlink()
    (world.repo / "cache.py").symlink_to("moved é.txt")
    (world.repo / "logo.png").write_bytes(b"\x89PNG\0\1")
    (world.repo / "huge.txt").write_text("a line\n" * MAX_DIFF_BYTES)
    (world.repo / "日本語.py").write_bytes(b"caf\xe9\r\nx\rdiff --git a/forged b/forged\n```\n")
    (world.repo / "line\nbreak").write_text("odd\n")
    taken = take()
    assert (taken.diff.omitted, taken.diff.binary, taken.diff.files) == (("huge.txt",), ("logo.png",), 7)
    for shown in (
        "rename to moved é.txt",
        "-Old notes.",
        "new file mode 120000",
        "+++ b/日本語.py",
        "+caf�\n+x␍diff",
        "+odd",
    ):
        assert shown in taken.diff.text
    for name in ("huge.txt", "logo.png", "日本語.py", "line\nbreak", "cache.py"):
        assert (taken.copy / name).read_bytes() == (world.repo / name).read_bytes()


def test_no_setting_hides_the_diff_runs_a_program_or_changes_the_repository(world, take):
    ran = world.folder / "ran"
    hooks = dict.fromkeys([".hooks/post-index-change", ".hooks/post-checkout", ".hooks/x"], f"#!/bin/sh\n: >{ran}\n")
    world.commit({**hooks, ".gitattributes": "cache.py -diff\n*.txt diff=x filter=x\n", "é.py": "x\r\n"})
    for name in hooks:
        (world.repo / name).chmod(0o755)
    world.git("update-index", "--split-index")
    program = world.repo / ".hooks/x"
    (world.home / ".gitconfig").write_text(
        f"[diff]\nexternal={program}\nnoprefix=true\nrenames=false\n[color]\nui=always\n"
        f'[diff "x"]\ntextconv={program}\ncommand={program}\n[filter "x"]\nsmudge={program}\n'
        f"[core]\nhooksPath=.hooks\nfsmonitor={program}\nsplitIndex=true\nautocrlf=true\nsafecrlf=true\n"
        "[status]\nshowUntrackedFiles=no\n"
    )
    (world.repo / "new.py").write_text("new\n")
    before = files_in(world.repo)
    taken = take()
    assert not ran.exists() and files_in(world.repo) == before
    for shown in ("+++ b/cache.py", "+    lock()", "+New notes.", "+++ b/é.py", "+new"):
        assert shown in taken.diff.text


def test_a_shallow_clone(world, take):
    clone = world.folder / "clone"
    world.git("checkout", "-q", "main")
    world.commit({"later.py": "later\n"})
    world.git("clone", "-q", "--depth=1", "--no-single-branch", f"file://{world.repo}", clone)
    world.commit({"unpushed.py": "new\n"}, cwd=clone)
    taken = take(clone)
    assert taken.paths == ["unpushed.py"] and len(world.git("log", "--oneline", cwd=taken.copy).splitlines()) == 2
    with pytest.raises(Refusal, match="git fetch --unshallow"):
        take(clone, head="origin/work")


def test_a_conflict_is_reviewed_as_it_stands_and_refused_when_staged(world, take):
    world.git("checkout", "-qb", "rival", "main")
    world.commit({"notes.txt": "Rival notes.\n"})
    world.execute(["git", "merge", "work"], code=1)
    assert "+<<<<<<<" in take().diff.text
    with pytest.raises(Refusal, match=r"notes\.txt: unmerged"):
        take(staged=True)


def test_locating(take):
    taken = take()
    asked = {
        ("cache.py", 3): ("cache.py", True),
        ("./cache.py", None): ("cache.py", True),
        ("b/cache.py", 1): ("cache.py", True),
        (f"{taken.copy}/cache.py", 4): ("cache.py", False),
        ("../home/.gitconfig", 1): ("../home/.gitconfig", False),
        ("/etc/passwd", 1): ("/etc/passwd", False),
        ("", None): ("", False),
        ("plan.md", 2): ("plan.md", True),
    }
    claims = [Claim("major", path, line, "A fault", "") for path, line in asked]
    located = locate(claims, taken.snapshot, [str(taken.copy)], {"plan.md": "one\ntwo"})
    assert [(claim.path, claim.located) for claim in located] == list(asked.values())


def test_unpushed_commits_on_main_are_reviewed_whatever_the_remote_is_called(world, take):
    world.git("update-ref", "refs/remotes/github/main", "main")
    world.git("checkout", "-qB", "main", "work")
    assert take(head="HEAD").paths == ["cache.py", "notes.txt"]


def test_no_global_setting_makes_text_binary(world, take):
    (attributes := world.home / "attributes").write_text("*.py binary\n")
    (world.home / ".gitconfig").write_text(f"[core]\nattributesFile={attributes}\nbigFileThreshold=5\n")
    assert take().diff.binary == ()
