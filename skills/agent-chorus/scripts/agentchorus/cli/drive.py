"""Run a harness, or COMMAND, on each of one seat's turns, with a prompt on its stdin.

  agent-chorus drive --id 123456 --agent 2 --harness codex
  agent-chorus drive --id 123456 --agent 2 --post-output -- my-model --quiet

With --harness, the answer is posted for it, and --model and --effort are passed on to it. COMMAND is never given to
a shell. It writes its turn with `send` or `close`; with --post-output it only prints it.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..discussion.seats import identity
from ..errors import Refusal
from ..harnesses.presets import PRESETS
from ..runners.drive import DriveOptions, Reporter, drive
from ..runners.players import Player, Program, RunContext
from ..text import quote
from ..views.data import state_data
from ..views.lines import link_lines, state_line
from .connect import URL_VARIABLE, add_discussion, connect
from .console import DONE, TIMED_OUT
from .invocation import Invocation
from .options import Parser, add_identity, positive_number
from .output import shell_word
from .watch import add_timing


def declare(parser: Parser) -> None:
    add_discussion(parser)
    parser.add_argument("--harness", choices=PRESETS, help="run this harness headless, instead of a command")
    parser.add_argument("--post-output", action="store_true", help="put the discussion in the prompt, and post stdout")
    parser.add_argument("--max-turns", type=positive_number, default=6, metavar="N", help="stop after N (default 6)")
    add_timing(parser, timeout=3600)
    add_identity(parser)
    parser.add_argument("command", nargs="...", metavar="-- COMMAND", help="the program and its arguments")


def run(call: Invocation) -> int:
    args, console = call.args, call.console
    program = _program(call)
    call.end_on_signals()
    orders = DriveOptions(args.post_output or bool(args.harness), args.timeout or None, args.interval, args.max_turns)
    reporter = Reporter(
        on_change=lambda header: console.say(state_line(header)),
        on_output=lambda output: show_progress(call, quote(output)),
        on_turn=lambda turn, done: console.say(f"DRIVE: completed turn {turn} ({done}/{args.max_turns})"),
    )
    ending = drive(Player(connect(call), args.agent, program, stage_of(call)), orders, reporter)
    console.committed = bool(ending.turns)
    state = ending.verdict.state
    data = {**state_data(state), "agent": args.agent, "decision": ending.decision, "completed": list(ending.turns)}
    console.result(data, [*link_lines(state.header), f"DECISION: {ending.decision}"])
    return TIMED_OUT if ending.decision == "timeout" else DONE


def stage_of(call: Invocation) -> RunContext:
    def show_command(seat: str, command: Sequence[str]) -> None:
        show_progress(call, f"RUNNING: {seat}: {' '.join(map(shell_word, command))}")

    env = {name: value for name, value in call.env.items() if name != URL_VARIABLE}  # a remote relay gives its own
    return RunContext(call.places().root, env, show_command, call.console.warn)


def show_progress(call: Invocation, text: str) -> None:
    """On stderr when stdout is kept for JSON."""
    (call.console.note if call.console.as_json else call.console.say)(text)


def _program(call: Invocation) -> Program:
    args = call.args
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if args.harness and command:
        raise Refusal("usage", "--harness and a turn command exclude each other", "Give one of them.")
    if args.harness:
        program = Program.of_preset(PRESETS[args.harness], args.lab, args.model, args.effort)
        program.require_installed(call.places().root, call.env)  # now, not after an hour's wait for the turn
        return program
    if not command:
        remedy = "Put it last, after two dashes: drive ... -- COMMAND. Or name a harness with --harness."
        raise Refusal("usage", "drive needs a turn command", remedy)
    return Program(command, identity=identity(args.lab, args.model, args.effort))
