"""Who spoke when: a row for each seat, with a bar for each of its turns."""

from __future__ import annotations

from collections import defaultdict
from html import escape

from ...discussion import OPERATOR
from ...discussion.transcript import Turn
from ...relay.report import Account, Summary
from ...runs.run import has_debate
from ...text import parse_time
from ...usage import Usage
from ...value import Value
from ..cost import describe_spending
from ..phrases import cost, lapse, liveness, seats_of, sitter, writer
from ..screen import HELPER
from . import seat_class, seat_tag, tag, time_tag

_NO_SEATS = (OPERATOR, HELPER)
_CHARACTER = 2.0  # per cent of a lane that one character in a bar needs
_TICK_GAP = 7.0  # per cent of a lane that one number of the ruler needs, on a phone too
_LANE_HEIGHT = 22


class Bar(Value):
    turn: Turn
    seconds: float
    start: float = 0  # in per cent of a lane, as is the width
    width: float = 0
    row: int = 0  # among the calls that its seat made at once
    rows: int = 1

    @property
    def middle(self) -> float:
        return self.start + self.width / 2


def timeline(account: Account, summary: Summary, live: bool) -> str:
    """A run's calls are drawn to scale. A discussion's turns are not, since one may take seconds and one a night."""
    header, is_run = account.header, summary.kind != "discussion"
    is_awaited = not (header.closed or is_run or summary.is_stopped)
    bars = _bars(account.turns, is_run, is_awaited)
    drawn = defaultdict(list)
    for bar in bars:
        drawn[writer(bar.turn)].append(_drawn(account, bar, is_run))
    if is_awaited:
        end = max(bar.start + bar.width for bar in bars)
        title = f"<title>{escape(header.name(header.next))} is next</title>"
        drawn[header.next].append(f'<g class="awaited">{title}{_rectangle(end, 100 - end)}</g>')
    rows = "".join(
        f'<div class="lane {seat_class(author)}"><div class="who">{_label(account, summary, author, live)}</div>'
        f'<svg role="group" aria-label="Turns of {escape(header.name(author))}">{"".join(drawn[author])}</svg></div>'
        for author in dict.fromkeys((*seats_of(header), *sorted(drawn, reverse=True)))
    )
    if not is_run:
        first = f"first turn {time_tag(account.turns[0].timestamp)}"
        last = f"last turn {time_tag(account.turns[-1].timestamp)}" if header.closed else "still open"
        axis = f"<span>{first}</span><span>wider bars took longer</span><span>{last}</span>"
        rows += f'{_ruler(bars)}<div class="axis">{axis}</div>'
    return f'<section class="lanes" aria-label="Who spoke when">{rows}{run_notes(account)}</section>'


def run_notes(account: Account) -> str:
    """Which programs failed, and what the calls cost. Only a live page has the programs' own words."""
    notes = [
        escape(f"{account.header.name(each.seat)} is absent: {each.failure}")
        + (each.message and f" <q>{escape(each.message)}</q>")
        for each in account.absences
    ]
    return "".join(f'<p class="note run">{note}</p>' for note in (*notes, escape(cost(account))) if note)


def _label(account: Account, summary: Summary, author: str, live: bool) -> str:
    state, header = account.status.state, account.header
    label = seat_tag(header, author)
    if author in _NO_SEATS:
        return label
    if state.protocol:
        label += f" {tag('role', state.protocol.roles.get(author, ''))}"
    # In a debate, the seats call each other by their numbers.
    takes_turns = summary.kind in ("discussion", "decide")
    known = [author] if takes_turns and author not in header.name(author) else []
    known += [sitter(header.identity(author))] if header.identity(author).is_known() else []
    label += f"<small>{escape(' · '.join(known))}</small>"
    bell = next((bell for bell in account.status.doorbells if bell.seat == author), None)
    if author in header.inactive:
        label += f'<small class="pulse late">{escape(header.inactive[author])}</small>'
    elif bell and live and not header.closed and _has_holder(account, summary):
        mood = "late" if bell.needs_nudge or bell.state == "dead" else "live" if bell.is_live else bell.state
        label += f'<small class="pulse {mood}">{liveness(bell, state)}</small>'
    return label


