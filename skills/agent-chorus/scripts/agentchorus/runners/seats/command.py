"""`cmd:COMMAND`: any program that reads a prompt on stdin and prints its answer."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ...discussion.seats import Identity
from ...errors import Refusal
from ...text import MAX_INPUT_BYTES, decode
from .capture import capture
from .seat import Answer, Call, Failure, Seat


class CommandSeat(Seat):
    def __init__(self, command: Sequence[str], identity: Identity | None = None) -> None:
        self.command, self.program = command, command[0]
        self.name = os.path.basename(self.program)
        self.identity = identity or Identity()

    def answer(self, call: Call) -> Answer:
        prompt = call.prompt.encode()
        ran = capture(self.command, call.cwd, call.env, prompt, limit=MAX_INPUT_BYTES, quiet=False, check=call.check)
        try:
            text = decode(ran.output, "the answer")
        except Refusal:  # it is refused when it is posted, and saved byte for byte
            text = ran.output.decode(errors="surrogateescape")
        return Answer(text, Failure("crashed", exit_failure("the turn command", ran.status)) if ran.status else None)


def exit_failure(name: str, status: int) -> str:
    if not status:
        return ""
    return f"{name} exited with status {status}" if status > 0 else f"{name} was ended by signal {-status}"
