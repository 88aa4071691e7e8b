"""The commands that have programs hold a discussion: `ask`, `decide`, `convene` and `drive`."""

from __future__ import annotations

from collections.abc import Iterator

from ..agents.agent import Agent
from ..agents.choosing import agent_names, harness_agent, known_agents, seat_forms
from ..agents.command import CommandAgent
from ..agents.pool import Budget, CallPool
from ..discussion import CALLER, identity, seat_name, seat_number
from ..discussion.forms import PACKET, decision_of, find_sections
from ..discussion.opening import DEFAULT_TURN_LIMIT, StartRequest
from ..discussion.signatures import close_warnings
from ..discussion.steering import is_due, require_possible
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.starting import start
from ..runs.commands import (
    Sender,
    ask,
    convene,
    decide,
    drive,
    most_calls,
)
from ..runs.run import Brief, Run, RunOptions, material_of, start_request
from ..runs.seating import Seating
from ..store import transcripts
from ..text import clean, one_line, quote
from ..views.operations import (
    TELEMETRY_NOTICE,
    link_lines,
    quoted_turn,
    reading_data,
    signed_lines,
    state_data,
    state_line,
)
from ..views.screen import COLOURS, Screen, colour_of
from . import oneline
from .connect import add_discussion, connect, context_of, local_relay
from .invocation import (
    DONE,
    REFUSED,
    TIMED_OUT,
    Invocation,
    Parser,
    add_identity,
    add_timing,
    discussion_id,
    positive_number,
    seconds,
    whole_number,
)
from .progress import Progress
from .start import add_plan, read_plan


def declare_ask(parser: Parser) -> None:
    """Put one question to each agent. They answer at once, unseen by each other, in throwaway copies of this project.

      agent-chorus ask 'Is flock safe on NFS?'
      git log -5 -p | agent-chorus ask 'Which of these commits slowed the cache?'
      agent-chorus ask 'And on macOS?' --continue 482913

    Exit 0 if any seat answered, and otherwise 2.
    """
    parser.add_argument("question", nargs="?", metavar="QUESTION", help="what to ask, in quotes")
    oneline.add_options(parser)


def run_ask(call: Invocation) -> int:
    args, screen = call.args, Screen(call.columns())
    if args.question is None and not args.id:
        raise Refusal("usage", "ask needs a question", "For example: agent-chorus ask 'Is flock safe on NFS?'")
    words = oneline.seats_at_head(call)
    agents = oneline.open_pool(call, "ask", words, args.effort or "")
    options = oneline.run_options(call, agents, words, oneline.read_brief(call, "ask", args.question, agents))
    if args.dry_run:
        return oneline.dry_run(call, agents, words, start_request(options).packet, len(words), repeats=False)

    def show(seat: str, text: str) -> None:
        colour = COLOURS[colour_of(seat)]
        call.console.say(screen.styled(agents.label(seat), "1", colour), *screen.quoted(text, colour), "")

    run, texts = ask(options, agents, show)
    answered = [seat for seat in agents.seats if seat in texts]
    listed = [{"seat": seat, "name": agents.seats[seat].name, "text": texts[seat]} for seat in answered]
    data = {"id": run.id, "answers": listed, "withheld": list(run.withheld)}
    lines = oneline.closing_lines(run)
    oneline.raise_stop(run, data, lines)
    oneline.report(call, run, "answered" if texts else "unanswered", {**data, **oneline.run_data(run)}, lines)
    if not texts:
        call.console.note(f"agent-chorus: no seat answered in #{run.id}\nFix the failures, and ask again.")
        return REFUSED
    return DONE


def declare_decide(parser: Parser) -> None:
    """Have the agents decide a question: each answers it unseen by the others, they debate briefly, and all sign.

      agent-chorus decide 'Cursor or offset paging?'
      agent-chorus decide 'Is this plan sound?' --file plan.md --seat claude --seat codex --rounds 1

    It prints the decision record, with each seat's signature or dissent and its first answer. The seats work in
    throwaway copies of this project. Exit 0 once two seats or more have signed a decision, and otherwise 2.
    """
    parser.add_argument("question", nargs="?", metavar="QUESTION", help="what to decide, in quotes")
    parser.add_argument("--packet-file", metavar="PATH", help="a packet in the form of `start`, in place of a question")
    rounds = "the most turns of debate for each seat, before a proposal is required (default 2)"
    parser.add_argument("--rounds", type=whole_number, default=2, metavar="N", help=rounds)
    oneline.add_options(parser)


