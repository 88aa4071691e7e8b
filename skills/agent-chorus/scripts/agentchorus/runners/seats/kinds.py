"""From what the user wrote, such as `codex:gpt-5` or `cmd:./reviewer`, to a seat."""

from __future__ import annotations

import shlex

from ...discussion.seats import identity
from ...errors import Refusal
from ...harnesses.headless import Settings
from ...harnesses.registry import HARNESSES, names
from .command import CommandSeat
from .headless import HeadlessSeat
from .seat import Seat


def seat_forms() -> str:
    return f"A seat is {names(lambda harness: harness.headless)}, one of those with :MODEL, or cmd:COMMAND."


def parse_seat(word: str) -> Seat:
    name, colon, rest = word.partition(":")
    if name in HARNESSES and (rest or not colon):
        return harness_seat(name, None, rest, None)
    try:
        command = shlex.split(rest) if name == "cmd" else []
    except ValueError as error:
        cause = f"--seat {word[:200]!r} cannot be split into words: {str(error).lower()}"
        raise Refusal("usage", cause, "Quote the command as you would for a shell.") from None
    if not command:
        raise Refusal("usage", f"--seat {word[:200]!r} is not a seat", seat_forms())
    return CommandSeat(command)


def harness_seat(name: str, lab: str | None, model: str | None, effort: str | None) -> Seat:
    harness = HARNESSES[name]
    who = identity(lab or harness.lab, model or f"{name} default", effort)
    return HeadlessSeat(harness, Settings(model or "", effort or ""), who)
