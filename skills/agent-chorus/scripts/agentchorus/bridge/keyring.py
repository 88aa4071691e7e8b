"""What a client keeps of a discussion on a bridge: for each of its seats, a nonce and the latest token.

They are kept in the store, the one folder outside the repository that a sandboxed agent has been granted.
"""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress

from ..store import locks
from ..store.files import list_folder, read_bytes, replace_file, write_refusal
from ..store.places import Places, remember_store
from .fields import SECRET_PATTERN


class Keyring:
    def __init__(self, places: Places, url: str, discussion_id: str) -> None:
        url = re.sub(r"//localhost(?=[:/]|$)", "//127.0.0.1", url.lower())
        name = f"runtime/bridges/{hashlib.sha256(url.encode()).hexdigest()[:12]}/{discussion_id}"
        # A seat that was taken in one repository is still held in any other folder.
        stores = places.stores()
        self.store = next((store for store in stores if os.path.isdir(f"{store}/{name}")), places.store)
        self.folder = f"{self.store}/{name}"
        self._places = places.replace(store=self.store)

    def token(self, seat: str | None = None) -> str | None:
        """Without `seat`, that of any seat."""
        names = [f"{seat}.token"] if seat else sorted(list_folder(self.folder))
        return next(filter(None, (self._read(name) for name in names if name.endswith(".token"))), None)

    def keep(self, seat: str, token: str) -> None:
        with suppress(OSError):  # the nonce gets the same token again
            replace_file(f"{self.folder}/{seat}.token", [f"{token}\n".encode()], durable=False)

    def nonce(self, seat: str) -> str:
        """Saved before it is first sent, so that neither a lost reply nor a second command loses the seat."""
        name = f"{seat}.nonce"
        if known := self._read(name):
            return known
        busy, remedy = "another command is taking the seat", "Try again in a moment."
        try:
            with locks.exclusive(f"{self.folder}/keyring.lock", timeout=10, busy=busy, remedy=remedy):
                nonce = self._read(name) or os.urandom(32).hex()
                replace_file(f"{self.folder}/{name}", [f"{nonce}\n".encode()], durable=False, locked=True)
        except OSError as error:
            raise write_refusal(error, self.store) from None
        remember_store(self._places.config_file, self._places.store)
        return nonce

    def _read(self, name: str) -> str | None:
        try:
            secret = read_bytes(f"{self.folder}/{name}", 256).decode("ascii", "replace").strip()
        except OSError:
            return None
        return secret if re.fullmatch(SECRET_PATTERN, secret) else None
