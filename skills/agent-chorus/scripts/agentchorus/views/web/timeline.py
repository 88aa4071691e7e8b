"""Who spoke when: a lane for each seat, with a bar for each of its turns."""

from __future__ import annotations

from collections import defaultdict
from html import escape
from itertools import accumulate

from ...discussion.seats import OPERATOR
from ...discussion.transcript import Turn
from ...relay.report import Account
from ...timestamps import parse_time
from ..phrases import lapse, liveness, sitter
from .frame import seat_class, tag, time_tag

_NUMBERED_FROM = 4.0  # per cent of a lane; a narrower bar has no room for its number


def timeline(account: Account, live: bool) -> str:
    header, bars = account.header, _bars(account)
    authors = dict.fromkeys((*header.agents, *sorted(bars)))
    rows = "".join(
        f'<div class="lane {seat_class(author)}"><div class="who">{_label(account, author, live)}</div>'
        f'<svg role="group" aria-label="Turns of {author}">{"".join(bars[author])}</svg></div>'
        for author in authors
    )
    first = time_tag(account.turns[0].timestamp)
    last = time_tag(account.turns[-1].timestamp) if header.closed else "still open"
    axis = f"<span>{first}</span><span>wider bars took longer</span><span>{last}</span>"
    return f'<section class="lanes" aria-label="Who spoke when">{rows}<div class="axis">{axis}</div></section>'


def _label(account: Account, author: str, live: bool) -> str:
    state = account.status.state
    name = f'<b class="seat">{author}</b>'
    if author == OPERATOR:
        return name
    if state.protocol:
        name += f" {tag('role', state.protocol.roles.get(author, ''))}"
    label = f"{name}<small>{escape(sitter(state.header.identity(author)))}</small>"
    bell = next((bell for bell in account.status.doorbells if bell.seat == author), None)
    if bell and live and not state.header.closed:
        mood = "late" if bell.needs_nudge or bell.state == "dead" else "live" if bell.is_live else bell.state
        label += f'<small class="pulse {mood}">{liveness(bell, state)}</small>'
    return label


def _bars(account: Account) -> dict[str, list[str]]:
    """Widths grow with the fourth root of time, so that a turn of seconds still shows beside one of a night."""
    header, times = account.header, _times_taken(account.turns)
    weights = [
        max(seconds, 1) ** 0.25 if turn.author != OPERATOR else 1.5 for turn, seconds in zip(account.turns, times)
    ]
    weights += [] if header.closed else [sum(weights) / len(weights)]
    scale = 100 / sum(weights)
    spans = [(start * scale, weight * scale) for start, weight in zip(accumulate([0.0, *weights]), weights)]
    bars = defaultdict(list)
    for turn, seconds, (start, width) in zip(account.turns, times, spans):
        number = f'<text x="{start + width / 2:.2f}%" y="50%">{turn.number}</text>' if width >= _NUMBERED_FROM else ""
        title = f"Turn {turn.number}, {turn.author}" + (f", after {lapse(seconds)}" if seconds else "")
        bars[turn.author].append(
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
        is_timed = turn.author != OPERATOR
        taken.append(max(0.0, written - given) if written and given and is_timed else 0.0)
        if is_timed or turn.record.taken_from:
            given = written
    return taken


def _bar(start: float, width: float) -> str:
    return f'<rect x="{start:.2f}%" y="1" width="{width:.2f}%" height="22" rx="5"></rect>'
