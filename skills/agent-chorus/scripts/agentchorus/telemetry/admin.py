"""The operator's commands on telemetry: status, totals, audit and purge, and recording an outcome."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import median

from ..discussion.transcript import Transcript
from ..errors import Refusal
from ..store import transcripts
from ..store.places import Location, Places
from ..text import clean_line, one_line
from ..value import Value
from . import Recorder, events, index

MAX_NOTE_CHARS = 200

_NOTES = ("note", "outcome_note")
_FIELD_OF_COLUMN = {
    **{column: field for columns in index.SOURCES.values() for column, field in columns.items()},
    "recorded_at": "ts",
}
_LONGEST_VALUE = 2000  # nothing that belongs in telemetry comes near this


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
    logs = sum(os.path.basename(path) == events.LOG_NAME for path in files)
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
    for discussion_id, runtime in events.runtime_folders(store):
        known = rows.get(discussion_id, {})
        if news := index.news(known, index.row_from(events.read(runtime))):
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
    lines_path, report_path = f"{location.runtime}/{events.LOG_NAME}", f"{location.runtime}/{events.REPORT_NAME}"
    lines = {number: line for number, line in enumerate(events.text_of(lines_path).split("\n"), 1) if line.strip()}
    tables = index.tables(location.store)
    leaks = [Leak(lines_path, f"line {n}", field) for n, line in lines.items() for field in search.in_json(line)]
    leaks += [Leak(report_path, "the report", field) for field in search.in_json(events.text_of(report_path))]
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
    paths = [f"{runtime}/{name}" for _, runtime in events.runtime_folders(store) for name in events.FILE_NAMES]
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


class Tolerance(Value):
    whole: int  # a value this long is a leak if the transcript has all of it
    passage: int  # any value is a leak if they share this many characters in a row


_STRICT = Tolerance(whole=8, passage=12)
# A note is about the discussion, so it shares words with it; only a copied passage counts.
_LENIENT = Tolerance(whole=16, passage=40)


class Search:
    """Search telemetry for a transcript's text.

    What fits the allow-list is not text, even where a turn happens to use the same word. Everything else is compared
    with the subject and the turns, without regard to letter case, spacing or punctuation.
    """

    def __init__(self, transcript: Transcript, store: str) -> None:
        header = transcript.header
        self._id = header.id
        self._text = "\n".join(map(_comparable, [header.subject, *(turn.body for turn in transcript.turns())]))
        # Earlier versions of the helper recorded these as they were given.
        self._given = {store, *(identity.model for identity in header.identities.values())}

    def in_json(self, text: str) -> list[str]:
        """The fields of one JSON object that hold the transcript's text."""
        fields = events.parse_object(text)
        if fields is None:
            return ["not JSON"] if self._holds_text(_without_listed_names(text), _STRICT) else []
        return [_shown(field) for field, value in fields.items() if self._leaks(field, value, _STRICT)]

    def in_row(self, row: Mapping[str, object]) -> list[str]:
        is_own = str(row.get("id")) == self._id
        return [
            _shown(column)
            for column, value in row.items()
            if self._leaks(_field_of(column, value), value, _STRICT if is_own and column not in _NOTES else _LENIENT)
        ]

    def _leaks(self, field: str, value: object, tolerance: Tolerance) -> bool:
        if events.is_listed(field, value):
            return False
        is_known = field in _NOTES or events.is_listed(field, None)
        texts = _texts(value if is_known else {field: value})
        return any(self._holds_text(text, tolerance) for text in texts if not self._is_metadata(field, text))

    def _is_metadata(self, field: str, text: str) -> bool:
        if field in ("store", "model", "agents_json") and (text in self._given or events.is_listed("model", text)):
            return True
        return all(events.is_listed("agent", word) for word in text.replace(",", " ").split())

    def _holds_text(self, value: str, tolerance: Tolerance) -> bool:
        words = _comparable(value)
        if len(words) > _LONGEST_VALUE:
            return True
        width = min(len(words), tolerance.passage)
        starts = range(len(words) - width + 1)
        return len(words) >= tolerance.whole and any(words[start : start + width] in self._text for start in starts)


def _without_listed_names(line: str) -> str:
    """A line that a full disk cut short still has the names of its event and fields."""
    return re.sub(r'"(\w+)"', lambda name: "" if _is_listed_name(name[1]) else name[0], line)


def _is_listed_name(name: str) -> bool:
    return name == "event" or events.is_listed("event", name) or events.is_listed(name, None)


def _field_of(column: str, value: object) -> str:
    if column == "agents":  # a count in one table, and the seats' models in the other
        return "agents_json" if isinstance(value, str) else column
    return _FIELD_OF_COLUMN.get(column, column)


def _texts(value: object) -> Iterator[str]:
    """Every string in a value, however it is nested or encoded."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, bytes):
            pending.append(item.decode("utf-8", "replace"))
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, str):
            if inner := events.parse_object(item):
                pending.append(inner)
            else:
                yield item


def _comparable(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _shown(field: str) -> str:
    """A field's name may itself be the leak, and a report should not spread it."""
    return field if re.fullmatch("[a-z0-9_]{1,30}", field) else "an unlisted field"
