"""Submodules in a merge. Each worktree has clones of its own, so a commit that a lane made exists only in that lane."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator

from ... import git
from ...errors import Refusal
from ...store.files import remove_tree
from .. import worktrees
from ..ledger import Result, Transaction, read
from ..ledger.place import Team
from .candidate import Candidate

# A push would obey the settings of the lane's clone. Version 2 lets a commit be asked for by its hash.
_FETCH = ("-c", "protocol.version=2", "fetch", "-q", "--no-tags", "--no-recurse-submodules")


def unpublished(team: Team, work: Candidate) -> list[Result]:
    """The commits to which the lane moves submodules, and which are on no remote as far as its clones know."""
    return list(_unpublished(team.checkout, work.base, work.head, peers_of(team, work), ""))


def keep(main: str, lane: str, commits: list[Result]) -> None:
    """Copy them to the main checkout's clones, where they outlast the lane and `git submodule update` finds them."""
    for one in commits:
        for clone in _clones([main], one["path"]):
            git.attempt(clone, *_FETCH, one["folder"], f"{one['commit']}:refs/lanes/{lane}-{one['commit'][:12]}")


def behind(main: str, commit: str) -> list[str]:
    """The main checkout's submodules that are not at the commits which `commit` names."""
    return [
        path
        for _, path, wanted in _listed(main, commit)
        if any(git.ask(clone, "rev-parse", "HEAD") != wanted for clone in _clones([main], path))
    ]


def _unpublished(repository: str, base: str | None, head: str, peers: list[str], prefix: str) -> Iterator[Result]:
    before = {path: commit for _, path, commit in _listed(repository, base)} if base else {}
    for _, path, commit in _listed(repository, head):
        if commit != before.get(path) and (holders := _holders(_clones(peers, path), commit)):
            if all(git.peek(clone, "rev-list", "-1", commit, "--not", "--remotes") for clone in holders):
                yield {"path": prefix + path, "commit": commit, "folder": holders[-1]}
            yield from _unpublished(holders[-1], before.get(path), commit, _clones(peers, path), f"{prefix}{path}/")


def check_out(folder: str, peers: list[str]) -> None:
    """Fill a trial's submodules: from a clone among `peers` that has the commit, or else from their remotes."""
    for name, path, commit in _listed(folder, "HEAD"):
        clones, target = _clones(peers, path), os.path.join(folder, path)
        if _holders(_clones([folder], path), commit):  # a post-checkout hook has cloned it
            git.run(target, "checkout", "-q", "--detach", commit)
        elif holders := _holders(clones, commit):
            remove_tree(target)
            git.run(folder, "clone", "-q", "--shared", "--no-checkout", "--origin=origin", holders[0], target)
            git.run(target, "checkout", "-q", "--detach", commit)
            if url := git.ask(holders[0], "config", "remote.origin.url"):  # from which nested relative URLs count
                git.run(target, "config", "remote.origin.url", url)
        elif (done := git.attempt(folder, "submodule", "-q", "update", "--init", "--", path)).returncode:
            skip = shlex.join(["git", "config", f"submodule.{name}.update", "none"])
            raise Refusal(
                "unreachable",
                f"the gate needs submodule {path} at {commit[:12]}, and git cannot fetch it: {git.reason(done)}",
                f"Nothing was merged. Push that commit to its remote. To run the gate without it: `{skip}`.",
            )
        if _clones([folder], path):
            check_out(target, clones)


def _listed(repository: str, commit: str) -> list[tuple[str, str, str]]:
    """The name, path and commit of each submodule in `commit`."""
    declared = git.peek(repository, "config", "-z", "--blob", f"{commit}:.gitmodules", "--get-regexp", r"\.path$")
    pairs = (entry.partition("\n") for entry in (declared or "").split("\0") if entry)
    names = {path.rstrip("/"): key.removeprefix("submodule.").removesuffix(".path") for key, _, path in pairs}
    tree = git.inspect(repository, "ls-tree", "-r", "-d", "-z", commit).split("\0") if names else []
    entries = (entry.partition("\t") for entry in tree if entry.startswith("160000"))
    return [(names[path], path, about.split()[2]) for about, _, path in entries if path in names]


def peers_of(team: Team, work: Candidate) -> list[str]:
    """The main checkout first, and the lane's own last."""
    others = (lane.worktree for lane in read(team, Transaction.lanes) if lane.name != work.lane.name)
    return list(filter(None, (worktrees.base_folder(team, work.base_branch), *others, work.lane.worktree)))


def _clones(folders: list[str], path: str) -> list[str]:
    return [os.path.join(folder, path) for folder in folders if os.path.exists(os.path.join(folder, path, ".git"))]


def _holders(clones: list[str], commit: str) -> list[str]:
    return [clone for clone in clones if git.peek(clone, "cat-file", "-e", f"{commit}^{{commit}}") is not None]
