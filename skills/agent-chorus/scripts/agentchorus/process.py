"""Run another program, and leave none of it behind, however this process ends.

`Group.end` ends the program with all its descendants. Should this process die first, even of SIGKILL, a lifeline does
the same: a shell in a session of its own, which waits for the end of a pipe that only this process holds open.
"""

from __future__ import annotations

import fcntl
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from . import descendants
from .errors import Refusal

Sink = Callable[[bytes], None]

TIMED_OUT = 124  # the status that `timeout` exits with
NOT_STARTED = 127
_WAIT_SECONDS = 0.05
_CHUNK = 1 << 16
_PIPE_BYTES = 1 << 20  # the most that Linux allows by default
_SET_PIPE_SIZE = 1031  # `fcntl.F_SETPIPE_SZ`, which Python 3.9 lacks
_LAST_CHUNKS = 32  # more than a pipe holds; a bound, as a writer that could not be ended might never stop
_INSTALLERS = {
    "xcode-select": "xcode-select --install",
    "apt-get": "sudo apt-get install {}",
    "dnf": "sudo dnf install {}",
    "pacman": "sudo pacman -S {}",
    "apk": "sudo apk add {}",
    "zypper": "sudo zypper install {}",
}
_LIFELINE = 'read leader; read _; exec "$@" "${leader:-0}"'


class Group:
    """A program in a session of its own, which `cleanup` will end. The options are `Popen`'s."""

    def __init__(self, cleanup: ExitStack, command: Sequence[str], env: Mapping[str, str], **options: Any) -> None:
        self._mark = f"AGENTCHORUS_RUN_{os.urandom(8).hex().upper()}"
        # A handler that raised after the fork, before `cleanup` knows the child, would leave it running.
        with interrupts_deferred():
            self._lifeline = _start_lifeline(self._mark)
            try:
                marked = {**env, self._mark: "1"}
                self.process = subprocess.Popen(command, env=marked, bufsize=0, start_new_session=True, **options)
            except OSError as error:
                _dismiss(self._lifeline)
                raise cannot_run(command[0], str(error.strerror)) from None
            cleanup.callback(self.end)
            assert self._lifeline.stdin
            with suppress(BrokenPipeError):
                self._lifeline.stdin.write(b"%d\n" % self.process.pid)

    def poll(self) -> int | None:
        # An interrupt inside `Popen.poll` can leave its lock taken, and a later `wait` would then block for ever.
        with interrupts_deferred():
            return self.process.poll()

    def members(self) -> set[int]:
        return descendants.find(self.process.pid, self._mark, self._lifeline.pid, set())

    def end(self) -> None:
        """End the program and its descendants now."""
        with interrupts_deferred():
            if self._lifeline.returncode is None:
                process = self.process
                descendants.end_all(process.pid, self._mark, self._lifeline.pid, lambda: process.poll() is not None)
                with suppress(subprocess.TimeoutExpired):  # it may be stuck in the kernel, on a dead network disk
                    process.wait(5)
                _dismiss(self._lifeline)


