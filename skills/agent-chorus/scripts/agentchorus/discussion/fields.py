"""A turn's fields, declared once: those that a seat sets in a `Draft`, and those that are shown from its `Record`.

The command line, MCP and the bridge all build a draft and show a turn from `FIELDS`, so that none can drop a field.
`LegalMove` and `Standing` say which labels a draft may have. They are here so that using them does not load `protocol`.
"""

from __future__ import annotations

from collections.abc import Callable

from ..errors import Refusal
from ..text import clean, clean_line, one_line
from ..value import Value
from . import NOBODY, STAMP, stamp
from .transcript import Record, Transcript, Turn, describe_git, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    Kind = Literal["message", "extension", "proposal", "signature", "close"]

# The command, tool and route that write each kind of draft.
COMMANDS: dict[Kind, str] = {
    "message": "send",
    "extension": "extend",
    "proposal": "propose",
    "signature": "sign",
    "close": "close",
}

_ALL = tuple(COMMANDS)
_MAX_KEY_CHARS = 200


class Field(Value):
    name: str  # its key in JSON, its argument in MCP and, with dashes, its option
    type: Literal["text", "line", "seat", "count", "flag", "object"]  # text has a `--NAME-file` option too
    given_in: tuple[Kind, ...] = ()  # the kinds of draft that take it
    draft: str = ""  # its attribute in `Draft`
    record: str = ""  # its attribute in `Record`. With both, a draft's value is stored as it is
    required: bool = False
    is_option: bool = True  # if not, only a runner sets it: in this process, or through the bridge


FIELDS = (
    Field("message", "text", ("message", "signature"), draft="text"),
    Field("message", "text", ("proposal", "close"), draft="text", required=True),
    Field("question", "text", ("extension",), draft="text", required=True),
    Field("done_condition", "text", ("extension",), draft="done_condition", required=True),
    Field("next_agent", "seat", ("message", "extension"), draft="next"),
    Field("label", "line", ("message",), draft="label", record="label"),
    Field("trivial", "flag", ("close",), draft="trivial", record="trivial"),
    Field("dissent", "flag", ("signature",), draft="dissent", record="dissent"),
    Field("remark", "flag", ("signature",), draft="remark", record="remark", is_option=False),
    Field("expect_turn", "count", _ALL, draft="expect_turn"),
    Field("idempotency_key", "line", _ALL, draft="key"),
    Field("check_clean", "flag", _ALL, draft="check_clean"),
    Field("usage", "object", _ALL, draft="usage", record="usage", is_option=False),
    Field("git", "object", draft="git", record="git"),
    Field("kind", "line", record="kind"),
    Field("round", "line", record="round"),
    Field("part", "count", record="part"),
    Field("next", "line", record="next"),
    Field("seen", "count", record="seen"),
    Field("outcome", "line", record="outcome"),
    Field("independent", "flag", record="independent"),
    Field("taken_from", "line", record="taken_from"),
    Field("turn_limit", "count", record="limit"),
    Field("proposal", "count", record="proposal"),
    Field("by_operator", "flag", record="by_operator"),
    Field("via", "line", record="via"),
    Field("dropped", "line", record="dropped"),
    Field("absence", "object", record="absence"),
)


class Draft(Value):
    """A turn that a seat wants to write."""

    kind: Kind
    seat: str
    text: str | None = None  # for an extension, the question
    next: str | None = None
    label: str | None = None
    done_condition: str = ""
    trivial: bool = False
    expect_turn: int | None = None
    key: str | None = None
    check_clean: bool = False
    git: dict[str, str] | None = None  # what that check found
    dissent: bool = False
    usage: dict[str, object] | None = None  # `Usage.as_json()`
    remark: bool = False  # the text stands beside an agreement. A live seat is told to choose; a program cannot be

    def cleaned(self) -> Draft:
        extending = self.kind == "extension"
        # A protocol's move or a signature may have no text; whether this one needs it is for the rules to say.
        is_blank = not (self.text and self.text.strip(" \t\r\n"))
        text = None if is_blank and self.kind in ("message", "signature") else self.text
        return self.replace(
            text=None if text is None else clean(text, "the question" if extending else "the message"),
            done_condition=clean(self.done_condition, "the done condition") if extending else "",
            label=None if self.label is None else clean_line(self.label, "the label"),
            key=None if self.key is None else clean_line(self.key, "the idempotency key", _MAX_KEY_CHARS),
            remark=self.remark and text is not None,
            usage=_cleaned_usage(self.usage) if self.usage else None,
        )

    def required_text(self) -> str:
        if self.text is None:
            raise Refusal("invalid", "the message is empty or missing", "Give the text: --message or --message-file.")
        return self.text

    def digest(self) -> str:
        """A digest of what a retry must repeat. It is stored, so it must stay the same for every older draft."""
        import hashlib

        arguments = [self.kind, self.text, self.label, self.done_condition, self.trivial]
        if self.dissent:
            arguments.append("dissent")
        return hashlib.sha256(encode(arguments).encode()).hexdigest()[:32]

    def append_to(
        self,
        transcript: Transcript,
        now: str,
        next_seat: str,
        body: str,
        title: str = "",
        notes: tuple[str, ...] = (),
        **recorded: object,
    ) -> Transcript:
        """Write the turn, unchecked. `recorded` holds the record's fields that the rules have decided."""
        given = {field.record: getattr(self, field.draft) for field in FIELDS if field.draft and field.record}
        record = Record(
            self.kind,
            next_seat,
            seen=transcript.last_hand_off().number if self.expect_turn is None else self.expect_turn,
            key=self.key or "",
            digest=self.digest() if self.key else "",
        ).replace(**{**{name: value for name, value in given.items() if value is not None}, **recorded})
        if self.git:
            notes = (*notes, f"**Git:** {describe_git(self.git)}")
        seat_stamp = stamp(self.seat, transcript.header.identity(self.seat))
        return transcript.with_turn(self.seat, now, seat_stamp, record, body, title, notes)


