"""What came of each decision, as the operator recorded it with `outcome`. It is stored outside the transcript."""

from __future__ import annotations

import os

from ..errors import Refusal
from ..store.catalog import INDEX_NAME, Location
from ..text import one_line
from ..value import Value


class Outcome(Value):
    result: str  # implemented, partial, not_implemented or superseded
    note: str | None


class Outcomes:
    """Reads each store's index once. An index that cannot be read is named in `unreadable`, and hides nothing else."""

    def __init__(self) -> None:
        self._by_store: dict[str, dict[str, Outcome]] = {}
        self.unreadable: dict[str, Refusal] = {}  # by the index's path

    @property
    def warnings(self) -> list[str]:
        return [f"recorded outcomes are not shown: {refusal.cause}" for refusal in self.unreadable.values()]

    def of(self, location: Location) -> Outcome | None:
        if location.store not in self._by_store:
            self._by_store[location.store] = self._read(location.store)
        return self._by_store[location.store].get(location.id)

    def _read(self, store: str) -> dict[str, Outcome]:
        path = os.path.join(store, INDEX_NAME)
        if not os.path.lexists(path):  # most stores have none, and need not load SQLite
            return {}
        from ..telemetry import index

        try:
            rows = index.outcomes(store)
        except Refusal as refusal:
            self.unreadable[path] = refusal
            return {}
        return {key: Outcome(one_line(result), one_line(note) or None) for key, (result, note) in rows.items()}
