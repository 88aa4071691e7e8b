"""Search what telemetry has stored for the text of a discussion, none of which may be there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from ..discussion.transcript import Transcript
from ..store import transcripts
from ..store.places import Location
from ..value import Value
from . import events, index

_NOTES = ("note", "outcome_note")
_FIELD_OF_COLUMN = {
    **{column: field for columns in index.SOURCES.values() for column, field in columns.items()},
    "recorded_at": "ts",
}
_LONGEST_VALUE = 2000  # nothing that belongs in telemetry comes near this


class Leak(Value):
    file: str
    place: str
    field: str


class Audit(Value):
    lines: int
    rows: int
    leaks: tuple[Leak, ...]


class Tolerance(Value):
    whole: int  # a value this long is a leak if the transcript has all of it
    passage: int  # any value is a leak if they share this many characters in a row


_STRICT = Tolerance(whole=8, passage=12)
# A note is about the discussion, so it shares words with it; only a copied passage counts.
_LENIENT = Tolerance(whole=16, passage=40)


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


class Search:
    """What fits the allow-list is not text, even where a turn happens to use the same word.

    Everything else is compared with the subject and the turns, without regard to letter case, spacing or punctuation.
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
        is_known = field in _NOTES or field in events.FIELD_NAMES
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
    for name in ("event", *events.FIELDS, *events.FIELD_NAMES):
        line = line.replace(f'"{name}"', "")
    return line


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
