"""How a team command is written: one function, with its options above it and its lines of text below.

    @writes("issue cancel", number=Option("number", "the issue", word="N", required=True))
    def cancel(ledger: Transaction, *, number: int) -> Result: ...

    @prints(cancel)
    def _cancelled(result: Result) -> Iterator[str]: ...

The function's docstring is help, for people and for models. Its keywords are the tool's argument names, and are hashed
into stored idempotency keys, so they cannot be renamed. Whatever the decorator, a caller passes a `Team`.
Every write is a `Write`: overdue deadlines first, then the retry's key, then one transaction.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from ..errors import Refusal
from ..text import clean_line
from ..value import Value
from . import TeamCommand
from .ledger import Change, Result, Transaction, notices, read, write
from .ledger.place import Team

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, TypeVar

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

    T = TypeVar("T")

PAGE = 20
Lines = Callable[[Result], Iterable[str]]

# These say nothing about the request itself, so a retry must be free to succeed.
_PASSING = ("locked", "unwritable", "io", "unreachable")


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


def load(command: TeamCommand) -> Operation:
    module, _, name = command.operation.partition(":")
    operation: Operation = getattr(__import__(module, globals(), fromlist=[name], level=1), name)
    return operation


def describe(command: TeamCommand, operation: Operation) -> str:
    return f"{command.summary[0].upper()}{command.summary[1:]}. {operation.help}".strip()


def reads(**options: Option) -> Decorator:
    """For a function that looks at a transaction."""

    def run(look: Callable[..., Result], team: Team, /, **arguments: Any) -> Result:
        return consult(team, lambda ledger: look(ledger, **arguments))

    return lambda look: Operation(partial(run, look), look.__doc__, options, is_write=False)


def writes(stored_name: str, /, **options: Option) -> Decorator:
    """For a function that changes a transaction."""

    def run(change: Callable[..., Result], team: Team, /, **arguments: Any) -> Result:
        return Write(team, stored_name, _given(arguments)).commit(partial(change, **arguments))

    return lambda change: Operation(partial(run, change), change.__doc__, options, is_write=True)


def prepares(stored_name: str, /, **options: Option) -> Callable[[Callable[..., Change]], Operation]:
    """For a function that takes the team, does its slow work with no lock held, and returns the change."""

    def run(prepare: Callable[..., Change], team: Team, /, **arguments: Any) -> Result:
        return Write(team, stored_name, _given(arguments)).prepare_and_commit(partial(prepare, team, **arguments))

    return lambda prepare: Operation(partial(run, prepare), prepare.__doc__, options, is_write=True)


def looks(**options: Option) -> Decorator:
    """For a function that takes the team, and reads more than one transaction."""
    return lambda run: Operation(run, run.__doc__, options, is_write=False)


def acts(**options: Option) -> Decorator:
    """For a function that takes the team, and makes its own `Write`."""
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


class Write:
    """One write. With `team.key`, its result or refusal is stored in the same transaction, to be replayed."""

    def __init__(self, team: Team, command: str, arguments: Mapping[str, object]) -> None:
        self._team = team
        self._key = None if team.key is None else clean_line(team.key, "--idempotency-key", 200)
        self._digest = None
        if self._key:
            self._digest = hashlib.sha256(json.dumps([command, arguments], sort_keys=True).encode()).hexdigest()

    def earlier(self, *, of_anyone: bool = False) -> Any:
        """What this request returned the first time, or None. A refusal is raised again."""
        return read(self._team, lambda ledger: self._recall(ledger, of_anyone)) if self._key else None

    def commit(self, change: Change) -> Result:
        outcome = write(self._team, lambda ledger: self._apply(ledger, change))
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def prepare_and_commit(self, prepare: Callable[[], Change]) -> Result:
        """For a write that needs other programs first. They run before the lock is taken, and never for a repeat."""
        first: Result | None = self.earlier()
        if first is not None:
            return first
        try:
            change = prepare()
        except Refusal as refusal:
            if not self._key:
                raise
            change = partial(_refuse, refusal)
        return self.commit(change)

    def complete(self, ledger: Transaction, actor: str, result: Mapping[str, object]) -> None:
        """Replace the stored result, once what follows the commit is known."""
        outcome = json.dumps({"result": result})
        ledger.execute("UPDATE requests SET outcome = ? WHERE key = ? AND caller = ?", outcome, self._key, actor)

    def _apply(self, ledger: Transaction, change: Change) -> Result | Refusal:
        notices.settle_deadlines(ledger)
        first: Result | None = self._recall(ledger)
        if first is not None:
            return first
        ledger.execute("SAVEPOINT change")
        try:
            result = change(ledger)
        except Refusal as refusal:
            ledger.execute("ROLLBACK TO change")
            if refusal.kind not in _PASSING:
                self._remember(ledger, {"refusal": [refusal.kind, refusal.cause, refusal.remedy, refusal.details]})
            return refusal
        ledger.execute("UPDATE lanes SET active_at = ? WHERE name = ?", ledger.now, ledger.actor.name)
        self._remember(ledger, {"result": result})
        return result

    def _remember(self, ledger: Transaction, outcome: Mapping[str, object]) -> None:
        if self._key and ledger.actor.name:
            ledger.insert("requests", key=self._key, caller=ledger.actor.name, digest=self._digest, outcome=outcome)

    def _recall(self, ledger: Transaction, of_anyone: bool = False) -> Any:
        if not self._key:
            return None
        column, value = ("digest", self._digest) if of_anyone else ("caller", ledger.actor.name)
        row = ledger.row(f"SELECT * FROM requests WHERE key = ? AND {column} = ? ORDER BY rowid DESC", self._key, value)
        if row is None:
            return None
        if row["digest"] != self._digest:
            cause = f"the idempotency key {self._key!r} was used with other arguments"
            raise Refusal("key-conflict", cause, "Repeat the first command exactly, or choose a new key.")
        outcome = json.loads(row["outcome"])
        if "refusal" in outcome:
            kind, cause, remedy, details = outcome["refusal"]
            raise Refusal(kind, cause, remedy, **details)
        return outcome["result"]


def consult(team: Team, look: Callable[[Transaction], T]) -> T:
    """Read, having settled what is overdue. Where the store cannot be written, that is left to the next writer."""
    if read(team, notices.any_deadline_due):
        try:
            write(team, notices.settle_deadlines)
        except Refusal as refusal:
            if refusal.kind not in _PASSING:
                raise
    return read(team, look)


def _refuse(refusal: Refusal, _ledger: Transaction) -> Any:
    raise refusal
