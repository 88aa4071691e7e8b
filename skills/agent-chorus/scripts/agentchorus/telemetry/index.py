"""The store's SQLite index: a row for each discussion, and a log of the outcomes that the operator has recorded."""

from __future__ import annotations

import os
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from ..errors import Refusal
from ..store.files import DENIED, PRIVATE_FILE, make_folders
from ..store.transcripts import INDEX_NAME

Row = dict[str, object]

FILE_NAMES = tuple(INDEX_NAME + side for side in ("", "-journal", "-wal", "-shm"))
TIMEOUT_SECONDS = 2.0

_DISCUSSIONS = {
    "id": "TEXT PRIMARY KEY",
    "subject_sha256": "TEXT",
    "agents": "INTEGER",
    "opened_at": "TEXT",
    "closed_at": "TEXT",
    "close_type": "TEXT",
    "turn_count": "INTEGER",
    "outcome": "TEXT",
    "outcome_note": "TEXT",
    "outcome_agents": "TEXT",
    "supersedes": "TEXT",
    "superseded_by": "TEXT",
}
# For each event, the columns that it fills and the field that each comes from.
SOURCES = {
    "discussion_started": {
        "subject_sha256": "subject_sha256",
        "agents": "agents",
        "opened_at": "created_at",
        "supersedes": "supersedes",
    },
    "turn_written": {"turn_count": "turn"},
    "roster_widened": {"agents": "new_agents"},
    "close_written": {
        "closed_at": "ts",
        "close_type": "close_type",
        "turn_count": "turn_count",
        "superseded_by": "superseded_by",
    },
    "outcome_recorded": {"outcome": "result", "outcome_agents": "agents_json"},
}
_GROWING = ("agents", "turn_count")


def path_in(store: str) -> str:
    return os.path.join(store, INDEX_NAME)


def row_from(events: Iterable[Mapping[str, object]]) -> Row:
    row: Row = {}
    for event in events:
        for column, field in SOURCES.get(str(event["event"]), {}).items():
            if event[field] is not None and (column not in _GROWING or _adds(row, column, event[field])):
                row[column] = event[field]
    return row


