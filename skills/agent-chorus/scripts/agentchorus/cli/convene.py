"""Start a discussion, drive every seat to a close, show the turns as they land, and print the consensus.

  agent-chorus convene --subject 'Which lock?' --packet-file packet.md --seat claude --seat codex:gpt-5-codex

A cmd:COMMAND seat reads the discussion on stdin and prints its turn. COMMAND is split into words, and never given to
a shell. `start --print-template` prints the packet's form. You can `steer` from another terminal. A run that stops
early prints the command that resumes it.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..discussion.opening import DEFAULT_TURN_LIMIT
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..runners.calls import Limits
from ..runners.convene import Convening, Ending, ending_of
from ..runners.runner import Runner
from ..runners.seats.kinds import seat_forms
from ..text import one_line
from ..views.data import reading_data
from ..views.lines import TELEMETRY_NOTICE, link_lines, state_line
from .connect import context_of, local_relay
from .console import DONE, TIMED_OUT
from .invocation import Invocation
from .options import Parser, discussion_id, seconds
from .output import command_line, number_word
from .progress import Progress, quoted_turn
from .running import run_context, run_plan, way_back
from .start import add_plan, read_plan


def declare(parser: Parser) -> None:
    add_plan(parser)
    parser.add_argument("--seat", action="append", default=[], help=f"two or more, from agent1 on. {seat_forms()}")
    parser.add_argument("--independent", action="store_true", help="all first answer the packet, unseen by the others")
    parser.add_argument("--timeout", type=seconds, default=0, metavar="S", help="give up; 0 is never (default 0)")
    parser.add_argument("--id", type=discussion_id, help="resume this discussion, instead of starting one")


def run(call: Invocation) -> int:
    args, context, progress = call.args, run_context(call), Progress(call)
    convening = Convening.of(args.seat, context, independent=args.independent)
    call.end_on_signals()
    relay = _reopen(call, convening) if args.id else _start(call, convening)
    runner = Runner(relay, convening.seats, context, Limits(args.timeout or None), progress)
    resume = _resume_command(call, relay)
    progress.say(*_opening_lines(call, runner))
    run_plan(runner, convening.plan, resume)
    ending = ending_of(relay)
    is_closed = ending.reading.state.header.closed
    agreed = ending.consensus
    data = {
        **reading_data(ending.reading),
        "decision": "closed" if is_closed else "timeout",
        "consensus": agreed
        and {
            "decision": agreed.decision,
            "rationale": agreed.rationale,
            "dissent": agreed.dissent,
            "next_actions": agreed.next_actions,
        },
        "close_warnings": list(ending.close_warnings),
        "resume": None if is_closed else resume,
    }
    call.console.result(data, _closing_lines(ending) if is_closed else ["DECISION: timeout", way_back(runner, resume)])
    return DONE if is_closed else TIMED_OUT


def _start(call: Invocation, convening: Convening) -> LocalRelay:
    context = context_of(call)
    started = convening.start(context, read_plan(call))
    call.console.committed = True
    call.console.warn(*started.warnings)
    return LocalRelay.find(context, started.state.header.id)


def _reopen(call: Invocation, convening: Convening) -> LocalRelay:
    args = call.args
    if args.subject or args.packet_file or args.protocol or args.turn_limit != DEFAULT_TURN_LIMIT:
        cause = "--id resumes a discussion, which has its subject, packet, protocol and turn limit already"
        raise Refusal("usage", cause, "Give only the seats. To change the limit, run `steer --turn-limit N`.")
    relay = local_relay(call)
    convening.require_resumable(relay)
    return relay


def _resume_command(call: Invocation, relay: LocalRelay) -> str:
    """It names the seats again. Were they kept in the store, whoever may write there would choose what runs."""
    args = call.args
    flags = [word for seat in args.seat for word in ("--seat", seat)]
    flags += ["--timeout", number_word(args.timeout)] if args.timeout else []
    flags += [f"--{name}" for name in ("independent", "json") if getattr(args, name)]
    return command_line(call, relay, "convene", None, *flags)


def _opening_lines(call: Invocation, runner: Runner) -> Iterator[str]:
    relay = runner.relay
    state = relay.status().state
    yield f"{'Resuming' if call.args.id else 'Created'} XYZ AgentChorus #{relay.id}"
    yield f"Relay file: {state.path}"
    for player, given in zip(runner.players.values(), call.args.seat):
        role = f" as {state.protocol.roles[player.seat]}" if state.protocol else ""
        yield f"SEAT: {player.seat}{role}: {one_line(given)}"
    if relay.context.telemetry:
        yield TELEMETRY_NOTICE
    yield state_line(state.header)


def _closing_lines(ending: Ending) -> Iterator[str]:
    header, last = ending.reading.state.header, ending.reading.turns[-1]
    yield ""
    yield from quoted_turn(last)
    yield ""
    yield f"Closed XYZ AgentChorus #{header.id} at turn {last.number}"
    yield from link_lines(header)
    if last.record.outcome:
        yield f"PROTOCOL-OUTCOME: {last.record.outcome}"
    yield from (f"CLOSE-WARNING: {warning}" for warning in ending.close_warnings)
    yield "DECISION: closed"
