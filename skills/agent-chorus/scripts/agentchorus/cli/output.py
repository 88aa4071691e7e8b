"""Printing turns, and printing commands that run as they stand from any folder."""

from __future__ import annotations

import shlex
import sys

from ..discussion.seats import seat_number
from ..store.places import SCRIPT
from ..views.turns import DEFAULT_MAX_CHARS, page
from .invocation import Invocation
from .options import Parser, positive_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..discussion.transcript import Turn
    from ..relay.interface import Relay


def add_max_chars(parser: Parser) -> None:
    parser.add_argument(
        "--max-chars",
        type=positive_number,
        default=DEFAULT_MAX_CHARS,
        metavar="N",
        help=f"print this much of the turns, then a MORE: command (default {DEFAULT_MAX_CHARS})",
    )


def max_chars_flag(call: Invocation) -> list[str]:
    return [] if call.args.max_chars == DEFAULT_MAX_CHARS else ["--max-chars", str(call.args.max_chars)]


def turn_lines(
    call: Invocation, relay: Relay, turns: Sequence[Turn], seat: str | None, offset: int = 0
) -> Iterator[str]:
    lines, rest = page(turns, call.args.max_chars, offset)
    yield from lines
    if rest:
        position = ["--after", str(rest.after), *(["--offset", str(rest.offset)] if rest.offset else [])]
        yield f"MORE: {command_line(call, relay, 'read', seat, *position, *max_chars_flag(call))}"


def command_line(call: Invocation, relay: Relay, command: str, seat: str | None, *flags: str) -> str:
    words = [sys.executable, SCRIPT, *relay.flags()]
    if call.args.stale_after is not None:
        words += ["--stale-after", number_word(call.args.stale_after)]
    words += [command, "--id", relay.id, *(["--agent", str(seat_number(seat))] if seat else []), *flags]
    return shlex.join(words)


def number_word(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
