"""Drafts and results as they cross the bridge. Each `encode_` function stands beside the `decode_` that reverses it.

The keys are those of `--json`, but only the ones listed here cross, so no path does. Of what is decoded, only a turn's
body may span lines, and that is always printed quoted.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import Literal, TypeVar

from ..discussion import MAX_SEATS, Identity, seat_name
from ..discussion.fields import Draft, Field, LegalMove, Standing, draft_from, given_fields, record_data, record_from
from ..discussion.header import Header
from ..discussion.transcript import Turn
from ..relay.results import Doorbell, Proposal, Receipt, State
from ..store.files import read_bytes
from ..text import one_line
from ..views.operations import receipt_data, state_data, turn_data
from . import Fields, Malformed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.fields import Kind
    from ..relay.results import Decision


Word = TypeVar("Word", bound=str)

DEFAULT_PAGE_TURNS, MAX_PAGE_TURNS = 100, 500
_PAGE_CHARS = 2 << 20

_DISCUSSION_KEYS = (
    *("id", "subject", "status", "turn", "next", "agents", "seats", "held_for", "turn_limit", "turns_left"),
    *("extensions", "timed_watch", "supersedes", "superseded_by", "protocol", "moves", "created", "updated"),
    *("cancelled", "protocol_outcome", "inactive", "signatures", "proposal"),
)
_RECEIPT_KEYS = (
    *("id", "turn", "author", "next", "bytes", "citations", "timestamp"),
    *("signals", "outcome", "peer_turns", "close_warnings", "signatures", "voided"),
)
_DECISIONS: tuple[Decision, ...] = ("take-turn", "wait", "closed", "timeout")
_BELL_STATES: tuple[Literal["active", "armed", "dead", "stale", "none"], ...]
_BELL_STATES = ("active", "armed", "dead", "stale", "none")


def encode_draft(draft: Draft) -> dict[str, object]:
    return {field.name: getattr(draft, field.draft) for field in given_fields(draft.kind)}


def decode_draft(request: Fields, kind: Kind, seat: str) -> Draft:
    if request.has("expected_turn"):  # the routes' documented name for `expect_turn`
        expected = request.count("expected_turn")
        if request.count("expect_turn", expected) != expected:
            raise Malformed("`expect_turn` and `expected_turn` are one field, and they differ")
        request = Fields({**request.data, "expect_turn": expected})

    def read(field: Field) -> object:
        return _value(request, field) if field.required or request.has(field.name) else None

    return draft_from(kind, seat, read, options_only=False)


def encode_state(state: State) -> dict[str, object]:
    return _only(_DISCUSSION_KEYS, state_data(state))


def decode_state(reply: Fields, address: str) -> State:
    fields = reply.child("discussion")
    agents = decode_lines(fields, "agents")
    if not 2 <= len(agents) <= MAX_SEATS or agents != tuple(map(seat_name, range(1, len(agents) + 1))):
        raise Malformed("`agents` must be agent1, agent2 and so on")
    protocol = _standing(fields, agents) if fields.has("protocol") else None
    seats = fields.child("seats")
    header = Header(
        id=fields.discussion_id("id"),
        subject=_line(fields, "subject"),
        agents=agents,
        identities={one_line(seat): decode_identity(seats.child(seat)) for seat in seats.data},
        next=_line(fields, "next"),
        closed=_one_of(fields, "status", ("Open", "Closed")) == "Closed",
        turn=fields.count("turn"),
        turn_limit=fields.count("turn_limit", 0),
        timed_watch=fields.flag("timed_watch"),
        extensions=fields.count("extensions"),
        supersedes=_line(fields, "supersedes") or None,
        superseded_by=_line(fields, "superseded_by") or None,
        protocol=protocol.name if protocol else None,
        created=_line(fields, "created"),
        updated=_line(fields, "updated"),
        inactive=_by_seat(fields, "inactive"),
    )
    proposal = _proposal(fields.child("proposal")) if fields.has("proposal") else None
    ending = fields.flag("cancelled"), _line(fields, "protocol_outcome")
    return State(header, address, fields.count("held_for"), protocol, *ending, _by_seat(fields, "signatures"), proposal)


def encode_page(turns: Iterable[Turn], limit: int = MAX_PAGE_TURNS) -> dict[str, object]:
    """The first turns, up to `limit` of them and about 2 MiB, and whether there are `more`."""
    taken: list[dict[str, object]] = []
    room = _PAGE_CHARS
    for turn in turns:
        room -= len(turn.body)
        if len(taken) == limit or (taken and room < 0):
            return {"count": len(taken), "turns": taken, "more": True}
        taken.append(turn_data(turn))
    return {"count": len(taken), "turns": taken, "more": False}


def decode_turn(fields: Fields) -> Turn:
    record = record_from(lambda field: _flat(_value(fields, field)) if fields.has(field.name) else None)
    author, timestamp, stamp = (_line(fields, name) for name in ("author", "timestamp", "stamp"))
    return Turn(fields.count("turn"), author, timestamp, stamp, fields.get("body", str) or "", record)


def encode_receipt(receipt: Receipt) -> dict[str, object]:
    stored = {**record_data(receipt.turn.record), "transcript_hash": transcript_hash(receipt.state.path)}
    return {**stored, **_only(_RECEIPT_KEYS, receipt_data(receipt))}


def decode_receipt(reply: Fields, address: str) -> Receipt:
    fields = reply.child("receipt")
    peers = fields.child("peer_turns")
    return Receipt(
        decode_state(reply, address),
        decode_turn(fields),
        _line(fields, "next"),
        decode_lines(fields, "signals"),
        fields.count("bytes"),
        fields.count("citations"),
        {one_line(seat): peers.count(seat, 0) for seat in peers.data},
        decode_doorbells(reply),
        decode_lines(fields, "close_warnings"),
        reply.flag("replayed"),
        decode_lines(reply, "warnings"),
        fields.count("voided", 0),
    )


def decode_doorbells(reply: Fields) -> tuple[Doorbell, ...]:
    bells = reply.child("doorbells")
    return tuple(_doorbell(one_line(seat), bells.child(seat)) for seat in bells.data)


def decode_decision(reply: Fields) -> Decision:
    return _one_of(reply, "decision", _DECISIONS)


def decode_identity(fields: Fields) -> Identity:
    return Identity(*(_line(fields, name) for name in ("lab", "model", "effort")))


def decode_lines(fields: Fields, name: str) -> tuple[str, ...]:
    items = fields.need(name, list)
    if not all(isinstance(item, str) for item in items):
        raise Malformed(f"`{name}` must hold strings")
    return tuple(map(one_line, items))


def transcript_hash(path: str) -> str | None:
    try:
        return f"sha256:{hashlib.sha256(read_bytes(path)).hexdigest()}"
    except OSError:  # a turn that was written must not look failed
        return None


def _value(fields: Fields, field: Field) -> object:
    if field.type == "seat":
        return fields.seat(field.name)
    if field.type == "count":
        return fields.count(field.name)
    return fields.need(field.name, {"flag": bool, "object": dict}.get(field.type, str))


def _flat(value: object, depth: int = 0) -> object:
    """With each of its strings on one line."""
    if depth > 4:
        raise Malformed("it is nested too deeply")
    if isinstance(value, dict):
        return {one_line(name): _flat(each, depth + 1) for name, each in value.items()}
    if isinstance(value, list):
        return [_flat(each, depth + 1) for each in value]
    return one_line(value) if isinstance(value, str) else value


def _doorbell(seat: str, fields: Fields) -> Doorbell:
    condition = _one_of(fields, "state", _BELL_STATES)
    age, pid = fields.get("age", int), fields.get("pid", int)
    return Doorbell(seat, condition, fields.flag("live"), age, pid, fields.flag("needs_nudge"))


def _by_seat(fields: Fields, name: str) -> dict[str, str]:
    seats = fields.child(name)
    return {one_line(seat): _line(seats, seat) for seat in seats.data}


def _proposal(fields: Fields) -> Proposal:
    return Proposal(fields.count("turn"), _line(fields, "author"), decode_lines(fields, "warnings"))


def _standing(discussion: Fields, agents: tuple[str, ...]) -> Standing:
    protocol = discussion.child("protocol")
    roles = protocol.child("roles")
    moves = (
        LegalMove(_line(move, "label"), decode_lines(move, "to"), _line(move, "payload"), _line(move, "intent"))
        for move in discussion.children("moves")
    )
    return Standing(_line(protocol, "name"), {seat: _line(roles, seat) for seat in agents}, tuple(moves))


def _line(fields: Fields, name: str) -> str:
    return one_line(fields.get(name, str) or "")


def _one_of(fields: Fields, name: str, words: tuple[Word, ...]) -> Word:
    for word in words:
        if fields.data.get(name) == word:
            return word
    raise Malformed(f"`{name}` must be one of {', '.join(words)}")


def _only(keys: tuple[str, ...], data: Mapping[str, object]) -> dict[str, object]:
    return {key: data[key] for key in keys}
