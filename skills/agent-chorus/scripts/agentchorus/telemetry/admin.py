"""The operator's commands on telemetry: status, totals, audit and purge, and recording an outcome."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import median

from ..errors import Refusal
from ..store import transcripts
from ..store.catalog import Location
from ..store.places import Places
from ..text import clean_line, one_line
from ..value import Value
from . import events, index, log
from .leaks import Search
from .recorder import Recorder

MAX_NOTE_CHARS = 200


class Holdings(Value):
    files: tuple[str, ...]
    logs: int
    indexed: int | None  # discussions; None if the index cannot be read
    warnings: tuple[str, ...] = ()


class Totals(Value):
    discussions: int
    open: int
    closed: int
    close_types: dict[str, int]
    median_turns: float | None  # of the closed ones
    outcomes: dict[str, int]
    outcomes_by_model: dict[str, dict[str, int]]
    updated: int  # rows that the index lacked, or that lagged behind the JSON lines


class Leak(Value):
    file: str
    place: str
    field: str


class Audit(Value):
    lines: int
    rows: int
    leaks: tuple[Leak, ...]


class Outcome(Value):
    result: str
    note: str | None
    models: dict[str, str]  # by seat


def holdings(store: str) -> Holdings:
    files = tuple(_files(store))
    logs = sum(os.path.basename(path) == log.LOG_NAME for path in files)
    try:
        return Holdings(files, logs, len(index.tables(store).get("discussions", ())))
    except Refusal as refusal:
        return Holdings(files, logs, None, (str(refusal),))


def other_stores_with_telemetry(places: Places) -> list[str]:
    return [store for store in places.stores()[1:] if any(_files(store))]


def aggregate(store: str) -> Totals:
    """Update the index from the JSON lines, and return its totals."""
    rows = {str(row.get("id")): row for row in index.tables(store).get("discussions", ())}
    missing = {}
    for discussion_id, runtime in log.runtime_folders(store):
        known = rows.get(discussion_id, {})
        if news := index.news(known, index.row_from(log.read(runtime))):
            missing[discussion_id], rows[discussion_id] = news, {**known, **news}
    if missing:
        index.merge(store, missing)
    closed = [row for row in rows.values() if row.get("closed_at") or row.get("outcome")]
    turns = [number for row in closed if isinstance(number := row.get("turn_count"), int)]
    return Totals(
        len(rows),
        len(rows) - len(closed),
        len(closed),
        _tally(closed, "close_type", events.CLOSE_TYPES),
        median(turns) if turns else None,
        _tally(closed, "outcome", events.RESULTS),
        _outcomes_by_model(closed),
        len(missing),
    )


def audit(location: Location) -> Audit:
    search = Search(transcripts.load(location), location.store)
    lines_path, report_path = f"{location.runtime}/{log.LOG_NAME}", f"{location.runtime}/{log.REPORT_NAME}"
    lines = {number: line for number, line in enumerate(log.text_of(lines_path).split("\n"), 1) if line.strip()}
    tables = index.tables(location.store)
    leaks = [Leak(lines_path, f"line {n}", field) for n, line in lines.items() for field in search.in_json(line)]
    leaks += [Leak(report_path, "the report", field) for field in search.in_json(log.text_of(report_path))]
    for table, rows in tables.items():
        for number, row in enumerate(rows, 1):
            place = f"row {number} of {table}"
            leaks += [Leak(index.path_in(location.store), place, column) for column in search.in_row(row)]
    return Audit(len(lines), sum(map(len, tables.values())), tuple(leaks))


def purge(store: str) -> list[str]:
    """Return the files that were removed. If one cannot be removed, the others still are."""
    removed, kept = [], []
    for path in _files(store):
        try:
            os.unlink(path)
        except FileNotFoundError:
            continue
        except OSError as error:
            kept.append(f"\n  {path}: {error.strerror}")
        else:
            removed.append(path)
    if kept:
        cause = f"{len(removed)} of the telemetry files were removed, but not:{''.join(kept)}"
        raise Refusal("io", cause, "Check their permissions, then repeat the command.", removed=removed)
    return removed


def record_outcome(location: Location, given: Outcome, now: str, recorder: Recorder | None) -> Outcome:
    """Return the outcome as it was stored."""
    header = transcripts.load(location).header
    if given.result not in events.RESULTS:
        raise Refusal("invalid", f"{given.result!r} is no result", f"Choose one of: {', '.join(events.RESULTS)}.")
    if not header.closed:
        cause = f"discussion #{header.id} is still open, and only a closed one has an outcome"
        raise Refusal("invalid", cause, f"Wait for its close, or end it with `steer --id {header.id} --close`.")
    for seat in given.models:
        header.require_seat(seat)
    note = clean_line(given.note, "the note", MAX_NOTE_CHARS) if given.note and given.note.strip() else None
    models = {seat: events.model_label(clean_line(name, f"{seat}'s model")) for seat, name in given.models.items()}
    agents = json.dumps(models, sort_keys=True)
    index.record_outcome(location.store, location.id, given.result, note, agents, now)
    if recorder:
        fields = {"result": given.result, "note_bytes": len((note or "").encode()), "agents_json": agents}
        recorder.record("outcome_recorded", fields)
    return Outcome(given.result, note, models)


def recorded_outcome(location: Location) -> Outcome:
    for row in index.tables(location.store).get("discussions", ()):
        if str(row.get("id")) == location.id and row.get("outcome"):
            models = events.parse_object(str(row.get("outcome_agents"))) or {}
            note = one_line(str(row.get("outcome_note") or "")) or None
            seats = {one_line(seat): one_line(str(model)) for seat, model in models.items()}
            return Outcome(one_line(str(row["outcome"])), note, seats)
    raise Refusal("not-found", f"no outcome is recorded for #{location.id}", "Record one with `outcome --result`.")


def _files(store: str) -> Iterator[str]:
    paths = [f"{runtime}/{name}" for _, runtime in log.runtime_folders(store) for name in log.FILE_NAMES]
    return filter(os.path.lexists, [*paths, *(f"{store}/{name}" for name in index.FILE_NAMES)])


def _tally(rows: list[index.Row], column: str, values: tuple[str, ...]) -> dict[str, int]:
    found = Counter(row.get(column) for row in rows)
    return {value: found[value] for value in values}


def _outcomes_by_model(rows: list[index.Row]) -> dict[str, dict[str, int]]:
    by_model: dict[str, list[index.Row]] = {}
    for row in rows:
        seats: Mapping[str, object] = events.parse_object(str(row.get("outcome_agents"))) or {}
        for model in set(map(str, seats.values())):
            by_model.setdefault(model, []).append(row)
    return {model: _tally(by_model[model], "outcome", events.RESULTS) for model in sorted(by_model)}
