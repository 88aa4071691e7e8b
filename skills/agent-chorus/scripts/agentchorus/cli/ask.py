"""Put one question to each agent. They answer at once, unseen by each other, in throwaway copies of this project.

  agent-chorus ask 'Is flock safe on NFS?'
  git log -5 -p | agent-chorus ask 'Which of these commits slowed the cache?' --file -
  agent-chorus ask 'And on macOS?' --continue 482913

Exit 0 if any seat answered, and otherwise 2.
"""

from __future__ import annotations

from ..errors import Refusal
from ..runs.ask import close, collect_answers
from ..runs.consultation import request_for
from ..views.screen import COLOURS, colour_of
from .consulting import Consulting, add_consulting, screen_of
from .invocation import DONE, REFUSED, Invocation
from .options import Parser
from .running import cost_lines, run_data, run_plan


def declare(parser: Parser) -> None:
    parser.add_argument("question", nargs="?", metavar="QUESTION", help="what to ask, in quotes")
    add_consulting(parser)


def run(call: Invocation) -> int:
    if call.args.question is None and not call.args.id:
        raise Refusal("usage", "ask needs a question", "For example: agent-chorus ask 'Is flock safe on NFS?'")
    consulting, screen = Consulting(call, "ask", call.args.question), screen_of(call)
    request = request_for(consulting.context, consulting.brief)
    if call.args.dry_run:
        return consulting.dry_run(request, len(consulting.seats))
    answers: dict[str, str] = {}
    with consulting.open(request) as consultation:
        runner = consultation.runner

        def show(seat: str, text: str) -> None:
            answers[seat], colour = text, COLOURS[colour_of(seat)]
            call.console.say(screen.styled(runner.players[seat].label, "1", colour), *screen.quoted(text, colour), "")

        def listed() -> dict[str, object]:
            players = [player for seat, player in runner.players.items() if seat in answers]
            return {
                "answers": [
                    {"seat": each.seat, "name": each.program.name, "text": answers[each.seat]} for each in players
                ]
            }

        run_plan(runner, lambda _: collect_answers(consultation, show), consulting.resume_command(consultation), listed)
        close(consultation)
    call.console.result({"id": runner.relay.id, **listed(), **run_data(runner.caller)}, cost_lines(runner.caller))
    if not answers:
        call.console.note(f"agent-chorus: no seat answered in #{runner.relay.id}\nFix the failures, and ask again.")
    return DONE if answers else REFUSED
