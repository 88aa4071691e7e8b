"""From what the user wrote, such as `codex:gpt-5` or `cmd:./reviewer`, to a seat."""

from __future__ import annotations

import os
import shlex
import zlib

from ..discussion.seats import identity
from ..errors import Refusal
from ..harnesses.harness import Harness
from ..harnesses.headless import Settings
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
    """`in_copy` is for a seat that will work in a throwaway copy. One that cannot take an `effort` goes without."""
    if word.startswith("cmd:"):
        return CommandAgent(_command(word))
    return _agent(word, None, Settings("", effort, in_copy), needs_effort=False)


def harness_agent(word: str, lab: str | None, model: str | None, effort: str | None) -> Agent:
    """A harness's name, perhaps with :MODEL, or acp:COMMAND. It must take the model and the effort."""
    return _agent(word, lab, Settings(model or "", effort or ""), needs_effort=True)


def _agent(word: str, lab: str | None, settings: Settings, *, needs_effort: bool) -> Agent:
    name, colon, rest = word.partition(":")
    command = _command(word) if name == "acp" else []
    if command:
        name = os.path.basename(command[0])
        harness = HARNESSES.get(name) or Harness(name, name, "", "")  # a known one's quirks hold however it is started
        model = settings.model
    else:
        if name not in HARNESSES or (colon and not rest):
            raise _not_a_seat(word)
        if rest and settings.model not in ("", rest):
            raise Refusal("usage", f"{word[:200]!r} and --model name two models", "Give one of them.")
        harness, settings = HARNESSES[name], settings.replace(model=settings.model or rest)
        if harness.headless and not (harness.headless.takes_effort or needs_effort):
            settings = settings.replace(effort="")
        harness.require_settings(settings)
        lab, model = lab or harness.lab, settings.model or f"{name} default"
    who = identity(lab, model or None, settings.effort or None)
    if harness.headless and not command:
        return HeadlessAgent(harness, settings, who)
    agent = AcpAgent(harness, settings, who, command, needs_effort=needs_effort)
    if command:
        agent.conversation_key = f"acp:{zlib.crc32(os.fsencode(rest)):08x}"
    return agent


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
