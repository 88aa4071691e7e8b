"""What `wire` sent, as result values again. Only a turn's body may span lines, and that is always printed quoted."""

from __future__ import annotations

from ..discussion.header import Header
from ..discussion.protocol_state import Move, Standing
from ..discussion.records import Record
from ..discussion.seats import MAX_SEATS, Identity, seat_name
from ..discussion.transcript import Turn
from ..relay.results import Doorbell, Receipt, State
from ..text import one_line
from .fields import Fields, Malformed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypeVar

    from ..relay.results import Decision

    Word = TypeVar("Word", bound=str)

_DECISIONS: tuple[Decision, ...] = ("take-turn", "wait", "closed", "timeout")
_BELL_STATES: tuple[Literal["active", "armed", "dead", "stale", "none"], ...]
_BELL_STATES = ("active", "armed", "dead", "stale", "none")


def state(reply: Fields, address: str) -> State:
    fields = reply.child("discussion")
    agents = lines(fields, "agents")
    if not 2 <= len(agents) <= MAX_SEATS or agents != tuple(map(seat_name, range(1, len(agents) + 1))):
        raise Malformed("`agents` must be agent1, agent2 and so on")
    protocol = _standing(fields, agents) if fields.has("protocol") else None
    seats = fields.child("seats")
    header = Header(
        id=fields.discussion_id("id"),
        subject=_line(fields, "subject"),
        agents=agents,
        identities={one_line(seat): identity(seats.child(seat)) for seat in seats.data},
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
    )
    ending = fields.flag("cancelled"), _line(fields, "protocol_outcome")
    return State(header, address, fields.count("held_for"), protocol, *ending)


def decision(reply: Fields) -> Decision:
    return _one_of(reply, "decision", _DECISIONS)


def turn(fields: Fields, kind: str = "") -> Turn:
    git = fields.child("git") if fields.has("git") else None
    record = Record(
        kind or _line(fields, "kind"),
        _line(fields, "next"),
        seen=fields.count("seen", -1),
        trivial=fields.flag("trivial"),
        independent=fields.flag("independent"),
        label=_line(fields, "label"),
        outcome=_line(fields, "outcome"),
        taken_from=_line(fields, "taken_from"),
        limit=fields.count("turn_limit", -1),
        git={name: _line(git, name) for name in ("head", "upstream", "repository") if git.has(name)} if git else None,
    )
    author, timestamp, stamp = (_line(fields, name) for name in ("author", "timestamp", "stamp"))
    return Turn(fields.count("turn"), author, timestamp, stamp, fields.get("body", str) or "", record)


def receipt(reply: Fields, kind: str, address: str) -> Receipt:
    fields = reply.child("receipt")
    peers = fields.child("peer_turns")
    return Receipt(
        state(reply, address),
        turn(fields, kind),
        _line(fields, "next"),
        lines(fields, "signals"),
        fields.count("bytes"),
        fields.count("citations"),
        {one_line(seat): peers.count(seat, 0) for seat in peers.data},
        doorbells(reply),
        lines(fields, "close_warnings"),
        reply.flag("replayed"),
        lines(reply, "warnings"),
    )


def doorbells(reply: Fields) -> tuple[Doorbell, ...]:
    bells = reply.child("doorbells")
    return tuple(_doorbell(one_line(seat), bells.child(seat)) for seat in bells.data)


def identity(fields: Fields) -> Identity:
    return Identity(*(_line(fields, name) for name in ("lab", "model", "effort")))


def lines(fields: Fields, name: str) -> tuple[str, ...]:
    items = fields.need(name, list)
    if not all(isinstance(item, str) for item in items):
        raise Malformed(f"`{name}` must hold strings")
    return tuple(map(one_line, items))


def _doorbell(seat: str, fields: Fields) -> Doorbell:
    condition = _one_of(fields, "state", _BELL_STATES)
    age, pid = fields.get("age", int), fields.get("pid", int)
    return Doorbell(seat, condition, fields.flag("live"), age, pid, fields.flag("needs_nudge"))


def _standing(discussion: Fields, agents: tuple[str, ...]) -> Standing:
    protocol = discussion.child("protocol")
    roles = protocol.child("roles")
    moves = (
        Move(_line(move, "label"), lines(move, "to"), _line(move, "payload"), _line(move, "intent"))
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
