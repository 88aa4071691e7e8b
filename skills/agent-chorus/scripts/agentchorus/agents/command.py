"""`cmd:COMMAND`: any program that reads a prompt on stdin and prints its answer."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ..discussion import Identity
from ..errors import Refusal
from ..text import MAX_INPUT_BYTES, decode
from .agent import Agent, Answer, Call, Failure
from .agent_process import AgentProcess, Failed, diagnose_log, exit_failure

_NAME = "the turn command"
_IS_SPOOLED = sys.platform != "linux"  # there, `> /dev/stdout` would open the spool anew and erase what is in it


class CommandAgent(Agent):
    def __init__(self, command: Sequence[str], identity: Identity | None = None) -> None:
        self.program, *self.arguments = command
        self.name = os.path.basename(self.program)
        self.identity = identity or Identity()

    def answer(self, call: Call) -> Answer:
        output = bytearray()
        if call.run_tool:
            call = call.replace(env={**call.env, "AGENTCHORUS_RUN_TOOL": shlex.join(call.run_tool)})

        def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > MAX_INPUT_BYTES:
                summary = f"{_NAME} printed far more than the limit of 1 MiB"
                raise Failed(Failure("no-answer", summary, error="too-large"))

        try:
            with ExitStack() as cleanup:
                command = [self.program, *self.arguments]
                process = AgentProcess(cleanup, _NAME, command, call, keep, on_errors=pass_on, spooled=_IS_SPOOLED)
                status = process.finish(call.prompt.encode())
        except Failed as failed:
            return Answer(_text(output) if failed.failure.kind == "timeout" else "", failed.failure)
        failure = diagnose_log(call, exit_failure(_NAME, status), process.last_words()) if status else None
        return Answer(_text(output), failure)


def _text(output: bytearray) -> str:
    try:
        return decode(bytes(output), "the answer")
    except Refusal:  # it is refused when it is posted, and saved byte for byte
        return output.decode(errors="surrogateescape")


def pass_on(errors: bytes) -> None:
    with suppress(OSError):
        os.write(2, errors)