def _has_holder(account: Account, summary: Summary) -> bool:
    """Whether the seat that is next is really at work. While seats answer side by side, none holds the turn."""
    return not summary.is_stopped and (summary.kind == "discussion" or has_debate(account.turns))


def _bars(turns: tuple[Turn, ...], is_run: bool, is_awaited: bool) -> list[Bar]:
    """The answers of one round start together, and are to scale among themselves."""
    rounds: list[list[Bar]] = []
    for turn, seconds in zip(turns, _times_taken(turns)):
        if is_run and (writer(turn) in _NO_SEATS or turn.number == 1):
            continue
        if not (rounds and all(_is_beside(turn, bar.turn) for bar in rounds[-1])):
            rounds.append([])
        rounds[-1].append(Bar(turn, Usage.from_json(turn.record.usage).seconds or seconds))
    longest = [max(0.001, *(bar.seconds for bar in bars)) for bars in rounds]
    weights = longest if is_run else [max(seconds, 1) ** 0.25 for seconds in longest]
    whole = sum(weights) * (1 + 1 / len(weights) if is_awaited else 1)
    placed, start = [], 0.0
    for bars, most, weight in zip(rounds, longest, weights):
        room = 100 * weight / whole
        for bar in bars:
            own = [other for other in bars if other.turn.author == bar.turn.author]
            width = room * bar.seconds / most if bar.seconds else room
            placed.append(bar.replace(start=start, width=width, row=own.index(bar), rows=len(own)))
        start += room
    return placed


def _is_beside(turn: Turn, other: Turn) -> bool:
    one, two = turn.record, other.record
    is_repeat = (turn.author, one.part) == (other.author, two.part)
    return one.independent and two.independent and one.round == two.round and not is_repeat


def _drawn(account: Account, bar: Bar, is_run: bool) -> str:
    turn, taken = bar.turn, describe_spending(Usage(seconds=bar.seconds))
    words = taken if is_run else str(turn.number)
    title = f"Turn {turn.number}, {account.header.name(writer(turn))}"
    title += f", {taken if is_run else lapse(bar.seconds)}" if bar.seconds else ""
    fits = bar.rows == 1 and bar.width >= _CHARACTER * max(len(words), 2)
    text = f'<text x="{bar.middle:.2f}%" y="50%">{words}</text>' if fits else ""
    shape = _rectangle(bar.start, bar.width, bar.row, bar.rows)
    return f'<a href="#turn-{turn.number}"><title>{escape(title)}</title>{shape}{text}</a>'


def _rectangle(start: float, width: float, row: int = 0, rows: int = 1) -> str:
    height = _LANE_HEIGHT / rows
    place = f'x="{start:.2f}%" y="{1 + row * height:.1f}" width="{max(width, 0.4):.2f}%" height="{height:.1f}"'
    return f'<rect {place} rx="5"></rect>'


def _ruler(bars: list[Bar]) -> str:
    """Turn numbers under the lanes, if some bars are too narrow for their own: the ends, then round ones that fit."""
    if all(bar.width >= 2 * _CHARACTER for bar in bars):
        return ""
    ticks: dict[int, float] = {}
    for number in (1, len(bars), *(n for step in (100, 50, 10, 5, 1) for n in range(step, len(bars), step))):
        middle = bars[number - 1].middle
        if all(abs(middle - other) >= _TICK_GAP for other in ticks.values()):
            ticks[number] = middle
    numbers = "".join(f'<text x="{middle:.2f}%" y="50%">{number}</text>' for number, middle in sorted(ticks.items()))
    return f'<div class="ruler"><small>turn</small><svg role="img" aria-label="Turn numbers">{numbers}</svg></div>'


def _times_taken(turns: tuple[Turn, ...]) -> list[float]:
    """Since each seat was given the turn, which a mere remark of the operator's does not do anew."""
    taken, given = [], None
    for turn in turns:
        written = parse_time(turn.timestamp)
        is_timed = writer(turn) not in _NO_SEATS
        taken.append(max(0.0, written - given) if written and given and is_timed else 0.0)
        if is_timed or turn.record.taken_from or turn.number == 1:
            given = written
    return taken
