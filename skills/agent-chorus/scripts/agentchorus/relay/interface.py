"""One discussion as a seat sees it, wherever it is kept. Imported for type checking only."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from ..discussion.fields import Draft
from ..discussion.header import Header
from ..discussion.seats import Identity
from .results import Joined, Reading, Receipt, Status, Verdict


class Watch(Protocol):
    def wait(
        self, timeout: float | None, *, interval: float = ..., on_change: Callable[[Header], None] | None = None
    ) -> Verdict:
        """Until the seat holds the turn, the discussion closes, or `timeout` passes (None: never)."""


class Relay(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def runtime(self) -> str:
        """A folder on this machine for locks and saved answers."""

    def flags(self) -> list[str]:
        """The options with which a command run from any folder reaches this discussion."""

    def variables(self) -> dict[str, str]:
        """The same as environment variables."""

    def status(self) -> Status: ...

    def read(self, seat: str | None = None, after: int | None = None) -> Reading:
        """All turns, or those `after` one. With `seat`, only other authors', by default the unread ones."""

    def join(self, seat: str, identity: Identity, expect_subject: str | None = None) -> Joined: ...

    def ping(self, seat: str) -> None: ...

    def post(self, draft: Draft) -> Receipt: ...

    def arm(self, seat: str) -> AbstractContextManager[Watch]:
        """Show the seat as listening for as long as the context lasts."""
