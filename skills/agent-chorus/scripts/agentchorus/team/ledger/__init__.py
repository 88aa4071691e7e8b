"""Open the team's database, of which each clone has one. `read` and `write` each run one transaction on it.

`place` finds it, and `schema` is its format. `notices` tells lanes what has happened.

It keeps a rollback journal, because a reader of a write-ahead log needs to write beside it, which a sandbox forbids.
"""

from __future__ import annotations

import errno
import json
import os
import sqlite3
from collections.abc import Callable
from functools import cached_property

from ...errors import Refusal
from ...store import doorbell, locks
from ...store.files import make_folders, read_json, replace_file, write_refusal
from ...store.places import find_work_tree
from ...text import one_line
from . import schema
from .place import HELPER, OPERATOR, TOKEN_VARIABLE, Actor, Lane, Team

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T")

_TIMEOUT_SECONDS = 20.0
_BUSY = "the team is locked by another writer"
_TRY_AGAIN = "Nothing was changed. Repeat the command."


class Transaction:
    """An open transaction, with the time and the caller as they were when it began."""

    def __init__(self, team: Team, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.team = team
        self.now = team.clock()
        self.bells: set[str] = set()  # whom to wake after the commit
        self.actor = self._identify_actor()

    def rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        return self._connection.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *values)), None)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        return next(iter(self.column(sql, *values)), None)

    def pairs(self, sql: str, *values: object) -> dict[Any, Any]:
        """The second column, by the first."""
        return dict(map(tuple, self.rows(sql, *values)))

    def execute(self, sql: str, *values: object) -> int:
        """Returns the number of rows changed."""
        return self._connection.execute(sql, values).rowcount

    def insert(self, table: str, **fields: object) -> int:
        """Add a row, in place of any with the same primary key, and return its id. Lists and dicts become JSON."""
        values = [json.dumps(value) if isinstance(value, (list, dict)) else value for value in fields.values()]
        sql = f"INSERT OR REPLACE INTO {table} ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
        return self._connection.execute(sql, values).lastrowid or 0

    def policy(self, name: str) -> str:
        return self.settings.get(name) or schema.POLICIES[name]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The operator's choices, as a stored format. Until they have their file, they are those of the database."""
        path = self.team.settings_file
        if not _exists(path):
            logins = self.rows("SELECT name, provider, profile FROM lanes WHERE profile IS NOT NULL")
            launched = {name.lower(): {"provider": provider, "profile": profile} for name, provider, profile in logins}
            return {**self.pairs("SELECT name, value FROM settings"), "launched": launched}
        if settings := read_json(path):
            return settings
        raise Refusal("damaged", f"{path} cannot be read", "Restore that file, or move it aside.", file=path)

    def choose(self, **choices: object) -> None:
        """The database's copy tells a caller with another home that the team has a gate."""
        path, settings = self.team.settings_file, self.settings
        settings.update(choices)
        for name, value in choices.items():
            self.insert("settings", name=name, value=value)
        try:
            make_folders(os.path.dirname(path))
            replace_file(path, [json.dumps(settings).encode()])
        except OSError as error:
            remedy = "Run this outside any sandbox: no agent should be granted that folder."
            raise Refusal("unwritable", f"cannot write {path}: {error.strerror}", remedy) from None

    def require_agreed_settings(self) -> None:
        """Neither side can simply win: a lane can write the database, and another home has a file of its own."""
        for name, value in self.rows("SELECT name, value FROM settings"):
            if name in ("gate", *schema.POLICIES) and value != self.settings.get(name):
                command = "team verify set COMMAND" if name == "gate" else f"team policy {name} VALUE"
                cause = f"the store has another {name} than you have set here: {one_line(str(value))[:200]!r}"
                raise Refusal("conflict", cause, f"Say which holds with `{command}`, then repeat the command.")

    def log(self, event: str, *, actor: str | None = None, **details: object) -> None:
        """Every lane may read the log, so it never holds the text of mail."""
        self.insert("events", at=self.now, actor=actor or self.actor.name or HELPER, event=event, details=details)
        self.bells.add(HELPER)

    def lanes(self) -> list[Lane]:
        return self._lanes("ORDER BY name")

    def active_lanes(self) -> list[Lane]:
        return self._lanes("WHERE NOT retired ORDER BY name")

    def find_lane(self, column: str, value: str) -> Lane | None:
        return next(iter(self._lanes(f"WHERE {column} = ?", value)), None)

    def lane(self, name: str, *, even_retired: bool = False) -> Lane:
        lane = self.find_lane("name", name)
        if lane and (even_retired or not lane.retired):
            return lane
        names = ", ".join(other.name for other in self.active_lanes())
        remedy = f"The lanes are: {names}." if names else "Start one with `team run NAME` or `team join NAME`."
        if lane:
            raise Refusal("closed", f"lane {lane.name} has retired", remedy)
        raise Refusal("not-found", f"there is no lane {one_line(name)[:40]!r}", remedy)

    @cached_property
    def stopped(self) -> set[str]:
        """The lanes whose claims are orphaned."""
        return {lane.name for lane in self.lanes() if lane.presence(self.team) == "stopped"}

    def _lanes(self, clause: str, *values: object) -> list[Lane]:
        return [Lane(*row) for row in self.rows(f"SELECT {', '.join(Lane._fields)} FROM lanes {clause}", *values)]

    def _identify_actor(self) -> Actor:
        """The caller's worktree says who it is, and a launched lane's token must agree with that."""
        here, token = self.team.here, self.team.token
        if here is None:
            return Actor(None, in_worktree=False)
        lane = self.find_lane("worktree", here.top)
        home = token and find_work_tree(token.partition("@")[2])  # which a repository of a lane's making is not
        if token and not (lane and lane.token == token and home and home.git_folder == self.team.git_folder):
            raise _misplaced(self.find_lane("token", token))
        if here.top == here.checkout:
            return Actor(OPERATOR)
        return Actor(lane.name, lane) if lane else Actor(None)


