"""One run of one command: its parsed arguments, environment, current folder and console."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterable, Mapping

from .. import text
from ..errors import Refusal
from ..store.places import Places, resolve
from ..text import in_order

DONE, FAULTS_FOUND, REFUSED, TIMED_OUT, INTERRUPTED = 0, 1, 2, 3, 130

_CLEAN_UP_SECONDS = 30


class Console:
    """Unbuffered UTF-8 output. Once a change has been made, a failure to print does not fail the command."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.lost: OSError | None = None  # why stdout no longer takes output
        self.committed = False  # a change has been made, so lost output is no failure
        self.recovery = "Run it again with another one."  # how to get the output, if it is lost

    def result(self, data: Mapping[str, object], lines: Iterable[str]) -> None:
        """A command's answer: one JSON object, or lines. A generator of lines is not run for JSON."""
        if self.as_json:
            import json

            self.write(json.dumps(data) + "\n")
        else:
            self.say(*lines)

    def say(self, *lines: str) -> None:
        """Lines for a reader, which JSON output leaves out."""
        if lines and not self.as_json:
            self.write("\n".join(lines) + "\n")

    def write(self, text: str) -> None:
        self.lost = self.lost or _write(1, text)

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.note(f"agent-chorus: warning: {warning}")

    def note(self, text: str) -> None:
        self.write_errors(text + "\n")

    def write_errors(self, text: str) -> None:
        _write(2, text)

    def refuse(self, refusal: Refusal) -> int:
        self.note(f"agent-chorus: {refusal}")
        self.result(refusal.as_json(), ())
        return REFUSED


def _write(descriptor: int, text: str) -> OSError | None:
    text = in_order(text)  # all output passes here, so no subject or name that a peer chose can slip past
    try:
        unsent = memoryview(text.encode("utf-8", "surrogateescape"))  # a path's bytes go out as they came
    except UnicodeEncodeError:
        unsent = memoryview(text.encode("utf-8", "backslashreplace"))
    while unsent:
        try:
            unsent = unsent[os.write(descriptor, unsent) :]
        except BlockingIOError:  # Node, for one, hands its children non-blocking pipes
            import select

            select.select([], [descriptor], [])
        except OSError as error:
            return error
    return None


class Invocation:
    def __init__(self, args: Namespace, console: Console, env: Mapping[str, str], cwd: str) -> None:
        self.args = args
        self.console = console
        self.env = env
        self.cwd = cwd
        self.has_read_stdin = False

    def places(self) -> Places:
        return resolve(self.env, self.cwd, self.args.root, self.args.store)

    def require(self, *names: str) -> None:
        """For options that only some forms of a command need."""
        if missing := [f"--{name}" for name in names if getattr(self.args, name.replace("-", "_")) is None]:
            raise Refusal(
                "usage", f"these options are required: {', '.join(missing)}", "Add them; --help explains each."
            )

    def text(self, name: str) -> str | None:
        """What was given as `--NAME TEXT` or `--NAME-file PATH`, decoded but not yet cleaned."""
        attribute = name.replace("-", "_")
        inline, path = getattr(self.args, attribute), getattr(self.args, f"{attribute}_file")
        if path is not None:
            return self.read(path, f"--{name}-file")
        if inline == "-":
            raise Refusal("usage", f"--{name} - would send a dash", f"To read stdin, use --{name}-file -.")
        return None if inline is None else str(inline)

    def required_text(self, name: str) -> str:
        given = self.text(name)
        if given is None:
            raise Refusal("usage", f"--{name} or --{name}-file is required", "Add one; `-` as the file is stdin.")
        return given

    def read(self, path: str, flag: str) -> str:
        return text.decode(self.read_bytes(path, flag), _source(path, flag))

    def read_bytes(self, path: str, flag: str) -> bytes:
        """A file, or stdin for `-`. Reading stops just past the limit, so endless input is refused too."""
        what = _source(path, flag)
        if path == "-":
            if os.isatty(0):
                raise Refusal("usage", f"{what} is a terminal", "Pipe the text in, use a heredoc, or name a file.")
            if self.has_read_stdin:
                raise Refusal("usage", "two options ask for stdin", "Give one of the texts as a file or inline.")
            self.has_read_stdin = True
        try:
            with open(0 if path == "-" else os.path.join(self.cwd, path), "rb", closefd=path != "-") as file:
                os.set_blocking(file.fileno(), True)
                return file.read(text.MAX_INPUT_BYTES + 1)
        except OSError as error:
            raise Refusal("invalid", f"cannot read {what}: {error.strerror}", "Check the path and try again.") from None

    def end_on_signals(self) -> None:
        """Treat SIGTERM, SIGHUP and SIGQUIT as Ctrl-C, so that a command that waits cleans up when its host ends it."""
        import signal

        def interrupt(_number: int, _frame: object) -> None:
            for number in heeded:  # a second signal must not cut the clean-up short
                signal.signal(number, lambda *_: None)
            # An exception at an arbitrary moment can be swallowed by a finalizer, or leave a lock taken.
            signal.signal(signal.SIGALRM, lambda *_: os._exit(INTERRUPTED))
            signal.alarm(_CLEAN_UP_SECONDS)
            raise KeyboardInterrupt

        ending = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
        heeded = [number for number in ending if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
        for number in heeded:
            signal.signal(number, interrupt)


def _source(path: str, flag: str) -> str:
    return f"stdin ({flag} -)" if path == "-" else f"{flag} {path}"
