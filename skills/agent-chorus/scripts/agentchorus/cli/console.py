"""Unbuffered UTF-8 output. Once a change has been made, a failure to print does not fail the command."""

from __future__ import annotations

import os

from ..errors import Refusal
from ..text import in_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

DONE, FAULTS_FOUND, REFUSED, TIMED_OUT, INTERRUPTED = 0, 1, 2, 3, 130


class Console:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.lost: OSError | None = None  # why stdout no longer takes output
        self.committed = False  # a change has been made, so lost output is no failure
        self.recovery = "Run it again with another one."  # how to get the output, if it is lost

    def result(self, data: Mapping[str, object], lines: Iterable[str]) -> None:
        """A command's answer: one JSON object, or lines. A generator of lines is not run for JSON."""
        if self.as_json:
            import json

            self.write(json.dumps(data) + "\n")
        else:
            self.say(*lines)

    def say(self, *lines: str) -> None:
        """Lines for a reader, which JSON output leaves out."""
        if lines and not self.as_json:
            self.write("\n".join(lines) + "\n")

    def write(self, text: str) -> None:
        self.lost = self.lost or _write(1, text)

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.note(f"agent-chorus: warning: {warning}")

    def note(self, text: str) -> None:
        self.write_errors(text + "\n")

    def write_errors(self, text: str) -> None:
        _write(2, text)

    def refuse(self, refusal: Refusal) -> int:
        self.note(f"agent-chorus: {refusal}")
        self.result(refusal.as_json(), ())
        return REFUSED


def _write(descriptor: int, text: str) -> OSError | None:
    text = in_order(text)  # here, so that no subject, title or name that a peer chose can slip past
    try:
        unsent = memoryview(text.encode("utf-8", "surrogateescape"))  # a path's bytes go out as they came
    except UnicodeEncodeError:
        unsent = memoryview(text.encode("utf-8", "backslashreplace"))
    while unsent:
        try:
            unsent = unsent[os.write(descriptor, unsent) :]
        except BlockingIOError:  # Node, for one, hands its children non-blocking pipes
            import select

            select.select([], [descriptor], [])
        except OSError as error:
            return error
    return None
