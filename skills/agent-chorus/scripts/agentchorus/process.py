"""Run another program, and leave none of it behind."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from .errors import Refusal

_EXIT_CHECK_SECONDS = 0.05
_GRACE_SECONDS = 2.0
_CHUNK = 1 << 16


def run_in_group(
    command: Sequence[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    stdin: bytes,
    on_output: Callable[[bytes], None],
    timeout: float | None,
) -> int | None:
    """Run `command` in a process group of its own, passing its stdout to `on_output` as it comes.

    Gives the exit status, or None if time ran out. However this returns or raises, the whole group has been ended.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    with ExitStack() as cleanup:
        child = start_group(
            cleanup, command, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        return _exchange(child, memoryview(stdin), on_output, deadline)


def start_group(cleanup: ExitStack, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start `command` in a process group of its own, which `cleanup` will end. The options are `Popen`'s."""
    with interrupts_deferred():
        try:
            child = subprocess.Popen(command, start_new_session=True, **options)
        except OSError as error:
            raise cannot_run(command[0], str(error.strerror)) from None
        cleanup.callback(_end_group, child)
    return child


def cannot_run(program: str, reason: str) -> Refusal:
    remedy = "Check that the program is installed and executable, or give its full path."
    return Refusal("command-failed", f"cannot run {program!r}: {reason}", remedy)


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """A handler that raised after the fork, before we know the child, would leave it running.

    Blocking the signals would not do: the child would inherit that.
    """
    has_handlers = threading.current_thread() is threading.main_thread()
    ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if has_handlers else ()
    handlers = {number: handler for number in ending if callable(handler := signal.getsignal(number))}
    arrived: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda received, _frame: arrived.append(received))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def _end_group(child: subprocess.Popen[bytes]) -> None:
    """Ask the child's process group to end, then insist."""
    try:
        _signal_group(child, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
    finally:
        _signal_group(child, signal.SIGKILL)
        child.wait()
        for pipe in filter(None, (child.stdin, child.stdout)):
            pipe.close()


def _signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)


def _exchange(
    child: subprocess.Popen[bytes], unsent: memoryview, on_output: Callable[[bytes], None], deadline: float | None
) -> int | None:
    assert child.stdin and child.stdout
    os.set_blocking(child.stdin.fileno(), False)
    with selectors.DefaultSelector() as pipes:
        pipes.register(child.stdin, selectors.EVENT_WRITE)
        pipes.register(child.stdout, selectors.EVENT_READ)
        while deadline is None or time.monotonic() < deadline:
            if not pipes.get_map():
                with suppress(subprocess.TimeoutExpired):
                    return child.wait(_EXIT_CHECK_SECONDS)
                continue
            # The end of the output cannot stand for the end of the child: a process left behind keeps the pipe open.
            status = child.poll()
            if status is not None:
                _signal_group(child, signal.SIGKILL)
            ready = pipes.select(_EXIT_CHECK_SECONDS if status is None else 0)
            if status is not None and not ready:
                return status
            for key, _events in ready:
                if key.fileobj is child.stdin:
                    unsent = _feed(key.fd, unsent)
                    if not unsent:
                        pipes.unregister(child.stdin)
                        child.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    on_output(chunk)
                else:
                    pipes.unregister(child.stdout)
    return None


def _feed(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]
