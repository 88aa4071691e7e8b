"""Keeping a remote seat armed across the gaps between its requests."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..relay.local import LocalRelay, LocalWatch

GRACE_SECONDS = 5.0


class Armed:
    def __init__(self, watch: LocalWatch) -> None:
        self.watch = watch
        self.stays = False  # set it if the client is about to wait again


class Arming:
    """A request that arms a seat takes over what the last one left, so peers see one unbroken watch."""

    def __init__(self) -> None:
        self._left: dict[tuple[str, str], tuple[LocalWatch, float]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def armed(self, relay: LocalRelay, seat: str) -> Iterator[Armed]:
        key = (relay.id, seat)
        with self._lock:
            left = self._left.pop(key, None)
        watch = left[0] if left else relay.arm(seat)
        armed = Armed(watch)
        try:
            yield armed
        finally:
            with self._lock:
                is_kept = armed.stays and key not in self._left
                if is_kept:
                    self._left[key] = (watch, time.monotonic())
            if not is_kept:
                watch.close()

    def sweep(self, grace: float = GRACE_SECONDS) -> None:
        """Disarm the seats whose clients did not come back."""
        with self._lock:
            overdue = [key for key, (_, since) in self._left.items() if time.monotonic() - since >= grace]
            abandoned = [self._left.pop(key)[0] for key in overdue]
        for watch in abandoned:
            watch.close()
