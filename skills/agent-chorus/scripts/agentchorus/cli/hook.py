"""Run by a harness when its agent stops, with the event as JSON on stdin; `install` sets that up.
It sends an agent back to a turn that it holds, once for each turn, and to its lane's new mail and offers.
Whatever goes wrong, it lets the agent stop."""

from __future__ import annotations

import json
import os

from ..errors import Refusal
from ..hook.stop import find_mailbox, read_stop, seats_for, send_back
from ..text import one_line
from .invocation import DONE, Console, Invocation, Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# To a harness, exit 2 means "go on" and not "refused". Nothing else may end this command with it.
_WAKE = 2
_MAX_EVENT_BYTES = 1 << 26  # an event holds the agent's last message


def declare(parser: Parser) -> None:
    parser.add_argument(
        "--wake", action="store_true", help="wait in the background, and wake the agent for its turn or mail"
    )
    parser.error = _misused  # type: ignore[method-assign]


def run(call: Invocation) -> int:
    console = call.console
    console.committed = True  # a closed stdout is no reason for exit 2 either

    def report(fault: Exception) -> None:
        _report(console, str(fault))

    reason = ""
    try:
        stop = read_stop(_event(), call.cwd)
        seats = seats_for(stop, call.env)
        if not call.args.wake:
            reason = send_back(stop, seats, call.env, report)
        elif (mailbox := find_mailbox(stop.session, call.env, stop.cwd)) or seats:
            from ..hook.waking import wake

            call.end_on_signals()
            if text := wake(stop, [*seats, mailbox] if mailbox else seats, call.env, report):
                console.note(text)
                return _WAKE
    except Exception as fault:
        report(fault)
    _answer(console, reason)
    return DONE


def _event() -> bytes:
    if os.isatty(0):
        raise Refusal("usage", "stdin is a terminal", "A harness runs this command; `install` sets that up.")
    os.set_blocking(0, True)
    with open(0, "rb", closefd=False) as stdin:
        return stdin.read(_MAX_EVENT_BYTES)


def _misused(message: str) -> NoReturn:
    console = Console(as_json=True)
    _report(console, message)
    _answer(console, "")
    raise SystemExit


def _report(console: Console, fault: str) -> None:
    console.warn(f"the hook could not do its work: {one_line(fault.replace(chr(10), '. ', 1))}")


def _answer(console: Console, reason: str) -> None:
    console.write(json.dumps({"decision": "block", "reason": reason} if reason else {}) + "\n")
