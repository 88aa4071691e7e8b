"""`ask`: every seat answers once, unseen by the others."""

from __future__ import annotations

from collections.abc import Callable

from ..relay.writing import close_by_helper
from . import material as prompts
from .consultation import Consultation
from .conversations import Conversation
from .runner import BlindRound


def collect_answers(consultation: Consultation, on_answer: Callable[[str, str], None]) -> None:
    """Ask the seats that have not answered yet. `on_answer` takes a seat and its answer, as each lands."""
    answers = consultation.answers()

    def prompt(seat: str, conversation: Conversation | None) -> str:
        return prompts.answer(consultation.brief.question, consultation.background(seat, conversation))

    for seat, posted in answers.items():
        if posted:
            on_answer(seat, posted[0])
    waiting = [seat for seat in consultation.runner.present() if not answers[seat]]
    consultation.runner.blind_round(BlindRound("answer", prompt, on_answer=on_answer), waiting)


def close(consultation: Consultation) -> None:
    """Nothing compares the answers, so the close does not call them a consensus."""
    relay, answered = consultation.relay, [seat for seat, posted in consultation.answers().items() if posted]
    if not relay.status().state.header.closed:
        labels = ", ".join(consultation.runner.players[seat].label for seat in answered)
        text = f"Answered, each unseen by the others: {labels}." if answered else "No seat answered."
        close_by_helper(relay.context, relay.location, text)
