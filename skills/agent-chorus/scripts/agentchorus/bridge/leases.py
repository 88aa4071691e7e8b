"""What the bridge keeps of a seat between requests: which client holds it, and whether it is armed.

Both live in memory and decide nothing about a discussion, so a restart simply ends them.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..relay.local import LocalRelay, LocalWatch
from .wire import Denial, same_secret

MAX_WAITS = 256
MAX_WAITS_PER_SEAT = 8

GRACE_SECONDS = 5.0


class Lease:
    def __init__(self, nonce: str | None, now: float) -> None:
        self.token = secrets.token_hex(32)  # hex, so that none begins with a dash and passes for an option
        self.nonce = nonce
        self.issued = self.used = now
        self.waits = 0


class Leases:
    def __init__(self, idle_timeout: float, max_lifetime: float, clock: Callable[[], float]) -> None:
        self._idle_timeout, self._max_lifetime, self._clock = idle_timeout, max_lifetime, clock
        # A lapsed lease stays until its seat is joined again, so that its token can be told from an unknown one.
        self._held: dict[str, dict[str, Lease]] = {}
        self._waits = 0
        self._lock = threading.Lock()

    @contextmanager
    def joining(self, discussion_id: str, seat: str, token: str | None, nonce: str | None) -> Iterator[Lease]:
        """The seat's lease, for its holder, or a new one. A new one lasts only if the block succeeds."""
        with self._lock:
            seats = self._held.setdefault(discussion_id, {})
            lease = seats.get(seat)
            if lease is None or not self._is_live(lease):
                lease, is_new = Lease(nonce, self._clock()), True
            elif same_secret(token or "", lease.token) or (nonce and same_secret(nonce, lease.nonce or "")):
                lease.used, is_new = self._clock(), False
            else:
                raise Denial(
                    "seat-taken",
                    f"{seat} in #{discussion_id} is taken by another client",
                    "Check your seat's number. If it is yours, use the address or token that you joined with, "
                    "or join when its lease has ended: "
                    f"in {self.expiry(lease) - self._clock():.0f}s if it is not used.",
                )
            seats[seat] = lease
        try:
            yield lease
        except BaseException:
            with self._lock:
                if is_new and seats.get(seat) is lease:
                    del seats[seat]
            raise

    def use(self, discussion_id: str, seat: str, token: str | None) -> Lease:
        """The seat's lease, renewed, if `token` is its own."""
        join = f"Join #{discussion_id} as {seat}, and send the token that you get as Authorization: Bearer."
        if not token:
            raise Denial("token-required", "this route needs the seat's token", join)
        with self._lock:
            lease = self._held.get(discussion_id, {}).get(seat)
            if lease is None or not same_secret(token, lease.token):
                raise Denial("token-unknown", f"that is not the token of {seat} in #{discussion_id}", join)
            if not self._is_live(lease):
                raise Denial("lease-expired", f"the lease on {seat} in #{discussion_id} has expired", join)
            lease.used = self._clock()
            return lease

    def renew(self, discussion_id: str, token: str | None) -> Lease | None:
        """For the routes that need no token: the live lease that it belongs to, if any."""
        with self._lock:
            for lease in self._held.get(discussion_id, {}).values() if token else ():
                if same_secret(token or "", lease.token) and self._is_live(lease):
                    lease.used = self._clock()
                    return lease
        return None

    @contextmanager
    def waiting(self, lease: Lease) -> Iterator[float]:
        """A seat that waits is not idle. Yields the seconds that are left of the lease's lifetime."""
        with self._lock:
            if self._waits >= MAX_WAITS or lease.waits >= MAX_WAITS_PER_SEAT:
                raise Denial("busy", "too many waits are open on the bridge", "Keep to one a seat, and try again.")
            self._waits += 1
            lease.waits += 1
        try:
            yield max(0.0, lease.issued + self._max_lifetime - self._clock())
        finally:
            with self._lock:
                self._waits -= 1
                lease.waits -= 1
                lease.used = self._clock()

    def expiry(self, lease: Lease | None) -> float:
        """When the lease ends unless it is used again. For None, that of one taken now."""
        now = self._clock()
        issued, used = (now, now) if lease is None else (lease.issued, now if lease.waits else lease.used)
        return min(issued + self._max_lifetime, used + self._idle_timeout)

    def _is_live(self, lease: Lease) -> bool:
        return self._clock() < self.expiry(lease)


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
