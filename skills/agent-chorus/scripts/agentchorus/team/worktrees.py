"""Lanes' worktrees: make one, look into it, remove it. Nothing here removes work that exists nowhere else.

Making and removing can be cut short at any point, and repeating them finishes the job. A worktree is half made while
git has no index for it or marks it as initializing. One that is removed is first renamed, which is a single step.

A lane can write its worktree's own settings, its `.git` file and its submodules, at any moment. Its MCP server runs
outside its sandbox, so git reads its files only under the main checkout's settings: see `_read_files`.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
from contextlib import suppress

from .. import git
from ..errors import Refusal
from ..store import locks
from ..store.files import list_folder, read_bytes, remove, remove_tree, replace_file
from ..store.places import find_work_tree, first_line, superproject
from ..text import count
from .ledger import Result
from .ledger.place import Team
from .lines import some

MAX_DIFF_BYTES = 64 << 10
_SUBMODULE = "160000"  # as a file's mode
# What git keeps while an operation is under way, and the command that aborts it.
_UNFINISHED = {
    "rebase-merge": "rebase --abort",
    "rebase-apply/applying": "am --abort",
    "rebase-apply": "rebase --abort",
    "MERGE_HEAD": "merge --abort",
    "CHERRY_PICK_HEAD": "cherry-pick --abort",
    "REVERT_HEAD": "revert --abort",
    "sequencer": "cherry-pick --quit",
    "BISECT_LOG": "bisect reset",
}
_SHARED_REFS = ("--branches", "--tags", "--remotes")
# Whatever the user's settings would hide is shown. Git enters no submodule, where it would obey that one's settings.
STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")
_IN_SHARED_FOLDER = "GIT_DIR=$(git rev-parse --git-common-dir)"


def usual_path(team: Team, name: str) -> str:
    """Beside the checkout. In the store, every lane's sandbox would be granted every other lane's files."""
    return os.path.realpath(os.path.join(f"{team.checkout}.lanes", name))


def exists(team: Team, path: str | None) -> bool:
    """Whether a linked worktree is there: not the main checkout, nor a folder that a lane has made pass for it."""
    found = find_work_tree(path) if path else None
    return bool(found and found.top == path != found.checkout and found.git_folder == team.git_folder)


def branch_at(folder: str) -> str | None:
    reference = git.ask(folder, "symbolic-ref", "-q", "HEAD")
    return reference.removeprefix("refs/heads/") if reference else None


def branch_tip(team: Team, branch: str) -> str | None:
    return git.ask(team.checkout, "rev-parse", "--verify", f"refs/heads/{branch}")


def base(team: Team) -> str:
    commit = git.ask(team.checkout, "rev-parse", "--verify", "HEAD")
    if commit is None:
        raise Refusal("invalid", f"{team.checkout} has no commit yet", "Make a first commit there, then try again.")
    return commit


def base_folder(team: Team, branch: str) -> str | None:
    """The worktree that has `branch` checked out. It is usually the main checkout, unless the repository is bare."""
    if branch_at(team.checkout) == branch and git.run(team.checkout, "rev-parse", "--is-bare-repository") == "false":
        return team.checkout
    return next((path for path in registrations(team) if exists(team, path) and branch_at(path) == branch), None)


def is_ancestor(team: Team, commit: str, descendant: str) -> bool:
    return git.ask(team.checkout, "merge-base", "--is-ancestor", commit, descendant) is not None


def unfinished(folder: str) -> str | None:
    """The git command that would abort the rebase, merge or other operation that is under way."""
    own = git_folder_at(folder)
    return next((end for name, end in _UNFINISHED.items() if os.path.exists(f"{own}/{name}")), None)


def git_folder_at(folder: str) -> str:
    return git.run(folder, "rev-parse", "--absolute-git-dir")


def changes(team: Team, top: str, *options: str) -> list[str]:
    """Entries such as `?? notes.txt` for a lane's worktree, and for each of its submodules that has any."""
    # The first column compares the index with the main checkout's HEAD, so what is staged is asked for by itself.
    found = {it[3:]: it for it in _read_files(team, top, *STATUS, *options).split("\0")[:-1] if it[1] != " "}
    head = git.ask(top, "rev-parse", "--verify", "HEAD") or git.run(top, "hash-object", "-t", "tree", "--stdin")
    staged = git.inspect(top, "diff-index", "--cached", "--name-only", "-z", "--ignore-submodules=none", head, "--")
    found.update((name, f"M  {name}") for name in staged.split("\0")[:-1])
    for _flag, mode, name in _tracked(top):
        inner = os.path.join(top, name)
        is_filled = mode == _SUBMODULE and os.path.realpath(inner) == inner and os.path.exists(f"{inner}/.git")
        if is_filled and name not in found and changes(team, inner):
            found[name] = f" M {name}"
    return list(found.values())