def run_decide(call: Invocation) -> int:
    args, progress = call.args, Progress(call, to_stderr=True, show_turns=False)
    if (args.question is None) == (args.packet_file is None) and not args.id:
        remedy = "For example: agent-chorus decide 'Cursor or offset paging?'"
        raise Refusal("usage", "decide needs either a question or --packet-file", remedy)
    if args.id and args.packet_file is not None:
        raise Refusal("usage", "--id resumes a run, which has its packet already", "Give only the seats.")
    words = oneline.seats_at_head(call)
    if len(words) < 2:
        cause = f"decide needs at least two seats, and has only {words[0]}"
        raise Refusal("usage", cause, f"Give --seat twice; both may name the same agent. {seat_forms()}")
    agents = oneline.open_pool(call, "decide", words, args.effort or "", progress=progress)
    given = None if args.packet_file is None else call.read(args.packet_file, "--packet-file")
    brief = oneline.read_brief(call, "decide", args.question, agents)
    options = oneline.run_options(call, agents, words, brief, "--rounds", str(args.rounds))
    request = _request(call, options, given)
    if args.dry_run:
        return oneline.dry_run(call, agents, words, request.packet, most_calls(len(words), args.rounds))

    run, decision = decide(options, request, agents, progress, args.rounds)
    withheld, lines = {"withheld": list(run.withheld)}, oneline.closing_lines(run)
    oneline.raise_stop(run, withheld, lines)
    data = {**_ending_data(run), **withheld}
    if decision is None:
        progress.say(*lines)
        cause = f"#{run.id} was closed without a decision that two seats signed"
        refusal = Refusal("closed", cause, "`read` shows how far the seats had come.", **data)
        run.save_result("undecided", refusal.as_json())
        raise refusal
    from ..views.documents import decision_markdown  # it loads a Markdown parser, which `ask` does not need

    oneline.report(call, run, "decided", data, [decision_markdown(decision), *lines])
    return DONE


def _request(call: Invocation, options: RunOptions, given: str | None) -> StartRequest:
    """`given` is the text of --packet-file."""
    if given is None:
        return start_request(options)
    packet = clean(given, "the packet")
    PACKET.check(packet)
    goal = find_sections(packet, PACKET.titles()).content["Goal"]
    if material := material_of(options.context, options.brief):
        packet = clean(f"{packet}\n\n## Material\n\n{material}", "the packet with its material")
    return start_request(options, subject=goal).replace(packet=packet)


class _Unset(int):
    """A default, which can be told from the same number given on the command line."""


def declare_convene(parser: Parser) -> None:
    """Start a discussion, drive every seat to a close, show the turns as they land, and print the consensus.

      agent-chorus convene --subject 'Which lock?' --packet-file packet.md --seat claude --seat codex:gpt-5-codex

    A cmd:COMMAND seat reads the discussion on stdin and prints its turn. COMMAND is split into words, and never given
    to a shell. `start --print-template` prints the packet's form. You can `steer` from another terminal. A run that
    stops early prints the command that resumes it.
    """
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


def run_convene(call: Invocation) -> int:
    args, progress = call.args, Progress(call)
    args.seat = args.seat or oneline.earlier_seats(call)
    if len(args.seat) < 2:
        raise Refusal("usage", "convene needs at least two seats", f"Give --seat for each. {seat_forms()}")
    agents = oneline.open_pool(call, "convene", args.seat, progress=progress, in_copies=False)
    relay = _reopen(call) if args.id else _start(call)
    call.console.committed = True
    progress.say(*_opening_lines(call, relay))
    flags = oneline.resume_flags(call, args.seat, *oneline.given_flags(call, "timeout", "independent", "signed"))

    run = Run(relay, Brief("convene", ""), agents, oneline.seat_environment(call, "convene"))
    convene(run, progress, flags, independent=args.independent, signed=args.signed)
    cost = list(oneline.cost_lines(agents, relay))
    oneline.raise_stop(run, {}, cost)
    if call.console.as_json:
        progress.say(*cost)
    if run.read().state.header.closed:
        oneline.report(call, run, "closed", _ending_data(run), [*_closing_lines(run), *cost, "DECISION: closed"])
        return DONE
    way_back = f"The discussion, #{run.id}, is still open. To carry on:\nRESUME: {run.resume_command}"
    call.console.result(_ending_data(run), [*cost, "DECISION: timeout", way_back])
    return TIMED_OUT


def _ending_data(run: Run) -> dict[str, object]:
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
    return LocalRelay(context, started.location)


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


class _Agents(list[str]):
    """The choices of --harness. What follows a colon is checked when the seat is made."""

    def __contains__(self, word: object) -> bool:
        return str(word).partition(":")[0] in (*self, "acp")


def declare_drive(parser: Parser) -> None:
    """Run a harness, or COMMAND, on each of one seat's turns, with a prompt on its stdin.

      agent-chorus drive --id 123456 --agent 2 --harness codex
      agent-chorus drive --id 123456 --agent 2 --post-output -- my-model --quiet

    With --harness, the answer is posted for it, and --model and --effort are passed on to it. COMMAND is never given to
    a shell. It writes its turn with `send` or `close`; with --post-output it only prints it.
    """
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


def run_drive(call: Invocation) -> int:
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
    agents = CallPool({args.agent: program}, Budget(oneline.limits_of(args)), progress)
    seating = Seating(relay, "drive", agents, oneline.seat_environment(call, "drive"))
    seating.folders = {args.agent: call.places().root}
    with seating.until_stopped(), seating.seated([*flags, "--", *command] if command else flags):
        decision, state = drive(
            seating,
            progress,
            max_turns=args.max_turns,
            interval=args.interval,
            on_change=lambda header: console.say(state_line(header)),
            on_turn=on_turn,
        )
    cost = list(oneline.cost_lines(agents, relay))
    oneline.raise_stop(seating, {}, cost if progress.show_calls else ())
    data = {**state_data(state), "agent": args.agent, "decision": decision, "completed": completed}
    console.result({**data, **oneline.run_data(seating)}, [*link_lines(state.header), *cost, f"DECISION: {decision}"])
    return TIMED_OUT if decision == "timeout" else DONE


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
