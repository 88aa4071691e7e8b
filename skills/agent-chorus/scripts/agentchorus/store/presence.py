"""Record and check which seats have a live watcher.

A watcher holds its seat's lock file, so the kernel knows when it dies. The marker beside it adds a time and a pid
for people to read; the pid proves nothing, since it may come from another PID namespace.
"""

from __future__ import annotations

import os

from ..timestamps import format_time
from ..value import Value
from . import locks
from .catalog import Location
from .doorbell import Listener
from .files import make_folders, open_private, read_bytes, remove

HEARTBEAT = "heartbeat"


class Sighting(Value):
    is_live: bool
    marked_at: float | None  # None without a marker
    pid: str  # digits, HEARTBEAT, or empty


class Presence:
    """A seat's watcher, from arming to exit. In a read-only store it does as much of this as it can."""

    def __init__(self, location: Location, seat: str, now: float) -> None:
        self._lock_path, self._marker = _lock_path(location, seat), _marker_path(location, seat)
        self._lock: locks.Lock | None = None
        self.bell = Listener(location.bells)
        try:
            self._lock = locks.shared(self._lock_path)
            _mark(self._marker, str(os.getpid()), now)
        except OSError:
            return
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.bell.close()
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
        marked_at, words = os.stat(marker).st_mtime, read_bytes(marker, 200).decode("ascii", "replace").split()
    except OSError:
        return Sighting(is_live, None, "")
    pid = next((word.removeprefix("pid=") for word in words if word.startswith("pid=")), "")
    return Sighting(is_live, marked_at, pid if pid.isdigit() or pid == HEARTBEAT else "")


def heartbeat(location: Location, seat: str, now: float) -> None:
    # A live watcher's pid stays, so that its death still shows.
    sighting = look(location, seat)
    make_folders(location.runtime)
    _mark(_marker_path(location, seat), sighting.pid if sighting.is_live and sighting.pid else HEARTBEAT, now)


def _mark(marker: str, pid: str, now: float) -> None:
    # Written in place, because a killed watcher would leave a temporary file behind. A torn marker misleads nobody.
    with open(marker, "wb", opener=open_private) as file:
        file.write(f"pid={pid} armed={format_time(now)}\n".encode())


def _lock_path(location: Location, seat: str) -> str:
    return f"{location.runtime}/{seat}.lock"


def _marker_path(location: Location, seat: str) -> str:
    return f"{location.runtime}/{seat}.watch"