def _read_files(team: Team, top: str, *arguments: str, listing: str | None = None) -> str:
    """Run git on the files at `top`, with nothing of their repository but its index, or one made from `listing`."""
    env, sparse = {"GIT_DIR": team.git_folder, "GIT_WORK_TREE": top}, ""
    if listing is None:
        asked = ("--git-path", "objects", "--absolute-git-dir", "--shared-index-path")
        objects, own, *shared = git.inspect(top, "rev-parse", *asked).splitlines()
        # A submodule has objects of its own, with which git compares a link.
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = json.dumps(os.path.join(top, objects), ensure_ascii=False)
        # Only with this setting does git look at a file that was written outside a sparse checkout.
        is_sparse = (git.peek(top, "config", "--bool", "core.sparseCheckout") or "false").strip()
        arguments = ("-c", f"core.sparseCheckout={is_sparse}", *arguments)
        if not shared:  # the other half of a split index would be looked for in GIT_DIR
            return git.inspect(top, *arguments, extra_env={**env, "GIT_INDEX_FILE": f"{own}/index"})
        listing = git.inspect(top, "ls-files", "-sz")
        sparse = "".join(f"{name}\0" for flag, _, name in _tracked(top) if flag in "Ss")
    env["GIT_INDEX_FILE"] = index = os.path.join(team.folder, f"{os.urandom(6).hex()}.index")
    try:
        update = ("update-index", "--no-split-index", "-z")
        git.inspect(top, *update, "--index-info", stdin=listing, extra_env=env)
        if sparse:
            git.inspect(top, *update, "--skip-worktree", "--stdin", stdin=sparse, extra_env=env)
        return git.inspect(top, *arguments, extra_env=env)
    finally:
        remove(index)


def _tracked(top: str) -> list[tuple[str, str, str]]:
    """The flag, the mode and the path of each file in the index."""
    lines = git.inspect(top, "ls-files", "-vsz").split("\0")[:-1]
    return [(line[0], line[2:8], line.partition("\t")[2]) for line in lines]


def changed_paths(team: Team, *revisions: str, options: tuple[str, ...] = ()) -> list[str]:
    """A revision may come from the store, so none is taken for an option."""
    always = ("--name-only", "-z", "--no-renames", "--ignore-submodules=none")
    return git.entries(team.checkout, "diff", *always, *options, "--end-of-options", *revisions, "--")


def has_stash(top: str, *, since: str) -> bool:
    """Whether something was stashed on this branch, at that commit or a later one. All worktrees share one stash."""
    stashes = git.peek(top, "log", "-g", "--no-show-signature", "--format=%P %gs", "refs/stash", "--")
    if not stashes:
        return False
    commits, branch = {since, *git.inspect(top, "rev-list", f"{since}..HEAD", "--").split()}, branch_at(top)
    return any(line.partition(" ")[0] in commits and f" {branch}: " in line for line in stashes.split("\n"))


def snapshot(team: Team) -> Result:
    """Where the caller's work stands, for a hand-off. What git cannot tell is None."""
    top = team.here.top if team.here else team.cwd
    head = start = diff = branch = None
    uncommitted = 0
    with suppress(Refusal):
        head, branch = git.ask(top, "rev-parse", "--verify", "HEAD"), branch_at(top)
        start = head and git.ask(team.checkout, "merge-base", "HEAD", head)
        uncommitted = len(changes(team, top))
        # Last, since it fails on a file that a partial clone has not fetched.
        diff = start and _read_files(team, top, "diff-index", "-p", "-M", "--ignore-submodules=dirty", start, "--")
    data = (diff or "").encode(errors="replace")
    return {
        "head": head,
        "branch": branch,
        "base": start,
        "uncommitted": uncommitted,
        "diff": diff and data[:MAX_DIFF_BYTES].decode(errors="ignore"),
        "diff_bytes": len(data),
    }


def is_file(top: str, path: str) -> bool:
    """Whether git would see a file or a link at `path`. It looks through no link to a folder."""
    file = os.path.join(top, path)
    parent = os.path.dirname(file)
    return os.path.realpath(parent) == parent and (os.path.islink(file) or os.path.isfile(file))


def is_checkout_of(repository: str, file: str, *blobs: str) -> bool:
    """Whether `file` is what git writes for one of these `COMMIT:PATH`, or as much as it wrote before it stopped."""
    content = os.fsencode(os.readlink(file)) if os.path.islink(file) else read_bytes(file)
    return not content or any(
        git.run_bytes(repository, "cat-file", "--filters", blob).startswith(content) for blob in blobs
    )


