"""A throwaway copy of the work for each seat.

Each copy is a repository of its own, with no remote: a linked worktree would share the user's refs. This protects the
checkout from a seat that edits, commits or makes branches. It is no sandbox.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from .. import git
from ..harnesses.registry import project_settings
from ..store.places import is_within
from .scratch import remove_tree, scratch_folder
from .snapshot import Snapshot

DISABLED = ".disabled"  # added to the name of a harness's settings, which a seat can then read but does not load
_SYMLINK = b"120000"
# No filter, hook or sparse pattern of the user's applies to a copy.
_NO_CONFIG = {"HOME": "/dev/null", "XDG_CONFIG_HOME": "", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


class Copies:
    """Outside a repository there is no snapshot, and each seat gets an empty folder."""

    def __init__(self, parent: str, seats: Sequence[str], snapshot: Snapshot | None) -> None:
        name = os.path.basename(snapshot.top) if snapshot else "empty"
        self.folders = {seat: os.path.join(parent, seat, name) for seat in seats}
        self._snapshot = snapshot

    def fill(self) -> None:
        """Make every copy match the snapshot. Called again, it undoes whatever the seats did."""
        if not (snapshot := self._snapshot):
            for folder in self.folders.values():
                os.makedirs(folder, exist_ok=True)
            return
        unfetched = snapshot.unfetched()
        with ThreadPoolExecutor() as workers:
            checkouts = [workers.submit(_check_out, snapshot, *copy, unfetched) for copy in self.folders.items()]
            refs = snapshot.read("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes")
            links = [os.fsdecode(path) for path, (mode, _) in snapshot.entries.items() if mode == _SYMLINK]
            for checkout, folder in zip(checkouts, self.folders.values()):
                _add_repository(snapshot, folder, checkout.result(), refs)
                _disarm(folder, links)


@contextmanager
def make_copies(store: str, name: str, seats: Sequence[str], snapshot: Snapshot | None) -> Iterator[Copies]:
    """The same `name` gives the same paths: a harness finds a conversation again only in the folder where it began."""
    with scratch_folder(copies_folder(store), name) as parent:
        copies = Copies(parent, seats, snapshot)
        copies.fill()
        yield copies


def copies_folder(store: str) -> str:
    return f"{store}/runtime/copies"


def _check_out(snapshot: Snapshot, seat: str, folder: str, unfetched: Sequence[bytes]) -> str:
    """Return the index. Neither it nor the Git directory that is used here is one that the seat could have changed."""
    index = f"{snapshot.folder}/index-{seat}"
    env = {**_NO_CONFIG, "GIT_DIR": snapshot.folder, "GIT_WORK_TREE": folder, "GIT_INDEX_FILE": index}
    if os.path.islink(folder):
        os.unlink(folder)
    os.makedirs(folder, exist_ok=True)
    if os.path.exists(index):
        remove_tree(f"{folder}/.git")
        git.run_bytes(folder, "clean", "-ffdxq", extra_env=env)
    if unfetched:
        git.run_bytes(folder, "read-tree", snapshot.tree, extra_env=env)
        paths = b"\0".join(unfetched)
        git.run_bytes(folder, "update-index", "--skip-worktree", "-z", "--stdin", stdin=paths, extra_env=env)
    git.run_bytes(folder, "read-tree", "--reset", "-u", snapshot.tree, extra_env=env)
    return index


def _add_repository(snapshot: Snapshot, folder: str, index: str, refs: bytes) -> None:
    snapshot.write_git_folder(f"{folder}/.git", snapshot.objects)
    shutil.copy2(index, f"{folder}/.git/index")
    with open(f"{folder}/.git/packed-refs", "wb") as file:
        file.write(refs)


def _disarm(folder: str, links: Sequence[str]) -> None:
    """Turn each link that leads out of the copy into a plain file, and rename the harnesses' settings."""
    paths, inside = [os.path.join(folder, link) for link in links], os.path.realpath(folder)
    for path in [path for path in paths if not is_within(os.path.realpath(path), inside)]:
        target = os.readlink(os.fsencode(path))
        os.unlink(path)
        with open(path, "wb") as file:
            file.write(target)
    for settings in project_settings():
        if os.path.lexists(path := os.path.join(folder, settings)):
            remove_tree(path + DISABLED)
            os.rename(path, path + DISABLED)
