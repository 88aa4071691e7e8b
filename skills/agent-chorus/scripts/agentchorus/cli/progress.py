"""Show a headless run as it goes. This is the `Reporter` of every command that runs seats."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from ..discussion.captions import turn_heading
from ..discussion.header import Header
from ..discussion.invitations import invitation
from ..discussion.seats import NOBODY
from ..discussion.transcript import Turn
from ..runners.players import Player
from ..text import quote
from .invocation import Invocation


class Progress:
    """Writes to stdout, unless that is kept for JSON or `to_stderr` keeps it for the result."""

    def __init__(self, call: Invocation, *, to_stderr: bool = False, show_turns: bool = True) -> None:
        self._console = call.console
        self._to_stderr = to_stderr or call.console.as_json
        self._show_turns = show_turns

    def say(self, *lines: str) -> None:
        (self._console.note if self._to_stderr else self._console.say)("\n".join(lines))

    def warn(self, text: str) -> None:
        self._console.warn(text)

    def command(self, player: Player, words: Sequence[str]) -> None:
        self.say(f"RUNNING: {player.seat}: {shlex.join(words)}")

    def held(self, player: Player) -> None:
        self.say(f"ANSWERED: {player.seat}, held until all are in")

    def turn(self, turn: Turn) -> None:
        if self._show_turns and turn.record.next != NOBODY:  # the last is printed with the ending
            self.say("", *quoted_turn(turn), "")

    def waiting(self, header: Header) -> None:
        waiting = f"WAITING: {header.next} holds the turn and has no --seat. Give an agent this, or `steer` past it:"
        self.say(waiting, invitation(header, header.next))


def quoted_turn(turn: Turn) -> list[str]:
    return [turn_heading(turn), quote(turn.body)] if turn.body else [turn_heading(turn)]
