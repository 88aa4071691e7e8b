"""Start a discussion, drive every seat to a close, show the turns as they land, and print the consensus.

  agent-chorus convene --subject 'Which lock?' --packet-file packet.md --seat claude --seat codex:gpt-5-codex

A cmd:COMMAND seat reads the discussion on stdin and prints its turn. COMMAND is split into words, and never given to
a shell. `start --print-template` prints the packet's form. You can `steer` from another terminal. A run that stops
early prints the command that resumes it.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..agents.choosing import seat_forms
from ..discussion import CALLER, seat_name
from ..discussion.forms import decision_of
from ..discussion.opening import DEFAULT_TURN_LIMIT
from ..discussion.signatures import close_warnings
from ..discussion.steering import is_due, require_possible
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.starting import start
from ..runs.decide import ConveneOptions, convene
from ..runs.run import Run
from ..store import transcripts
from ..text import one_line
from ..views.operations import TELEMETRY_NOTICE, link_lines, quoted_turn, reading_data, signed_lines, state_line
from . import oneline
from .connect import context_of, local_relay
from .invocation import DONE, TIMED_OUT, Invocation, Parser, discussion_id, seconds
from .progress import Progress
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
    oneline.add_limits(parser)


def run(call: Invocation) -> int:
    args, progress = call.args, Progress(call)
    args.seat = args.seat or oneline.earlier_seats(call)
    if len(args.seat) < 2:
        raise Refusal("usage", "convene needs at least two seats", f"Give --seat for each. {seat_forms()}")
    agents = oneline.open_pool(call, "convene", args.seat, progress=progress, in_copies=False)
    relay = _reopen(call) if args.id else _start(call)
    call.console.committed = True
    progress.say(*_opening_lines(call, relay))
    flags = oneline.resume_flags(call, args.seat, *oneline.given_flags(call, "timeout", "independent", "signed"))
    env = oneline.seat_environment(call, "convene")

    run = convene(ConveneOptions(relay, env, progress, args.independent, args.signed, flags), agents)
    cost = list(oneline.cost_lines(agents, relay))
    oneline.raise_stop(run, {}, cost)
    if call.console.as_json:
        progress.say(*cost)
    if run.read().state.header.closed:
        oneline.report(call, run, "closed", ending_data(run), [*_closing_lines(run), *cost, "DECISION: closed"])
        return DONE
    way_back = f"The discussion, #{run.id}, is still open. To carry on:\nRESUME: {run.resume_command}"
    call.console.result(ending_data(run), [*cost, "DECISION: timeout", way_back])
    return TIMED_OUT


def ending_data(run: Run) -> dict[str, object]:
    transcript = transcripts.load(run.relay.location)
    is_closed, agreed = transcript.header.closed, decision_of(transcript)
    return {
        **reading_data(run.relay.read()),
        "decision": "closed" if is_closed else "timeout",
        "consensus": agreed and agreed.as_json(),
        "close_warnings": list(close_warnings(transcript)),
        "resume": None if is_closed else run.resume_command,
        **oneline.run_data(run),
    }


def _start(call: Invocation) -> LocalRelay:
    context, seats = context_of(call), len(call.args.seat)
    _require_skippable(call, call.args.protocol)
    request = read_plan(call)
    if call.args.independent:
        require_possible(seats, request.turn_limit, request.protocol is not None)
    # With no identity yet: the packet's stamp must not credit the model in seat 1.
    started = start(context, request.replace(agents=seats, by_operator=True))
    call.console.warn(*started.warnings)
    return LocalRelay.find(context, started.state.header.id)


def _reopen(call: Invocation) -> LocalRelay:
    args = call.args
    if {args.subject, args.packet_file, args.protocol} != {None} or not isinstance(args.turn_limit, _Unset):
        cause = "--id resumes a discussion, which has its subject, packet, protocol and turn limit already"
        raise Refusal("usage", cause, "Give only the seats. To change the limit, run `steer --turn-limit N`.")
    relay = local_relay(call)
    reading = relay.read()
    header = reading.state.header
    if CALLER in header.inactive.values():  # its seats count from agent2, and must not work in the checkout
        cause = f"#{relay.id} was started by `ask`, `decide`, `review` or `build`, not by `convene`"
        raise Refusal("usage", cause, "Resume it with the RESUME: command that it printed.")
    header.require_seat(seat_name(len(args.seat)))
    if args.independent and is_due(header, reading.turns):
        require_possible(len(args.seat), header.turn_limit, bool(header.protocol))
    _require_skippable(call, header.protocol)
    return relay


def _require_skippable(call: Invocation, protocol: str | None) -> None:
    if protocol and call.args.on_failure == "skip":
        cause = "--on-failure skip cannot go with a protocol, which needs every one of its roles"
        raise Refusal("usage", cause, "Leave --on-failure out.")


def _opening_lines(call: Invocation, relay: LocalRelay) -> Iterator[str]:
    state = relay.status().state
    yield f"{'Resuming' if call.args.id else 'Created'} XYZ AgentChorus #{relay.id}"
    yield f"Relay file: {state.path}"
    for seat, word in zip(state.header.agents, call.args.seat):
        role = f" as {state.protocol.roles[seat]}" if state.protocol else ""
        yield f"SEAT: {seat}{role}: {one_line(word)}"
    if relay.context.telemetry:
        yield TELEMETRY_NOTICE
    yield state_line(state.header)


def _closing_lines(run: Run) -> Iterator[str]:
    reading = run.read()
    header, last = reading.state.header, reading.turns[-1]
    yield from ("", *quoted_turn(last, header.name(last.author)), "")
    yield f"Closed XYZ AgentChorus #{header.id} at turn {last.number}"
    yield from link_lines(header)
    if last.record.outcome:
        yield f"PROTOCOL-OUTCOME: {last.record.outcome}"
    yield from signed_lines(reading.state)
    yield from (f"CLOSE-WARNING: {warning}" for warning in close_warnings(transcripts.load(run.relay.location)))
