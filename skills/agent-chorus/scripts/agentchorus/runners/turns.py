"""One turn of a seat whose answer is posted for it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..discussion.forms import CLOSE
from ..errors import Refusal
from ..relay.results import Reading, Receipt, State
from ..text import clean
from .answers import draft_from, save
from .calls import Caller, Question, SeatFailed
from .players import Player
from .prompts import Rejection, answering_prompt, turn_task, with_rejection


def take_turn(
    caller: Caller, player: Player, *, convened: bool, check: Callable[[], None] = lambda: None
) -> int | None:
    """Return the number of the turn written, or None if the operator took the turn away meanwhile."""
    # A model can fix its answer when told the fault. A command under `drive` may be a script, which cannot.
    retry = convened or bool(player.program.conversation_key)
    overtaken = None
    while (reading := player.relay.read()).state.header.next == player.seat:
        turn = _Turn(caller, player, reading)
        task = with_rejection(turn_task(reading, player.seat, convened=convened), overtaken)
        prompt = partial(answering_prompt, reading, player.seat, task)
        try:
            caller.ask({player: Question("turn", prompt, turn.accept, reading.state.header.turn, retry)}, check)
        except SeatFailed as failed:
            if written := own_turn(player, reading.state)[0]:
                raise Refusal(failed.kind, failed.cause, f"It had written turn {written}.") from None
            raise
        if not (overtaken := turn.overtaken):
            return turn.written
    return None


def own_turn(player: Player, before: State) -> tuple[int | None, bool]:
    """The turn that the program wrote by itself, if any, and whether its seat holds the turn now."""
    # A peer may have answered already, so look for this seat's turn, not at who is next.
    since = player.relay.read(after=before.header.turn)
    written = next((turn.number for turn in since.turns if turn.author == player.seat), None)
    return written, since.state.header.next == player.seat


class _Turn:
    def __init__(self, caller: Caller, player: Player, reading: Reading) -> None:
        self._warn, self._player, self._state = caller.reporter.warn, player, reading.state
        self.written: int | None = None
        self.overtaken: Rejection | None = None  # a close that must be asked for again

    def accept(self, answer: str) -> None:
        player = self._player
        self.written, is_held = own_turn(player, self._state)
        if self.written or not (is_held or answer):
            return
        if receipt := self._post(clean(answer, "the answer")):
            self.written = receipt.turn.number
            player.wrote(self.written)
            for warning in receipt.warnings:
                self._warn(warning)
        else:
            self.overtaken = Rejection(answer, "the operator spoke while it was being composed, and a close is final")
            path = save(answer, player.seat, player.relay.runtime)
            saved = f" (its output is saved in {path})" if path else ""
            cause = f"the answer of {player.seat} could not be posted{saved}: {self.overtaken.reason}"
            self._warn(f"{cause}\nAsking {player.seat} once more.")

    def _post(self, text: str) -> Receipt | None:
        relay = self._player.relay
        draft = draft_from(text, self._state, self._player.seat, self._warn)
        try:
            return relay.post(draft.replace(expect_turn=self._state.header.turn))
        except Refusal as refusal:
            if refusal.kind == "turn-limit":
                cause = f"{refusal.cause}, and this is no valid close: {'; '.join(CLOSE.faults(text))}"
                raise Refusal(refusal.kind, cause, refusal.remedy) from None
            if refusal.kind != "stale":
                raise
        # Posted as having seen nothing new, so that the operator's remark stays unread.
        return None if draft.kind == "close" else relay.post(draft)
