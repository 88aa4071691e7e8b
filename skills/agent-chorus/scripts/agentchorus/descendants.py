"""Find and end every process that a program started, including those that left its process group.

The program leads a session, and its environment holds a mark: a variable with a random name. A process descends from
it if it is in that session, has inherited the mark, or is the child of such a process. So only one that has left the
session, cleared its environment and lost its parent cannot be found.

A lifeline runs this file as a script (see `process`), so it imports nothing from the package.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

_GRACE_SECONDS = 2.0
_KILL_ROUNDS = 20  # a process may fork between being found and being killed


def end_all(leader: int, mark: str, elder: int, has_left: Callable[[], bool]) -> None:
    """Send SIGTERM to them all, then SIGKILL once the leader `has_left` or a short grace has passed.

    `elder` is a live process that was started just before the leader. No process older than that is examined.
    """
    found = find(leader, mark, elder, set())  # first, since a parent's death hides an unmarked child
    _signal(leader, found, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while not has_left() and time.monotonic() < deadline:
        time.sleep(0.005)
    _signal(leader, set(), signal.SIGKILL)
    for _ in range(_KILL_ROUNDS):
        if not (found := found and find(leader, mark, elder, found)):
            return
        _signal(leader, found, signal.SIGKILL)
        time.sleep(0.002)


def _signal(group: int, processes: set[int], number: int) -> None:
    # Twice is not harmless: many programs take a second SIGTERM as an order to skip their clean-up.
    for process in processes:
        with suppress(ProcessLookupError, PermissionError):
            if os.getpgid(process) != group:
                os.kill(process, number)
    if group:
        with suppress(ProcessLookupError, PermissionError):  # macOS answers EPERM for a group of zombies
            os.killpg(group, number)


def find(leader: int, mark: str, elder: int, known: set[int]) -> set[int]:
    table = _from_proc(mark.encode(), elder) if sys.platform == "linux" else _from_ps(mark.encode())
    children: dict[int, list[int]] = {}
    unvisited = []
    for process, parent, is_marked in table:
        children.setdefault(parent, []).append(process)
        with suppress(ProcessLookupError, PermissionError):
            if is_marked or process in known or (leader and os.getsid(process) == leader):
                unvisited.append(process)
    found = set()
    while unvisited:
        found.add(process := unvisited.pop())
        unvisited += children.pop(process, ())
    return found


def resident_bytes(processes: set[int]) -> int:
    if sys.platform != "linux":
        return sum(map(int, _ps("-o", "rss=", "-p", ",".join(map(str, processes))).split())) * 1024
    pages = sum(int((_read(process, "statm") or b"0 0").split()[1]) for process in processes)
    return pages * os.sysconf("SC_PAGE_SIZE")


def _read(process: int, name: str) -> bytes:
    try:
        with open(f"/proc/{process}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:  # it has gone, or is another user's
        return b""


def _ps(*options: str) -> bytes:
    try:
        command = ["/bin/ps", *options]
        return subprocess.run(command, capture_output=True, timeout=_GRACE_SECONDS, start_new_session=True).stdout
    except (OSError, subprocess.TimeoutExpired):  # a sandbox may forbid ps
        return b""


def _from_proc(mark: bytes, elder: int) -> Iterator[tuple[int, int, bool]]:
    """Each live process, its parent, and whether it has the mark."""

    def status(process: int) -> list[bytes]:
        return _read(process, "stat").rpartition(b")")[2].split()

    # In a new PID namespace /proc may still be the outer one's, whose numbers mean other processes here.
    if os.path.realpath("/proc/self") != f"/proc/{os.getpid()}" or not (oldest := status(elder)):
        return
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if (fields := status(process)) and fields[0] != b"Z" and int(fields[19]) >= int(oldest[19]):  # start times
            yield process, int(fields[1]), mark + b"=" in _read(process, "environ")


def _from_ps(mark: bytes) -> Iterator[tuple[int, int, bool]]:
    """The same on macOS, where `-E` appends a process's environment to its command."""
    for line in _ps("-xEww", "-o", "pid=,ppid=,stat=,command=").splitlines():
        fields = line.split(None, 3)
        if len(fields) == 4 and fields[0].isdigit() and fields[1].isdigit() and not fields[2].startswith(b"Z"):
            yield int(fields[0]), int(fields[1]), mark + b"=" in fields[3]


def _has_gone(process: int) -> bool:
    try:
        os.getsid(process)
    except OSError:
        return True
    return False


if __name__ == "__main__":
    end_all(int(sys.argv[2]), sys.argv[1], os.getpid(), lambda: _has_gone(int(sys.argv[2])))
