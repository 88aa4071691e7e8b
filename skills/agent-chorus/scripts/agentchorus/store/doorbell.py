"""Wake waiters through the file system: one FIFO for each, in a folder that writers ring.

Sandboxes block sockets and signals between agents, but FIFOs cross them. A ring only means "look again", so a
waiter must start listening before it first looks, and must look now and then anyway in case nobody rang.
"""

from __future__ import annotations

import errno
import os
import stat

from .files import PRIVATE_FILE, list_folder, make_folders, remove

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
