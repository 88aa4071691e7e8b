"""`ask`: every seat answers once, unseen by the others."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..agents.pool import CallPool
from ..errors import Refusal
from ..text import clean
from ..value import Value
from .run import GUARDRAIL, Run, RunOptions, joined, material_of, run_in_copies
from .seating import Conversation

_TASK = """\
Answer the question below for the engineer who asks it. Other agents answer separately. Your working folder is a \
throwaway copy of their project: read it where it bears on the question, and edit nothing. Lead with your answer, then \
give your reasons, citing `path:line` where you can. Say what you checked and what you only believe. Be brief."""


class AskOptions(Value):
    run: RunOptions
    on_answer: Callable[[str, str], None]  # takes a seat and its answer, as each arrives


class Answers(Value):
    run: Run
    texts: dict[str, str]  # by seat


def ask(options: AskOptions, agents: CallPool) -> Answers:
    texts: dict[str, str] = {}
    with run_in_copies(options.run, agents) as run:
        for turn in run.read().turns:
            if turn.record.independent:  # from before the run was stopped
                texts[turn.author] = turn.body
                options.on_answer(turn.author, turn.body)

        waiting = [seat for seat in run.present() if seat not in texts]
        for outcome in run.ask(run.request(seat, "answer", partial(_prompt, run, seat)) for seat in waiting):
            try:
                text = clean(outcome.answer.text, "the answer")
            except Refusal as refusal:
                run.reject(outcome, refusal, ask_again=False)
                continue
            run.keep(outcome, text)
            texts[outcome.request.seat] = text
            options.on_answer(outcome.request.seat, text)

        # Nothing compares the answers, so the close does not call them a consensus.
        names = ", ".join(agents.label(seat) for seat in agents.agents if seat in texts)
        run.close(f"Answered, each unseen by the others: {names}." if names else "No seat answered.")
    return Answers(run, texts)


def _prompt(run: Run, seat: str, conversation: Conversation | None) -> str:
    given = material_of(run.relay.context, run.brief, seat if conversation else None)
    guardrail = GUARDRAIL if given else ""
    return joined(_TASK, guardrail, given, run.remarks(), f"The question:\n\n{run.brief.question}")