def tables(store: str) -> dict[str, list[Row]]:
    """Every row of every table. It creates and changes nothing."""
    if not os.path.lexists(path_in(store)):
        return {}
    with _connected(path_in(store), TIMEOUT_SECONDS) as database:
        names = [row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        quoted = {name: '"' + name.replace('"', '""') + '"' for name in names}
        return {name: [dict(row) for row in database.execute(f"SELECT * FROM {quoted[name]}")] for name in names}


def discussions(store: str) -> dict[str, Row]:
    return {str(row.get("id")): row for row in tables(store).get("discussions", ())}


def catch_up(store: str, logged: Iterable[tuple[str, Row]]) -> int:
    """Add what the index lacks of these rows, and return how many that concerned. With none, it writes nothing."""
    known = discussions(store)
    lagging = {key: row for key, row in logged if _news(known.get(key, {}), row)}
    if lagging:
        merge(store, lagging)
    return len(lagging)


def outcomes(store: str) -> dict[str, tuple[str, str]]:
    """The result and the note of each discussion that has an outcome, by ID. It creates and changes nothing."""
    with _connected(path_in(store), TIMEOUT_SECONDS) as database:
        if "outcome" not in {row["name"] for row in database.execute("PRAGMA table_info(discussions)")}:
            return {}
        rows = map(dict, database.execute("SELECT * FROM discussions WHERE outcome != ''"))
        return {str(row.get("id")): (str(row["outcome"]), str(row.get("outcome_note") or "")) for row in rows}


def merge(store: str, rows: Mapping[str, Row], *, timeout: float = TIMEOUT_SECONDS) -> None:
    with _transaction(store, timeout) as database:
        for discussion_id, row in rows.items():
            known = database.execute("SELECT * FROM discussions WHERE id = ?", [discussion_id]).fetchone()
            _set(database, discussion_id, _news(dict(known or {}), row))


def record_outcome(store: str, discussion_id: str, result: str, note: str | None, agents: str, now: str) -> Row:
    row: Row = {"outcome": result, "outcome_note": note, "outcome_agents": agents}
    with _transaction(store, TIMEOUT_SECONDS) as database:
        _set(database, discussion_id, row)
        database.execute(
            "INSERT INTO outcomes_log (id, result, note, agents, recorded_at) VALUES (?, ?, ?, ?, ?)",
            [discussion_id, result, note, agents, now],
        )
    return row


def _news(known: Row, row: Row) -> Row:
    """What `row` adds to the one that the index has. Nothing there is replaced, except a count that has grown."""
    return {column: value for column, value in row.items() if _adds(known, column, value)}


def _adds(known: Row, column: str, value: object) -> bool:
    old = known.get(column)
    return old is None or (column in _GROWING and str(old).isdecimal() and int(str(old)) < int(str(value)))


def _set(database: sqlite3.Connection, discussion_id: str, row: Row) -> None:
    if row:
        database.execute("INSERT OR IGNORE INTO discussions (id) VALUES (?)", [discussion_id])
        assignments = ", ".join(f"{column} = ?" for column in row)
        database.execute(f"UPDATE discussions SET {assignments} WHERE id = ?", [*row.values(), discussion_id])


@contextmanager
def _transaction(store: str, timeout: float) -> Iterator[sqlite3.Connection]:
    try:
        make_folders(store)
        # SQLite would create it readable by everyone. Its side files take this mode too.
        with suppress(FileExistsError):
            os.close(os.open(path_in(store), os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_FILE))
    except OSError as error:
        denied = error.errno in DENIED
        raise _refusal(path_in(store), "readonly store" if denied else str(error.strerror)) from None
    with _connected(path_in(store), timeout) as database:
        database.execute("BEGIN IMMEDIATE")
        _create_what_is_missing(database)
        yield database
        database.execute("COMMIT")


def _create_what_is_missing(database: sqlite3.Connection) -> None:
    columns = {name: f"{name} {kind}" for name, kind in _DISCUSSIONS.items()}
    database.execute(f"CREATE TABLE IF NOT EXISTS discussions ({', '.join(columns.values())})")
    present = {row["name"] for row in database.execute("PRAGMA table_info(discussions)")}
    for name, definition in columns.items():
        if name not in present:
            database.execute(f"ALTER TABLE discussions ADD COLUMN {definition}")
    database.execute(
        "CREATE TABLE IF NOT EXISTS outcomes_log (id TEXT, result TEXT, note TEXT, agents TEXT, recorded_at TEXT)"
    )


@contextmanager
def _connected(path: str, timeout: float) -> Iterator[sqlite3.Connection]:
    # SQLite would follow a link out of the store, and wait on a FIFO.
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise _refusal(path, "it is not a database file")
    try:
        with closing(sqlite3.connect(path, timeout=timeout, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode("utf-8", "replace")
            yield database
    except sqlite3.Error as error:
        raise _refusal(path, str(error)) from None


def _refusal(path: str, fault: str) -> Refusal:
    """Before Python 3.11, SQLite's errors can be told apart only by their words."""
    cause = f"cannot use the index {path}: {fault}"
    if "locked" in fault:
        return Refusal("locked", cause, "Close the program that has it open, then repeat the command.")
    if "not a database" in fault or "malformed" in fault:
        return Refusal("damaged", cause, "Move it aside; `telemetry aggregate` builds a new one from the JSON lines.")
    if "readonly" in fault or "unable to open" in fault:
        return Refusal("unwritable", cause, "Check the store's permissions; in a sandbox, repeat this outside it.")
    return Refusal("io", cause, "Check the file and the free space on its disk, then repeat the command.")