def ensure(team: Team, path: str, branch: str, *, earlier: str) -> None:
    """A whole worktree at `path`. A new one takes `branch` from the lost one at `earlier`, or starts it at the base."""
    if exists(team, path) and not _is_half_made(_registration(team, path)):
        return
    # Git fails on a worktree that another git is half-way through adding.
    with team.hold("worktrees", timeout=600, busy="another lane's worktree is being made", remedy="Try again.") as lock:
        if _is_half_made(_registration(team, path)):
            _refuse_to_lose_additions(team, path, branch)
            _undo_making(team, path, branch)
        elif exists(team, path):  # a git that outlived its caller has just finished it
            return
        elif not os.path.exists(earlier) and (held := _remove_absent(team, earlier)):
            raise Refusal(
                "not-clean",
                f"{earlier} is missing, and git still holds {'; '.join(held)}",
                f"Put the folder back. To discard that instead: `git worktree remove -ff {shlex.quote(earlier)}`.",
            )
        if superproject(team.checkout):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replace_file(f"{os.path.dirname(path)}/.gitignore", [b"*\n"], locked=True)  # for the superproject
        start = None if branch_tip(team, branch) else base(team)
        target = ("-b", branch, path, start) if start else (path, branch)
        try:
            done = git.attempt(team.checkout, "worktree", "add", "-q", *target, holding=lock.fileno())
        finally:
            if _is_half_made(_registration(team, path)):
                _undo_making(team, path, branch)
            if start and not exists(team, path):  # so that a later attempt starts from the base as it is then
                git.attempt(team.checkout, "update-ref", "-d", f"refs/heads/{branch}", start)
        if done.returncode:
            raise checkout_failure(team, path, done)


def half_made(team: Team) -> list[str]:
    """The paths of the lanes' worktrees whose making was cut short."""
    if locks.is_held(team.lock("worktrees")):
        return []
    paths = (path for path, registration in registrations(team).items() if _is_half_made(registration))
    return [path for path in paths if path == usual_path(team, os.path.basename(path))]


def checkout_failure(team: Team, path: str, done: subprocess.CompletedProcess[str]) -> Refusal:
    """Why `git worktree add` failed. In a new worktree, a filter does not find what it keeps in the git folder."""
    listed = git.ask(team.checkout, "config", "-z", "--get-regexp", r"^filter\..*\.(smudge|clean|process)$") or ""
    commands = [
        shlex.join(["git", "config", key, f"{_IN_SHARED_FOLDER} {command}"])
        for key, _, command in (entry.partition("\n") for entry in listed.split("\0") if entry)
        if key.split(".")[1] in set(done.stderr.split()) - {"lfs"} and command and _IN_SHARED_FOLDER not in command
    ]
    remedy = "Fix what git reports, then repeat the command."
    if commands:
        remedy += (
            " If the filter keeps a key in the git folder, as git-crypt does, a new worktree lacks it."
            f" To point the filter at the shared folder, run in the main checkout:\n  {' && '.join(commands)}"
        )
    return Refusal("command-failed", f"git cannot check out {path}: {git.reason(done)}", remedy)


def reasons_to_keep(team: Team, path: str) -> list[str]:
    """Why a retired lane's worktree must stay; none if it holds nothing of its own."""
    registration = _registration(team, path)
    if not os.path.exists(path):
        held = _held_by_git(registration)
        if registration and not held and not os.path.isdir(os.path.dirname(path)):
            return ["its folder is away; if it is gone for good, run `git worktree prune`"]
        return [f"its folder is missing, and git still holds {'; '.join(held)}"] if held else []
    if not registration or not exists(team, path):
        return ["it is no longer a worktree of this repository"]
    if reasons := [*_unsaved_files(team, path), *_held_by_git(registration)]:
        return reasons
    if not all(os.access(folder, os.W_OK) for folder in (os.path.dirname(path), os.path.dirname(registration))):
        return ["it cannot be removed from here, as in a sandbox"]
    return []


def remove_if_clean(team: Team, path: str) -> list[str]:
    """Returns the reasons why the worktree stays; none if it has gone."""
    if reasons := reasons_to_keep(team, path):
        return reasons
    if os.path.exists(path):
        try:
            remove_tree(_on_its_way_out(path))
            os.rename(path, _on_its_way_out(path))
        except OSError as error:
            return [f"it cannot be removed: {error.strerror}"]
    _remove_absent(team, path)
    if os.path.exists(left := _on_its_way_out(path)):
        return [f"some of it cannot be deleted, and is now in {left}"]
    return []


def is_half_removed(team: Team, path: str) -> bool:
    if os.path.exists(_on_its_way_out(path)):
        return True
    return not os.path.exists(path) and bool(_registration(team, path)) and not reasons_to_keep(team, path)


