"""Results as the bridge sends them; `replies` reads them back.

The keys are those of `--json`, but only the ones listed here cross the wire, so no path does.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping

from ..discussion.transcript import Turn
from ..relay.results import Doorbell, Receipt, State, Status
from ..store.files import read_bytes
from ..views.data import receipt_data, state_data, status_data, turn_data

DEFAULT_PAGE_TURNS, MAX_PAGE_TURNS = 100, 500
_PAGE_CHARS = 2 << 20

_DISCUSSION_KEYS = (
    *("id", "subject", "status", "turn", "next", "agents", "seats", "held_for", "turn_limit", "turns_left"),
    *("extensions", "timed_watch", "supersedes", "superseded_by", "protocol", "moves", "created", "updated"),
    *("cancelled", "protocol_outcome"),
)
_TURN_KEYS = (
    *("turn", "author", "timestamp", "body", "stamp", "kind", "next", "seen", "label", "outcome", "trivial"),
    *("independent", "git"),
)
_RECEIPT_KEYS = (
    *("id", "turn", "author", "next", "bytes", "citations", "timestamp"),
    *("label", "signals", "outcome", "git", "peer_turns", "close_warnings"),
)


def discussion(state: State) -> dict[str, object]:
    return _only(_DISCUSSION_KEYS, state_data(state))


def doorbells(state: State, bells: tuple[Doorbell, ...]) -> object:
    return status_data(Status(state, bells))["doorbells"]


def page(turns: Iterable[Turn], limit: int = MAX_PAGE_TURNS) -> dict[str, object]:
    """The first turns, up to `limit` of them and about 2 MiB, and whether there are `more`."""
    taken: list[dict[str, object]] = []
    room, more = _PAGE_CHARS, False
    for turn in turns:
        room -= len(turn.body)
        if more := (len(taken) == limit or bool(taken and room < 0)):
            break
        record = turn.record
        steering = {"taken_from": record.taken_from or None, "turn_limit": record.limit if record.limit >= 0 else None}
        taken.append({**_only(_TURN_KEYS, turn_data(turn)), **steering})
    return {"count": len(taken), "turns": taken, "more": more}


def receipt(written: Receipt) -> dict[str, object]:
    return {**_only(_RECEIPT_KEYS, receipt_data(written)), "transcript_hash": transcript_hash(written.state.path)}


def transcript_hash(path: str) -> str | None:
    try:
        return f"sha256:{hashlib.sha256(read_bytes(path)).hexdigest()}"
    except OSError:  # a turn that was written must not look failed
        return None


def _only(keys: tuple[str, ...], data: Mapping[str, object]) -> dict[str, object]:
    return {key: data[key] for key in keys}
