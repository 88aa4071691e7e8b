"""Everything above `## Discussion`: the fields that say whose turn it is, and any other text, kept as it stands."""

from __future__ import annotations

from collections.abc import Mapping

from ..errors import Refusal
from ..text import MAX_SUBJECT_CHARS, one_line
from ..value import Value
from . import ABSENT, CALLER, MAX_SEATS, NOBODY, Identity, parse_seats, seat_name

# A field that a file lacks is inserted after the nearest one before it in this order.
FIELD_ORDER = (
    *("AGENT2AGENT-ID", "SUBJECT", "AGENTS", "SEATS", "NAMES", "NEXT", "STATUS", "SUPERSEDES", "SUPERSEDED-BY", "TURN"),
    *("TURN-LIMIT", "TIMED-WATCH", "EXTENSIONS", "PROTOCOL", "INACTIVE", "UNPOSTED-USAGE", "EARLIER-USAGE"),
    *("CREATED", "UPDATED"),
)
_KNOWN = frozenset(FIELD_ORDER)
# What chat windows add, drop or restyle in a subject.
_RESTYLED = str.maketrans("", "", "\"“”„«»'‘’\\*_`—–-….>")


class Damage(Refusal):
    """The file is no transcript, or contradicts itself. It is reported and never guessed at."""

    def __init__(self, fault: str, path: str = "") -> None:
        remedy = "Tell the operator, who can restore the file from a copy, fix that fault, or start a new discussion."
        super().__init__("damaged", f"the transcript {path + ' ' if path else ''}is damaged: {fault}", remedy)
        self.fault = fault


class Header(Value):
    id: str
    subject: str
    agents: tuple[str, ...]
    identities: dict[str, Identity]
    next: str  # "none" once closed
    closed: bool
    turn: int
    turn_limit: int  # 0: none
    timed_watch: bool
    extensions: int
    supersedes: str | None
    superseded_by: str | None
    protocol: str | None
    created: str
    updated: str
    inactive: Mapping[str, str] = {}  # the seats that get no turn, and why
    names: Mapping[str, str] = {}  # of the programs that a run has seated, such as `claude`
    unposted_usage: str = ""  # see `steering.usage_by_seat`
    earlier_usage: str = ""  # see `steering.with_agents`

    @property
    def status(self) -> str:
        return "Closed" if self.closed else "Open"

    @property
    def turns_left(self) -> int | None:
        """How many turns can be written before only a close is possible. None without a limit."""
        return max(0, self.turn_limit - self.turn) if self.turn_limit and not self.closed else None

    def identity(self, seat: str) -> Identity:
        return self.identities.get(seat, Identity())

    def name(self, seat: str) -> str:
        """What people call whoever has the seat."""
        return self.names.get(seat, seat)

    @property
    def ring(self) -> list[str]:
        """The seats that take turns."""
        return [seat for seat in self.agents if seat not in self.inactive]

    def others(self, seat: str) -> list[str]:
        return [other for other in self.ring if other != seat]

    def following(self, seat: str) -> list[str]:
        """The other seats of the ring, starting with the one after `seat`."""
        position = self.agents.index(seat)
        return [other for other in self.agents[position + 1 :] + self.agents[:position] if other not in self.inactive]

    def require_seat(self, seat: str) -> None:
        if seat not in self.agents:
            raise Refusal(
                "invalid",
                f"{seat} is not a seat in #{self.id}, which has agent1 to {self.agents[-1]}",
                "Use one of those numbers; the operator can add a seat with `invite`.",
            )

    def require_active(self, seat: str, remedy: str) -> None:
        self.require_seat(seat)
        if seat in self.inactive:
            why = {CALLER: "only asked the question", ABSENT: "is absent"}.get(self.inactive[seat], "was dropped")
            raise Refusal("invalid", f"{seat} {why}, so it takes no turn in #{self.id}", remedy)

    def require_subject(self, expected: str) -> None:
        """A guard against a mistyped ID, so it forgives what a chat window does to text."""
        if "".join(expected.translate(_RESTYLED).split()) != "".join(self.subject.translate(_RESTYLED).split()):
            given = one_line(expected)[:MAX_SUBJECT_CHARS]
            raise Refusal(
                "invalid",
                f'subject mismatch: #{self.id} is about "{self.subject}", not "{given}"',
                "Check the ID with the operator, and ask for the invitation again.",
            )

    def require_open(self) -> None:
        if self.closed:
            remedy = "`read` it, or `start` a new one."
            if self.superseded_by:
                remedy = f"Join #{self.superseded_by}, which superseded it."
            raise Refusal("closed", f"discussion #{self.id} is closed", remedy)


