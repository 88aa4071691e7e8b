"""Run a check: a shell script whose exit status says whether the files in a folder are right."""

from __future__ import annotations

import re
import shutil
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack

from .. import git, process
from ..errors import Interruption, Refusal
from ..value import Value

KEPT_OUTPUT_BYTES = 16 << 10
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")


class CheckRun(Value):
    status: int
    output: str  # the end of stdout and stderr together
    bound: str = ""  # the bound that ended it, if one did, such as "time"

    @property
    def passed(self) -> bool:
        return self.status == 0

    @property
    def timed_out(self) -> bool:
        return self.bound == "time"


def run_check(
    script: str,
    folder: str,
    env: Mapping[str, str],
    *,
    timeout: float | None,
    pipefail: bool = False,
    stop: threading.Event | None = None,
) -> CheckRun:
    """Run `script` with `sh` in `folder`. With `pipefail`, as for a gate, a failure anywhere in a pipeline counts.

    Any thread may call this. Setting `stop` ends the script and raises `Interruption`, since it has shown nothing.
    """
    shell = gate_shell(script) if pipefail else ["/bin/sh"]
    command = [*shell, "-c", f"exec 2>&1\n{script}"]
    env = {name: value for name, value in env.items() if name not in git.REDIRECTING}
    tail = bytearray()

    def keep(chunk: bytes) -> None:
        tail[:] = (tail + chunk)[-KEPT_OUTPUT_BYTES:]

    started = time.monotonic()
    with ExitStack() as cleanup:
        child = process.Child(cleanup, command, cwd=folder, env={**env, "PWD": folder}, on_output=keep, on_errors=keep)
        child.send(b"", last=True)
        while (status := child.pump()) is None:
            if stop and stop.is_set():
                raise Interruption("The check was stopped.")
            if timeout and time.monotonic() - started > timeout:
                keep(f"\n[ended by the timeout of {timeout:g} s]\n".encode())
                return CheckRun(process.TIMED_OUT, tail.decode(errors="replace"), "time")
    return CheckRun(status, tail.decode(errors="replace"))


def gate_shell(script: str) -> list[str]:
    """A shell in which `make test | tail` fails when `make test` does. Without one, such a gate is refused."""
    for shell in (["/bin/sh"], [shutil.which("bash") or "/bin/bash", "--posix"]):
        if process.capture([*shell, "-c", "set -o pipefail"], timeout=30).returncode == 0:
            return [*shell, "-o", "pipefail"]
    if _PIPE.search(script):
        cause = "the gate has a pipeline, and this machine's sh would miss a failure in any command but the last"
        raise Refusal("invalid", cause, "Install bash, or write the gate without `|`.")
    return ["/bin/sh"]
