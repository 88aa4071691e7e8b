"""How a team command is written: one function, with its options above it and its lines of text below.

    @writes("issue cancel", number=Option("number", "the issue", word="N", required=True))
    def cancel(ledger: Transaction, *, number: int) -> Result: ...

    @prints(cancel)
    def _cancelled(result: Result) -> Iterator[str]: ...

The function's docstring is help, for people and for models. Its keywords are the tool's argument names, and are hashed
into stored idempotency keys, so they cannot be renamed. Whatever the decorator, a caller passes a `Team`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from ..value import Value
from . import Command
from .ledger import Change, Result
from .ledger.place import Team
from .ledger.requests import Request, consult

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    Kind = Literal[
        "text",
        "long",  # a text that the command line also takes from a file
        "words",  # a text that the command line takes as several words
        "thread",  # a name, or a message's number
        "switch",
        "number",  # 1 or more, also as #12
        "count",  # 0 or more
        "limit",  # a number of entries, which is `PAGE` by default for a reader of text
        "seconds",  # more than 0
        "timeout",  # seconds, where 0 is never
        "span",  # such as 90m
        "discussion",
        "provider",
        "shell",  # one quoted line, or words that are quoted into one
        "program",  # all the remaining words
    ]

PAGE = 20
Lines = Callable[[Result], Iterable[str]]


class Option(Value):
    kind: Kind
    help: str
    required: bool = False
    repeats: bool = False
    word: str = ""  # what the usage calls it, if the command line takes it by position
    flag: str = ""  # its flag, if that is not named after the keyword
    choices: Sequence[str] = ()
    default: object = None
    for_tools: bool = True


FULL = Option("switch", "long texts whole, not their first 4 KiB")
LIMIT = Option("limit", f"show at most this many (default {PAGE})")


class Operation:
    lines: Lines  # which `prints` sets

    def __init__(self, run: Callable[..., Result], help: str | None, options: Mapping[str, Option], is_write: bool):
        self._run = run
        self.help = (help or "").replace("\n    ", "\n").strip()
        self.options = options
        self.is_write = is_write

    def __call__(self, team: Team, /, **arguments: Any) -> Result:
        return self._run(team, **arguments)


Decorator = Callable[[Callable[..., Result]], Operation]


def load(command: Command) -> Operation:
    module, _, name = command.operation.partition(":")
    operation: Operation = getattr(__import__(module, globals(), fromlist=[name], level=1), name)
    return operation


def describe(command: Command, operation: Operation) -> str:
    return f"{command.summary[0].upper()}{command.summary[1:]}. {operation.help}".strip()


def reads(**options: Option) -> Decorator:
    """For a function that looks at a transaction."""

    def decorate(look: Callable[..., Result]) -> Operation:
        def run(team: Team, /, **arguments: Any) -> Result:
            return consult(team, lambda ledger: look(ledger, **arguments))

        return Operation(run, look.__doc__, options, is_write=False)

    return decorate


def writes(stored_name: str, /, **options: Option) -> Decorator:
    """For a function that changes a transaction."""

    def decorate(change: Callable[..., Result]) -> Operation:
        def run(team: Team, /, **arguments: Any) -> Result:
            return Request(team, stored_name, _given(arguments)).commit(lambda ledger: change(ledger, **arguments))

        return Operation(run, change.__doc__, options, is_write=True)

    return decorate


def prepares(stored_name: str, /, **options: Option) -> Callable[[Callable[..., Change]], Operation]:
    """For a function that takes the team, does its slow work with no lock held, and returns the change."""

    def decorate(prepare: Callable[..., Change]) -> Operation:
        def run(team: Team, /, **arguments: Any) -> Result:
            return Request(team, stored_name, _given(arguments)).prepare_and_commit(lambda: prepare(team, **arguments))

        return Operation(run, prepare.__doc__, options, is_write=True)

    return decorate


def looks(**options: Option) -> Decorator:
    """For a function that takes the team, and reads more than one transaction."""
    return lambda run: Operation(run, run.__doc__, options, is_write=False)


def acts(**options: Option) -> Decorator:
    """For a function that takes the team, and makes its own `Request`."""
    return lambda run: Operation(run, run.__doc__, options, is_write=True)


def prints(*operations: Operation) -> Callable[[Lines], Lines]:
    def decorate(lines: Lines) -> Lines:
        for operation in operations:
            operation.lines = lines
        return lines

    return decorate


def _given(arguments: Mapping[str, object]) -> dict[str, object]:
    """An option that is left out and one that is passed empty are the same request, from any front and version."""
    return {name: value for name, value in arguments.items() if value}
