"""One turn of a seat whose answer is posted for it, and the question that such a turn may put to the operator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..discussion.fields import Draft
from ..discussion.steering import Steering
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.results import Reading, Receipt, State
from ..relay.writing import steer
from ..text import clean
from ..value import Value
from .calls import Caller, Question, SeatFailed
from .duties import Rules, duty_of, reply_from
from .players import Player
from .prompts import Rejection, answering_prompt, turn_task, with_rejection


class Taken(Value):
    turn: int | None = None  # None if the seat lost the turn meanwhile, to the operator or by a failure
    question: str = ""  # the turn's text, if it ended with `NEXT: operator`


def take_turn(
    caller: Caller,
    player: Player,
    rules: Rules,
    check: Callable[[], None] = lambda: None,
    reading: Reading | None = None,
) -> Taken:
    """`reading` is the whole discussion, if the caller has just read it."""
    overtaken = None
    while (reading := reading or player.relay.read()).state.header.next == player.seat:
        turn = _Turn(caller, player, reading, rules)
        task = turn_task(reading, player.seat, turn.duty, rules, is_unattended=caller.is_unattended)
        prompt = partial(answering_prompt, reading, player.seat, with_rejection(task, overtaken))
        question = Question(turn.duty.task, prompt, turn.accept, reading.state.header.turn, rules.retry)
        ask_for_turn(caller, player, question, reading.state, check)
        if not (overtaken := turn.overtaken):
            return turn.taken
        reading = None
    return Taken()


def ask_for_turn(
    caller: Caller, player: Player, question: Question, before: State, check: Callable[[], None] = lambda: None
) -> None:
    try:
        caller.ask({player: question}, check)
    except SeatFailed as failed:
        if written := own_turn(player, before)[0]:
            raise SeatFailed(player, failed.failure, f"It had written turn {written}.") from None
        raise


def own_turn(player: Player, before: State) -> tuple[int | None, bool]:
    """The turn that the program wrote by itself, if any, and whether its seat holds the turn now."""
    # A peer may have answered already, so look for this seat's turn, not at who is next.
    since = player.relay.read(after=before.header.turn)
    written = next((turn.number for turn in since.turns if turn.author == player.seat), None)
    return written, since.state.header.next == player.seat


def ask_operator(caller: Caller, player: Player, question: str, check: Callable[[], None]) -> None:
    """Show the question, and post the reply as the operator's turn. With no reply, later prompts say so."""
    relay = player.relay
    caller.reporter.question(player, question)
    caller.is_unattended = True
    if not isinstance(relay, LocalRelay) or relay.context.is_driven:  # only the store's own operator can steer
        return
    while reply := caller.reporter.reply(check):
        try:
            steer(relay.context, relay.location, Steering(reply))
        except Refusal as refusal:
            caller.reporter.warn(f"your reply was not recorded: {refusal.cause}")
            if refusal.kind == "invalid":
                continue
        caller.is_unattended = False
        return


class _Turn:
    def __init__(self, caller: Caller, player: Player, reading: Reading, rules: Rules) -> None:
        self._warn, self._player, self._reading, self._rules = caller.reporter.warn, player, reading, rules
        self.duty = duty_of(reading, player.seat, rules)
        self.taken = Taken()
        self.overtaken: Rejection | None = None  # an answer that must be asked for again

    def accept(self, answer: str) -> None:
        player, seat = self._player, self._player.seat
        written, is_held = own_turn(player, self._reading.state)
        if written or not (is_held or answer):
            self.taken = Taken(written)
            return
        rules, self._rules = self._rules, self._rules.replace(is_repeat=True)
        reply = reply_from(clean(answer, "the answer"), self._reading, seat, self.duty, rules, self._warn)
        receipt = self._post(reply.draft.replace(usage=player.unrecorded.as_json()))
        if receipt is None:
            self.overtaken = Rejection(answer, "the operator spoke while it was being composed, and a close is final")
            cause = f"the answer of {seat} could not be posted (its output is {player.save(answer)})"
            self._warn(f"{cause}: {self.overtaken.reason}\nAsking {seat} once more.")
            return
        player.take_usage()
        player.wrote(receipt.turn.number)
        self.taken = Taken(receipt.turn.number, (reply.draft.text or answer) if reply.asks_operator else "")
        if reply.leaves_out:
            self._warn(
                f"turn {receipt.turn.number} has no place for the remarks of {seat}; they are {player.save(answer)}"
            )
        for warning in receipt.warnings:
            self._warn(warning)

    def _post(self, draft: Draft) -> Receipt | None:
        relay = self._player.relay
        try:
            return relay.post(draft.replace(expect_turn=self._reading.state.header.turn))
        except Refusal as refusal:
            if refusal.kind != "stale":
                raise
        # A message is posted as having seen nothing new, so that the operator's remark stays unread.
        return relay.post(draft) if draft.kind == "message" else None