def read_fields(head: str) -> dict[str, str]:
    """The known fields, each from the first line that has it."""
    fields: dict[str, str] = {}
    for line in head.split("\n"):
        key, colon, value = line.removeprefix("\ufeff").partition(":")
        if colon and key not in fields and key in _KNOWN:
            fields[key] = one_line(value.removesuffix("\r"))
    return fields


def parse_header(head: str) -> Header:
    fields = read_fields(head)
    for key in ("AGENT2AGENT-ID", "SUBJECT", "AGENTS", "NEXT", "STATUS", "TURN"):
        if key not in fields:
            raise Damage(f"its header has no {key}: line")

    def wrong(key: str, expected: str) -> Damage:
        return Damage(f"{key}: is {fields[key][:80]!r}, which is not {expected}")

    def number(key: str) -> int:
        value = fields.get(key, "0")
        if not (value.isascii() and value.isdigit() and len(value) < 16):
            raise wrong(key, "a number")
        return int(value)

    agents = tuple(fields["AGENTS"].replace(",", " ").split())
    if not 2 <= len(agents) <= MAX_SEATS or agents != tuple(map(seat_name, range(1, len(agents) + 1))):
        raise wrong("AGENTS", "agent1, agent2 and so on")
    if fields["STATUS"].lower() not in ("open", "closed"):
        raise wrong("STATUS", "Open or Closed")
    closed = fields["STATUS"].lower() == "closed"
    if not closed and fields["NEXT"] not in agents:
        raise wrong("NEXT", "one of its seats")
    inactive = dict(entry.partition("=")[::2] for entry in fields.get("INACTIVE", "").replace(";", " ").split())
    if not (inactive.keys() <= set(agents) and all(inactive.values())):
        raise wrong("INACTIVE", "a list like agent2=absent; agent3=dropped")
    named = (entry.strip().partition("=") for entry in fields.get("NAMES", "").split(";"))
    return Header(
        id=fields["AGENT2AGENT-ID"],
        subject=fields["SUBJECT"],
        agents=agents,
        identities=parse_seats(fields.get("SEATS", "")),
        next=NOBODY if closed else fields["NEXT"],
        closed=closed,
        turn=number("TURN"),
        turn_limit=number("TURN-LIMIT"),
        timed_watch=fields.get("TIMED-WATCH", "").lower() == "enabled",
        extensions=number("EXTENSIONS"),
        supersedes=fields.get("SUPERSEDES") or None,
        superseded_by=fields.get("SUPERSEDED-BY") or None,
        protocol=fields.get("PROTOCOL") or None,
        created=fields.get("CREATED", ""),
        updated=fields.get("UPDATED", ""),
        inactive=inactive,
        names={seat: name for seat, _, name in named if seat in agents and name},
        unposted_usage=fields.get("UNPOSTED-USAGE", ""),
        earlier_usage=fields.get("EARLIER-USAGE", ""),
    )


def with_fields(head: str, changes: dict[str, str]) -> str:
    lines = head.split("\n")
    for key, value in changes.items():
        keys = [line.removeprefix("\ufeff").partition(":")[0] if ":" in line else "" for line in lines]
        if key in keys:
            position = keys.index(key)
        else:
            earlier = [other for other in FIELD_ORDER[: FIELD_ORDER.index(key)] if other in keys]
            position = keys.index(earlier[-1]) + 1
            lines.insert(position, lines[position - 1])
        lines[position] = f"{key}: {value}".rstrip() + ("\r" if lines[position].endswith("\r") else "")
    return "\n".join(lines)
