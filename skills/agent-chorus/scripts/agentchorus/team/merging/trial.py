"""The trial merge, made in a worktree of its own so that trying it changes nobody's files.

It should succeed wherever `git merge` in the main checkout would. So it gets that checkout's hooks, the ignored files
that hooks and merge drivers need, the base branch's merge options, and git's own subject.

It is in a scratch folder. In the store, a lane could change its files and hooks while they run.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import escape, glob

from ... import git
from ...errors import Refusal
from ...harnesses.tokens import without_tokens
from ...store import locks
from ...store.files import remove, remove_tree
from ...store.places import is_within
from ...text import one_line
from ...value import Value
from ...workspace.scratch import PREFIX, scratch_folder, scratch_parents
from .. import worktrees
from ..ledger.place import TOKEN_VARIABLE, Team

# Not post-merge, which acts on a merge that has happened: it runs when the base moves.
_HOOKS = ("post-checkout", "pre-merge-commit", "prepare-commit-msg", "commit-msg")
# A resolution that rerere remembers would hide the conflict, and still not be committed.
_SETTINGS = ("-c", "core.sparseCheckout=false", "-c", "rerere.enabled=false")
_FOLDER = "trial-"


class Merge(Value):
    """A commit that is to be merged, and the base as it was when that began."""

    actor: str  # who merges
    name: str  # what messages call the work: a lane's name, or a branch's
    repeat: str  # the command that takes this merge up again
    branch: str | None  # None for a lane that joined with a detached HEAD
    head: str
    base: str
    base_branch: str
    paths: Sequence[str]  # those that its commits change
    remark: str  # for the body of the merge commit


class Conflict(Refusal):
    def __init__(self, cause: str, remedy: str, paths: list[str]) -> None:
        super().__init__("conflict", cause, remedy, conflicts=paths)
        self.paths = paths


@contextmanager
def merged(team: Team, work: Merge) -> Iterator[tuple[str, str]]:
    """The folder of a scratch worktree, and the merge commit that it is at."""
    main = worktrees.base_folder(team, work.base_branch) or team.checkout
    with scratch_folder(team.env) as scratch:
        # Git names its own folder after this one, and the git of a killed trial may still be writing to that.
        folder = f"{scratch}/{_FOLDER}{os.urandom(4).hex()}"
        try:
            settings = (*_SETTINGS, "-c", f"core.hooksPath={_hooks(team, scratch, main)}")
            done = git.attempt(team.checkout, *settings, "worktree", "add", "-q", "--detach", folder, work.base)
            if done.returncode:
                raise worktrees.checkout_failure(team, folder, done)
            with _ignored_files(main, folder, work.paths):
                done = git.attempt(folder, *settings, "merge", *_options(main, work), work.head)
            if done.returncode:
                raise _refusal(folder, work, git.reason(done))
            git.run(folder, *settings, "reset", "-q", "--hard", "--no-recurse-submodules")  # a hook may have edited
            yield folder, git.run(folder, "rev-parse", "HEAD")
        finally:
            worktrees.unregister(team, folder)


def commit_of(team: Team, work: Merge) -> str:
    with merged(team, work) as (_folder, commit):
        return commit


def environment(team: Team) -> dict[str, str]:
    """For the gate and the hooks, which run the lane's code."""
    return {name: value for name, value in without_tokens(team.env).items() if name != TOKEN_VARIABLE}


def abandoned(team: Team) -> list[str]:
    """The worktrees of trials that were killed."""
    return list(filter(_is_left, worktrees.registrations(team)))


def undeletable(team: Team) -> list[str]:
    """The folders in which a gate left something that this user cannot delete, as a container's root can."""
    found = glob(f"{escape(scratch_parents(team.env)[0])}/{PREFIX}*/{_FOLDER}*")
    return [path for path in found if _is_left(path) and not git.peek(path, "--git-dir=.git", "rev-parse", "HEAD")]


def discard_abandoned(team: Team) -> None:
    for folder in abandoned(team):
        worktrees.unregister(team, folder)
        remove_tree(folder)


def _is_left(folder: str) -> bool:
    scratch, name = os.path.split(folder)
    return name.startswith(_FOLDER) and os.path.basename(scratch).startswith(PREFIX) and not locks.is_held(scratch)


def _hooks(team: Team, ours: str, main: str) -> str:
    """Scripts that call the main checkout's hooks, which find their helpers beside themselves."""
    theirs = os.path.join(main, git.run(main, "rev-parse", "--git-path", "hooks"))
    # Git itself keeps the tokens, with which it may sign the commit or fetch a file.
    withheld = [f"-u{name}" for name in team.env.keys() - environment(team).keys()]
    for name in _HOOKS:
        if os.access(hook := os.path.join(theirs, name), os.X_OK):
            ending = " || :" if name == "post-checkout" else ""  # `git merge` would not have run that one at all
            call = shlex.join(["env", *withheld, "/bin/sh", "-c", '"$0" "$@"', hook])  # its path may have a `=`
            with open(os.path.join(ours, name), "wb", opener=lambda path, flags: os.open(path, flags, 0o700)) as script:
                script.write(os.fsencode(f'#!/bin/sh\n{call} "$@"{ending}\n'))
    return ours


@contextmanager
def _ignored_files(main: str, folder: str, changed: Sequence[str]) -> Iterator[None]:
    """Link the main checkout's ignored files, such as node_modules, into the trial. The gate does not get them."""
    listed = git.ask(main, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory") or ""
    links = []
    for path in sorted(entry.rstrip("/") for entry in listed.split("\0") if entry):
        link = os.path.join(folder, path)
        if os.path.realpath(link) == link and not any(is_within(each, path) for each in changed):
            with suppress(OSError):  # its place is taken, or its folder is untracked
                os.symlink(os.path.join(main, path), link)
                links.append(link)
    yield
    for link in filter(os.path.islink, links):
        remove(link)


def _options(main: str, work: Merge) -> list[str]:
    source = f"{work.head}\t\tbranch '{work.branch or work.name}' of .\n"
    lines = git.run(main, "fmt-merge-msg", stdin=source).split("\n")
    message = "\n".join(line for line in lines if not line.startswith("#"))  # comments meant for an editor
    if work.remark:
        message += f"\n\n{work.remark}"
    setting = f"branch.{work.base_branch}.mergeOptions"
    try:
        configured = shlex.split(git.ask(main, "config", setting) or "")
    except ValueError as error:
        raise Refusal("invalid", f"{setting} cannot be read: {error}", "Fix it with `git config`.") from None
    if any(option.endswith("ours") for option in configured):  # which would drop the lane's side without a word
        configured = []
    return [*configured, "--no-ff", "--commit", "--no-squash", "--no-edit", "--no-log", "-m", message]


def _refusal(folder: str, work: Merge, reason: str) -> Refusal:
    name, conflicts = work.name, git.entries(folder, "diff", "--name-only", "-z", "--diff-filter=U")
    if not conflicts:
        remedy = "Nothing was changed. Fix that, then try again."
        return Refusal("command-failed", f"git cannot merge {name}: {reason}", remedy)
    return Conflict(
        f"{name} conflicts with {work.base_branch} in {one_line(', '.join(conflicts[:10]))}",
        f"Nothing was changed. {name} must run `git merge {work.base_branch}`, resolve it and commit.",
        conflicts,
    )
