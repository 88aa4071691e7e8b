"""What the operations tell telemetry when it is on. Each call comes after its work is done, and none can fail."""

from __future__ import annotations

from contextlib import suppress

from ..discussion.transcript import Transcript
from ..store.catalog import Location
from ..telemetry import events, log, measures
from .context import Context
from .results import Verdict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def started(context: Context, location: Location, transcript: Transcript) -> None:
    with _harmless():
        opening = [measures.opening(transcript.header, location.store), *measures.turns_from(transcript, 1)]
        _append(location, opening)
        _index(location, opening)


def turn_written(context: Context, location: Location, transcript: Transcript, number: int) -> None:
    if location.in_repository:
        return
    with _harmless():
        written = list(measures.turns_from(transcript, number))
        if not transcript.header.closed:
            _append(location, written)
            return
        close = measures.closing(transcript)
        _append(location, [*written, close])
        _index(location, [measures.opening(transcript.header, location.store), close])
        if close["close_type"] == "substantive":
            log.write_report(location.runtime, close)


def joined(context: Context, location: Location, verdict: Verdict) -> None:
    model = verdict.state.header.identity(verdict.seat).model
    fields = {"agent": verdict.seat, "decision": verdict.decision, "model": model and events.model_label(model)}
    record(context, location, "seat_joined", fields)


def watched(context: Context, location: Location, verdict: Verdict) -> None:
    with _harmless():
        timeouts = 0
        for earlier in log.read(location.runtime, only="watch_transition"):
            if earlier["agent"] == verdict.seat:
                timeouts = timeouts + 1 if earlier["transition"] == "timeout" else 0
        fields = {"agent": verdict.seat, "transition": verdict.decision, "rearm_count": timeouts}
        record(context, location, "watch_transition", fields)


def record(context: Context, location: Location, name: str, fields: Mapping[str, object]) -> None:
    if not location.in_repository:
        _append(location, [events.event(name, context.now(), fields)])


def _harmless() -> suppress:
    """Any fault at all, even a Python built without SQLite: a turn that stands must never look as if it had failed."""
    return suppress(Exception)


def _append(location: Location, new: list[events.Event]) -> None:
    with _harmless():
        log.append(location.runtime, new)


def _index(location: Location, new: list[events.Event]) -> None:
    """Only a start and a close come here, and they wait for no lock: `telemetry aggregate` makes up what is missed."""
    with _harmless():
        from ..telemetry import index

        index.merge(location.store, {location.id: index.row_from(new)}, patience=0)