def _on_its_way_out(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.retired")


def _remove_absent(team: Team, path: str) -> list[str]:
    """Make git forget a worktree whose folder has gone, unless that would lose something, which is returned."""
    held = _held_by_git(_registration(team, path))
    if not held:
        remove_tree(_on_its_way_out(path))
        unregister(team, path)
    return held


def registrations(team: Team) -> dict[str, str]:
    """Each linked worktree's path, and its own git folder. `git worktree list` can fail on a half-made one."""
    parent = os.path.join(team.git_folder, "worktrees")
    folders = (os.path.join(parent, name) for name in list_folder(parent))
    return {
        os.path.realpath(os.path.dirname(os.path.join(folder, pointer))): folder
        for folder in folders
        if (pointer := first_line(f"{folder}/gitdir"))
    }


def _registration(team: Team, path: str) -> str | None:
    return registrations(team).get(path)


def unregister(team: Team, path: str) -> None:
    """Make git forget a worktree, whatever it holds."""
    if registration := _registration(team, path):
        remove(f"{registration}/gitdir")  # without which git ignores the rest, however much of it is left
        remove_tree(registration)


def _is_half_made(registration: str | None) -> bool:
    if registration is None:
        return False
    return not os.path.exists(f"{registration}/index") or first_line(f"{registration}/locked") == "initializing"


def _undo_making(team: Team, path: str, branch: str) -> None:
    # The registration goes last: it is what marks the folder as half made.
    if remove_tree(path):
        remove(f"{team.git_folder}/refs/heads/{branch}.lock")
        unregister(team, path)


def _refuse_to_lose_additions(team: Team, path: str, branch: str) -> None:
    """Someone may have worked in a half-made worktree."""
    if not set(list_folder(path)) - {".git"}:
        return
    tip = f"refs/heads/{branch}"
    listing = git.run(team.checkout, "ls-tree", "-rz", tip)
    added, changed = (
        _read_files(team, path, "ls-files", "-z", kind, listing=listing).split("\0")[:-1]
        for kind in ("--others", "--modified")
    )
    for name in changed:
        if is_file(path, name) and not is_checkout_of(team.checkout, f"{path}/{name}", f"{tip}:{name}"):
            added.append(name)
    if added:
        raise Refusal(
            "not-clean",
            f"{path} was never fully checked out, and has {_listed('changed file', added)}",
            "Move those out of it, then repeat the command, which makes the worktree again.",
        )


def _unsaved_files(team: Team, path: str) -> list[str]:
    entries = changes(team, path, "--ignored")
    tracked = _tracked(path)
    operation = unfinished(path)
    found = {
        "uncommitted change": [entry[3:] for entry in entries if not entry.startswith("!!")],
        "ignored file": [entry[3:] for entry in entries if entry.startswith("!!")],
        # `git status` does not look at a file that is marked assume-unchanged or skip-worktree.
        "unwatched file": [name for flag, _, name in tracked if flag not in "HM" and is_file(path, name)],
        "submodule": [name for _, mode, name in tracked if mode == _SUBMODULE and list_folder(f"{path}/{name}")],
        "unfinished operation": [operation.split()[0]] if operation else [],
    }
    return [_listed(kind, names) for kind, names in found.items() if names]


def _held_by_git(registration: str | None) -> list[str]:
    """What only a worktree's own git folder keeps."""
    if not registration or _is_half_made(registration):
        return []
    held = []
    if commit := _unreferenced(registration, "HEAD", "--glob=refs/worktree", "--not", *_SHARED_REFS):
        held.append(f"commits that are on no branch (`git branch NAME {commit[:12]}` keeps them)")
    elif commit := _unreferenced(registration, *_left_behind(registration), "--not", *_SHARED_REFS):
        held.append(f"commits left on a detached HEAD (`git branch NAME {commit[:12]}` keeps them)")
    for folder, inner, files in os.walk(f"{registration}/modules"):
        if "HEAD" in files and "objects" in inner:
            inner[:] = {"modules"} & set(inner)
            if _unreferenced(folder, "--all", "--not", "--tags", "--remotes"):
                held.append(f"a submodule's commits that are on no remote (in {folder})")
    if os.path.exists(f"{registration}/locked"):
        held.append("a lock from `git worktree lock`")
    return held


def _left_behind(registration: str) -> list[str]:
    """Commits that were made on a detached HEAD and then switched away from. Only the worktree's reflog has them."""
    log = git.peek(registration, "--git-dir=.", "log", "-g", "--no-show-signature", "--format=%H %gs") or ""
    made = re.findall(r"^(\w+) commit", log, re.MULTILINE)
    return [commit for commit in made if f"checkout: moving from {commit} " in log]


def _unreferenced(git_folder: str, *revisions: str) -> str:
    # A submodule's git folder names its work tree, which may be missing.
    listing = ("--git-dir=.", "--work-tree=.", "rev-list", "-1", "--ignore-missing", *revisions, "--")
    return git.inspect(git_folder, *listing).strip()


def _listed(kind: str, names: list[str]) -> str:
    return f"{count(len(names), kind)} ({some(names, 3)})"
