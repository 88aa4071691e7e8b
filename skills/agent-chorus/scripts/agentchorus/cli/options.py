"""The argument parser, and the options that several commands share."""

from __future__ import annotations

import argparse

from ..discussion.seats import parse_agent
from ..errors import Refusal
from ..text import DEFAULT_MAX_CHARS, parse_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# What may also stand before the command's name, and how many values each takes.
LEADING_OPTIONS = {"--root": 1, "--store": 1, "--stale-after": 1, "--url": 1, "--json": 0}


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


def add_seat(parser: Parser, *, required: bool = True) -> None:
    add_id(parser, required=required)
    parser.add_argument("--agent", type=seat, required=required, metavar="N", help="your seat's number")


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
        return parse_agent(value)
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
