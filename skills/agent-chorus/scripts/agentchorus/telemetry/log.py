"""A discussion's own telemetry files: its JSON lines, and the report of its close."""

from __future__ import annotations

import json
import os

from ..store.files import list_folder, open_private, read_bytes, replace_file
from . import events

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .events import Event

LOG_NAME = "telemetry.jsonl"
REPORT_NAME = "close_report.json"
FILE_NAMES = (LOG_NAME, REPORT_NAME, f".{REPORT_NAME}.tmp")


def append(runtime: str, new: Iterable[Event]) -> None:
    """One appending write, so that writers need no lock and never wait for each other."""
    lines = "".join(f"{json.dumps(event)}\n" for event in new).encode()
    with open(f"{runtime}/{LOG_NAME}", "a+b", buffering=0, opener=open_private) as file:
        size = file.seek(0, os.SEEK_END)
        # A line that a full disk cut short must not take the next one with it.
        is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" + lines if is_torn else lines)


def write_report(runtime: str, close: Event) -> None:
    counts = {field: value for field, value in close.items() if field != "event"}
    # A discussion closes once, so there is no second writer.
    replace_file(f"{runtime}/{REPORT_NAME}", [json.dumps(counts, indent=2).encode(), b"\n"], durable=False, locked=True)


def text_of(path: str) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig", "replace")
    except (FileNotFoundError, NotADirectoryError):
        return ""


def read(runtime: str, only: str = "") -> Iterator[Event]:
    """The events, or `only` those of one name. Each passes the allow-list again, whoever wrote it."""
    for line in text_of(f"{runtime}/{LOG_NAME}").split("\n"):
        fields = events.parse_object(line) if only in line else None
        if fields and (name := str(fields.get("event"))) in events.FIELDS and only in ("", name):
            yield events.event(name, fields.get("ts"), fields)


def runtime_folders(store: str) -> Iterator[tuple[str, str]]:
    """Each discussion's ID and runtime folder. Unlike the catalog, this includes those whose transcript is gone."""
    top = f"{store}/repositories"
    for repository in sorted(list_folder(top)):
        for day in sorted(list_folder(f"{top}/{repository}")):
            for name in sorted(list_folder(f"{top}/{repository}/{day}")):
                if name[:6].isdigit() and name[6:8] == "--":
                    yield name[:6], f"{top}/{repository}/{day}/{name}/runtime"
