"""Run a harness, or COMMAND, on each of one seat's turns, with a prompt on its stdin.

  agent-chorus drive --id 123456 --agent 2 --harness codex
  agent-chorus drive --id 123456 --agent 2 --post-output -- my-model --quiet

With --harness, the answer is posted for it, and --model and --effort are passed on to it. COMMAND is never given to
a shell. It writes its turn with `send` or `close`; with --post-output it only prints it.
"""

from __future__ import annotations

from ..discussion.seats import identity
from ..errors import Refusal
from ..runners.calls import Caller, Limits
from ..runners.drive import DriveOptions, drive
from ..runners.players import Player
from ..runners.seats.command import CommandSeat
from ..runners.seats.kinds import agent_names, harness_seat, known_agents
from ..runners.seats.seat import Seat
from ..text import quote
from ..views.data import state_data
from ..views.lines import link_lines, state_line
from .connect import add_discussion, connect
from .console import DONE, TIMED_OUT
from .invocation import Invocation
from .options import Parser, add_identity, positive_number
from .progress import Progress
from .running import run_context
from .watch import add_timing


class _Agents(list[str]):
    """The choices of --harness. What follows a colon is checked when the seat is made."""

    def __contains__(self, word: object) -> bool:
        return str(word).partition(":")[0] in (*self, "acp")


def declare(parser: Parser) -> None:
    add_discussion(parser)
    parser.add_argument(
        "--harness",
        choices=_Agents(known_agents()),
        metavar="NAME",
        help=f"run this agent, instead of a command: {agent_names()}, or acp:COMMAND",
    )
    parser.add_argument("--post-output", action="store_true", help="put the discussion in the prompt, and post stdout")
    parser.add_argument("--max-turns", type=positive_number, default=6, metavar="N", help="stop after N (default 6)")
    add_timing(parser, timeout=3600)
    add_identity(parser)
    parser.add_argument("command", nargs="...", metavar="-- COMMAND", help="the program and its arguments")


def run(call: Invocation) -> int:
    args, console, progress = call.args, call.console, Progress(call)
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    program = _program(call, command)
    call.end_on_signals()
    options = DriveOptions(
        () if args.post_output else command,
        args.interval,
        args.max_turns,
        on_change=lambda header: console.say(state_line(header)),
        on_output=lambda output: progress.say(quote(output)),
        on_turn=lambda turn, done: console.say(f"DRIVE: completed turn {turn} ({done}/{args.max_turns})"),
    )
    player = Player(connect(call), args.agent, program, run_context(call))
    ending = drive(Caller(Limits(args.timeout or None), progress), player, options)
    console.committed = bool(ending.turns)
    state = ending.verdict.state
    data = {**state_data(state), "agent": args.agent, "decision": ending.decision, "completed": list(ending.turns)}
    console.result(data, [*link_lines(state.header), f"DECISION: {ending.decision}"])
    return TIMED_OUT if ending.decision == "timeout" else DONE


def _program(call: Invocation, command: list[str]) -> Seat:
    args = call.args
    if args.harness and command:
        raise Refusal("usage", "--harness and a turn command exclude each other", "Give one of them.")
    if args.harness:
        program = harness_seat(args.harness, args.lab, args.model, args.effort)
        program.require_installed(call.places().root, call.env)  # now, not after an hour's wait for the turn
        return program
    if not command:
        remedy = "Put it last, after two dashes: drive ... -- COMMAND. Or name a harness with --harness."
        raise Refusal("usage", "drive needs a turn command", remedy)
    return CommandSeat(command, identity(args.lab, args.model, args.effort))
