"""Have the agents decide a question: each answers it unseen by the others, they debate briefly, and all sign.

  agent-chorus decide 'Cursor or offset paging?'
  agent-chorus decide 'Is this plan sound?' --file plan.md --seat claude --seat codex --rounds 1

It prints the decision record, with each seat's signature or dissent and its first answer. The seats work in throwaway
copies of this project. Exit 0 once two seats or more have signed a decision, and otherwise 2.
"""

from __future__ import annotations

from ..agents.choosing import seat_forms
from ..discussion.forms import PACKET, find_sections
from ..discussion.opening import StartRequest
from ..errors import Refusal
from ..relay.report import account_of
from ..runs.decide import DecideOptions, decide, most_calls
from ..runs.run import Brief, material_of, packet_for
from ..text import clean
from ..views.documents import decision_markdown
from . import oneline
from .connect import context_of, local_relay
from .convene import ending_data
from .invocation import DONE, Invocation, Parser, whole_number
from .progress import Progress


def declare(parser: Parser) -> None:
    parser.add_argument("question", nargs="?", metavar="QUESTION", help="what to decide, in quotes")
    parser.add_argument("--packet-file", metavar="PATH", help="a packet in the form of `start`, in place of a question")
    rounds = "the most turns of debate for each seat, before a proposal is required (default 2)"
    parser.add_argument("--rounds", type=whole_number, default=2, metavar="N", help=rounds)
    oneline.add_options(parser)


def run(call: Invocation) -> int:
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
    packet = _packet(call, brief, given).replace(turn_limit=0)  # the rounds bound it
    if args.dry_run:
        return oneline.dry_run(call, agents, words, packet, most_calls(len(words), args.rounds))

    options = oneline.run_options(call, agents, words, brief, packet, "--rounds", str(args.rounds))
    run = decide(DecideOptions(options, args.rounds, progress), agents)
    withheld, lines = {"withheld": list(run.withheld)}, oneline.closing_lines(run)
    oneline.raise_stop(run, withheld, lines)
    account, data = account_of(run.relay.context, run.relay.location), {**ending_data(run), **withheld}
    if account.signatures is None or account.signatures.summary == "alone":
        progress.say(*lines)
        cause = f"#{run.id} was closed without a decision that two seats signed"
        refusal = Refusal("closed", cause, "`read` shows how far the seats had come.", **data)
        run.save_result("undecided", refusal.as_json())
        raise refusal
    oneline.report(call, run, "decided", data, [decision_markdown(account), *lines])
    return DONE


def _packet(call: Invocation, brief: Brief, given: str | None) -> StartRequest:
    """`given` is the text of --packet-file."""
    context = context_of(call)
    if call.args.id:
        reading = local_relay(call).read()
        return StartRequest(reading.state.header.subject, reading.turns[0].body)
    if given is None:
        return packet_for(context, brief)
    packet = clean(given, "the packet")
    PACKET.check(packet)
    goal = find_sections(packet, PACKET.titles()).content["Goal"]
    if material := material_of(context, brief):
        packet = clean(f"{packet}\n\n## Material\n\n{material}", "the packet with its material")
    return packet_for(context, brief, subject=goal).replace(packet=packet)
