"""A Cloudflare quick tunnel to the bridge, for as long as the bridge runs."""

from __future__ import annotations

import os
import re
import subprocess
import threading
from collections.abc import Mapping
from contextlib import ExitStack

from ..errors import Refusal
from ..process import Group
from ..text import quote
from .wire import ID_VARIABLE, SECRET_VARIABLE

ADDRESS_TIMEOUT = 30.0  # cloudflared itself gives up on its request for an address after 15

# Its errors name api.trycloudflare.com, which is where it asks for an address.
_ADDRESS = re.compile(rb'https://(?!api\.)[a-z0-9-]{1,63}\.trycloudflare\.com(?=[\s|"/])')
_TAIL_BYTES = 600


class Tunnel:
    """`cleanup` ends it."""

    def __init__(self, cleanup: ExitStack, origin: str, env: Mapping[str, str]) -> None:
        self._address = ""
        self._tail = b""
        self._settled = threading.Event()  # there is an address, or there never will be
        inherited = {name: value for name, value in env.items() if name not in (ID_VARIABLE, SECRET_VARIABLE)}
        try:
            self._child = Group(
                cleanup,
                ["cloudflared", "tunnel", "--url", origin],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={"NO_AUTOUPDATE": "true", **inherited},  # an update would restart it under another address
            )
        except Refusal as refusal:
            remedy = "Install it on PATH, or leave out --tunnel and use SSH or a reverse proxy."
            raise Refusal(refusal.kind, refusal.cause, remedy) from None
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def address(self, timeout: float = ADDRESS_TIMEOUT) -> str:
        if not self._settled.wait(timeout):
            raise self._failure(f"printed no address within {timeout:g} seconds")
        if not self._address:
            raise self._failure("ended without printing an address")
        self.check()
        return self._address

    def check(self) -> None:
        if (status := self._child.poll()) is not None:
            self._reader.join(1)  # for its last words
            raise self._failure(f"ended with status {status}, so the tunnel is gone")

    def _drain(self) -> None:
        """Read stderr to its end: with that pipe full, cloudflared would stop carrying requests."""
        assert self._child.process.stderr
        with self._child.process.stderr as pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                recent = self._tail + chunk
                self._tail = recent[-_TAIL_BYTES:]
                if not self._address and (found := _ADDRESS.search(recent)):
                    self._address = found[0].decode()
                    self._settled.set()
        self._settled.set()

    def _failure(self, what: str) -> Refusal:
        last_words = quote(self._tail.decode("utf-8", "replace").strip())
        return Refusal(
            "command-failed",
            f"cloudflared {what}" + (last_words and f". Its last output:\n{last_words}"),
            "Check the network, and that no ~/.cloudflared/config.yaml is in the way; then start the bridge again.",
        )
