"""`cmd:COMMAND`: any program that reads a prompt on stdin and prints its answer."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ..discussion import Identity
from ..errors import Refusal
from ..harnesses.tokens import secret_values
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
                command, echo = [self.program, *self.arguments], cleanup.enter_context(echoing(call.env))
                process = AgentProcess(cleanup, _NAME, command, call, keep, on_errors=echo, spooled=_IS_SPOOLED)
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


@contextmanager
def echoing(env: Mapping[str, str]) -> Iterator[Callable[[bytes], None]]:
    """Pass a program's stderr on to ours, which may be a CI log, without the secrets of `env`."""
    secrets, held = [os.fsencode(value) for value in secret_values(env)], bytearray()

    def echo(chunk: bytes, *, is_last: bool = False) -> None:
        text = bytes(held) + chunk
        for secret in secrets:
            text = text.replace(secret, b"[redacted]")
        # A secret may be cut between two chunks, so what could begin one waits for the next.
        begun = (size for secret in secrets for size in range(len(secret)) if text.endswith(secret[:size]))
        end = len(text) - (0 if is_last else max(begun, default=0))
        held[:] = text[end:]
        with suppress(OSError):
            os.write(2, text[:end])

    try:
        yield echo
    finally:
        echo(b"", is_last=True)