def _misplaced(holder: Lane | None) -> Refusal:
    if holder is None:
        return Refusal(
            "forbidden",
            f"{TOKEN_VARIABLE} holds a token from an earlier launch, or from another repository",
            "Ask the operator to start this session again with `team run NAME`.",
        )
    return Refusal(
        "forbidden",
        f"you were launched as lane {holder.name}, and this is not its worktree",
        f"Run the command in {holder.worktree}." if holder.worktree else "That lane has retired: stop here.",
    )


# A command's JSON object. Its keys are interface: add to them, and never rename one. A result that an earlier release
# stored under a key lacks those that were added since, so the lines of a write read them with `get`.
Result = dict[str, "Any"]
Change = Callable[[Transaction], Result]


def actor_of(team: Team) -> Actor:
    return read(team, lambda ledger: ledger.actor)


def read(team: Team, look: Callable[[Transaction], T]) -> T:
    """Creates nothing: a team that has never been written to reads as an empty one."""
    return _transact(team, look, writing=False)


def write(team: Team, change: Callable[[Transaction], T]) -> T:
    """All of `change` or none of it, and then a ring for those that it concerns."""
    # SQLite would queue writers by itself, but with sleeps of up to 100 ms.
    with team.hold("writer", timeout=_TIMEOUT_SECONDS, busy=_BUSY, remedy=_TRY_AGAIN):
        result, bells = _transact(team, lambda ledger: (change(ledger), ledger.bells), writing=True)
    for name in bells:
        doorbell.ring(team.bell(name))
    return result


def _transact(team: Team, work: Callable[[Transaction], T], *, writing: bool) -> T:
    try:
        connection = _begin(team, writing)
        try:
            result = work(Transaction(team, connection))
            connection.execute("COMMIT")
            return result
        finally:
            connection.close()  # which rolls back what is not committed
    except UnicodeEncodeError:
        raise Refusal("invalid", "an argument or a path is not UTF-8", "Pass it as UTF-8 and try again.") from None
    except sqlite3.DatabaseError as error:
        raise _explain(team, str(error), writing) from None


def _begin(team: Team, writing: bool) -> sqlite3.Connection:
    exists = _exists(team.database)
    if writing and not exists:
        locks.create(team.database)  # SQLite would let others read it
    connection = _connect(team.database if writing or exists else ":memory:")
    try:
        if writing:
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > schema.VERSION:
            raise Refusal(
                "damaged",
                f"{team.database} has schema version {version}, and this AgentChorus knows only {schema.VERSION}",
                "Update AgentChorus. Nothing was changed.",
                schema_version=version,
            )
        if version < schema.VERSION:
            if not writing:  # a reader brings only a copy up to date
                stored, connection = connection, _connect(":memory:")
                stored.backup(connection)
                stored.close()
            # `executescript` ends the transaction that read the version. The writers' lock keeps that version true, and
            # the new transaction stays open, so the migration commits with the command's own change or not at all.
            scripts = "".join(schema.MIGRATIONS[version:])
            connection.executescript(f"BEGIN IMMEDIATE; {scripts} PRAGMA user_version = {schema.VERSION};")
    except BaseException:
        connection.close()
        raise
    return connection


def _connect(path: str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_TIMEOUT_SECONDS, isolation_level=None)
    connection.row_factory = sqlite3.Row
    return connection


def _exists(path: str) -> bool:
    """Unlike `os.path.exists`, this does not take a store that may not be read for an empty one."""
    try:
        os.stat(path)
    except FileNotFoundError:
        return False
    return True


def _explain(team: Team, fault: str, writing: bool) -> Refusal:
    # Error codes are only exposed from Python 3.11 on; these messages have not changed in many years.
    if "locked" in fault:
        return Refusal("locked", _BUSY, _TRY_AGAIN)
    if "readonly" in fault or "unable to open" in fault:
        refusal = write_refusal(OSError(errno.EACCES, fault), team.store)
        cause = f"cannot read {team.database} without writing to it: {fault}"
        return refusal if writing else Refusal("unwritable", cause, refusal.remedy)
    if "disk is full" in fault or "I/O" in fault:
        return write_refusal(OSError(errno.EIO, fault), team.database)
    return Refusal(
        "damaged",
        f"{team.database} is damaged: {fault}",
        "Restore that file from a backup, or move it aside to start the team again. Worktrees and branches stay.",
    )
