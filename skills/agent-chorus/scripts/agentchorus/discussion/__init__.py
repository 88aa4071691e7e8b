"""A discussion as pure data and pure rules: no files, no clock, no environment.

This file has the seats, who sits in them, and the stamp that says so on each turn. A `transcript` is a `header`, which
lists the seats, and a list of turns. Each turn has a body, which is its author's, and a record, which only the helper
writes. A body is escaped so that it cannot pass for a heading or a record, so whose turn it is and who has signed never
depend on a body.

The state is the header's `NEXT:`, the one seat that may write, until the discussion closes for good:

    opening --> NEXT: A -- A: message, extension; operator: steer, invite --> NEXT: another seat, or A
                   |
                   +-- A: proposal --> NEXT: each seat that has not signed -- the last signature --> closed
                   |                      +-- any other turn of a seat, or a remark: void, and on as before
                   +-- A: close; operator: cancel, supersede; helper: report ----------------------> closed

The turn goes only to the seats of the ring: not to a caller, nor to one that is absent or was dropped.

`opening` makes a new transcript. After that, a move is a function from a transcript to a longer one, or a `Refusal`.
A seat's are in `moves`, and take a `Draft`, whose fields are declared in `fields`. The operator's and a run's are in
`steering`. Under a declared protocol, `protocol_moves` replays the recorded labels to find the legal moves and the next
seat. `forms` checks the packet and the consensus, and `signatures` reads who has agreed.
"""

from __future__ import annotations

from ..text import clean_line
from ..value import Value

OPERATOR = "operator"
NOBODY = "none"
# Why a seat is inactive: it only asked the question; its program failed; or the operator took it out for good.
CALLER, ABSENT, DROPPED = "caller", "absent", "dropped"
MAX_SEATS = 99
STAMP = "**Seat:** "

_MAX_FIELD_CHARS = 120
# The separators of `SEATS:` and of the stamp.
_SEPARATORS = str.maketrans("|;=·", "    ")


class Identity(Value):
    """An empty field is unknown."""

    lab: str = ""
    model: str = ""
    effort: str = ""

    def is_known(self) -> bool:
        return bool(self.lab or self.model or self.effort)

    def updated(self, given: Identity) -> Identity:
        return Identity(given.lab or self.lab, given.model or self.model, given.effort or self.effort)


def identity(lab: str | None, model: str | None, effort: str | None) -> Identity:
    """An identity from outside, made fit to store."""

    def field(value: str | None, name: str) -> str:
        if not value or value.strip() in ("", "-"):
            return ""
        return " ".join(clean_line(value, f"the {name}", _MAX_FIELD_CHARS).translate(_SEPARATORS).split())

    return Identity(field(lab, "lab"), field(model, "model"), field(effort, "effort"))


def seat_name(number: int) -> str:
    return f"agent{number}"


def seat_number(seat: str) -> int:
    return int(seat.removeprefix("agent"))


def parse_seat(value: object) -> str:
    """`2`, `"2"` or `"agent2"`, as the seat's name. Otherwise a ValueError that says what it must be."""
    digits = str(value).strip().removeprefix("agent").removesuffix(".0")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 16 and 1 <= int(digits) <= MAX_SEATS):
        raise ValueError(f"a seat number from 1 to {MAX_SEATS}")
    return seat_name(int(digits))


def parse_seats(field: str) -> dict[str, Identity]:
    identities = {}
    for entry in field.split(";"):
        seat, _, values = entry.partition("=")
        if values:
            lab, model, effort = ["" if part.strip() == "-" else part.strip() for part in f"{values}||".split("|")[:3]]
            identities[seat.strip()] = Identity(lab, model, effort)
    return identities


def format_seats(identities: dict[str, Identity]) -> str:
    ordered = sorted(identities.items(), key=lambda entry: (len(entry[0]), entry[0]))
    return "; ".join(f"{seat}={who.lab or '-'}|{who.model or '-'}|{who.effort or '-'}" for seat, who in ordered)


def stamp(seat: str, who: Identity) -> str:
    if not who.is_known():
        return f"{seat} · identity unrecorded (record one with `join --lab --model`)"
    parts = (seat, who.lab or "unknown lab", who.model or "unknown model", who.effort and f"effort {who.effort}")
    return " · ".join(filter(None, parts))


def administrative_stamp(author: str) -> str:
    return f"{author} · administrative (helper-written, no model)"
