"""Who spoke when: a row for each seat, with a bar for each of its turns."""

from __future__ import annotations

from collections import defaultdict
from html import escape
from itertools import accumulate

from ...discussion.seats import OPERATOR
from ...discussion.transcript import Turn
from ...relay.report import Account
from ...timestamps import parse_time
from ..phrases import cost, describe_absence, lapse, liveness, seats_of, sitter, writer
from ..screen import HELPER
from . import seat_class, tag, time_tag

Span = tuple[float, float]  # where a bar starts, and its width, in per cent of a lane

_NO_SEATS = (OPERATOR, HELPER)
_NUMBERED_FROM = 4.0  # per cent of a lane; a narrower bar has no room for its number
_TICK_GAP = 7.0  # per cent of a lane that one number of the ruler needs, on a phone too


def timeline(account: Account, live: bool) -> str:
    header, times = account.header, _times_taken(account.turns)
    spans = _spans(account, times)
    bars = _bars(account, times, spans)
    authors = dict.fromkeys((*seats_of(header), *sorted(bars, reverse=True)))
    rows = "".join(
        f'<div class="lane {seat_class(author)}"><div class="who">{_label(account, author, live)}</div>'
        f'<svg role="group" aria-label="Turns of {author}">{"".join(bars[author])}</svg></div>'
        for author in authors
    )
    rows += _ruler(spans[: header.turn])
    first = f"first turn {time_tag(account.turns[0].timestamp)}"
    last = f"last turn {time_tag(account.turns[-1].timestamp)}" if header.closed else "still open"
    axis = f"<span>{first}</span><span>wider bars took longer</span><span>{last}</span>"
    picture = f'{rows}<div class="axis">{axis}</div>'
    return f'<section class="lanes" aria-label="Who spoke when">{picture}{run_notes(account)}</section>'


def run_notes(account: Account) -> str:
    """Which programs failed, and what the calls cost. Only a live page has the programs' own words."""
    notes = [
        escape(describe_absence(each)) + (each.message and f" <q>{escape(each.message)}</q>")
        for each in account.absences
    ]
    return "".join(f'<p class="note run">{note}</p>' for note in (*notes, escape(cost(account))) if note)


def _label(account: Account, author: str, live: bool) -> str:
    state = account.status.state
    name = f'<b class="seat">{author}</b>'
    if author in _NO_SEATS:
        return name
    if state.protocol:
        name += f" {tag('role', state.protocol.roles.get(author, ''))}"
    label = f"{name}<small>{escape(sitter(state.header.identity(author)))}</small>"
    bell = next((bell for bell in account.status.doorbells if bell.seat == author), None)
    if author in state.header.inactive:
        label += f'<small class="pulse late">{escape(state.header.inactive[author])}</small>'
    elif bell and live and not state.header.closed:
        mood = "late" if bell.needs_nudge or bell.state == "dead" else "live" if bell.is_live else bell.state
        label += f'<small class="pulse {mood}">{liveness(bell, state)}</small>'
    return label


def _spans(account: Account, times: list[float]) -> list[Span]:
    """Widths grow with the fourth root of time, so that a turn of seconds still shows beside one of a night."""
    weights = [
        max(seconds, 1) ** 0.25 if writer(turn) not in _NO_SEATS else 1.5 for turn, seconds in zip(account.turns, times)
    ]
    weights += [] if account.header.closed else [sum(weights) / len(weights)]
    scale = 100 / sum(weights)
    return [(start * scale, weight * scale) for start, weight in zip(accumulate([0.0, *weights]), weights)]


def _ruler(spans: list[Span]) -> str:
    """Turn numbers under the lanes, if some bars are too narrow for their own: the ends, then round ones that fit."""
    if all(width >= _NUMBERED_FROM for _start, width in spans):
        return ""
    ticks: dict[int, float] = {}
    for number in (1, len(spans), *(n for step in (100, 50, 10, 5, 1) for n in range(step, len(spans), step))):
        middle = spans[number - 1][0] + spans[number - 1][1] / 2
        if all(abs(middle - other) >= _TICK_GAP for other in ticks.values()):
            ticks[number] = middle
    numbers = "".join(f'<text x="{middle:.2f}%" y="50%">{number}</text>' for number, middle in sorted(ticks.items()))
    return f'<div class="ruler"><small>turn</small><svg role="img" aria-label="Turn numbers">{numbers}</svg></div>'


def _bars(account: Account, times: list[float], spans: list[Span]) -> dict[str, list[str]]:
    header, bars = account.header, defaultdict(list)
    for turn, seconds, (start, width) in zip(account.turns, times, spans):
        number = f'<text x="{start + width / 2:.2f}%" y="50%">{turn.number}</text>' if width >= _NUMBERED_FROM else ""
        title = f"Turn {turn.number}, {writer(turn)}" + (f", after {lapse(seconds)}" if seconds else "")
        bars[writer(turn)].append(
            f'<a href="#turn-{turn.number}"><title>{title}</title>{_bar(start, width)}{number}</a>'
        )
    if not header.closed:
        bars[header.next].append(f'<g class="awaited"><title>{header.next} is next</title>{_bar(*spans[-1])}</g>')
    return bars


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


def _bar(start: float, width: float) -> str:
    return f'<rect x="{start:.2f}%" y="1" width="{width:.2f}%" height="22" rx="5"></rect>'
