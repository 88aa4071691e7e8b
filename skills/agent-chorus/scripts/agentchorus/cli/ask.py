"""Put one question to each agent. They answer at once, unseen by each other, in throwaway copies of this project.

  agent-chorus ask 'Is flock safe on NFS?'
  git log -5 -p | agent-chorus ask 'Which of these commits slowed the cache?'
  agent-chorus ask 'And on macOS?' --continue 482913

Exit 0 if any seat answered, and otherwise 2.
"""

from __future__ import annotations

from ..errors import Refusal
from ..runs.ask import AskOptions, ask
from ..runs.run import packet_for
from ..views.screen import COLOURS, colour_of
from . import oneline
from .connect import context_of
from .invocation import DONE, REFUSED, Invocation, Parser


def declare(parser: Parser) -> None:
    parser.add_argument("question", nargs="?", metavar="QUESTION", help="what to ask, in quotes")
    oneline.add_options(parser)


def run(call: Invocation) -> int:
    args, screen = call.args, oneline.screen_of(call)
    if args.question is None and not args.id:
        raise Refusal("usage", "ask needs a question", "For example: agent-chorus ask 'Is flock safe on NFS?'")
    words = oneline.seats_at_head(call)
    agents = oneline.open_pool(call, "ask", words, args.effort or "")
    brief = oneline.read_brief(call, "ask", args.question, agents)
    packet = packet_for(context_of(call), brief)
    if args.dry_run:
        return oneline.dry_run(call, agents, words, packet, len(words), repeats=False)

    def show(seat: str, text: str) -> None:
        colour = COLOURS[colour_of(seat)]
        call.console.say(screen.styled(agents.label(seat), "1", colour), *screen.quoted(text, colour), "")

    answers = ask(AskOptions(oneline.run_options(call, agents, words, brief, packet), show), agents)
    run, texts = answers.run, answers.texts
    answered = [seat for seat in agents.agents if seat in texts]
    listed = [{"seat": seat, "name": agents.agents[seat].name, "text": texts[seat]} for seat in answered]
    data = {"id": run.id, "answers": listed, "withheld": list(run.withheld)}
    lines = oneline.closing_lines(run)
    oneline.raise_stop(run, data, lines)
    oneline.report(call, run, "answered" if texts else "unanswered", {**data, **oneline.run_data(run)}, lines)
    if not texts:
        call.console.note(f"agent-chorus: no seat answered in #{run.id}\nFix the failures, and ask again.")
        return REFUSED
    return DONE
