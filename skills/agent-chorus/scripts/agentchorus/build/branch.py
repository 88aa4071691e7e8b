"""A build's branch. It is written with git's plumbing alone, so no hook runs and no checkout is touched."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .. import git
from ..errors import Refusal
from ..review.findings import Claim
from ..workspace.snapshot import Snapshot

_NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
_NAME_WORDS = 5


def free_name(top: str, wanted: str, task: str) -> str:
    """`wanted`, or else a few words of the task. Case is ignored, as a Mac's disk ignores it."""
    taken = git.run(top, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").casefold().split("\n")
    name = wanted
    if not wanted:
        clause = task.partition(", ")[0]
        letters = unicodedata.normalize("NFKD", clause).encode("ascii", "ignore").decode().lower()
        stem = "build/" + ("-".join(re.findall("[a-z0-9]+", letters)[:_NAME_WORDS]) or "task")
        names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
        name = next(name for name in names if name not in taken)
    if git.ask(top, "check-ref-format", "--branch", name) != name:
        raise Refusal("invalid", f"{name[:200]!r} cannot be the name of a branch", "Give another with --branch.")
    for other in filter(None, taken):
        if f"{name}/".casefold().startswith(f"{other}/") or other.startswith(f"{name}/".casefold()):
            cause = f"a build needs a new branch, and the branch {other} is in the way of {name}"
            raise Refusal("conflict", cause, "Give another name with --branch.")
    return name


def create(top: str, wanted: str, task: str, commit: str) -> str:
    """Return its name. By this entry in its log, a review tells it from an earlier branch of that name."""
    log = ("--create-reflog", "-m", "branch: Created from HEAD")
    name = free_name(top, wanted, task)
    while (made := git.attempt(top, *_NO_HOOKS, "update-ref", *log, f"refs/heads/{name}", commit, "")).returncode:
        lost, name = name, free_name(top, wanted, task)  # another build may have taken it meanwhile
        if name == lost:
            raise git.failure(top, made)
    return name


def advance(top: str, name: str, tip: str) -> None:
    """See that the branch is at `tip`. It is moved only from the commit before that, and never under a checkout."""
    ref = f"refs/heads/{name}"
    now = git.ask(top, "rev-parse", "--quiet", "--verify", ref)
    if now == tip:
        return
    if not now or now != git.ask(top, "rev-parse", "--quiet", "--verify", f"{tip}^"):
        remedy = f"The build's work is commit {tip}. Keep yours under another name, and put {name} back there."
        raise Refusal("stale", f"someone else has moved or deleted the branch {name}", remedy)
    for worktree in git.run(top, "worktree", "list", "--porcelain").split("\n\n"):
        if f"branch {ref}" in (lines := worktree.split("\n")):
            cause = f"the branch {name} is checked out in {lines[0].removeprefix('worktree ')}, so it cannot be moved"
            raise Refusal("conflict", cause, f"The build's work is commit {tip}. Switch to another branch there.")
    git.run(top, *_NO_HOOKS, "update-ref", "-m", "build: commit", ref, tip, now)


def commit(top: str, tree: str, parents: Sequence[str], message: str) -> str:
    """It is not signed, since nobody is there to give a passphrase."""
    words = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", *(f"-p{it}" for it in parents), tree)
    return git.run_bytes(top, *words, stdin=message.encode(), extra_env=missing_identity(top)).decode().strip()


def missing_identity(top: str) -> dict[str, str]:
    """The variables with which git can commit where it has been told no name, as in a container."""
    variables = {}
    for role in ("AUTHOR", "COMMITTER"):
        if git.ask(top, "var", f"GIT_{role}_IDENT") is None:
            variables.update({f"GIT_{role}_NAME": "AgentChorus", f"GIT_{role}_EMAIL": "agent-chorus@localhost"})
    return variables


def contains(top: str, tip: str, commit: str) -> bool:
    return tip == commit or git.ask(top, "merge-base", "--is-ancestor", commit, tip) is not None


def changes(snapshot: Snapshot, base: str, tip: str) -> dict[bytes, str]:
    """Each path that differs, with the lines that it gained and lost. A renamed file counts under both its names."""
    options = ("-r", "-z", "--numstat", "--no-renames", "--ignore-submodules=none")
    found = {}
    for entry in snapshot.read("diff-tree", *options, base, tip).split(b"\0")[:-1]:
        gained, lost, path = entry.split(b"\t", 2)
        found[path] = "(binary)" if gained == b"-" else f"+{int(gained)} -{int(lost)}"
    return found


def unresolved(snapshot: Snapshot, tip: str, conflicts: Sequence[str]) -> Iterator[Claim]:
    """Our own finding for each of these files that still has a marker of `merged_tree`, which no gate need notice."""
    for path in dict.fromkeys(conflicts):
        with suppress(Refusal):  # the author has deleted it
            lines = snapshot.read("cat-file", "blob", f"{tip}:{path}").split(b"\n")
            if marked := [n for n, line in enumerate(lines, 1) if re.match(rb"(<{7}|>{7}) [0-9a-f]{40}", line)]:
                yield Claim("blocker", path, marked[0], "A conflict is not resolved", "Git's markers are in the file.")


def merged_tree(snapshot: Snapshot, tip: str, other: str) -> str:
    """The merge of two commits, with git's markers wherever they conflict. `merge-tree` would need git 2.38."""
    folder = os.path.join(snapshot.folder, f"merge-{os.urandom(4).hex()}")
    os.mkdir(folder)

    def run(*arguments: str) -> str:
        return os.fsdecode(snapshot.isolated(*arguments, work_tree=folder, index=f"{folder}.index")).strip()

    run("read-tree", "--reset", "-u", tip)
    try:
        run("merge-recursive", *run("merge-base", "--all", tip, other).split(), "--", tip, other)
    except Refusal:
        if not run("ls-files", "--unmerged"):
            raise
    run("add", "--all", "--force")
    return run("write-tree")
