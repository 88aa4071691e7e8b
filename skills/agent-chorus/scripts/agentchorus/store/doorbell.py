"""Wake waiters through the file system, and tell which seats have one.

Sandboxes block sockets and signals between agents, but FIFOs cross them, so each waiter has a FIFO in a folder that
writers ring. A ring only means "look again": a waiter must start listening before it first looks, and must look now
and then anyway in case nobody rang.

A seat's watcher also holds the seat's lock file, so the kernel knows when it dies. The marker beside that adds a time
and a pid for people to read. The pid proves nothing, since it may come from another PID namespace.
"""

from __future__ import annotations

import errno
import os
import re
import stat

from ..text import format_time
from ..value import Value
from . import locks
from .files import PRIVATE_FILE, list_folder, make_folders, open_private, read_bytes, remove
from .places import Location

BACKSTOP_SECONDS = 1.0


def ring(folder: str) -> None:
    """Wake every listener, and clear away the bells of dead ones. Never raises and never blocks."""
    for name in list_folder(folder):
        path = os.path.join(folder, name)
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                    os.write(descriptor, b"!")
            finally:
                os.close(descriptor)
        except OSError as error:
            # ENXIO: no reader. A full pipe (EAGAIN) has been rung already.
            if error.errno == errno.ENXIO:
                remove(path)


class Listener:
    """One waiter's bell. Where none can be made, as in a read-only store, `wait` simply lets the time pass."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, os.urandom(8).hex())
        self._descriptors: list[int] = []
        try:
            make_folders(folder)
            while not self._install():
                self.close()
        except OSError:
            self.close()

    def _install(self) -> bool:
        # A ringer removes a bell that has no reader yet. Under its final name, this one always has a reader.
        unfinished = self._path + ".new"
        os.mkfifo(unfinished, PRIVATE_FILE)
        try:
            self._descriptors.append(os.open(unfinished, os.O_RDONLY | os.O_NONBLOCK))
            # Without a writer of our own, the FIFO would read as ended, for ever, after the first ring.
            self._descriptors.append(os.open(unfinished, os.O_WRONLY | os.O_NONBLOCK))
            os.rename(unfinished, self._path)
        except FileNotFoundError:
            return False
        return True

    def wait(self, seconds: float, interrupt: int | None = None) -> bool:
        """Sleep until a ring, at most `seconds`. False if the descriptor `interrupt` became readable instead."""
        bell = self._descriptors[:1]
        ready = _readable(bell if interrupt is None else [*bell, interrupt], max(0.0, seconds))
        if bell and bell[0] in ready:
            os.read(bell[0], 4096)
        return interrupt not in ready

    def close(self) -> None:
        remove(self._path)
        while self._descriptors:
            os.close(self._descriptors.pop())

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _readable(descriptors: list[int], seconds: float) -> list[int]:
    import select  # only a waiter needs it

    # `select` cannot take descriptors past 1023, which a busy server reaches; some macOS builds lack `poll`.
    if not hasattr(select, "poll"):
        return select.select(descriptors, [], [], seconds)[0]
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _events in poller.poll(seconds * 1000)]


class Sighting(Value):
    is_live: bool
    marked_at: float | None = None  # None without a marker
    pid: int | None = None  # of the watcher that left the marker; None after a ping


class Presence(Listener):
    """A seat's watcher, from arming to exit. In a read-only store it does as much of this as it can."""

    def __init__(self, location: Location, seat: str, now: float) -> None:
        self._lock_path, self._marker = _lock_path(location, seat), _marker_path(location, seat)
        self._lock: locks.Lock | None = None
        super().__init__(location.bells)
        try:
            self._lock = locks.shared(self._lock_path)
            _mark(self._marker, os.getpid(), now)
        except OSError:
            return
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        super().close()
        if self._lock:
            self._lock.release()
            locks.is_shared(self._lock_path, if_free=lambda: remove(self._marker))


def add_seats(location: Location, seats: tuple[str, ...]) -> None:
    make_folders(location.bells)
    for seat in seats:
        locks.create(_lock_path(location, seat))


def look(location: Location, seat: str) -> Sighting:
    is_live = locks.is_shared(_lock_path(location, seat))
    marker = _marker_path(location, seat)
    try:
        marked_at, pid = os.stat(marker).st_mtime, re.match(rb"pid=(\d{1,10}) ", read_bytes(marker, 200))
    except OSError:
        return Sighting(is_live)
    return Sighting(is_live, marked_at, int(pid[1]) if pid else None)


def heartbeat(location: Location, seat: str, now: float) -> None:
    # A live watcher's pid stays, so that its death still shows.
    sighting = look(location, seat)
    make_folders(location.runtime)
    _mark(_marker_path(location, seat), sighting.pid if sighting.is_live else None, now)


def _mark(marker: str, pid: int | None, now: float) -> None:
    # The marker is written in place, because a killed watcher would leave a temporary file behind.
    with open(marker, "wb", opener=open_private) as file:
        file.write(f"pid={pid or 'heartbeat'} armed={format_time(now)}\n".encode())


def _lock_path(location: Location, seat: str) -> str:
    return f"{location.runtime}/{seat}.lock"


def _marker_path(location: Location, seat: str) -> str:
    return f"{location.runtime}/{seat}.watch"
