"""Start a discussion, drive every seat to a close, show the turns as they land, and print the consensus.

  agent-chorus convene --subject 'Which lock?' --packet-file packet.md --seat claude --seat codex:gpt-5-codex

A cmd:COMMAND seat reads the discussion on stdin and prints its turn. COMMAND is split into words, and never given to
a shell. `start --print-template` prints the packet's form. You can `steer` from another terminal. A run that stops
early prints the command that resumes it.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..agents.kinds import seat_forms
from ..discussion.forms import decision_of
from ..discussion.opening import DEFAULT_TURN_LIMIT
from ..discussion.signatures import close_warnings
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.results import Reading
from ..runs.convene import Convening
from ..runs.runner import Runner
from ..store import transcripts
from ..text import one_line
from ..views.data import consensus_data, reading_data
from ..views.lines import TELEMETRY_NOTICE, link_lines, signed_lines, state_line
from .connect import command_line, context_of, local_relay, number_word
from .invocation import DONE, TIMED_OUT, Invocation
from .options import Parser, discussion_id, seconds
from .progress import Progress, quoted_turn
from .running import add_limits, cost_lines, limit_flags, limits_of, run_context, run_data, run_plan, way_back
from .start import add_plan, read_plan


class _Unset(int):
    """A default, which can be told from the same number given on the command line."""


def declare(parser: Parser) -> None:
    add_plan(parser)
    parser.add_argument("--seat", action="append", default=[], help=f"two or more, from agent1 on. {seat_forms()}")
    parser.add_argument("--independent", action="store_true", help="all first answer the packet, unseen by the others")
    parser.add_argument(
        "--timeout", type=seconds, default=0, metavar="S", help="stop the run after S seconds; 0 is never (default 0)"
    )
    parser.add_argument("--id", type=discussion_id, help="resume this discussion, instead of starting one")
    parser.add_argument("--signed", action="store_true", help="a consensus is a proposal, which the other seats sign")
    parser.set_defaults(turn_limit=_Unset(DEFAULT_TURN_LIMIT))
    add_limits(parser)


def run(call: Invocation) -> int:
    args, context, progress = call.args, run_context(call, "convene"), Progress(call)
    convening = Convening.of(args.seat, context, independent=args.independent, signed=args.signed)
    call.end_on_signals()
    relay = _reopen(call, convening) if args.id else _start(call, convening)
    runner = Runner(relay, convening.seats, context, limits_of(args), progress)
    resume = _resume_command(call, relay)
    progress.say(*_opening_lines(call, runner))
    run_plan(runner, convening.plan, resume)
    reading = relay.read()
    is_closed = reading.state.header.closed
    if call.console.as_json:
        progress.say(*cost_lines(runner.caller))
    timed_out = [*cost_lines(runner.caller), "DECISION: timeout", way_back(relay, resume)]
    call.console.result(ending_data(runner, resume), _closing_lines(runner, reading) if is_closed else timed_out)
    return DONE if is_closed else TIMED_OUT


def ending_data(runner: Runner, resume: str) -> dict[str, object]:
    transcript = transcripts.load(runner.relay.location)
    is_closed, agreed = transcript.header.closed, decision_of(transcript)
    return {
        **reading_data(runner.relay.read()),
        "decision": "closed" if is_closed else "timeout",
        "consensus": agreed and consensus_data(agreed),
        "close_warnings": list(close_warnings(transcript)),
        "resume": None if is_closed else resume,
        **run_data(runner.caller),
    }


def _start(call: Invocation, convening: Convening) -> LocalRelay:
    context = context_of(call)
    _require_skippable(call, call.args.protocol)
    started = convening.start(context, read_plan(call))
    call.console.committed = True
    call.console.warn(*started.warnings)
    return LocalRelay.find(context, started.state.header.id)


def _reopen(call: Invocation, convening: Convening) -> LocalRelay:
    args = call.args
    if {args.subject, args.packet_file, args.protocol} != {None} or not isinstance(args.turn_limit, _Unset):
        cause = "--id resumes a discussion, which has its subject, packet, protocol and turn limit already"
        raise Refusal("usage", cause, "Give only the seats. To change the limit, run `steer --turn-limit N`.")
    relay = local_relay(call)
    convening.require_resumable(relay)
    _require_skippable(call, relay.status().state.header.protocol)
    call.console.committed = True
    return relay


def _require_skippable(call: Invocation, protocol: str | None) -> None:
    if protocol and call.args.on_failure == "skip":
        cause = "--on-failure skip cannot go with a protocol, which needs every one of its roles"
        raise Refusal("usage", cause, "Leave --on-failure out.")


def _resume_command(call: Invocation, relay: LocalRelay) -> str:
    """It names the seats again. Were they kept in the store, whoever may write there would choose what runs."""
    args = call.args
    flags = [word for seat in args.seat for word in ("--seat", seat)]
    flags += ["--timeout", number_word(args.timeout)] if args.timeout else []
    flags += [f"--{name}" for name in ("independent", "signed", "json") if getattr(args, name)]
    return command_line(call, relay, "convene", None, *flags, *limit_flags(args))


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


def _closing_lines(runner: Runner, reading: Reading) -> Iterator[str]:
    header, last = reading.state.header, reading.turns[-1]
    yield from ("", *quoted_turn(last), "")
    yield f"Closed XYZ AgentChorus #{header.id} at turn {last.number}"
    yield from link_lines(header)
    if last.record.outcome:
        yield f"PROTOCOL-OUTCOME: {last.record.outcome}"
    yield from signed_lines(reading.state)
    yield from (f"CLOSE-WARNING: {warning}" for warning in close_warnings(transcripts.load(runner.relay.location)))
    yield from cost_lines(runner.caller)
    yield "DECISION: closed"
