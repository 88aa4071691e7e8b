"""What a run tells its front. Every method is called on the main thread."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from ..discussion.header import Header
from ..discussion.transcript import Turn
from .players import Player


class Reporter(Protocol):
    def warn(self, text: str) -> None: ...

    def command(self, player: Player, words: Sequence[str]) -> None:
        """A command that the user did not write is about to start."""

    def held(self, player: Player) -> None:
        """Its independent answer is in, and is not posted yet."""

    def turn(self, turn: Turn) -> None:
        """A turn has landed, whoever wrote it."""

    def waiting(self, header: Header) -> None:
        """The turn is with a seat that has no program in this run."""
