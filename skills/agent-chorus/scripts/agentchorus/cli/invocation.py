"""One run of one command: its parser, the options that commands share, its environment and its console."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Mapping

from ..discussion import parse_seat
from ..errors import Refusal
from ..store.places import Places, resolve
from ..text import DEFAULT_MAX_CHARS, MAX_INPUT_BYTES, decode, in_order, parse_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

DONE, FAULTS_FOUND, REFUSED, TIMED_OUT, INTERRUPTED = 0, 1, 2, 3, 130

_CLEAN_UP_SECONDS = 30

# What may also stand before the command's name, and how many values each takes.
LEADING_OPTIONS = {"--root": 1, "--store": 1, "--stale-after": 1, "--url": 1, "--json": 0}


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
    def __init__(self, args: argparse.Namespace, console: Console, env: Mapping[str, str], cwd: str) -> None:
        self.args = args
        self.console = console
        self.env = env
        self.cwd = cwd
        self.has_read_stdin = False

    def places(self) -> Places:
        return resolve(self.env, self.cwd, self.args.root, self.args.store)

    def columns(self) -> int | None:
        """The width of the terminal, or None if stdout is to be plain."""
        if not os.isatty(1) or self.env.get("NO_COLOR") or self.env.get("TERM") == "dumb":
            return None
        return os.get_terminal_size(1).columns or 80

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
        return decode(self.read_bytes(path, flag), _source(path, flag))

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
                return file.read(MAX_INPUT_BYTES + 1)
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


class _Last(str):
    """The ID `last`. It is told from another option's text by its identity, and replaced before a command runs."""


LAST = _Last("last")


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str) -> None:
        # An abbreviation that works today would become ambiguous with the next new flag.
        super().__init__(
            command, description=description, allow_abbrev=False, add_help=False, formatter_class=_formatter
        )
        self._own = self.add_argument_group("this command")
        common = self.add_argument_group("every command")
        common.add_argument("-h", "--help", action="help", help="show this help")
        common.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
        common.add_argument("--root", metavar="DIR", help="the repository (default: the one around this folder)")
        common.add_argument("--store", metavar="DIR", help="the folder that holds the discussions")
        common.add_argument(
            "--stale-after", type=seconds, metavar="S", help="seconds of silence before a seat is stale (default 1800)"
        )

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        # Outside a group, argparse builds a help formatter for each option, and Python 3.14 then imports its colours.
        return self._own.add_argument(*names, **settings)

    def add_mutually_exclusive_group(self, **settings: Any) -> argparse._MutuallyExclusiveGroup:
        return self._own.add_mutually_exclusive_group(**settings)

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and "--url" in message.replace("=", " ").split():
            remedy = "Run it without --url, on the machine that has the store."
            raise Refusal("usage", f"`{self.prog}` does not work through a bridge, so it takes no --url", remedy)
        raise Refusal("usage", message, f"Run `{self.prog} --help` for its options.")


def _formatter(prog: str) -> argparse.HelpFormatter:
    return argparse.RawDescriptionHelpFormatter(prog, width=110, max_help_position=32)


def add_id(parser: Parser, *, required: bool = True) -> None:
    parser.add_argument("--id", type=discussion_id, required=required, help="the discussion's six digits, or last")


def add_text(parser: Parser, name: str, meaning: str) -> None:
    """`--NAME TEXT` or `--NAME-file PATH`; `Invocation.text` reads whichever was given."""
    either = parser.add_mutually_exclusive_group()
    either.add_argument(f"--{name}", metavar="TEXT", help=meaning)
    either.add_argument(f"--{name}-file", metavar="PATH", help="the same from a file; - is stdin")


def add_identity(parser: Parser) -> None:
    parser.add_argument("--lab", help="who makes your model, such as Anthropic")
    parser.add_argument("--model", help="your model's name")
    parser.add_argument("--effort", help="your reasoning effort, if you know it")


def add_timing(parser: Parser, timeout: float) -> None:
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=timeout,
        metavar="S",
        help=f"stop waiting after S seconds; 0 is never (default {timeout:g})",
    )
    parser.add_argument(
        "--interval",
        type=positive_seconds,
        default=150.0,
        metavar="S",
        help="the most seconds between checks; a new turn is noticed at once anyway",
    )


def add_max_chars(parser: Parser) -> None:
    parser.add_argument(
        "--max-chars",
        type=positive_number,
        default=DEFAULT_MAX_CHARS,
        metavar="N",
        help=f"print this much of the turns, then a MORE: command (default {DEFAULT_MAX_CHARS})",
    )


def discussion_id(value: str) -> str:
    return LAST if value.strip().lower() == LAST else six_digits(value)


def six_digits(value: str) -> str:
    digits = value.strip().removeprefix("#")
    if len(digits) != 6 or not _is_number(digits):
        raise argparse.ArgumentTypeError(f"{value!r} is not an ID of six digits")
    return digits


def seat(value: str) -> str:
    try:
        return parse_seat(value)
    except ValueError as expected:
        raise argparse.ArgumentTypeError(f"{value!r} is not {expected}") from None


def whole_number(value: str) -> int:
    if not _is_number(value):
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number, 0 or more")
    return int(value)


def positive_number(value: str) -> int:
    if not _is_number(value) or not int(value):
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number, 1 or more")
    return int(value)


def port(value: str) -> int:
    if whole_number(value) > 65535:
        raise argparse.ArgumentTypeError(f"{value!r} is not a port from 0 to 65535")
    return int(value)


def seconds(value: str) -> float:
    if (number := parse_seconds(value)) is not None:
        return number
    raise argparse.ArgumentTypeError(f"{value!r} is not a number of seconds, 0 or more")


def positive_seconds(value: str) -> float:
    if not seconds(value):
        raise argparse.ArgumentTypeError("it must be more than 0 seconds")
    return float(value)


def _is_number(value: str) -> bool:
    return value.isascii() and value.isdigit() and len(value) < 16
