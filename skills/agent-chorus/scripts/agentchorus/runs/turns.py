"""One turn of a seat whose answer is posted for it, and the question that such a turn may put to the operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from ..agents.agent import Failure
from ..agents.pool import Outcome, Request
from ..discussion import DROPPED, NOBODY, OPERATOR
from ..discussion.header import Header
from ..discussion.steering import Steering
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.results import Reading
from ..relay.writing import steer
from ..text import clean
from ..value import Value
from .duties import Rules, answering_prompt, duty_of, reply_from, turn_task
from .seating import Seating, not_posted, save_answer, total

_FIXABLE = ("invalid", "illegal-move", "turn-limit")  # the refusals that a better answer would not meet
_OVERTAKEN = ("stale", "out-of-turn", "closed")  # and those that say that someone else wrote first


class Operator(Protocol):
    """The person who may be watching a run's turns."""

    def turn(self, turn: Turn, author: str) -> None:
        """A turn has landed, whoever wrote it. `author` is the name that people read."""

    def waiting(self, header: Header) -> None:
        """The turn is with a seat that has no program in this run."""

    def question(self, author: str, text: str) -> None:
        """A seat has asked the operator something, in this text."""

    def reply(self, poll: Callable[[], None]) -> str:
        """Wait for the reply, calling `poll` meanwhile. Empty if nobody is there, or nothing was typed."""


class Taken(Value):
    turn: int | None = None  # None if the seat lost the turn meanwhile, to the operator or by a failure
    question: str = ""  # the turn's text, if it ended with `NEXT: operator`


def take_turn(seating: Seating, seat: str, rules: Rules, poll: Callable[[], None] = lambda: None) -> Taken:
    """Ask the seat, and post its answer. `poll` is called while its program runs."""
    pool, reading, taken = seating.pool, seating.read(), Taken()
    if reading.state.header.next != seat:
        return taken
    unposted: list[str] = []  # its answers so far
    pool.submit(_request(seating, seat, reading, rules))
    for outcome in pool.outcomes(poll):
        try:
            seating.remember(outcome, seen=reading.state.header.turn)
            if outcome.is_stopped:
                continue
            since = seating.relay.read(after=reading.state.header.turn)
        except Refusal as unreachable:
            raise not_posted(outcome, unreachable) from None
        if ended := ended_otherwise(seating, outcome, since, unposted):
            taken = ended
            continue
        try:
            taken = _post(seating, outcome, reading, rules)
        except Refusal as refused:
            unposted.append(outcome.answer.text.strip())
            refusal = not_posted(outcome, refused)
            if refusal.kind in _OVERTAKEN or (refusal.kind in _FIXABLE and rules.retry and not rules.is_repeat):
                pool.reporter.warn(refusal.cause)
                reading, rules = seating.read(), rules.replace(is_repeat=refusal.kind in _FIXABLE)
                if reading.state.header.next == seat:
                    pool.submit(_request(seating, seat, reading, rules).repeated(outcome.answer.text, refused.cause))
            elif refusal.kind in (*_FIXABLE, "too-large"):
                failure = Failure("no-answer", refusal.cause, error=refusal.kind, advice=refusal.remedy)
                fail_turn(seating, seat, failure, unposted, **refusal.details)
            else:
                raise refusal from None
    return taken


def ended_otherwise(seating: Seating, outcome: Outcome, since: Reading, unposted: Sequence[str] = ()) -> Taken | None:
    """Settle a call that leaves no answer to post: its program wrote the turn itself, lost the turn, or failed.

    `since` has the turns that landed while it ran.
    """
    seat, failure = outcome.request.seat, outcome.answer.failure
    # A peer may have answered already, so look for this seat's turn, not at who is next.
    written = next((turn.number for turn in since.turns if turn.author == seat), None)
    if written and failure:
        fail_turn(seating, seat, failure.replace(advice=f"It had written turn {written}."))
    elif written:
        return Taken(written)
    elif since.state.header.next != seat or any(map(overrules, since.turns)):
        seating.pool.reporter.warn(f"{outcome.request.label} lost its turn meanwhile{save_answer(outcome)}")
    elif failure:
        fail_turn(seating, seat, seating.advised(outcome, failure), unposted)
    else:
        return None
    return Taken(written)


def fail_turn(seating: Seating, seat: str, failure: Failure, unposted: Sequence[str] = (), **details: object) -> None:
    """Record the seat as absent, with what it said that could not be posted, or else stop the run."""
    if isinstance(seating.relay, LocalRelay):
        header = seating.read().state.header
        if header.inactive.get(seat) == DROPPED:
            return
        if seating.pool.budget.limits.skip_failed and not header.closed:
            seating.mark_absent(seat, failure, "\n\n".join(dict.fromkeys(filter(None, unposted))))
            return
    cause = f"{seating.pool.label(seat)} failed: {failure.describe()}"
    raise Refusal(failure.error, cause, failure.advice, **{**details, "seat": seat, "failure": failure.kind})


def overrules(turn: Turn) -> bool:
    """Whether the operator took the turn from the seat that held it."""
    return turn.author == OPERATOR and (bool(turn.record.taken_from) or turn.record.next == NOBODY)


def ask_operator(seating: Seating, operator: Operator, seat: str, question: str, poll: Callable[[], None]) -> None:
    """Show the question, and post the reply as the operator's turn. With no reply, later prompts say so."""
    relay = seating.relay
    operator.question(seating.pool.label(seat), question)
    seating.is_unattended = True
    if not isinstance(relay, LocalRelay) or relay.context.is_driven:  # only the store's own operator can steer
        return
    while reply := operator.reply(poll):
        try:
            steer(relay.context, relay.location, Steering(reply))
        except Refusal as refusal:
            seating.pool.reporter.warn(f"your reply was not recorded: {refusal.cause}")
            if refusal.kind == "invalid":
                continue
        seating.is_unattended = False
        return


def _request(seating: Seating, seat: str, reading: Reading, rules: Rules) -> Request:
    duty = duty_of(reading, seat, rules)
    task = turn_task(reading, seat, duty, rules, is_unattended=seating.is_unattended)
    return seating.request(seat, duty.task, partial(answering_prompt, reading, seat, task))


def _post(seating: Seating, outcome: Outcome, reading: Reading, rules: Rules) -> Taken:
    seat, label, warn = outcome.request.seat, outcome.request.label, seating.pool.reporter.warn
    answer, calls = clean(outcome.answer.text, "the answer"), seating.unrecorded(seat)
    reply = reply_from(answer, reading, seat, duty_of(reading, seat, rules), rules, warn)
    draft = reply.draft.replace(usage=total(calls).as_json())
    try:
        receipt = seating.relay.post(draft.replace(expect_turn=reading.state.header.turn))
    except KeyboardInterrupt:
        warn(f"the answer of {label} may not have been posted{save_answer(outcome)}")
        raise
    except Refusal as refusal:
        if refusal.kind != "stale":
            raise
        if draft.kind != "message":
            cause = "the operator spoke while it was being composed, and a close is final"
            raise Refusal("stale", cause, "Read the operator's turn, and answer again.") from None
        receipt = seating.relay.post(draft)  # as having seen nothing new, so that the operator's remark stays unread
    seating.posted(receipt.turn, calls)
    if reply.leaves_out:
        warn(f"turn {receipt.turn.number} has no place for the remarks of {label}{save_answer(outcome)}")
    for warning in receipt.warnings:
        warn(warning)
    return Taken(receipt.turn.number, (draft.text or answer) if reply.asks_operator else "")
