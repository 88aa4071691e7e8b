"""Have the agents decide a question: each answers it unseen by the others, they debate briefly, and all sign.

  agent-chorus decide 'Cursor or offset paging?'
  agent-chorus decide 'Is this plan sound?' --file plan.md --seat claude --seat codex --rounds 1

It prints the decision record, with each seat's signature or dissent and its first answer. The seats work in throwaway
copies of this project. Exit 0 once two seats or more have signed a decision, and otherwise 2.
"""

from __future__ import annotations

from functools import partial

from ..agents.kinds import seat_forms
from ..discussion.forms import PACKET, find_sections
from ..discussion.opening import StartRequest
from ..errors import Refusal
from ..relay.report import account_of
from ..runs.consultation import material_of, request_for
from ..runs.convene import decide, most_calls
from ..text import clean
from ..views.documents import decision_markdown
from .connect import local_relay
from .consulting import Consulting, add_consulting
from .convene import ending_data
from .invocation import DONE, Invocation
from .options import Parser, whole_number
from .running import cost_lines, run_plan


def declare(parser: Parser) -> None:
    parser.add_argument("question", nargs="?", metavar="QUESTION", help="what to decide, in quotes")
    parser.add_argument("--packet-file", metavar="PATH", help="a packet in the form of `start`, in place of a question")
    rounds = "the most turns of debate for each seat, before a proposal is required (default 2)"
    parser.add_argument("--rounds", type=whole_number, default=2, metavar="N", help=rounds)
    add_consulting(parser)


def run(call: Invocation) -> int:
    args = call.args
    if (args.question is None) == (args.packet_file is None) and not args.id:
        remedy = "For example: agent-chorus decide 'Cursor or offset paging?'"
        raise Refusal("usage", "decide needs either a question or --packet-file", remedy)
    if args.id and args.packet_file is not None:
        raise Refusal("usage", "--id resumes a run, which has its packet already", "Give only the seats.")
    consulting = Consulting(call, "decide", args.question)
    if len(consulting.seats) < 2:
        cause = f"decide needs at least two seats, and has only {consulting.words[0]}"
        raise Refusal("usage", cause, f"Give --seat twice; both may name the same agent. {seat_forms()}")
    request = _request(call, consulting).replace(turn_limit=0)  # the rounds bound it
    if args.dry_run:
        return consulting.dry_run(request, most_calls(len(consulting.seats), args.rounds))
    with consulting.open(request) as consultation:
        runner, resume = consultation.runner, consulting.resume_command(consultation, "--rounds", str(args.rounds))
        run_plan(runner, partial(decide, rounds=args.rounds), resume)
    account, data = account_of(runner.relay.context, runner.relay.location), ending_data(runner, resume)
    if account.signatures is None or account.signatures.summary == "alone":
        runner.reporter.say(*cost_lines(runner.caller))
        cause = f"#{runner.relay.id} was closed without a decision that two seats signed"
        raise Refusal("closed", cause, "`read` shows how far the seats had come.", **data)
    call.console.result(data, [decision_markdown(account), *cost_lines(runner.caller)])
    return DONE


def _request(call: Invocation, consulting: Consulting) -> StartRequest:
    if call.args.id:
        reading = local_relay(call).read()
        return StartRequest(reading.state.header.subject, reading.turns[0].body)
    if call.args.packet_file is None:
        return request_for(consulting.context, consulting.brief)
    packet = clean(call.read(call.args.packet_file, "--packet-file"), "the packet")
    PACKET.check(packet)
    goal = find_sections(packet, PACKET.titles()).content["Goal"]
    request = request_for(consulting.context, consulting.brief, subject=goal)
    if material := material_of(consulting.context, consulting.brief):
        packet = clean(f"{packet}\n\n## Material\n\n{material}", "the packet with its material")
    return request.replace(packet=packet)
