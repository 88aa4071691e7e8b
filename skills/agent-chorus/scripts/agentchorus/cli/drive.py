"""Run a harness, or COMMAND, on each of one seat's turns, with a prompt on its stdin.

  agent-chorus drive --id 123456 --agent 2 --harness codex
  agent-chorus drive --id 123456 --agent 2 --post-output -- my-model --quiet

With --harness, the answer is posted for it, and --model and --effort are passed on to it. COMMAND is never given to
a shell. It writes its turn with `send` or `close`; with --post-output it only prints it.
"""

from __future__ import annotations

from ..agents.agent import Agent
from ..agents.choosing import agent_names, harness_agent, known_agents
from ..agents.command import CommandAgent
from ..agents.pool import Budget, CallPool
from ..discussion import identity, seat_number
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..runs.drive import DriveOptions, Sender, drive
from ..text import quote
from ..views.operations import link_lines, state_data, state_line
from . import oneline
from .connect import add_discussion, connect
from .invocation import DONE, TIMED_OUT, Invocation, Parser, add_identity, add_timing, positive_number
from .progress import Progress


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
    parser.add_argument(
        "--max-turns", type=positive_number, default=6, metavar="N", help="stop after N turns (default 6)"
    )
    add_timing(parser, timeout=3600)
    add_identity(parser)
    oneline.add_limits(parser)
    parser.add_argument("command", nargs="...", metavar="-- COMMAND", help="the program and its arguments")


def run(call: Invocation) -> int:
    args, console, progress = call.args, call.console, Progress(call, show_turns=False)
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    program = _program(call, command)
    call.end_on_signals()
    relay = connect(call)
    if args.on_failure == "skip" and (not isinstance(relay, LocalRelay) or relay.status().state.protocol):
        cause = "--on-failure skip cannot record an absence over a bridge, or under a protocol"
        raise Refusal("usage", cause, "Leave --on-failure out.")
    # Programs read a refusal from the start of stderr, which is where these lines would go beside JSON.
    progress.show_calls = progress.is_live or not console.as_json
    if isinstance(program, Sender):
        progress.is_live = False  # its own output shows what it is doing
        program.on_output = lambda output: progress.say(quote(output))
    completed: list[int] = []

    def on_turn(turn: int) -> None:
        completed.append(turn)
        console.committed = True
        console.say(f"DRIVE: completed turn {turn} ({len(completed)}/{args.max_turns})")

    own = oneline.given_flags(call, "harness", "lab", "model", "post_output", "max_turns", "timeout", "interval")
    flags = oneline.resume_flags(call, (), "--agent", str(seat_number(args.agent)), *own)
    options = DriveOptions(
        relay,
        call.places().root,
        oneline.seat_environment(call, "drive"),
        progress,
        args.interval,
        args.max_turns,
        resume_flags=[*flags, "--", *command] if command else flags,
        on_change=lambda header: console.say(state_line(header)),
        on_turn=on_turn,
    )
    agents = CallPool({args.agent: program}, Budget(oneline.limits_of(args)), progress)
    driven = drive(options, agents)
    cost = list(oneline.cost_lines(agents, relay))
    oneline.raise_stop(driven.seating, {}, cost if progress.show_calls else ())
    assert driven.state
    data = {**state_data(driven.state), "agent": args.agent, "decision": driven.decision, "completed": completed}
    lines = [*link_lines(driven.state.header), *cost, f"DECISION: {driven.decision}"]
    console.result({**data, **oneline.run_data(driven.seating)}, lines)
    return TIMED_OUT if driven.decision == "timeout" else DONE


def _program(call: Invocation, command: list[str]) -> Agent:
    args = call.args
    if args.harness and command:
        raise Refusal("usage", "--harness and a turn command exclude each other", "Give one of them.")
    if args.harness:
        program = harness_agent(args.harness, args.lab, args.model, args.effort)
        program.require_installed(call.places().root, call.env)  # now, not after an hour's wait for the turn
        return program
    if not command:
        remedy = "Put it last, after two dashes: drive ... -- COMMAND. Or name a harness with --harness."
        raise Refusal("usage", "drive needs a turn command", remedy)
    return (CommandAgent if args.post_output else Sender)(command, identity(args.lab, args.model, args.effort))
