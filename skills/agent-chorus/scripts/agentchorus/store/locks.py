"""`flock`, which the kernel releases when its holder dies, and which holds across sandboxes and PID namespaces.

A lock file is never unlinked: a process that had opened the old file and one that created a new file of the same
name could then both hold "the" lock.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable

from ..errors import Refusal
from .files import PRIVATE_FILE, make_folders


class Lock:
    """A held lock, released by `with` or `release`."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        """For a child to inherit, which then holds the lock too."""
        return self._descriptor

    def revoke(self) -> None:
        """Take the lock away from every child that inherited it."""
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        try:
            if descriptor >= 0:
                os.close(descriptor)
        except OSError:
            return  # the kernel lets go all the same, and what was done under the lock must not look failed

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.release()


def exclusive(path: str, *, timeout: float, busy: str, remedy: str) -> Lock:
    """Take the lock within `timeout` seconds, or refuse with `busy` and the holder's pid."""
    make_folders(os.path.dirname(path))
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, PRIVATE_FILE)
    try:
        deadline, pause = time.monotonic() + timeout, 0.0002
        while not _attempt(descriptor, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise Refusal("locked", f"{busy} ({_holder(descriptor)})", remedy)
            time.sleep(pause)
            pause = min(2 * pause, 0.01)
        note = f"pid={os.getpid()}".ljust(15).encode() + b"\n"
        os.pwrite(descriptor, note, 0)
        os.ftruncate(descriptor, len(note))
    except BaseException:
        os.close(descriptor)
        raise
    return Lock(descriptor)


def on_folder(path: str) -> Lock:
    """Wait for a lock that leaves no file behind. Where the folder cannot be locked, as on NFS, go on without it."""
    descriptor = -1
    try:
        descriptor = os.open(path, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        pass
    return Lock(descriptor)


def is_held(path: str) -> bool:
    """Whether a living process holds `exclusive(path)`."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with Lock(descriptor):
        return not _attempt(descriptor, fcntl.LOCK_SH)


def create(path: str) -> None:
    """Make a lock file ahead of time, for a process that will only be allowed to read."""
    os.close(os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, PRIVATE_FILE))


def shared(path: str) -> Lock:
    """Hold the lock as a sign of life. A read-only descriptor is enough, so this works in a read-only store."""
    if not os.path.exists(path):
        make_folders(os.path.dirname(path))
        create(path)
    descriptor = os.open(path, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return Lock(descriptor)


def is_shared(path: str, *, if_free: Callable[[], object] | None = None) -> bool:
    """Whether a living process holds `shared(path)`. If none does, `if_free` runs before any can begin to."""
    try:
        folder = os.open(os.path.dirname(path), os.O_RDONLY)
    except OSError:
        return False
    with Lock(folder):
        # This check takes the lock for an instant. Checks take turns, or one could mistake another for a holder.
        for _ in range(100):  # the wait is bounded, since another check may have been suspended
            if _attempt(folder, fcntl.LOCK_EX):
                break
            time.sleep(0.001)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with Lock(descriptor):
            if not _attempt(descriptor, fcntl.LOCK_EX):
                return _attempt(descriptor, fcntl.LOCK_SH)  # a holder allows this, and a suspended check does not
            if if_free:
                if_free()
            return False


def _attempt(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> str:
    words = os.pread(descriptor, 200, 0).decode("ascii", "replace").split()
    pid = next((word[4:] for word in words if word.startswith("pid=") and word[4:].isdigit()), "unknown")
    return f"held by pid={pid}"
