"""A discussion, or its decision, as Markdown or JSON to keep. Neither holds a path of this machine, or the clock.

In the Markdown, every line outside a block quote is the helper's.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..discussion.fields import turn_remarks
from ..discussion.transcript import Turn, describe_git
from ..relay.report import Account
from ..text import one_line
from . import phrases
from .cost import usage_data
from .inert import plain, quoted
from .operations import state_data, turn_data

EXPORT_SCHEMA = 1
_OF_THE_MOMENT = ("relay_file", "held_for", "moves")


def discussion_markdown(account: Account, result: str = "") -> str:
    """`result` is the report of a review or a build as it stands now, which its transcript may not have."""
    blocks = [*_opening(account), *_outcome(account), *_result(result)]
    if account.consensus:
        blocks += [quoted(account.consensus.preface), quoted(account.consensus.decision)]
    blocks += [*_objections(account), *_seats(account), "## Turns"]
    for turn in account.turns:
        blocks += _turn(turn)
    return _joined(blocks)


def decision_markdown(account: Account, result: str = "") -> str:
    blocks = [*_opening(account), *_outcome(account), *_result(result)]
    for move in account.last_moves():
        caption = plain(phrases.describe_move(move))
        blocks += [f"{caption}:", quoted(move.body)] if move.body else [caption]
    last = account.turns[-1]
    if account.consensus is None and account.header.closed and last.record.kind != "report":
        blocks += ["The closing turn:", quoted(last.body)]
    elif account.consensus is None and not result:
        blocks.append(quoted(last.body))
    blocks.append("## Question")
    for question in account.questions():
        blocks += [f"Extended in turn {question.turn}:" if question.turn > 1 else "", quoted(question.text)]
    for name, title, text in phrases.sections(account.consensus) if account.consensus else ():
        blocks += [f"## {title}", quoted(text)]
        if name == "decision":
            blocks += _objections(account)
    blocks += _seats(account)
    for title, text in phrases.titled_answers(account):
        blocks += [f"## {plain(title)}", quoted(text)]
    return _joined(blocks)


def discussion_data(account: Account) -> dict[str, object]:
    return {**_common_data(account), "turns": [turn_data(turn) for turn in account.turns]}


def decision_data(account: Account) -> dict[str, object]:
    return {
        **_common_data(account),
        "questions": [question.as_json() for question in account.questions()],
        "last_moves": [turn_data(move) for move in account.last_moves()],
        "first_answers": [turn_data(answer) for answer in account.first_answers()],
        "closing_turn": turn_data(account.turns[-1]),
    }


def _common_data(account: Account) -> dict[str, object]:
    lasting = {key: value for key, value in state_data(account.status.state).items() if key not in _OF_THE_MOMENT}
    signatures = account.signatures.seats if account.signatures else {}

    def words_of(position: str) -> list[dict[str, object]]:
        return [
            {"seat": seat, "turn": signature.turn, "text": signature.words}
            for seat, signature in signatures.items()
            if signature.words and signature.position == position
        ]

    return {
        "schema": EXPORT_SCHEMA,
        **lasting,
        "signatures": {seat: signature.position for seat, signature in signatures.items()},
        "consensus": account.consensus and account.consensus.as_json(),
        "dissents": words_of("dissent"),
        "remarks": words_of("agree"),
        "unsigned": [
            {"seat": each.seat, "text": each.words}
            for each in phrases.positions(account)
            if each.words and not signatures[each.seat].turn
        ],
        "close_warnings": list(account.close_warnings),
        "outcome": account.outcome and account.outcome.as_json(),
        "usage": usage_data(account.usage) if account.usage else None,
        "absent": [absence.as_json() for absence in account.absences],
        "damage": account.damage and account.damage.fault,
    }


def _opening(account: Account) -> Iterator[str]:
    header = account.header
    yield f"# AgentChorus #{plain(header.id)}: {plain(header.subject)}"
    dates = (f"{label} {phrases.moment(date)}" for label, date in phrases.labelled_dates(account))
    yield plain(" · ".join(("Damaged" if account.damage else header.status, *dates, *phrases.facts(header))))
    if account.damage:
        yield f"**The transcript is damaged:** {plain(account.damage.fault)}. {phrases.DOCTOR_ADVICE}"


def _outcome(account: Account) -> Iterator[str]:
    if not (leading := phrases.lead(account)):
        return
    yield "## Outcome" if account.has_ended else "## Open proposal"
    yield from (f"**{plain(news)}.**" for news in phrases.later_news(account))
    if account.outcome and account.outcome.note:
        yield quoted(account.outcome.note)
    yield f"**{plain(leading.title)}.** {plain(leading.detail)}"
    yield "\n".join(f"- **{plain(each.name)}** {plain(each.phrase)}" for each in phrases.positions(account))
    yield from (f"CLOSE-WARNING: {plain(warning)}" for warning in account.close_warnings)


def _result(report: str) -> list[str]:
    return ["## The result, with any later dismissal", quoted(report)] if report else []


def _objections(account: Account) -> Iterator[str]:
    for position in phrases.positions(account):
        if position.words:
            yield from (f"## {plain(position.heading)}", quoted(position.words))


def _seats(account: Account) -> Iterator[str]:
    yield "## Seats"
    names = {seat: plain(phrases.titled(account.header, seat)) for seat in phrases.seats_of(account.header)}
    yield "\n".join(f"- **{name}**: {plain(phrases.describe_seat(account, seat))}" for seat, name in names.items())
    yield from (plain(phrases.describe_absence(absence)) for absence in account.absences)
    yield plain(phrases.cost(account))


def _turn(turn: Turn) -> Iterator[str]:
    yield f"### Turn {turn.number} — {phrases.writer(turn)} — {plain(phrases.moment(turn.timestamp))}"
    notes = {
        "Seat": phrases.seat_stamp(turn),
        "Recorded as": "; ".join(turn_remarks(turn)),
        "Verified git": one_line(describe_git(turn.record.git)) if turn.record.git else "",
        "Cost": phrases.spending(turn),
    }
    yield "\n".join(f"- {name}: {plain(note)}" for name, note in notes.items() if note)
    yield quoted(turn.body)


def _joined(blocks: list[str]) -> str:
    return "\n\n".join(block for block in blocks if block.strip(">")) + "\n"
