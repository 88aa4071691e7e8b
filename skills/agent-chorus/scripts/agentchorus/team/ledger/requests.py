"""What every write goes through: overdue deadlines first, then the retry's key, then one transaction."""

from __future__ import annotations

import functools
import hashlib
import json
from collections.abc import Callable, Mapping

from ...errors import Refusal
from ...text import clean_line
from . import Change, Result, Transaction, notices, read, write
from .place import Team

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")

# These say nothing about the request itself, so a retry must be free to succeed.
_PASSING = ("locked", "unwritable", "io", "unreachable")


class Request:
    """One write. With `team.key`, its result or refusal is stored in the same transaction, to be replayed."""

    def __init__(self, team: Team, command: str, arguments: Mapping[str, object]) -> None:
        self._team = team
        self._key = None if team.key is None else clean_line(team.key, "--idempotency-key", 200)
        self._digest = (
            self._key and hashlib.sha256(json.dumps([command, arguments], sort_keys=True).encode()).hexdigest()
        )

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
            change = functools.partial(_refuse, refusal)
        return self.commit(change)

    def complete(self, ledger: Transaction, caller: str, result: Mapping[str, object]) -> None:
        """Replace the stored result, once what follows the commit is known."""
        outcome = json.dumps({"result": result})
        ledger.execute("UPDATE requests SET outcome = ? WHERE key = ? AND caller = ?", outcome, self._key, caller)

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
        ledger.execute("UPDATE lanes SET active_at = ? WHERE name = ?", ledger.now, ledger.caller.name)
        self._remember(ledger, {"result": result})
        return result

    def _remember(self, ledger: Transaction, outcome: Mapping[str, object]) -> None:
        if self._key and ledger.caller.name:
            ledger.insert("requests", key=self._key, caller=ledger.caller.name, digest=self._digest, outcome=outcome)

    def _recall(self, ledger: Transaction, of_anyone: bool = False) -> Any:
        if not self._key:
            return None
        column, value = ("digest", self._digest) if of_anyone else ("caller", ledger.caller.name)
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
