"""Start a discussion, drive every seat to a close, show the turns as they land, and print the consensus.

  agent-chorus convene --subject 'Which lock?' --packet-file packet.md --seat claude --seat codex:gpt-5-codex

A seat is claude, codex or gemini, with :MODEL if you like, or cmd:COMMAND, which reads the discussion on stdin and
prints its turn. COMMAND is split into words, and never given to a shell. `start --print-template` prints the
packet's form. You can `steer` from another terminal. A run that stops early prints the command that resumes it.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from ..discussion.captions import turn_heading
from ..discussion.header import Header
from ..discussion.independent import is_due, require_possible
from ..discussion.invitations import invitation
from ..discussion.opening import DEFAULT_TURN_LIMIT
from ..discussion.seats import NOBODY, seat_name
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..harnesses.presets import PRESETS
from ..relay.local import LocalRelay
from ..relay.starting import start
from ..runners.convene import Ending, Reporter, convene
from ..runners.players import Player, Program
from ..text import one_line, quote
from ..views.data import reading_data
from ..views.lines import TELEMETRY_NOTICE, link_lines, state_line
from .connect import context_of, local_relay
from .console import DONE, INTERRUPTED, TIMED_OUT
from .drive import show_progress, stage_of
from .invocation import Invocation
from .options import Parser, discussion_id, seconds
from .output import command_line, number_word
from .start import add_plan, read_plan

_SEAT_FORMS = f"A seat is {', '.join(PRESETS)}, one of those with :MODEL, or cmd:COMMAND."


def declare(parser: Parser) -> None:
    add_plan(parser)
    parser.add_argument("--seat", action="append", default=[], help="agent1, agent2 and so on, in order; at least two")
    parser.add_argument("--independent", action="store_true", help="all first answer the packet, unseen by the others")
    parser.add_argument("--timeout", type=seconds, default=0, metavar="S", help="give up; 0 is never (default 0)")
    parser.add_argument("--id", type=discussion_id, help="resume this discussion, instead of starting one")


def run(call: Invocation) -> int:
    args, console, stage = call.args, call.console, stage_of(call).replace(convened=True)
    programs = _programs(args.seat)
    for program in programs:
        program.require_installed(stage.cwd, stage.env)
    call.end_on_signals()
    relay = _reopen(call) if args.id else _start(call)
    players = [Player(relay, seat_name(number), program, stage) for number, program in enumerate(programs, 1)]
    resume = _resume_command(call, relay)
    way_back = f"The discussion, #{relay.id}, is still open. To carry on:\nRESUME: {resume}"
    try:
        show_progress(call, "\n".join(_opening_lines(call, relay, players)))
        ending = convene(relay, players, _reporter(call), independent=args.independent, timeout=args.timeout or None)
    except Refusal as refusal:
        remedy = f"{refusal.remedy}\n{way_back}"
        raise Refusal(refusal.kind, refusal.cause, remedy, id=relay.id, resume=resume) from None
    except OSError as error:
        remedy = f"Check the disk and the temporary folder.\n{way_back}"
        raise Refusal("io", f"a seat could not be run: {error}", remedy, id=relay.id, resume=resume) from None
    except KeyboardInterrupt:
        console.note(f"agent-chorus: interrupted. {way_back}")
        console.result({"error": "interrupted", "message": "interrupted.", "id": relay.id, "resume": resume}, ())
        return INTERRUPTED
    is_closed = ending.reading.state.header.closed
    data = {
        **reading_data(ending.reading),
        "decision": "closed" if is_closed else "timeout",
        "consensus": ending.consensus and dict(vars(ending.consensus)),
        "close_warnings": list(ending.close_warnings),
        "resume": None if is_closed else resume,
    }
    console.result(data, _closing_lines(ending) if is_closed else ["DECISION: timeout", way_back])
    return DONE if is_closed else TIMED_OUT


def _programs(seats: Sequence[str]) -> list[Program]:
    if len(seats) < 2:
        raise Refusal("usage", "convene needs at least two seats", f"Give --seat for each. {_SEAT_FORMS}")
    return [_program(seat) for seat in seats]


def _program(seat: str) -> Program:
    name, colon, rest = seat.partition(":")
    if name in PRESETS and (rest or not colon):
        return Program.of_preset(PRESETS[name], None, rest, None)
    try:
        command = shlex.split(rest) if name == "cmd" else []
    except ValueError as error:
        cause = f"--seat {seat[:200]!r} cannot be split into words: {str(error).lower()}"
        raise Refusal("usage", cause, "Quote the command as you would for a shell.") from None
    if not command:
        raise Refusal("usage", f"--seat {seat[:200]!r} is not a seat", _SEAT_FORMS)
    return Program(command)


def _start(call: Invocation) -> LocalRelay:
    args, context = call.args, context_of(call)
    if args.independent:
        require_possible(len(args.seat), args.turn_limit, args.protocol is not None)
    # With no identity yet: the packet's stamp must not credit the model in seat 1.
    started = start(context, read_plan(call).replace(agents=len(args.seat)))
    call.console.committed = True
    call.console.warn(*started.warnings)
    return LocalRelay.find(context, started.state.header.id)


def _reopen(call: Invocation) -> LocalRelay:
    args = call.args
    if args.subject or args.packet_file or args.protocol or args.turn_limit != DEFAULT_TURN_LIMIT:
        cause = "--id resumes a discussion, which has its subject, packet, protocol and turn limit already"
        raise Refusal("usage", cause, "Give only the seats. To change the limit, run `steer --turn-limit N`.")
    relay = local_relay(call)
    reading = relay.read()
    header = reading.state.header
    header.require_seat(seat_name(len(args.seat)))
    if args.independent and is_due(header, reading.turns):
        require_possible(len(args.seat), header.turn_limit, bool(header.protocol))
    return relay


def _resume_command(call: Invocation, relay: LocalRelay) -> str:
    """It names the seats again. Were they kept in the store, whoever may write there would choose what runs."""
    args = call.args
    flags = [word for seat in args.seat for word in ("--seat", seat)]
    flags += ["--timeout", number_word(args.timeout)] if args.timeout else []
    flags += [f"--{name}" for name in ("independent", "json") if getattr(args, name)]
    return command_line(call, relay, "convene", None, *flags)


def _reporter(call: Invocation) -> Reporter:
    def show_turn(turn: Turn) -> None:
        if turn.record.next != NOBODY:  # the last is printed with the ending
            show_progress(call, "\n".join(["", *_turn_lines(turn), ""]))

    def show_answered(seat: str) -> None:
        show_progress(call, f"ANSWERED: {seat}, held until all are in")

    def show_absence(header: Header) -> None:
        waiting = f"WAITING: {header.next} holds the turn and has no --seat. Give an agent this, or `steer` past it:"
        show_progress(call, f"{waiting}\n{invitation(header, header.next)}")

    return Reporter(show_turn, show_answered, show_absence)


def _opening_lines(call: Invocation, relay: LocalRelay, players: Sequence[Player]) -> Iterator[str]:
    state = relay.status().state
    yield f"{'Resuming' if call.args.id else 'Created'} XYZ AgentChorus #{relay.id}"
    yield f"Relay file: {state.path}"
    for player, given in zip(players, call.args.seat):
        role = f" as {state.protocol.roles[player.seat]}" if state.protocol else ""
        yield f"SEAT: {player.seat}{role}: {one_line(given)}"
    if relay.context.telemetry:
        yield TELEMETRY_NOTICE
    yield state_line(state.header)


def _closing_lines(ending: Ending) -> Iterator[str]:
    header, last = ending.reading.state.header, ending.reading.turns[-1]
    yield ""
    yield from _turn_lines(last)
    yield ""
    yield f"Closed XYZ AgentChorus #{header.id} at turn {last.number}"
    yield from link_lines(header)
    if last.record.outcome:
        yield f"PROTOCOL-OUTCOME: {last.record.outcome}"
    yield from (f"CLOSE-WARNING: {warning}" for warning in ending.close_warnings)
    yield "DECISION: closed"


def _turn_lines(turn: Turn) -> list[str]:
    return [turn_heading(turn), quote(turn.body)] if turn.body else [turn_heading(turn)]
