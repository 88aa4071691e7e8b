"""A discussion under a declared protocol. Its state is the recorded labels replayed over the protocol's table."""

from __future__ import annotations

from ..errors import Refusal
from ..protocol import Step, Table, describe, is_nothing, payload_fault
from ..protocol.compiler import check, load_table
from ..text import normal_lines, one_line, quote
from ..value import Value
from . import administrative_stamp, seat_name
from .fields import Draft, LegalMove, Standing
from .header import Damage
from .transcript import Record, Transcript, Turn

OUTCOME_TITLE = "## Protocol Outcome — Recorded by the Helper"
ABORTED = "aborted"

_SECTION = "## Declared protocol"
_INDENT = "    "  # a code block that no line of the protocol can end


class Position(Value):
    table: Table
    state: int
    taken: tuple[tuple[Step, Turn], ...] = ()

    @property
    def step(self) -> Step | None:
        return self.table.steps.get(self.state)

    def seat(self, role: str) -> str:
        return seat_name(self.table.roles.index(role) + 1)

    def holder(self, state: int, previous: Step) -> str:
        """Who is due in `state`: its sender or, at the end, the last step's first addressee."""
        step = self.table.steps.get(state)
        return self.seat(step.sender if step else previous.receivers[0])

    def moves(self) -> tuple[LegalMove, ...]:
        if self.step is None:
            return ()
        messages = (self.table.messages[label] for label in self.step.branches)
        receivers = self.step.receivers
        return tuple(LegalMove(m.label, receivers, describe(m.payload), one_line(m.intent)) for m in messages)


class DeclaredProtocol(Value):
    name: str
    seats: int
    first: str  # the seat that moves first
    section: str  # that embeds its text
    warnings: tuple[str, ...]


def declare(text: str, seats: int | None) -> DeclaredProtocol:
    text = normal_lines(text).replace("\u2028", " ").replace("\u2029", " ")
    report = check(text)
    table = report.accepted().table()
    if seats not in (None, len(table.roles)):
        cause = f"protocol {table.name} has {len(table.roles)} roles ({', '.join(table.roles)}), not {seats}"
        raise Refusal("invalid", cause, "Give it one seat for each role.")
    first = Position(table, table.start).seat(table.steps[table.start].sender)
    block = "".join(f"{_INDENT}{line}".rstrip() + "\n" for line in text.strip("\n").split("\n"))
    warnings = tuple(f"line {warning.line} of the protocol: {warning.message}" for warning in report.warnings)
    return DeclaredProtocol(table.name, len(table.roles), first, f"{_SECTION}\n\n{block}", warnings)


def standing(transcript: Transcript) -> Standing:
    position = _replay(transcript)
    roles = {position.seat(role): role for role in position.table.roles}
    return Standing(position.table.name, roles, () if transcript.header.closed else position.moves())


def play(transcript: Transcript, draft: Draft, now: str) -> Transcript:
    """The seat's move, and with it those of its next steps that leave it nothing to decide or say."""
    position = _replay(transcript)
    step, table = position.step, position.table
    if step is None:
        remedy = (
            "`sign` the open proposal."
            if transcript.open_proposal()
            else "Record the result with `propose` or `close`."
        )
        raise Refusal("illegal-move", f"protocol {table.name} has reached its end", remedy)
    if position.seat(step.sender) != draft.seat:
        raise Damage(f"NEXT: is {draft.seat}, but its protocol gives the turn to {position.seat(step.sender)}")
    label = _legal_label(position, step, draft)
    state = step.branches[label]
    next_seat = position.holder(state, step)
    transcript = draft.append_to(transcript, now, next_seat, draft.text or "", notes=_note(step, label), label=label)
    seen = transcript.last_turn().record.seen
    while (following := table.steps.get(state)) and following.sender == step.sender and len(following.branches) == 1:
        [(label, state)] = following.branches.items()
        if not is_nothing(table.messages[label].payload):
            break
        record = Record("signal", position.holder(state, following), seen, label=label)
        stamp = administrative_stamp(draft.seat)
        transcript = transcript.with_turn(draft.seat, now, stamp, record, "", notes=_note(following, label))
    if draft.next not in (None, transcript.header.next):
        raise _illegal(position, f"that move gives the turn to {transcript.header.next}, not {draft.next}")
    return transcript


def require_end(transcript: Transcript) -> None:
    position = _replay(transcript)
    if position.step:
        cause = f"protocol {position.table.name} has not reached its end, and only `close --trivial` aborts it"
        raise _illegal(position, cause)


def ending(transcript: Transcript) -> tuple[str, str]:
    """The outcome for the last turn's record, and the same in words."""
    position = _replay(transcript)
    name = position.table.name
    if position.step:
        return ABORTED, f"Protocol `{name}` was aborted before its end, while {position.step.sender} was to move."
    step, turn = position.taken[-1]
    account = [
        f"Protocol `{name}` ended with `{turn.record.label}` from {step.sender} ({turn.author}) in turn {turn.number}."
    ]
    if turn.body:
        account.append(quote(turn.body))
    latest = {step.sender: turn for step, turn in position.taken if turn.record.kind != "signal"}
    moves = (f"{role} `{last.record.label}` in turn {last.number}" for role, last in latest.items())
    account.append(f"Each role's last move: {'; '.join(moves)}.")
    return turn.record.label, "\n\n".join(account)


def _replay(transcript: Transcript) -> Position:
    table = _embedded_table(transcript.head)
    state, taken = table.start, []
    for turn in transcript.turns(after=1):
        if label := turn.record.label:
            step = table.steps.get(state)
            if not step or label not in step.branches or turn.author != seat_name(table.roles.index(step.sender) + 1):
                raise Damage(f"turn {turn.number} is no legal move of protocol {table.name}")
            taken.append((step, turn))
            state = step.branches[label]
    return Position(table, state, tuple(taken))


def _embedded_table(head: str) -> Table:
    lines = []
    for line in head.replace("\r\n", "\n").partition(f"\n{_SECTION}")[2].split("\n"):
        if line.strip() and not line[0].isspace():
            break
        lines.append(line.removeprefix(_INDENT))
    try:
        return load_table("\n".join(lines).strip())
    except Refusal:
        raise Damage(f"the text under `{_SECTION}` is not a valid protocol") from None


def _legal_label(position: Position, step: Step, draft: Draft) -> str:
    if draft.label is None and len(step.branches) > 1:
        raise _illegal(position, "there is a choice of moves, so this turn needs a label")
    label = draft.label or next(iter(step.branches))
    if label not in step.branches:
        raise _illegal(position, f"{label} is not a legal move for {step.sender} now")
    if fault := payload_fault(position.table.messages[label].payload, draft.text):
        raise _illegal(position, f"the message does not fit {label}: {one_line(fault)}")
    return label


def _illegal(position: Position, cause: str) -> Refusal:
    moves = position.moves()
    listed = "".join(f"\nMOVE: {move.describe()}" for move in moves)
    remedy = f"Nothing was written. `send` one of these, naming it with --label:{listed}"
    return Refusal("illegal-move", cause, remedy, moves=[move.as_json() for move in moves])


def _note(step: Step, label: str) -> tuple[str]:
    return (f"**Move:** {label}, from {step.sender} to {', '.join(step.receivers)}",)
