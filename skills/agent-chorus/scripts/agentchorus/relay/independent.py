"""Every seat's independent answer, in one write: no reader ever sees some without the others."""

from __future__ import annotations

from collections.abc import Mapping

from ..discussion.independent import append_round
from ..store import transcripts
from ..store.catalog import Location
from ..text import clean
from .context import Context
from .receipts import receipt_for
from .results import Receipt


def post_round(context: Context, location: Location, answers: Mapping[str, str]) -> list[Receipt]:
    cleaned = {seat: clean(answer, f"the answer of {seat}") for seat, answer in answers.items()}
    written = transcripts.update(location, lambda transcript: append_round(transcript, cleaned, context.now()))
    last = written.transcript.header.turn
    numbers = range(last - len(cleaned) + 1, last + 1)
    if recorder := context.recorder(location):
        recorder.turn_written(written.transcript, numbers[0])
    receipts = [receipt_for(context, location, written.transcript, number) for number in numbers]
    return [*receipts[:-1], receipts[-1].replace(warnings=written.warnings)]
