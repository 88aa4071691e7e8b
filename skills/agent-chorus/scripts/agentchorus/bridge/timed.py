"""Read from a socket with a deadline. A socket's own timeout starts afresh with every byte that trickles in."""

from __future__ import annotations

import io
import socket
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Buffer


class TimedReader(io.RawIOBase):
    def __init__(self, connection: socket.socket, seconds: float, size: int) -> None:
        self._connection = connection
        self.allow(seconds, size)

    def allow(self, seconds: float, size: int) -> None:
        """From now on, reading fails once this much time has passed or this many bytes have come."""
        self._deadline, self._room = time.monotonic() + seconds, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0:
            raise socket.timeout("timed out")
        if self._room <= 0:
            raise ConnectionAbortedError("too much was sent")
        self._connection.settimeout(remaining)
        received = self._connection.recv_into(memoryview(buffer)[: self._room])
        self._room -= received
        return received
