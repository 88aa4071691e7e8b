"""Move the base to a merge commit, or leave the main checkout as it was.

Git writes the files, then the index, then the branch, and undoes nothing if it is stopped on the way. So a journal
names the move from before it begins until the team's record has it. While the branch has not moved, the files are put
back: at once after a failure or a signal, and by the next merge after a SIGKILL.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ... import git
from ...errors import Interruption, Refusal, io_refusal
from ...store import locks
from ...store.files import read_bytes, remove, replace_file, sync_folder
from ...text import count, one_line
from ...value import Value
from .. import worktrees
from ..ledger import Transaction, read
from ..ledger.place import Team
from ..worktrees import is_ancestor
from .trial import Merge

# The trial has already checked the lane's signature; the merge commit is ours.
_ONLY_FORWARD = ("-q", "--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-verify-signatures")
_TURN_SECONDS = 2 * 3600
_LOCK_SECONDS = 0.5  # a living git keeps an empty lock file for far less


class FastForward(Value):
    name: str
    branch: str
    base: str
    commit: str
    not_ours: list[str]  # ignored files that stood where the merge adds one
    command: str = "team participant merge --ready"  # which takes it up again; an earlier release recorded none


@contextmanager
def moving(team: Team, work: Merge, commit: str) -> Iterator[None]:
    """Move the base. The block records that, and whatever stops it is reported as coming after the merge."""
    with _hold(team) as lock:
        folder = clean_folder(team, work.base_branch)
        if worktrees.branch_tip(team, work.base_branch) != work.base:
            cause = f"{work.base_branch} moved while the gate ran"
            raise Refusal("stale", cause, "Nothing was merged. Repeat the command.")
        added = worktrees.changed_paths(team, work.base, commit, options=("--diff-filter=A",))
        not_ours = [path for path in added if worktrees.is_file(folder, path)]
        move = FastForward(work.name, work.base_branch, work.base, commit, not_ours, work.repeat)
        replace_file(_journal(team), [json.dumps(list(move.as_json().values())).encode()], locked=True)
        sync_folder(team.folder)
        merged = f"{move.name} is merged into {move.branch} as {commit[:12]}, but the record may not say so yet"
        repeat = f"repeat `{move.command}`, which completes the record"
        try:
            _advance(team, folder, move, lock)
        except KeyboardInterrupt:
            if not _has_landed(team, move):
                _take_back(team, move, "it was interrupted", was_killed=True)
                raise Interruption("Nothing was merged.") from None
            raise Interruption(f"{merged}.\nTo be sure, {repeat}.", merged=True, commit=commit) from None
        try:
            yield
            remove(_journal(team))
        except KeyboardInterrupt:
            raise Interruption(f"{merged}.\nTo be sure, {repeat}.", merged=True, commit=commit) from None
        except (Refusal, OSError) as error:
            refusal = error if isinstance(error, Refusal) else io_refusal(error)
            cause = f"{merged}: {refusal.cause.partition('; nothing')[0]}"
            raise Refusal(refusal.kind, cause, f"Fix that, then {repeat}.", merged=True, commit=commit) from None


def recover(team: Team) -> None:
    """Clear up after a move that was killed. One that reached the branch needs only its record, as any merge makes."""
    with at_rest(team):
        pass


@contextmanager
def at_rest(team: Team) -> Iterator[None]:
    """While this lasts, no checkout is half-way through a move."""
    with _hold(team):
        if move := _read(team):
            _take_back(team, move, "an earlier merge was cut short", was_killed=True)
        remove(_journal(team))
        yield


def lock_merges(team: Team) -> locks.Lock:
    """Merges go one at a time, from the trial to the move, so that none makes another's gate run in vain."""
    return team.hold("merge", timeout=_TURN_SECONDS, busy="another merge is under way", remedy="Let it finish.")


def abandoned(team: Team) -> FastForward | None:
    return None if locks.is_held(team.lock("base")) else _read(team)


def dirt(team: Team, folder: str) -> list[str]:
    """The main checkout's changes. A lane's worktree inside it is none, nor is a submodule, which no merge touches."""
    nested = [lane.worktree for lane in read(team, Transaction.lanes)]
    entries = git.entries(folder, *worktrees.STATUS, "--untracked-files=all", "--ignore-submodules=all")
    return [entry[3:] for entry in entries if os.path.join(folder, entry[3:].rstrip("/")) not in nested]


def clean_folder(team: Team, branch: str) -> str:
    """The folder whose files a merge into `branch` will change, unless something there is in the way."""
    folder = worktrees.base_folder(team, branch)
    if folder is None:
        remedy = f"Nothing was merged. Run `git switch {branch}` or `git worktree add {branch}`, then repeat."
        raise Refusal("not-found", f"no worktree has {one_line(branch)} checked out", remedy)
    where = "the main checkout" if folder == team.checkout else folder
    if ending := worktrees.unfinished(folder):
        cause = f"{where} is in the middle of a `git {ending.split()[0]}`"
        raise Refusal("not-clean", cause, f"Nothing was merged. Finish it or run `git {ending}`, then repeat.")
    if paths := dirt(team, folder):
        cause = f"{where} has {count(len(paths), 'uncommitted change')}: {one_line(', '.join(paths[:3]))}"
        raise Refusal("not-clean", cause, "Nothing was changed. Commit there, or run `git stash -u`; then repeat.")
    return folder


