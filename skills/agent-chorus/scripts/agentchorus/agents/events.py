"""Find the JSON objects in a program's output as it arrives, in bounded memory and linear time.

An object may have a line to itself, follow a notice on the same line, be indented over many lines, or be an item of a
list. Everything else is a notice, and is skipped.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from ..harnesses.headless import UNREADABLE

Event = dict[str, Any]

MAX_EVENT_BYTES = 8 << 20  # an answer of the greatest length still fits, with every character escaped
_HEAD_BYTES = 500
_TRIES_A_LINE = 20
_OPENING = re.compile(r'(?:\[\s*)?\{\s*"')
_DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 20 else None)  # `int` is quadratic


class EventReader:
    def __init__(self, on_event: Callable[[Event], None]) -> None:
        self._on_event = on_event
        self._line = bytearray()
        self._indented = bytearray()  # the lines so far of a document that has several
        self._is_oversized = self._was_tried = False

    def feed(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        for piece in ended:
            self._extend(piece)
            self._end_line()
        self._extend(rest)

    def flush(self) -> None:
        """Take a last line that has no line break, if it is complete. Call this when the output pauses or ends."""
        if not self._was_tried and not self._is_oversized and self._line.rstrip().endswith((b"}", b"]")):
            self._was_tried = True
            events = _events_in(_joined(self._indented, self._line))
            if events and not any(UNREADABLE in event for event in events):
                self._line, self._indented = bytearray(), bytearray()
                for event in events:
                    self._on_event(event)

    def _extend(self, piece: bytes) -> None:
        if piece and not self._is_oversized:
            self._line += piece
            self._was_tried = False
            if len(self._indented) + len(self._line) > MAX_EVENT_BYTES:
                self._line, self._indented = (self._indented or self._line)[:_HEAD_BYTES], bytearray()
                self._is_oversized = True

    def _end_line(self) -> None:
        line, self._line = self._line, bytearray()
        if self._is_oversized:
            self._is_oversized = False
            self._on_event({UNREADABLE: line.decode(errors="replace")})
        elif self._indented and line.startswith((b" ", b"\t")):
            self._indented += line + b"\n"
        else:
            line, self._indented = _joined(self._indented, line.rstrip()), bytearray()
            if line.endswith((b"{", b"[")):
                line, self._indented = line[:-1], line[-1:]
            for event in _events_in(line):
                self._on_event(event)


def _joined(indented: bytearray, line: bytearray) -> bytearray:
    """A NUL ends any JSON, so a line that does not close the indented ones cannot be taken for a part of them."""
    return indented + line if line.startswith((b"}", b"]")) else indented + b"\0" + line


def _events_in(data: bytearray) -> list[Event]:
    if b"{" not in data:
        return []
    text, position, failures = data.decode(errors="replace"), 0, 0
    events: list[Event] = []
    while failures < _TRIES_A_LINE and (opening := _OPENING.search(text, position)):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError) as error:
            events.append({UNREADABLE: text[opening.start() : opening.start() + _HEAD_BYTES]})
            # Go on from the fault: an object that is nested in a broken one is not an event.
            position, failures = max(getattr(error, "pos", len(text)), opening.end()), failures + 1
        else:
            events += [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    return events
