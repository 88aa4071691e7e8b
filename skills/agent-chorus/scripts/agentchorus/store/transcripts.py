"""Reading a transcript, and the one path by which every change to one is written."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping

from ..discussion.header import Damage, Header
from ..discussion.transcript import MAX_TRANSCRIPT_BYTES, Transcript, parse
from ..errors import Refusal
from ..value import Value
from . import doorbell, locks
from .catalog import Location, metadata_path, read_metadata
from .files import make_folders, read_bytes, replace_file, sync_folder, write_refusal

LOCK_TIMEOUT_SECONDS = 2.0
# Turns stop at the limit, but a full discussion can still be steered and closed.
MAX_FILE_BYTES = MAX_TRANSCRIPT_BYTES + (4 << 20)


class Written(Value):
    transcript: Transcript
    warnings: tuple[str, ...] = ()  # what failed after the change was already in place


def load(location: Location) -> Transcript:
    """Needs no lock: a transcript is only ever replaced whole."""
    return parsed(location, read(location))


def read(location: Location) -> bytes:
    try:
        if (size := os.stat(location.path).st_size) > MAX_FILE_BYTES:
            raise Damage(f"it has {size >> 20:,} MiB, and the limit is {MAX_TRANSCRIPT_BYTES >> 20} MiB", location.path)
        return read_bytes(location.path)
    except FileNotFoundError:
        cause = f"the transcript {location.path} was not found"
        raise Refusal("not-found", cause, "It has been moved or deleted. Tell the operator.") from None
    except OSError as error:
        raise Refusal(
            "io", f"cannot read {location.path}: {error.strerror}", "Check the file, then try again."
        ) from None


def parsed(location: Location, data: bytes) -> Transcript:
    try:
        transcript = parse(data)
    except Damage as damage:
        raise Damage(damage.fault, location.path) from None
    if transcript.header.id != location.id:
        raise Damage(f"its header has the ID {transcript.header.id[:20]!r}", location.path)
    return transcript


def update(location: Location, change: Callable[[Transcript], Transcript]) -> Written:
    """Apply `change` under the writers' lock. If it raises, or returns its argument, nothing is written."""
    with _lock(location):
        before = load(location)
        after = change(before)
        return Written(before) if after is before else _commit(location, after, {})


def create(location: Location, transcript: Transcript, repository: Mapping[str, str | None]) -> Written:
    with _lock(location):
        return _commit(location, transcript, repository)


def _lock(location: Location) -> locks.Lock:
    try:
        return locks.exclusive(
            location.lock,
            timeout=LOCK_TIMEOUT_SECONDS,
            busy="discussion is locked by another writer",
            remedy="Nothing was written. Run `join` to learn the state before you retry, and never delete the lock.",
        )
    except OSError as error:
        raise _unwritten(location, error) from None


def _commit(location: Location, transcript: Transcript, repository: Mapping[str, str | None]) -> Written:
    if transcript.size() > MAX_FILE_BYTES:
        remedy = "Close it with a short message, and carry on in a new one with `start --supersedes`."
        raise Refusal("too-large", "this would make the transcript too large to be read again", remedy)
    path = os.path.realpath(location.path)  # renaming over a link would cut it off from its target
    try:
        replace_file(path, transcript.parts(), locked=True)
    except OSError as error:
        raise _unwritten(location, error) from None
    # The change stands from here on, so whatever else goes wrong is only a warning.
    warnings = []
    try:
        sync_folder(os.path.dirname(path))
    except OSError as error:
        warnings.append(f"the write stands, but may not outlast a power cut ({error.strerror})")
    doorbell.ring(location.bells)
    try:
        _refresh_metadata(location, transcript.header, repository)
    except OSError as error:
        warnings.append(f"the write stands, but metadata.json lags behind it ({error.strerror})")
    return Written(transcript, tuple(warnings))


def _unwritten(location: Location, error: OSError) -> Refusal:
    return write_refusal(
        error, os.path.dirname(location.path) if location.in_repository else location.store, is_turn=True
    )


def _refresh_metadata(location: Location, header: Header, repository: Mapping[str, str | None]) -> None:
    """Call it under the writers' lock. Keys that the header does not supply are kept."""
    if location.in_repository:
        return
    links = {"supersedes": header.supersedes, "superseded_by": header.superseded_by}
    fields = {
        **read_metadata(location),
        "agent2agent_id": header.id,
        "subject": header.subject,
        **repository,
        "created": header.created,
        "status": header.status,
        "next": header.next,
        "turn": header.turn,
        "extensions": header.extensions,
        "updated": header.updated,
        **{key: value for key, value in links.items() if value},
    }
    replace_file(metadata_path(location), [json.dumps(fields, indent=2).encode(), b"\n"], durable=False, locked=True)


def record_successor(location: Location, successor_id: str) -> None:
    """Note beside a closed transcript, which is never rewritten, that a new discussion supersedes it."""
    try:
        make_folders(location.runtime)
        replace_file(_successor_path(location), [f"{successor_id}\n".encode()])
        sync_folder(location.runtime)
    except OSError as error:
        raise write_refusal(error, location.store) from None


def successor_of(location: Location) -> str | None:
    """The ID that `record_successor` noted. A discussion that was superseded while open has it in its header."""
    try:
        noted = read_bytes(_successor_path(location), 64).strip()
    except OSError:
        return None
    return noted.decode() if len(noted) == 6 and noted.isdigit() else None


def _successor_path(location: Location) -> str:
    return os.path.join(location.runtime, "superseded-by")
