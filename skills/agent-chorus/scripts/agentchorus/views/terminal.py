"""A discussion as `follow` prints it: plain for a pipe, or coloured by seat and wrapped for a terminal."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..discussion.fields import turn_remarks
from ..discussion.header import Header
from ..discussion.transcript import Turn
from ..fences import find_fences
from ..relay.report import Account
from ..text import one_line, visible
from . import phrases
from .cost import describe_cost
from .operations import link_lines, quoted_turn, signed_lines, state_line
from .screen import COLOURS, colour_of, styled, wrap

_MOODS = {"all": "32", "dissent": "33", "present": "33", "failed": "31"}
_BOLD, _DIM, _REVERSED = "1", "2", "7"
_REWOUND = "the file was replaced; what is shown above from turn {} on is no longer in it"


class Plain:
    """The lines of `read`."""

    erase = ""

    def title(self, header: Header) -> str:
        return f"XYZ AgentChorus #{header.id}\nSubject: {header.subject}\n\n"

    def turn(self, turn: Turn, header: Header) -> str:
        return "\n".join(quoted_turn(turn, header.name(turn.author))) + "\n\n"

    def ending(self, account: Account) -> str:
        state = account.status.state
        lines = [f"PROTOCOL-OUTCOME: {one_line(state.outcome)}"] if state.outcome else []
        if account.signatures:
            lines += signed_lines(state)
        lines += (f"CLOSE-WARNING: {warning}" for warning in account.close_warnings)
        lines += (f"ABSENT: {each.seat} ({each.name}): {each.failure}: {each.message}" for each in account.absences)
        if account.usage:
            lines.append(f"COST: {describe_cost(account.usage, account.header.names)}")
        if account.outcome:
            lines.append(f"OUTCOME: {phrases.result_words(account.outcome)}")
        return "".join(f"{line}\n" for line in lines)

    def rewound(self, kept: int) -> str:
        return f"REWOUND: {_REWOUND.format(kept + 1)}\n\n"

    def state(self, header: Header) -> str:
        return "\n".join((state_line(header), *(link_lines(header) if header.closed else ()))) + "\n"


class Coloured:
    """An author's words stand behind a bar on every row of the screen, so that none can pass for a heading."""

    # While a discussion is open, its state is an unfinished line, which the next thing printed replaces.
    erase = "\r\x1b[K"

    def __init__(self, columns: int) -> None:
        self._columns = max(columns, 20)

    def title(self, header: Header) -> str:
        return f"{styled(f'#{header.id}', _DIM)}  {styled(header.subject, _BOLD)}\n\n"

    def turn(self, turn: Turn, header: Header) -> str:
        colour, vouched = COLOURS[colour_of(phrases.writer(turn))], (*turn_remarks(turn), phrases.verification(turn))
        remarks = "".join(f"  {styled(f'[{remark}]', _BOLD)}" for remark in vouched if remark)
        name = header.name(phrases.writer(turn))
        when = styled(f"turn {turn.number} · {phrases.moment(turn.timestamp)}", _DIM)
        lines = [f"{styled(f' {name} ', _BOLD, _REVERSED, colour)} {when}{remarks}"]
        if phrases.seat_stamp(turn):
            lines.append(styled(turn.stamp.removeprefix(f"{turn.author} · "), colour))
        lines += (f"{styled('┃', colour)} {row}" for row in self._rows(turn.body))
        return self.erase + "\n".join(lines) + "\n\n"

    def ending(self, account: Account) -> str:
        lines = [styled(news, _BOLD) for news in phrases.later_news(account)]
        if leading := phrases.lead(account):
            lines.append(f"{styled(f'{leading.title}.', _BOLD, _MOODS.get(leading.mood, '39'))} {leading.detail}")
        for each in phrases.positions(account):
            lines.append(f"  {styled(each.name, COLOURS[colour_of(each.seat)])} {each.phrase}")
        lines += (f"Warning: {warning}" for warning in account.close_warnings)
        lines += filter(None, (*map(phrases.describe_absence, account.absences), phrases.cost(account)))
        return self.erase + "".join(f"{line}\n" for line in lines)

    def rewound(self, kept: int) -> str:
        return self.erase + styled(f"Rewound: {_REWOUND.format(kept + 1)}.", _BOLD) + "\n\n"

    def state(self, header: Header) -> str:
        if header.closed:
            return self.erase + styled(f"Closed at turn {header.turn}.", _DIM) + "\n"
        return f"{self.erase}Waiting for {styled(header.name(header.next), COLOURS[colour_of(header.next)])} "

    def _rows(self, body: str) -> Iterator[str]:
        lines = visible(body).expandtabs(4).splitlines()
        styles = [_BOLD if re.match("#{1,6} ", line) else "" for line in lines]
        for fence in find_fences(lines):
            styles[fence.start : fence.end] = [""] * (fence.end - fence.start)
            styles[fence.start] = _DIM
            if fence.is_closed:
                styles[fence.end - 1] = _DIM
        for line, style in zip(lines, styles):
            yield from (styled(row, style) if style else row for row in wrap(line, self._columns - 2))
