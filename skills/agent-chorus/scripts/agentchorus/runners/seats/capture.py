"""Run a program for its answer, in a way that can be given up at any moment, from any thread.

Its streams are files without a name. So nothing needs feeding or draining while it runs, a child that it leaves
behind holds nothing open, and no other program can find the answer before it is posted.
"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from tempfile import TemporaryFile

from ...errors import Refusal
from ...process import start_group
from ...value import Value

_CHECK_SECONDS = 0.05
_KEPT_ERROR_BYTES = 1500


class Captured(Value):
    status: int
    output: bytes
    errors: str = ""  # the end of its stderr, unless that was passed through


def capture(
    command: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    stdin: bytes,
    *,
    limit: int,
    quiet: bool,
    check: Callable[[], None],
) -> Captured:
    """`check` is called all the while, and raises to give up. However this ends, so has the whole process group."""
    with TemporaryFile() as prompt, TemporaryFile() as output, TemporaryFile() as errors:
        prompt.write(stdin)
        prompt.seek(0)
        with ExitStack() as cleanup:
            streams = {"stdin": prompt, "stdout": output, "stderr": errors if quiet else None}
            child = start_group(cleanup, command, cwd=cwd, env=env, **streams)
            while child.returncode is None:
                check()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_CHECK_SECONDS)
                if os.fstat(output.fileno()).st_size > limit:
                    cause = "the turn command printed far more than the limit of 1 MiB"
                    raise Refusal("too-large", cause, "Have it print less.")
        output.seek(0)
        errors.seek(max(0, os.fstat(errors.fileno()).st_size - _KEPT_ERROR_BYTES))
        return Captured(child.returncode, output.read(limit), errors.read(_KEPT_ERROR_BYTES).decode(errors="replace"))
