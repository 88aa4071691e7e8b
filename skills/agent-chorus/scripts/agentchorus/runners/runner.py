"""Run a plan of rounds over the seats of one discussion, while the operator may steer from another process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from ..discussion.seats import NOBODY, OPERATOR
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.waiting import fingerprint
from ..relay.writing import post_round
from ..store.doorbell import BACKSTOP_SECONDS, Listener
from ..text import clean
from ..value import Value
from .answers import save, without_route
from .calls import Caller, Limits, Question, SeatFailed
from .conversations import Conversation
from .players import Player, RunContext
from .reporter import Reporter
from .seats.seat import Seat, Task
from .turns import take_turn

Plan = Callable[["Runner"], None]


class BlindRound(Value):
    """Each callback takes a seat first."""

    task: Task
    prompt: Callable[[str, Conversation | None], str]  # also takes the conversation that the prompt continues
    # Returns the text to post for an answer. If it refuses that as `invalid`, the seat is asked once more.
    read: Callable[[str, str], str] | None = None
    on_answer: Callable[[str, str], None] | None = None  # takes that text, as each lands
    fresh: bool = False  # ask in new conversations, which are not kept


class _Cancelled(Exception):
    """The operator has closed the discussion."""


class _Overruled(Exception):
    """The operator has taken the turn from the seat that is composing."""


class Runner:
    def __init__(
        self, relay: LocalRelay, seats: Mapping[str, Seat], context: RunContext, limits: Limits, reporter: Reporter
    ) -> None:
        self.relay, self.reporter = relay, reporter
        self.players = {seat: Player(relay, seat, program, context) for seat, program in seats.items()}
        self.header = relay.status().state.header
        self._caller = Caller(limits, reporter)
        self._known: tuple[int, ...] | None = None

    def run(self, plan: Plan) -> None:
        """Seat the players and follow the plan. It ends early, with no error, if the operator closes the discussion.

        Raises TimeoutError when the run's time is up, and a refusal when a seat fails.
        """
        if self.header.closed:
            return
        with ExitStack() as seats, suppress(_Cancelled):
            for player in self.players.values():
                seats.enter_context(player.seated())
            plan(self)

    def ask(self, questions: Mapping[str, Question]) -> None:
        """Put each question to its seat, all at once."""

        def check() -> None:
            self._catch_up()
            if self.header.closed:
                raise _Cancelled

        self._caller.ask({self.players[seat]: question for seat, question in questions.items()}, check)

    def blind_round(self, round_: BlindRound, seats: Iterable[str]) -> dict[str, str]:
        """Ask these seats at once, unseen by each other, and post their answers together. Returns what was posted."""
        held: dict[str, str] = {}

        def hold(seat: str, answer: str) -> None:
            answer = clean(answer, "the answer")
            held[seat] = clean(round_.read(seat, answer) if round_.read else without_route(answer)[0], "the answer")
            if round_.on_answer:
                round_.on_answer(seat, held[seat])
            else:
                self.reporter.held(self.players[seat])

        def question(seat: str) -> Question:
            prompt, seen = partial(round_.prompt, seat), None if round_.fresh else 1
            return Question(round_.task, prompt, partial(hold, seat), seen, retry=round_.read is not None)

        try:
            self.ask({seat: question(seat) for seat in seats})
            receipts = post_round(self.relay.context, self.relay.location, held) if held else []
        except BaseException as error:
            for seat, answer in held.items():
                if path := save(answer, seat, None):
                    self.reporter.warn(f"the independent answer of {seat} is saved in {path}")
            if not isinstance(error, SeatFailed):
                raise
            cause = f"{error.player.seat} gave no independent answer: {error.cause}"
            raise Refusal(error.kind, cause, "No seat's answer was posted, and all will be asked again.") from None
        for receipt in receipts:
            if not round_.fresh:
                self.players[receipt.turn.author].wrote(receipt.turn.number)
            for warning in receipt.warnings:
                self.reporter.warn(warning)
        return held

    def take_turns(self) -> None:
        """Give each turn to the seat that is due, until the discussion is closed."""
        while True:
            self._catch_up()
            if self.header.closed:
                return
            self._caller.deadline.check()
            if self.header.next in self.players:
                self._give_turn(self.players[self.header.next])
            else:
                self._wait_for_guest(self.header.next)

    def _give_turn(self, player: Player) -> None:
        began = self.header.turn

        def check() -> None:
            if any(map(_overrules, self._catch_up())):
                raise _Overruled

        try:
            take_turn(self._caller, player, convened=True, check=check)
        except _Overruled:
            self.reporter.warn(f"{player.seat} was stopped, as the operator took its turn away")
        except Refusal as refusal:
            if not any(map(_overrules, self.relay.read(after=began).turns)):
                raise Refusal(refusal.kind, f"{player.seat} failed: {refusal.cause}", refusal.remedy) from None
            self.reporter.warn(refusal.cause)

    def _wait_for_guest(self, seat: str) -> None:
        self.reporter.waiting(self.header)
        with Listener(self.relay.location.bells) as bell:
            self._catch_up()
            while self.header.next == seat:
                self._caller.deadline.check()
                bell.wait(BACKSTOP_SECONDS)
                self._catch_up()

    def _catch_up(self) -> Sequence[Turn]:
        """Report the turns that have landed, and return them. Cheap enough to call while a program runs."""
        current = fingerprint(self.relay.location.path)
        if current and current == self._known:
            return ()
        reading = self.relay.read(after=self.header.turn)
        self._known, self.header = current, reading.state.header
        for turn in reading.turns:
            self.reporter.turn(turn)
        return reading.turns


def _overrules(turn: Turn) -> bool:
    return turn.author == OPERATOR and (bool(turn.record.taken_from) or turn.record.next == NOBODY)
