"""From what the user wrote, such as `codex:gpt-5` or `cmd:./reviewer`, to a seat."""

from __future__ import annotations

import os
import shlex
import zlib

from ..discussion.seats import identity
from ..errors import Refusal
from ..harnesses.headless import Acp, Settings
from ..harnesses.registry import HARNESSES, names
from .acp import AcpAgent
from .agent import Agent
from .command import CommandAgent
from .headless import HeadlessAgent


def known_agents() -> list[str]:
    return [name for name, harness in HARNESSES.items() if harness.headless or harness.acp]


def agent_names() -> str:
    return names(lambda harness: harness.name in known_agents())


def seat_forms() -> str:
    return f"A seat is {agent_names()}, one of those with :MODEL, acp:COMMAND or cmd:COMMAND."


def parse_agent(word: str, *, in_copy: bool = False, effort: str = "") -> Agent:
    """`in_copy` is for a seat that will work in a throwaway copy. A `cmd:` seat takes no `effort`."""
    if word.startswith("cmd:"):
        return CommandAgent(_command(word))
    return harness_agent(word, None, None, effort or None, in_copy=in_copy)


def harness_agent(word: str, lab: str | None, model: str | None, effort: str | None, *, in_copy: bool = False) -> Agent:
    """A harness's name, perhaps with :MODEL, or acp:COMMAND."""
    name, colon, rest = word.partition(":")
    if name == "acp":
        command = _command(word)
        name = os.path.basename(command[0])
        known = HARNESSES[name].acp if name in HARNESSES else None  # its quirks hold however it is started
        acp = (known or Acp(lambda _: [])).replace(command=lambda _: command, flagged=())
        key = f"acp:{zlib.crc32(os.fsencode(rest)):08x}"
        return AcpAgent(
            name, key, acp, Settings(model or "", effort or "", in_copy=in_copy), identity(lab, model, effort)
        )
    if name not in HARNESSES or (colon and not rest):
        raise _not_a_seat(word)
    if rest and model and rest != model:
        raise Refusal("usage", f"{word[:200]!r} and --model name two models", "Give one of them.")
    harness, settings = HARNESSES[name], Settings(model or rest, effort or "", in_copy=in_copy)
    harness.require_settings(settings)
    who = identity(lab or harness.lab, settings.model or f"{name} default", effort)
    if harness.headless:
        return HeadlessAgent(name, harness.headless, settings, who)
    assert harness.acp
    return AcpAgent(name, name, harness.acp, settings, who)


def _command(word: str) -> list[str]:
    try:
        command = shlex.split(word.partition(":")[2])
    except ValueError as error:
        cause = f"--seat {word[:200]!r} cannot be split into words: {str(error).lower()}"
        raise Refusal("usage", cause, "Quote the command as you would for a shell.") from None
    if not command:
        raise _not_a_seat(word)
    return command


def _not_a_seat(word: str) -> Refusal:
    return Refusal("usage", f"{word[:200]!r} is not a seat", seat_forms())
