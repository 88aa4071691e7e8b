"""One run of one command: its parsed arguments, environment, current folder and console."""

from __future__ import annotations

import os

from .. import text
from ..errors import Refusal
from ..store.places import Places, resolve
from .console import INTERRUPTED, Console

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Mapping

_CLEAN_UP_SECONDS = 30


class Invocation:
    def __init__(self, args: Namespace, console: Console, env: Mapping[str, str], cwd: str) -> None:
        self.args = args
        self.console = console
        self.env = env
        self.cwd = cwd
        self._stdin_was_read = False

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
        """A file, or stdin for `-`. Reading stops just past the limit, so endless input is refused too."""
        what = f"stdin ({flag} -)" if path == "-" else f"{flag} {path}"
        if path == "-":
            if os.isatty(0):
                raise Refusal("usage", f"{what} is a terminal", "Pipe the text in, use a heredoc, or name a file.")
            if self._stdin_was_read:
                raise Refusal("usage", "two options ask for stdin", "Give one of the texts as a file or inline.")
            self._stdin_was_read = True
        try:
            with open(0 if path == "-" else os.path.join(self.cwd, path), "rb", closefd=path != "-") as file:
                os.set_blocking(file.fileno(), True)
                return text.decode(file.read(text.MAX_INPUT_BYTES + 1), what)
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
