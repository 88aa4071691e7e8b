"""Print a discussion, then each turn as it lands, until it closes. It takes no seat, and no seat can tell.

Seats have colours in a terminal, unless NO_COLOR is set. With --json it waits for the close, and prints as `read` does.
"""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Iterable
from itertools import takewhile

from ..discussion.transcript import Turn
from ..relay.report import Account, account_of
from ..relay.waiting import changes
from ..store.doorbell import Listener
from ..views.data import reading_data
from ..views.terminal import Coloured, Plain
from .connect import local_relay
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_id, whole_number

_STDOUT = 1


def declare(parser: Parser) -> None:
    add_id(parser)
    parser.add_argument("--after", type=whole_number, default=0, metavar="TURN", help="only the turns after this one")


def run(call: Invocation) -> int:
    call.end_on_signals()
    relay = local_relay(call)
    with Listener(relay.location.bells) as bell:
        versions = changes(relay.location, bell, None, interrupt=_pipe())
        if not call.console.as_json:
            _print_turns(call, (account_of(relay.context, relay.location, version) for version in versions))
        elif any(transcript.header.closed for transcript in versions):
            call.console.result(reading_data(relay.read(after=call.args.after)), ())
    return DONE


def _print_turns(call: Invocation, accounts: Iterable[Account]) -> None:
    known: tuple[Turn, ...] = ()
    reported = None
    try:
        for account in accounts:
            header, style, turns = account.header, _style(call), account.turns
            if account.damage:
                raise account.damage
            kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(known, turns)))
            if (known, reported) != (turns, header.next):
                opening = style.title(header) if not known else style.rewound(kept) if kept < len(known) else ""
                call.console.write(opening + "".join(map(style.turn, turns[max(kept, call.args.after) :])))
                call.console.write((style.ending(account) if header.closed else "") + style.state(header))
                known, reported = turns, header.next
            if header.closed or call.console.lost:
                return
    finally:
        call.console.write(_style(call).erase)


def _style(call: Invocation) -> Plain | Coloured:
    """Asked anew for each turn, since the window may have been resized."""
    if not os.isatty(_STDOUT) or call.env.get("NO_COLOR") or call.env.get("TERM") == "dumb":
        return Plain()
    return Coloured(os.get_terminal_size(_STDOUT).columns or 80)


def _pipe() -> int | None:
    """Stdout, if it is the writing end of a pipe: that polls as ready only once its reader has gone."""
    is_write_only = fcntl.fcntl(_STDOUT, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
    return _STDOUT if is_write_only and stat.S_ISFIFO(os.fstat(_STDOUT).st_mode) else None
