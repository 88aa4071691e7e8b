"""Lanes' worktrees and branches, through git. Nothing here removes work that exists nowhere else."""

from __future__ import annotations

import os

from .. import git
from ..errors import Refusal
from ..store.places import find_work_tree
from ..text import count, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .identity import Lane
    from .place import Team

MAX_DIFF_BYTES = 64 << 10
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply")


def usual_path(team: Team, name: str) -> str:
    """Beside the checkout. In the store, every lane's sandbox would be granted every other lane's files."""
    return os.path.realpath(os.path.join(f"{team.checkout}.lanes", name))


def exists(team: Team, path: str | None) -> bool:
    found = find_work_tree(path) if path else None
    return bool(found and found.top == path and found.git_folder == team.git_folder)


def branch_at(folder: str) -> str | None:
    reference = git.ask(folder, "symbolic-ref", "-q", "HEAD")
    return reference.removeprefix("refs/heads/") if reference else None


def create(team: Team, path: str, branch: str) -> None:
    """A worktree on `branch`, which starts at the main checkout's commit if it is new."""
    # Git stumbles over a worktree that another git is half-way through adding.
    with team.hold("worktrees", timeout=600, busy="another lane's worktree is being made", remedy="Try again."):
        if git.ask(team.checkout, "rev-parse", "--verify", f"refs/heads/{branch}"):
            if not os.path.exists(path):
                git.attempt(team.checkout, "worktree", "remove", path)  # git remembers one that was deleted by hand
            git.run(team.checkout, "worktree", "add", "-q", path, branch)
        else:
            git.run(team.checkout, "worktree", "add", "-q", "-b", branch, path, base(team))


def base(team: Team) -> str:
    commit = git.ask(team.checkout, "rev-parse", "--verify", "HEAD")
    if commit is None:
        raise Refusal("invalid", f"{team.checkout} has no commit yet", "Make a first commit there, then try again.")
    return commit


def tip(team: Team, lane: Lane) -> str:
    """The commit that the lane stands at; without a worktree, the one that its branch was left at."""
    folder, name = (lane.worktree, "HEAD") if exists(team, lane.worktree) else (None, f"refs/heads/{lane.branch}")
    commit = git.ask(folder or team.checkout, "rev-parse", "--verify", name)
    if commit is None:
        raise Refusal("not-found", f"lane {lane.name} has no commit on {lane.branch}", "Check `git branch --list`.")
    return commit


def changes(folder: str, *options: str) -> list[str]:
    """Entries of `git status`, such as `?? notes.txt`, whatever the user's configuration would hide."""
    always = ("--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=none")
    return [entry for entry in git.run(folder, "status", *always, *options).split("\0") if entry]


def changed_paths(team: Team, start: str, head: str) -> list[str]:
    listed = git.run(team.checkout, "diff", "--name-only", "-z", "--no-renames", f"{start}...{head}", "--")
    return [path for path in listed.split("\0") if path]


def snapshot(team: Team) -> results.Snapshot:
    """Where the caller's work stands, for a hand-off. What git cannot tell is None."""
    top = team.here.top if team.here else team.cwd
    try:
        head = git.ask(top, "rev-parse", "--verify", "HEAD")
        start = head and git.ask(top, "merge-base", base(team), head)
        diff = git.attempt(top, "diff", "--no-color", "--no-ext-diff", start, "--").stdout if start else None
        branch, uncommitted = branch_at(top), len(changes(top))
    except Refusal:
        head = start = diff = branch = None
        uncommitted = 0
    data = (diff or "").encode(errors="replace")
    return {
        "head": head,
        "branch": branch,
        "base": start,
        "uncommitted": uncommitted,
        "diff": diff and data[:MAX_DIFF_BYTES].decode(errors="ignore"),
        "diff_bytes": len(data),
    }


def remove_if_clean(team: Team, path: str) -> list[str]:
    """Remove a worktree that holds nothing of its own. Returns the reasons why it stays; none if it has gone."""
    if not os.path.exists(path):
        git.attempt(team.checkout, "worktree", "remove", path)
        return []
    if not exists(team, path):
        return ["it is no longer a worktree of this repository"]
    if reasons := _unsaved(path):
        return reasons
    if not all(os.access(folder, os.W_OK) for folder in (os.path.dirname(path), f"{team.git_folder}/worktrees")):
        return ["it cannot be removed from here, as in a sandbox"]
    removal = git.attempt(team.checkout, "worktree", "remove", path)
    return [f"git would not remove it: {one_line(removal.stderr)[:200]}"] if removal.returncode else []


def _unsaved(path: str) -> list[str]:
    entries = changes(path, "--ignored")
    own_git_folder = git.run(path, "rev-parse", "--absolute-git-dir")
    flagged = git.run(path, "ls-files", "-v", "-z").split("\0")
    found = {
        "uncommitted change": [entry[3:] for entry in entries if not entry.startswith("!!")],
        "ignored file": [entry[3:] for entry in entries if entry.startswith("!!")],
        # `git status` does not look at a file that is marked assume-unchanged or skip-worktree.
        "unwatched file": [
            entry[2:] for entry in flagged if entry[:1] not in "HM" and os.path.lexists(os.path.join(path, entry[2:]))
        ],
        "unfinished operation": [name for name in _UNFINISHED if os.path.exists(os.path.join(own_git_folder, name))],
    }
    reasons = [
        f"{count(len(names), kind)} ({one_line(', '.join(names[:3]))}{', ...' * (len(names) > 3)})"
        for kind, names in found.items()
        if names
    ]
    if git.ask(path, "rev-list", "-1", "HEAD", "--not", "--branches", "--tags", "--remotes"):
        reasons.append("commits that are on no branch")
    return reasons
