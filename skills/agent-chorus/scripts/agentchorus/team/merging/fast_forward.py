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
from .. import lanes
from ..lanes import worktrees
from ..ledger import read
from .candidate import Candidate, is_ancestor, refuse_unreviewed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..ledger.place import Team

# The trial has already checked the lane's signature; the merge commit is ours.
_ONLY_FORWARD = ("-q", "--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-verify-signatures")
_LOCK_SECONDS = 0.5  # a living git keeps an empty lock file for far less


class Move(Value):
    lane: str
    branch: str
    base: str
    commit: str
    not_ours: list[str]  # ignored files that stood where the merge adds one


@contextmanager
def moving(team: Team, work: Candidate, commit: str) -> Iterator[None]:
    """Move the base. The block records that, and whatever stops it is reported as coming after the merge."""
    with _hold(team) as lock:
        folder = refuse_unless_fit(team, work)
        refuse_unreviewed(team, work)  # a verdict may have come while the gate ran
        added = worktrees.changed_paths(team, "--diff-filter=A", work.base, commit)
        move = Move(
            work.lane.name, work.base_branch, work.base, commit, [p for p in added if worktrees.is_file(folder, p)]
        )
        replace_file(_journal(team), [json.dumps([getattr(move, name) for name in Move._fields]).encode()], locked=True)
        sync_folder(team.folder)
        merged = f"{move.lane} is merged into {move.branch} as {commit[:12]}, but the team's record may not say so yet"
        repeat = f"repeat `team participant merge {move.lane}`, which completes the record"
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
    if os.path.exists(_journal(team)):
        with _hold(team):
            if move := _read(team):
                _take_back(team, move, "an earlier merge was cut short", was_killed=True)
            remove(_journal(team))


def abandoned(team: Team) -> Move | None:
    return None if locks.is_held(team.lock("base")) else _read(team)


def dirt(team: Team, folder: str) -> list[str]:
    """The main checkout's changes. A lane's worktree inside it is none, nor is a submodule, which no merge touches."""
    nested = [lane.worktree for lane in read(team, lanes.everyone)]
    paths = [entry[3:] for entry in worktrees.changes(folder, "--untracked-files=all", "--ignore-submodules=all")]
    return [path for path in paths if os.path.join(folder, path.rstrip("/")) not in nested]


def refuse_unless_fit(team: Team, work: Candidate) -> str:
    """Returns the folder whose files the merge will change."""
    folder = worktrees.base_folder(team, work.base_branch)
    if folder is None:
        cause = f"{team.checkout} is a bare repository, and no worktree has {work.base_branch} checked out"
        raise Refusal("not-found", cause, f"Run `git worktree add {work.base_branch}` there, then repeat the command.")
    if ending := worktrees.unfinished(worktrees.git_folder_at(folder)):
        cause = f"the main checkout is in the middle of a `git {ending.split()[0]}`"
        raise Refusal("not-clean", cause, f"Nothing was merged. Finish it or run `git {ending}`, then repeat.")
    if paths := dirt(team, folder):
        cause = f"the main checkout has {count(len(paths), 'uncommitted change')}: {one_line(', '.join(paths[:3]))}"
        raise Refusal("not-clean", cause, "Nothing was changed. Commit there, or run `git stash -u`; then repeat.")
    if (worktrees.branch_at(folder), worktrees.base(team)) != (work.base_branch, work.base):
        raise Refusal(
            "stale", f"{work.base_branch} moved while the gate ran", "Nothing was merged. Repeat the command."
        )
    return folder


def _advance(team: Team, folder: str, move: Move, lock: locks.Lock) -> None:
    done = git.attempt(folder, "merge", *_ONLY_FORWARD, move.commit, holding=lock.fileno())
    has_landed = done.returncode == 0
    with suppress(Refusal):  # git can be killed after it has moved the branch
        has_landed = _has_landed(team, move)
    if not has_landed:
        cause = f"git cannot move {move.branch} to the merge of {move.lane}: {git.reason(done)}"
        _take_back(team, move, cause, was_killed=done.returncode < 0)
        raise Refusal("command-failed", cause, "Nothing was merged. Fix what git reports, then repeat the command.")


