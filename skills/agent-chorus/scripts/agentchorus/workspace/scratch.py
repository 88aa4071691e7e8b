"""Folders that last as long as the process that made them.

The owner holds a `flock` on its folder. The kernel releases that however the owner ends, so the next run can tell what
a killed one left from what is still in use.
"""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..store.files import PRIVATE_FOLDER, list_folder, make_folders
from ..store.locks import Lock

_PREFIX = "agent-chorus-scratch-"


@contextmanager
def scratch_folder(parent: str, name: str = "") -> Iterator[str]:
    """A new folder in `parent`. It gets a random name if `name` is empty, or is taken by a run that is still going."""
    sweep(parent)
    make_folders(parent)
    lock = None
    while lock is None:  # another run's sweep may take the folder between `mkdir` and `flock`
        path, name = os.path.join(parent, _PREFIX + (name or os.urandom(6).hex())), ""
        with suppress(FileExistsError):
            os.mkdir(path, PRIVATE_FOLDER)
            lock = _try_lock(path)
    with lock:
        try:
            yield path
        finally:
            remove_tree(path)


def sweep(parent: str) -> None:
    """Remove this user's scratch folders whose runs have ended."""
    for name in list_folder(parent):
        if name.startswith(_PREFIX) and (lock := _try_lock(path := os.path.join(parent, name))):
            with lock:
                remove_tree(path)


def remove_tree(path: str) -> None:
    """Remove whatever is there, without following a link."""
    with suppress(OSError):
        os.unlink(path)
    shutil.rmtree(path, ignore_errors=True)
    if os.path.lexists(path):  # tools leave read-only folders, as Go does in its module cache
        for folder in _folders(path):
            with suppress(OSError):
                os.chmod(folder, PRIVATE_FOLDER)
        shutil.rmtree(path, ignore_errors=True)


def _folders(path: str) -> Iterator[str]:
    """Each folder comes before it is listed, so that the caller can make it readable."""
    yield path
    for parent, names, _ in os.walk(path):
        yield from (folder for name in names if not os.path.islink(folder := os.path.join(parent, name)))


def _try_lock(path: str) -> Lock | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    lock = Lock(descriptor)
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held = os.fstat(descriptor)
        if held.st_uid == os.geteuid() and os.path.samestat(held, os.lstat(path)):
            return lock
    lock.release()
    return None