def _advance(team: Team, folder: str, move: FastForward, lock: locks.Lock) -> None:
    done = git.attempt(folder, "merge", *_ONLY_FORWARD, move.commit, holding=lock.fileno())
    has_landed = done.returncode == 0
    with suppress(Refusal):  # git can be killed after it has moved the branch
        has_landed = _has_landed(team, move)
    if not has_landed:
        cause = f"git cannot move {move.branch} to the merge of {move.name}: {git.reason(done)}"
        _take_back(team, move, cause, was_killed=done.returncode < 0)
        raise Refusal("command-failed", cause, "Nothing was merged. Fix what git reports, then repeat the command.")


def _has_landed(team: Team, move: FastForward) -> bool:
    return is_ancestor(team, move.commit, f"refs/heads/{move.branch}")


def _take_back(team: Team, move: FastForward, why: str, *, was_killed: bool) -> None:
    folder = worktrees.base_folder(team, move.branch)
    try:
        if folder and was_killed:
            _remove_stale_locks(team, folder, move)
        if folder and _stands_as_left(team, folder, move):
            _restore(team, folder, move)
    except (Refusal, OSError) as error:
        raise Refusal(
            "io",
            f"{folder} is half merged with {move.name}, because {why}."
            f" Putting it back failed too: {(error if isinstance(error, Refusal) else io_refusal(error)).cause}",
            f"Commit nothing there. Fix that, then repeat `{move.command}`, which puts it right.",
        ) from None
    remove(_journal(team))


def _stands_as_left(team: Team, folder: str, move: FastForward) -> bool:
    """Once the branch has moved, or its owner has begun something else there, the files are no longer ours."""
    return (
        worktrees.branch_tip(team, move.branch) == move.base
        and not worktrees.unfinished(folder)
        and is_ancestor(team, move.base, move.commit)  # unless git has pruned it since
    )


def _restore(team: Team, folder: str, move: FastForward) -> None:
    """Only what git itself wrote is taken back. A file that someone has edited since stays as it is."""
    added, changed, deleted = (
        set(worktrees.changed_paths(team, move.base, move.commit, options=("--ignore-submodules=all", kinds)))
        for kinds in ("--diff-filter=A", "--diff-filter=MT", "--diff-filter=D")
    )
    if (added | changed | deleted) & set(git.entries(folder, "diff-index", "--cached", "--name-only", "-z", move.base)):
        git.run(folder, "read-tree", "-m", "-i", move.commit, move.base)
    differing = (changed | deleted) & set(git.entries(folder, "ls-files", "-z", "--modified"))

    def is_ours(path: str) -> bool:
        sides = ((move.commit, deleted), (move.base, added))
        blobs = (f"{commit}:{path}" for commit, lacking in sides if path not in lacking)
        return worktrees.is_file(folder, path) and worktrees.is_checkout_of(folder, f"{folder}/{path}", *blobs)

    for path in list(filter(is_ours, differing | (added - set(move.not_ours)))):
        os.unlink(os.path.join(folder, path))
    for path in added:
        while path := os.path.dirname(path):
            with suppress(OSError):  # unless it is empty
                os.rmdir(os.path.join(folder, path))
    if missing := [path for path in differing if not os.path.lexists(os.path.join(folder, path))]:
        git.run(folder, "checkout-index", "-z", "--stdin", stdin="\0".join(missing))


def _remove_stale_locks(team: Team, folder: str, move: FastForward) -> None:
    """Those that our git made: newer than the journal, holding nothing but this move, and not going away."""
    own = worktrees.git_folder_at(folder)
    ours = (b"", move.base.encode(), move.commit.encode())
    for name in (f"{own}/index", f"{own}/HEAD", f"{own}/ORIG_HEAD", f"{team.git_folder}/refs/heads/{move.branch}"):
        with suppress(FileNotFoundError):
            before, since = os.stat(path := f"{name}.lock"), os.stat(_journal(team)).st_mtime
            if before.st_mtime >= since and read_bytes(path, 99).strip() in ours:
                time.sleep(_LOCK_SECONDS)
                if os.path.samestat(before, os.stat(path)):
                    remove(path)


def _hold(team: Team) -> locks.Lock:
    return team.hold("base", timeout=600, busy="another merge is moving the base", remedy="Let it finish.")


def _journal(team: Team) -> str:
    return os.path.join(team.folder, "moving.json")


def _read(team: Team) -> FastForward | None:
    try:
        return FastForward(*json.loads(read_bytes(_journal(team))))
    except (FileNotFoundError, ValueError, TypeError):
        return None
