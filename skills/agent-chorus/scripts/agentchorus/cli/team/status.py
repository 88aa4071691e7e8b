"""Looking at the team: `status`, `participant list`, `top` and `events export`."""

from __future__ import annotations

import json
import os

from ...store.files import save_output
from ...team import status
from ...text import count
from ...timestamps import parse_span
from ...views.team import status as lines
from ..invocation import DONE
from .common import add_provider, answer, team_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..invocation import Invocation
    from ..options import Parser

_CLEAR_SCREEN = "\x1b[H\x1b[J"


def declare_status(_parser: Parser) -> None:
    """It has only the options of every command."""


def run_status(call: Invocation) -> int:
    return answer(call, status.status(team_of(call)), lines.status)


declare_participants = declare_status


def run_participants(call: Invocation) -> int:
    return answer(call, status.participants(team_of(call)), lines.participants)


def declare_top(parser: Parser) -> None:
    parser.add_argument("--once", action="store_true", help="print one frame and end, as --json does")
    add_provider(parser, "only this provider's lanes")
    parser.add_argument("--since", default="1h", metavar="SPAN", help="how far back events count (default 1h)")


def run_top(call: Invocation) -> int:
    team, provider, since = team_of(call), call.args.provider, parse_span(call.args.since)
    if call.args.once or call.console.as_json:
        return answer(call, status.frame(team, provider=provider, since=since), lines.top)
    call.end_on_signals()
    shown = None
    for frame in status.frames(team, provider=provider, since=since):
        if os.isatty(1):
            width, height = os.get_terminal_size(1)
            fitted = [line[: width or None] for line in lines.top(frame)][: height - 1 if height else None]
            call.console.write(_CLEAR_SCREEN + "\n".join(fitted) + "\n")
        elif shown != (state := (frame["events"], [(lane["activity"], lane["stalled"]) for lane in frame["lanes"]])):
            shown = state  # a log gets a frame for each change, not for each second
            call.console.say(*lines.top(frame), "")
        if call.console.lost:
            break
    return DONE


def declare_events(parser: Parser) -> None:
    parser.add_argument("--since", metavar="SPAN", help="only the last 90m, 12h, 7d, ...")
    parser.add_argument("--output", metavar="FILE", help="write this file instead of stdout")


def run_events(call: Invocation) -> int:
    since = None if call.args.since is None else parse_span(call.args.since)
    result = status.export_events(team_of(call), since=since)
    if call.args.output in (None, "-"):
        return answer(call, result, lambda _: map(json.dumps, result["events"]))
    path = os.path.join(call.cwd, call.args.output)
    save_output(path, "".join(json.dumps(event) + "\n" for event in result["events"]))
    total = len(result["events"])
    return answer(call, {"output": path, "count": total}, lambda _: [f"Wrote {count(total, 'event')} to {path}"])
