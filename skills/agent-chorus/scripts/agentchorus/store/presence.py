"""Record and check which seats have a live watcher.

A watcher holds its seat's lock file, so the kernel knows when it dies. The marker beside it adds a time and a pid
for people to read; the pid proves nothing, since it may come from another PID namespace.

The earlier helper's watcher takes no lock. It rewrites its marker as it waits, and judges every watcher by the age of
that. So ours keeps its marker fresh too, and notes its pid in the lock file to tell its own markers from the other's.
"""

from __future__ import annotations

import os
import time

from ..timestamps import format_time, parse_time
from ..value import Value
from . import locks
from .catalog import Location
from .doorbell import Listener
from .files import make_folders, open_private, read_bytes, remove

HEARTBEAT = "heartbeat"
_REFRESH_SECONDS = 30


class Sighting(Value):
    is_live: bool
    marked_at: float | None  # None without a marker
    pid: str  # digits, HEARTBEAT, or empty
    runs_unlocked: bool = False  # the marker is the earlier helper's, and its process exists


class Presence(Listener):
    """A seat's watcher, from arming to exit. In a read-only store it does as much of this as it can."""

    def __init__(self, location: Location, seat: str, now: float) -> None:
        self._lock_path, self._marker = _lock_path(location, seat), _marker_path(location, seat)
        self._lock: locks.Lock | None = None
        super().__init__(location.bells)
        try:
            self._lock = locks.shared(self._lock_path)
            for path in (self._lock_path, self._marker):
                _mark(path, str(os.getpid()), now)
        except OSError:
            return
        except BaseException:
            self.close()
            raise

    def wait(self, seconds: float, interrupt: int | None = None) -> bool:
        try:
            if time.time() - os.stat(self._marker).st_mtime > _REFRESH_SECONDS:
                os.utime(self._marker, follow_symlinks=False)
        except OSError:
            pass  # a read-only store has no marker
        return super().wait(seconds, interrupt)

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
        marked_at, fields = os.stat(marker).st_mtime, _fields(marker)
    except OSError:
        return Sighting(is_live, None, "")
    pid = fields.get("pid", "")
    if not pid.isdigit():
        return Sighting(is_live, marked_at, HEARTBEAT if pid == HEARTBEAT else "")
    if is_live:  # when it was armed, which is stored to the second, and not when it was last refreshed
        return Sighting(True, min(marked_at, (parse_time(fields.get("armed", "")) or marked_at) + 1), pid)
    return Sighting(False, marked_at, pid, runs_unlocked=_runs_unlocked(pid, _lock_path(location, seat)))


def heartbeat(location: Location, seat: str, now: float) -> None:
    # A live watcher's pid stays, so that its death still shows.
    sighting = look(location, seat)
    make_folders(location.runtime)
    _mark(_marker_path(location, seat), sighting.pid if sighting.is_live and sighting.pid else HEARTBEAT, now)


def _runs_unlocked(pid: str, lock: str) -> bool:
    try:
        if os.path.exists(lock) and _fields(lock).get("pid") == pid:
            return False
        os.kill(int(pid), 0)
    except (OSError, OverflowError) as error:
        return isinstance(error, PermissionError)  # it exists, as another user's
    return int(pid) > 0


def _fields(marker: str) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in read_bytes(marker, 200).decode("ascii", "replace").split())


def _mark(marker: str, pid: str, now: float) -> None:
    # Written in place, because a killed watcher would leave a temporary file behind. A torn marker misleads nobody.
    with open(marker, "wb", opener=open_private) as file:
        file.write(f"pid={pid} armed={format_time(now)}\n".encode())


def _lock_path(location: Location, seat: str) -> str:
    return f"{location.runtime}/{seat}.lock"


def _marker_path(location: Location, seat: str) -> str:
    return f"{location.runtime}/{seat}.watch"
