"""Record a discussion's events. This is the entry point of the package; `Context.recorder` creates the recorder."""

from __future__ import annotations

from contextlib import suppress

from ..discussion.transcript import Transcript
from ..store.catalog import Location
from . import events, log, measures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping


class Recorder:
    """Call each method after the work that it records is done. None of them raises."""

    def __init__(self, location: Location, now: Callable[[], str]) -> None:
        self._location, self._now = location, now

    def started(self, transcript: Transcript) -> None:
        with _ignoring_failure():
            opening = [measures.opening(transcript.header, self._location.store), *measures.turns_from(transcript, 1)]
            self._append(opening)
            self._index(opening)

    def turn_written(self, transcript: Transcript, number: int) -> None:
        with _ignoring_failure():
            written = list(measures.turns_from(transcript, number))
            if not transcript.header.closed:
                self._append(written)
                return
            close = measures.closing(transcript)
            self._append([*written, close])
            self._index([measures.opening(transcript.header, self._location.store), close])
            if close["close_type"] == "substantive":
                log.write_report(self._location.runtime, close)

    def joined(self, seat: str, decision: str, model: str | None) -> None:
        self.record("seat_joined", {"agent": seat, "decision": decision, "model": model and events.model_label(model)})

    def watched(self, seat: str, decision: str) -> None:
        with _ignoring_failure():
            timeouts = 0
            for earlier in log.read(self._location.runtime, only="watch_transition"):
                if earlier["agent"] == seat:
                    timeouts = timeouts + 1 if earlier["transition"] == "timeout" else 0
            self.record("watch_transition", {"agent": seat, "transition": decision, "rearm_count": timeouts})

    def record(self, name: str, fields: Mapping[str, object]) -> None:
        self._append([events.event(name, self._now(), fields)])

    def _append(self, new: list[events.Event]) -> None:
        with _ignoring_failure():
            log.append(self._location.runtime, new)

    def _index(self, new: list[events.Event]) -> None:
        """Only a start and a close are indexed. They wait for no lock: `telemetry aggregate` adds what is missed."""
        with _ignoring_failure():
            from . import index

            index.merge(self._location.store, {self._location.id: index.row_from(new)}, timeout=0)


def _ignoring_failure() -> suppress:
    """Ignore every fault, even a Python without SQLite: a turn that was written must not look as if it failed."""
    return suppress(Exception)
