"""Run COMMAND on each of one seat's turns, with a prompt on its stdin.

  agent-chorus drive --id 123456 --agent 2 --post-output -- my-model --quiet

COMMAND is never given to a shell. It writes its turn with `send` or `close`; with --post-output it only prints it.
"""

from __future__ import annotations

from ..discussion.seats import identity
from ..errors import Refusal
from ..runners.drive import Orders, Reporter, drive
from ..text import quote
from ..views.data import state_data
from ..views.lines import link_lines, state_line
from .call import Call
from .connect import add_discussion, connect
from .console import DONE, TIMED_OUT
from .options import Parser, add_identity, positive_number
from .watch import add_timing


def declare(parser: Parser) -> None:
    add_discussion(parser)
    parser.add_argument("--post-output", action="store_true", help="put the discussion in the prompt, and post stdout")
    parser.add_argument("--max-turns", type=positive_number, default=6, metavar="N", help="stop after N (default 6)")
    add_timing(parser, timeout=3600)
    add_identity(parser)
    parser.add_argument("command", nargs="...", metavar="-- COMMAND", help="the program and its arguments")


def run(call: Call) -> int:
    args, console = call.args, call.console
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise Refusal("usage", "drive needs a turn command", "Put it last, after two dashes: drive ... -- COMMAND")
    call.end_on_signals()
    orders = Orders(
        args.agent,
        command,
        call.places().root,
        call.env,
        args.post_output,
        identity(args.lab, args.model, args.effort),
        args.timeout or None,
        args.interval,
        args.max_turns,
    )
    reporter = Reporter(
        on_change=lambda header: console.say(state_line(header)),
        on_output=lambda output: (console.note if console.as_json else console.say)(quote(output)),
        on_turn=lambda turn, done: console.say(f"DRIVE: completed turn {turn} ({done}/{args.max_turns})"),
    )
    ending = drive(connect(call), orders, reporter)
    console.committed = bool(ending.turns)
    state = ending.verdict.state
    data = {**state_data(state), "agent": args.agent, "decision": ending.decision, "completed": list(ending.turns)}
    console.result(data, [*link_lines(state.header), f"DECISION: {ending.decision}"])
    return TIMED_OUT if ending.decision == "timeout" else DONE
