"""Private folders that last as long as the process that made them.

The owner holds a `flock` on its folder. The kernel releases that however the owner ends, so the next run can tell what
a killed one left from what is still in use.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ..errors import Refusal
from ..store.files import PRIVATE_FOLDER, list_folder, make_folders, remove_tree
from ..store.locks import Lock

PREFIX = "agent-chorus-scratch-"
_KEPT = f"{PREFIX}kept-"
_ATTEMPTS = 5


def scratch_parents(env: Mapping[str, str]) -> tuple[str, str]:
    """The user's cache, which no agent's sandbox may write, and the temporary folder, for a user who has no cache."""
    cache = env.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(cache):
        cache = os.path.join(env.get("HOME") or os.path.expanduser("~"), ".cache")
    return os.path.realpath(f"{cache}/agent-chorus"), os.path.realpath(env.get("TMPDIR") or "/tmp")


@contextmanager
def scratch_folder(env: Mapping[str, str], name: str = "") -> Iterator[str]:
    """A new folder. It gets a random name if `name` is empty, or is taken by a run that is still going."""
    parent = _parent(env)
    _sweep(parent)
    path, lock = _claim(parent, name)
    with lock:
        try:
            yield path
        finally:
            remove_tree(path)
            _sweep(parent)  # a harness may have killed a `run` tool


@contextmanager
def kept_folder(env: Mapping[str, str], name: str) -> Iterator[str]:
    """A folder for work that a kill must not cost. It goes only once it is empty, and until then is found as it was."""
    path = os.path.join(_parent(env), _KEPT + name)
    with suppress(FileExistsError):
        os.mkdir(path, PRIVATE_FOLDER)
    lock = _try_lock(path)
    if not lock:
        raise Refusal("io", f"{path} is in use, or is not yours", "Set XDG_CACHE_HOME to a folder of yours.")
    with lock:
        try:
            yield path
        finally:
            with suppress(OSError):
                os.rmdir(path)


def _parent(env: Mapping[str, str]) -> str:
    cache, temporary = scratch_parents(env)
    with suppress(OSError):
        make_folders(cache)
    return cache if os.access(cache, os.W_OK) else temporary


def _claim(parent: str, name: str) -> tuple[str, Lock]:
    for _ in range(_ATTEMPTS):  # another run's sweep may take the folder between `mkdir` and `flock`
        path, name = os.path.join(parent, PREFIX + (name or os.urandom(6).hex())), ""
        with suppress(FileExistsError, FileNotFoundError):
            os.mkdir(path, PRIVATE_FOLDER)
            if lock := _try_lock(path):
                return path, lock
            os.rmdir(path)
    cause = f"cannot make a private folder in {parent}: its file system must keep a folder's owner, and lock it"
    raise Refusal("io", cause, "Set XDG_CACHE_HOME to a folder of yours on a local disk.")


def _sweep(parent: str) -> None:
    """Remove this user's scratch folders whose runs have ended."""
    for name in list_folder(parent):
        is_scratch = name.startswith(PREFIX) and not name.startswith(_KEPT)
        if is_scratch and (lock := _try_lock(path := os.path.join(parent, name))):
            with lock:
                remove_tree(path)


def _try_lock(path: str) -> Lock | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    lock = Lock(descriptor)
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held = os.fstat(descriptor)
        if held.st_uid == os.geteuid() and os.path.samestat(held, os.lstat(path)):
            return lock
    lock.release()
    return None
