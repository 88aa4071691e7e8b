"""What a run tells its front. Every method is called on the main thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from ..agents.agent import Task
from ..discussion.header import Header
from ..discussion.steering import Absence
from ..discussion.transcript import Turn
from ..usage import Usage
from .players import Player


class Reporter(Protocol):
    def say(self, *lines: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def started(self, player: Player, task: Task) -> None:
        """A call has begun."""

    def command(self, player: Player, words: Sequence[str]) -> None:
        """A command that the user did not write is about to start."""

    def retrying(self, player: Player, words: str) -> None:
        """The program says that it is trying again."""

    def tick(self) -> None:
        """Called many times a second while any call runs."""

    def ended(self, player: Player, how: str, usage: Usage) -> None:
        """`how` is `answered`, `stopped`, or the kind of the failure."""

    def held(self, player: Player) -> None:
        """Its independent answer is in, and is not posted yet."""

    def absent(self, absence: Absence) -> None: ...

    def turn(self, turn: Turn) -> None:
        """A turn has landed, whoever wrote it."""

    def waiting(self, header: Header) -> None:
        """The turn is with a seat that has no program in this run."""

    def question(self, player: Player, text: str) -> None:
        """The seat has asked the operator something, in this text."""

    def reply(self, check: Callable[[], None]) -> str:
        """Wait for the operator's reply, calling `check` meanwhile. Empty if nobody is there, or nothing was typed."""
