"""The server of `run`, the one tool through which an agent runs code. `Sandbox.tool_command` starts it."""

from __future__ import annotations

import select
import signal
import sys
import threading
from collections.abc import Iterator

from ..errors import Interruption, Refusal
from ..workspace.checks import run_check
from ..workspace.sandbox import Sandbox
from ..workspace.scratch import scratch_folder
from ..workspace.twin import Twin
from . import LONGEST_WAIT, Server, Tool, ToolCall, longest_wait, required, seconds, text

_DESCRIPTION = (
    "Run a command with `sh` at the top of your copy of the project, and get its exit status and the end of its output."
    " Use relative paths. The project's installed dependencies are there, and git can read but not write. There is no"
    " network. Changes to plain files in the copy last; processes and /tmp do not."
)
_NAMED_PATHS = 5


class _Cancellation(threading.Event):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor

    def is_set(self) -> bool:
        return bool(select.select([self._descriptor], [], [], 0)[0])


def serve(folder: str, described: str) -> None:
    sandbox, one_at_a_time = Sandbox.from_json(described), threading.Lock()

    def run(request: ToolCall) -> Iterator[str]:
        script, stop = request.arguments["command"], _Cancellation(request.interrupt)
        with one_at_a_time:
            twin.update()
            try:
                done = run_check(script, twin.folder, {}, timeout=longest_wait(request), stop=stop, sandbox=sandbox)
            except Interruption:
                twin.discard()
                raise Refusal("closed", "the command was stopped, and its changes dropped", "Run it again.") from None
            if done.bound == "disk":
                twin.discard()
            elif stayed := twin.give_back():
                named = ", ".join(stayed[:_NAMED_PATHS])
                yield f"NOT KEPT, as links, agents' settings or instructions, or files that are too large: {named}"
        yield f"EXIT: {done.status}"
        yield done.output

    parameters = {
        "command": required(text("The command, or a script of several lines.")),
        "timeout": seconds(f"Seconds after which it is ended; {LONGEST_WAIT} by default and at most."),
    }
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with scratch_folder(sandbox.scratch_env) as parent:
        twin = Twin(folder, parent)
        Server([Tool("run", _DESCRIPTION, parameters, run)], "", _write).serve(sys.stdin.buffer)


def _write(line: str) -> None:
    sys.stdout.write(line)
    sys.stdout.flush()
