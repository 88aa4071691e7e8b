"""`metadata.json`: a summary for other programs. It may lag behind the transcript, and decides nothing."""

from __future__ import annotations

import json
import os

from ..discussion.header import Header
from .catalog import Location
from .files import read_bytes, replace_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


def read(location: Location) -> dict[str, object]:
    try:
        fields = {} if location.in_repository else json.loads(read_bytes(_path(location), 1 << 20))
    except (OSError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def refresh(location: Location, header: Header, repository: Mapping[str, str | None]) -> None:
    """Call it under the writers' lock. Keys that the header does not give are kept."""
    if location.in_repository:
        return
    links = {"supersedes": header.supersedes, "superseded_by": header.superseded_by}
    fields = {
        **read(location),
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
    replace_file(_path(location), [json.dumps(fields, indent=2).encode(), b"\n"], durable=False, locked=True)


def _path(location: Location) -> str:
    return os.path.join(os.path.dirname(location.path), "metadata.json")