class Child:
    """A `Group` whose streams one thread serves, by calling `pump`. Without `on_errors`, it shares our stderr.

    If `spooled`, its stdout is a file without a name. A Node program that exits right after a long write, as Gemini CLI
    does, loses all that did not fit into a pipe. For the same reason, a pipe is enlarged where that is possible.
    """

    def __init__(
        self,
        cleanup: ExitStack,
        command: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        on_output: Sink,
        on_errors: Sink | None = None,
        spooled: bool = False,
    ) -> None:
        self._spool = cleanup.enter_context(tempfile.TemporaryFile()) if spooled else None  # noqa: SIM115
        self._on_output, self._spool_offset = on_output, 0
        self._unsent = bytearray()
        self._is_input_complete = False
        self._pipes = cleanup.enter_context(selectors.DefaultSelector())
        closing = cleanup.enter_context(ExitStack())  # after the group has ended, which spares it a SIGPIPE
        errors = subprocess.PIPE if on_errors else None
        self.group = Group(
            cleanup, command, env, cwd=cwd, stdin=subprocess.PIPE, stdout=self._spool or subprocess.PIPE, stderr=errors
        )
        process = self.group.process
        assert process.stdin
        self._input = cleanup.enter_context(process.stdin)
        os.set_blocking(self._input.fileno(), False)
        if process.stdout and sys.platform == "linux":
            with suppress(OSError):
                fcntl.fcntl(process.stdout, _SET_PIPE_SIZE, _PIPE_BYTES)
        for pipe, sink in ((process.stdout, on_output), (process.stderr, on_errors)):
            if pipe:
                self._pipes.register(closing.enter_context(pipe), selectors.EVENT_READ, sink)

    @property
    def backlog(self) -> int:
        """The number of bytes that it has been sent and has not yet taken."""
        return len(self._unsent)

    @property
    def unread(self) -> int:
        """The number of bytes in its spool that are still to be passed on."""
        return max(0, os.fstat(self._spool.fileno()).st_size - self._spool_offset) if self._spool else 0

    @property
    def is_mute(self) -> bool:
        """Whether it has closed its stdout."""
        return all(key.fileobj is not self.group.process.stdout for key in self._pipes.get_map().values())

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Queue `data` for its stdin, which is closed after the `last` of it. This never blocks."""
        if not self._input.closed:
            with suppress(KeyError):  # it is registered already
                self._pipes.register(self._input, selectors.EVENT_WRITE)
            self._unsent += data
            self._is_input_complete = last

    def pump(self, seconds: float = _WAIT_SECONDS) -> int | None:
        """Move data for at most `seconds`. Once it has exited, return its status, with all its output passed on."""
        if not self._pipes.get_map():  # no pipe is left that could cut the wait short
            seconds = min(seconds, 0.002)
        self._transfer(0 if self.unread else seconds)
        # The end of the output cannot stand for its exit: a process that it left behind keeps the pipe open.
        if (status := self.group.poll()) is not None:
            self.group.end()
            for _ in range(_LAST_CHUNKS):
                if not self._transfer(0):
                    break
        if self._spool and (chunk := os.pread(self._spool.fileno(), _CHUNK, self._spool_offset)):
            self._spool_offset += len(chunk)
            self._on_output(chunk)
        return None if self.unread else status

    def _transfer(self, seconds: float) -> bool:
        ready = self._pipes.select(seconds)
        for key, _events in ready:
            if key.fileobj is self._input:
                self._feed()
            elif chunk := os.read(key.fd, _CHUNK):
                key.data(chunk)
            else:
                self._pipes.unregister(key.fileobj)
        return bool(ready)

    def _feed(self) -> None:
        try:
            del self._unsent[: os.write(self._input.fileno(), self._unsent[:_CHUNK])]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent.clear()
            self._is_input_complete = True
        if not self._unsent:
            self._pipes.unregister(self._input)
            if self._is_input_complete:
                self._input.close()


def capture(
    command: Sequence[str],
    *,
    timeout: float,
    stdin: str = "",
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a short command. One that cannot start or finish has the status that a shell gives it, and says why."""
    try:
        done = subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=timeout, cwd=cwd, env=env)
    except OSError as error:
        return subprocess.CompletedProcess(command, NOT_STARTED, "", f"cannot run {command[0]}: {error.strerror}")
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, TIMED_OUT, "", f"{command[0]} took more than {timeout:g} s")
    stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    return subprocess.CompletedProcess(command, done.returncode, stdout, stderr)


def cannot_run(program: str, reason: str) -> Refusal:
    remedy = "Check that the program is installed and executable, or give its full path."
    return Refusal("command-failed", f"cannot run {program!r}: {reason}", remedy)


def install_command(package: str, env: Mapping[str, str]) -> str:
    """The command that installs a system package on this machine."""
    present = (command for tool, command in _INSTALLERS.items() if shutil.which(tool, path=env.get("PATH")))
    return next(present, _INSTALLERS["xcode-select" if sys.platform == "darwin" else "apt-get"]).format(package)


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Hold back the handlers of the signals that end a run until the block is over.

    Blocking the signals would not do: a child would inherit that, and another thread could still receive them.
    """
    has_handlers = threading.current_thread() is threading.main_thread()
    ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT) if has_handlers else ()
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


def _start_lifeline(mark: str) -> subprocess.Popen[bytes]:
    """A waiting shell costs a tenth of the time and memory of Python, which it becomes only if it is needed."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _LIFELINE, "agent-chorus-lifeline", sys.executable, "-IS", descendants.__file__, mark],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def _dismiss(lifeline: subprocess.Popen[bytes]) -> None:
    with lifeline:
        lifeline.kill()
