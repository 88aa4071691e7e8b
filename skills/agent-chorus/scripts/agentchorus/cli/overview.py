"""Print the list of commands, or suggest the one that a mistyped name probably meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from ..errors import Refusal
from .commands import Menu
from .console import DONE, Console

# What other tools have taught people and models to type.
_OTHER_WORDS = {
    "start": ("new", "create", "open"),
    "send": ("reply", "post", "say", "write"),
    "watch": ("wait", "poll"),
    "read": ("show", "cat", "log"),
    "close": ("end", "finish", "done"),
    "steer": ("cancel", "abort", "skip"),
    "list": ("ls", "ps"),
    "follow": ("tail",),
    "search": ("grep", "find"),
    "view": ("web", "ui", "dashboard"),
    "install": ("setup", "init"),
    "doctor": ("health", "diagnose"),
}


def explain(menu: Menu, program: str, word: str, console: Console) -> int:
    if word in ("-h", "--help", "help"):
        summaries = {command.name: command.summary for command in menu.commands()}
        console.result({"commands": summaries}, _overview(menu, program))
        return DONE
    remedy = f"Run `{program} --help` for the commands."
    if word.startswith("-"):
        raise Refusal("usage", f"a command must come before {word!r}", remedy)
    if guess := _guess(word.lower(), [command.name for command in menu.commands()]):
        remedy = f"Did you mean `{program} {guess}`? {remedy}"
    raise Refusal("usage", f"there is no command {word!r}", remedy)


def _guess(word: str, names: list[str]) -> str | None:
    """By meaning, then as an abbreviation, then as a typing mistake."""
    meant = [name for name in names if word in _OTHER_WORDS.get(name, ())]
    begun = [name for name in names if len(word) > 2 and name.startswith(word)]
    return next(iter(meant or begun or difflib.get_close_matches(word, names, n=1)), None)


def _overview(menu: Menu, program: str) -> Iterator[str]:
    yield f"usage: {program} COMMAND [options]\n\n{menu.introduction}"
    width = max(len(command.name) for command in menu.commands())
    for title, commands in menu.groups.items():
        yield f"\n{title}:"
        yield from (f"  {command.name:<{width}}  {command.summary}" for command in commands)
    if menu.footer:
        yield f"\n{menu.footer}"
    yield f"\n`{program} COMMAND --help` explains a command."