def given_fields(kind: Kind, *, options_only: bool = False) -> list[Field]:
    return [field for field in FIELDS if kind in field.given_in and (field.is_option or not options_only)]


def draft_from(kind: Kind, seat: str, read: Callable[[Field], Any], *, options_only: bool = True) -> Draft:
    """`read` returns a front's value for a field, or None if it was left out."""
    given = {field.draft: read(field) for field in given_fields(kind, options_only=options_only)}
    return Draft(kind, seat, **{name: value for name, value in given.items() if value is not None})


def record_data(record: Record) -> dict[str, object]:
    """The record as JSON shows it. A field that is not set is null, or false for a flag."""
    data = {}
    for field in FIELDS:
        if field.record:
            value = getattr(record, field.record)
            data[field.name] = None if field.type != "flag" and value == getattr(Record, field.record, "") else value
    return data


def record_from(read: Callable[[Field], Any]) -> Record:
    """The reverse of `record_data`."""
    shown = {field.record: read(field) for field in FIELDS if field.record}
    return Record("").replace(**{name: value for name, value in shown.items() if value is not None})


def _cleaned_usage(given: dict[str, object]) -> dict[str, object]:
    from ..usage import Usage

    return Usage.from_json(given).as_json()


class LegalMove(Value):
    label: str
    to: tuple[str, ...]  # roles
    payload: str  # its type, as declared
    intent: str

    def describe(self) -> str:
        return f"{self.label} to {', '.join(self.to)}; payload: {self.payload}" + (self.intent and f" — {self.intent}")


class Standing(Value):
    name: str
    roles: dict[str, str]  # by seat
    moves: tuple[LegalMove, ...]  # open to the holder of the turn; none at the end, where only a close is left


def turn_heading(turn: Turn, continued: bool = False) -> str:
    remarks = turn_remarks(turn)
    if turn.record.by_operator:
        remarks.append(f"written by the operator, not by {turn.author}")
    if continued:
        remarks.append("continued")
    lines = [f"Turn {turn.number} — {turn.author} — {turn.timestamp}" + (f" [{'; '.join(remarks)}]" if remarks else "")]
    if turn.stamp:
        lines.append(STAMP + turn.stamp)
    if turn.record.git:
        lines.append(one_line(f"VERIFIED-GIT: {describe_git(turn.record.git)}"))
    return "\n".join(lines)


def turn_remarks(turn: Turn) -> list[str]:
    """What the helper vouches for, which no body can claim."""
    record = turn.record
    kind = "trivial close" if record.trivial else record.kind
    remarks = (
        "" if record.kind in ("message", "signal") else kind,
        "cancelled" if record.kind == "steer" and record.next == NOBODY else "",
        record.via and f"sent from the shell of {record.via}, as the operator",
        proposal_remark(turn),
        record.dropped and f"{record.dropped} dropped",
        "independent" if record.independent else "",
        record.label and f"move {record.label}",
        record.outcome and f"protocol outcome: {record.outcome}",
        record.taken_from and f"turn passed from {record.taken_from} to {record.next}",
        f"turn limit {record.limit or 'none'}" if record.limit >= 0 else "",
    )
    return [one_line(remark) for remark in remarks if remark]


def proposal_remark(turn: Turn) -> str:
    record = turn.record
    if record.kind == "signature":
        beside = ", with a remark" if record.remark and not record.dissent else ""
        return f"{'dissents from' if record.dissent else 'agrees to'} turn {record.proposal}{beside}"
    if record.kind == "close" and record.proposal:
        return f"the helper's copy of the proposal in turn {record.proposal}, with the signatures"
    return ""