def _has_landed(team: Team, move: Move) -> bool:
    return is_ancestor(team, move.commit, f"refs/heads/{move.branch}")


def _take_back(team: Team, move: Move, why: str, *, was_killed: bool) -> None:
    folder = worktrees.base_folder(team, move.branch)
    try:
        if folder and was_killed:
            _remove_stale_locks(team, folder, move)
        if folder and _stands_as_left(team, folder, move):
            _restore(team, folder, move)
    except (Refusal, OSError) as error:
        raise Refusal(
            "io",
            f"the main checkout is half merged with {move.lane}, because {why}."
            f" Putting it back failed too: {(error if isinstance(error, Refusal) else io_refusal(error)).cause}",
            f"Commit nothing there. Fix that, then repeat `team participant merge {move.lane}`, which puts it right.",
        ) from None
    remove(_journal(team))


def _stands_as_left(team: Team, folder: str, move: Move) -> bool:
    """Once the branch has moved, or its owner has begun something else there, the files are no longer ours."""
    return (
        (worktrees.branch_at(folder), worktrees.base(team)) == (move.branch, move.base)
        and not worktrees.unfinished(worktrees.git_folder_at(folder))
        and is_ancestor(team, move.base, move.commit)  # unless git has pruned it since
    )


def _restore(team: Team, folder: str, move: Move) -> None:
    """Only what git itself wrote is taken back. A file that someone has edited since stays as it is."""
    added, changed, deleted = (
        set(worktrees.changed_paths(team, "--ignore-submodules=all", f"--diff-filter={kinds}", move.base, move.commit))
        for kinds in ("A", "MT", "D")
    )
    if (added | changed | deleted) & set(git.entries(folder, "diff-index", "--cached", "--name-only", "-z", move.base)):
        git.run(folder, "read-tree", "-m", "-i", move.commit, move.base)
    differing = (changed | deleted) & set(git.entries(folder, "ls-files", "-z", "--modified"))

    def is_ours(path: str) -> bool:
        commits = [move.commit] * (path not in deleted) + [move.base] * (path not in added)
        blobs = (f"{commit}:{path}" for commit in commits)
        return worktrees.is_file(folder, path) and worktrees.is_checkout_of(folder, f"{folder}/{path}", *blobs)

    for path in list(filter(is_ours, differing | (added - set(move.not_ours)))):
        os.unlink(os.path.join(folder, path))
    for path in added:
        while path := os.path.dirname(path):
            with suppress(OSError):  # unless it is empty
                os.rmdir(os.path.join(folder, path))
    if missing := [path for path in differing if not os.path.lexists(os.path.join(folder, path))]:
        git.run(folder, "checkout-index", "-z", "--stdin", stdin="\0".join(missing))


def _remove_stale_locks(team: Team, folder: str, move: Move) -> None:
    """Those that our git made: newer than the journal, holding nothing but this move, and not going away."""
    own = worktrees.git_folder_at(folder)
    names = [f"{own}/{name}" for name in ("index", "HEAD", "ORIG_HEAD")] + [
        f"{team.git_folder}/refs/heads/{move.branch}"
    ]
    for path in (f"{name}.lock" for name in names):
        with suppress(FileNotFoundError):
            before, since = os.stat(path), os.stat(_journal(team)).st_mtime
            if before.st_mtime >= since and read_bytes(path, 99).strip() in (
                b"",
                move.base.encode(),
                move.commit.encode(),
            ):
                time.sleep(_LOCK_SECONDS)
                if os.path.samestat(before, os.stat(path)):
                    remove(path)


def _hold(team: Team) -> locks.Lock:
    return team.hold("base", timeout=600, busy="another merge is moving the base", remedy="Let it finish.")


def _journal(team: Team) -> str:
    return os.path.join(team.folder, "moving.json")


def _read(team: Team) -> Move | None:
    try:
        return Move(*json.loads(read_bytes(_journal(team))))
    except (FileNotFoundError, ValueError, TypeError):
        return None
