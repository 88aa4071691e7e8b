"""A discussion, or its decision, as Markdown or JSON to keep. Neither holds a path of this machine, or the clock.

In the Markdown, every line outside a block quote is the helper's.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..discussion.captions import turn_remarks
from ..discussion.records import describe_git
from ..discussion.transcript import Turn
from ..relay.report import Account
from ..text import one_line
from .data import consensus_data, state_data, turn_data
from .markdown.to_markdown import plain, quoted
from .phrases import describe_move, describe_seat, ending, facts, moment, sections

EXPORT_SCHEMA = 1
_OF_THE_MOMENT = ("relay_file", "held_for", "moves")


def discussion_markdown(account: Account) -> str:
    blocks = [*_opening(account), *_seats(account)]
    if account.header.closed:
        blocks += ["## Outcome", plain(ending(account))]
        blocks += [quoted(account.consensus.decision)] if account.consensus else []
    blocks.append("## Turns")
    for turn in account.turns:
        blocks += _turn(turn)
    return _joined(blocks)


def decision_markdown(account: Account) -> str:
    blocks = [*_opening(account), "## Question"]
    for question in account.questions():
        blocks += [f"Extended in turn {question.turn}:" if question.turn > 1 else "", quoted(question.text)]
    blocks += [*_seats(account), "## Outcome", plain(ending(account))]
    for move in account.last_moves():
        blocks += [f"{plain(describe_move(move))}:" if move.body else plain(describe_move(move)), quoted(move.body)]
    if account.consensus is None:
        return _joined([*blocks, "The closing turn:", quoted(account.turns[-1].body)])
    for _name, title, text in sections(account.consensus):
        blocks += [f"## {title}", quoted(text)]
    return _joined(blocks)


def discussion_data(account: Account) -> dict[str, object]:
    return {**_common_data(account), "turns": [turn_data(turn) for turn in account.turns]}


def decision_data(account: Account) -> dict[str, object]:
    return {
        **_common_data(account),
        "questions": [{"turn": question.turn, "text": question.text} for question in account.questions()],
        "last_moves": [turn_data(move) for move in account.last_moves()],
        "closing_turn": turn_data(account.turns[-1]),
    }


def _common_data(account: Account) -> dict[str, object]:
    lasting = {key: value for key, value in state_data(account.status.state).items() if key not in _OF_THE_MOMENT}
    return {"schema": EXPORT_SCHEMA, **lasting, "consensus": account.consensus and consensus_data(account.consensus)}


def _opening(account: Account) -> Iterator[str]:
    header = account.header
    yield f"# AgentChorus #{plain(header.id)}: {plain(header.subject)}"
    yield plain(" · ".join((header.status, f"started {moment(header.created)}", *facts(header))))


def _seats(account: Account) -> Iterator[str]:
    yield "## Seats"
    yield "\n".join(f"- **{seat}**: {plain(describe_seat(account, seat))}" for seat in account.header.agents)


def _turn(turn: Turn) -> Iterator[str]:
    yield f"### Turn {turn.number} — {turn.author} — {plain(moment(turn.timestamp))}"
    git = turn.record.git and one_line(f"Verified git: {describe_git(turn.record.git)}")
    remarks = "; ".join(turn_remarks(turn))
    notes = (turn.stamp and f"Seat: {turn.stamp}", remarks and f"Recorded as: {remarks}", git)
    yield "\n".join(f"- {plain(note)}" for note in notes if note)
    yield quoted(turn.body)


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(block for block in blocks if block.strip(">")) + "\n"
