"""Run a plan of rounds over the seats of one discussion, while the operator may steer from another process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from ..agents.agent import Agent, Task
from ..agents.pool import Limits
from ..discussion.seats import ABSENT
from ..discussion.steering import Absence, absences
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..process import interrupts_deferred
from ..relay.local import LocalRelay, fingerprint
from ..relay.writing import mark_present, post_round
from ..text import clean
from ..value import Value
from .calls import Caller, Question, SeatFailed
from .conversations import Conversation
from .players import Player, RunContext
from .reporter import Reporter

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


class Runner:
    def __init__(
        self, relay: LocalRelay, seats: Mapping[str, Agent], context: RunContext, limits: Limits, reporter: Reporter
    ) -> None:
        self.relay, self.reporter = relay, reporter
        self.players = {seat: Player(relay, seat, program, context) for seat, program in seats.items()}
        self._reading = relay.read()  # kept up to date, so that a turn does not parse all the earlier ones again
        self.header = self._reading.state.header
        self.caller = Caller(self.players, limits, reporter)
        self._known: tuple[int, ...] | None = None

    @property
    def absent(self) -> Sequence[Absence]:
        reading = self.relay.read()
        return absences(reading.state.header, reading.turns)

    def present(self) -> list[str]:
        """The seats of this run that are neither absent nor dropped."""
        self._catch_up()
        return [seat for seat in self.players if seat in self.header.ring]

    def run(self, plan: Plan) -> None:
        """Seat the players and follow the plan. It ends early, with no error, if the operator closes the discussion.

        Raises TimeoutError when the run's time is up, and a refusal at a bound or when a failure stops it.
        """
        if self.header.closed:
            return
        with ExitStack() as seats, suppress(_Cancelled):
            for player in self.players.values():
                seats.enter_context(self.caller.seated(player))
            for seat in self.players:
                if self.header.inactive.get(seat) == ABSENT:  # a resumed run gives it another try
                    mark_present(self.relay.context, self.relay.location, seat)
            self._catch_up()
            plan(self)

    def ask(self, questions: Mapping[str, Question]) -> None:
        """Put each question to its seat, all at once."""

        def check() -> None:
            self._catch_up()
            if self.header.closed:
                raise _Cancelled
            for seat in self.header.inactive:
                self.caller.withdraw(seat)

        check()
        self.caller.ask({self.players[seat]: questions[seat] for seat in self.present() if seat in questions}, check)
        check()

    def blind_round(self, round_: BlindRound, seats: Iterable[str]) -> dict[str, str]:
        """Ask these seats at once, unseen by each other, and post their answers together. Returns what was posted.

        If the round is cut short, the finished answers are posted too, unless failures stop the run: then the round
        is all or nothing, and they are saved. A bound is no failure.
        """
        held: dict[str, str] = {}

        def hold(seat: str, answer: str) -> None:
            answer = clean(answer, "the answer")
            held[seat] = clean(round_.read(seat, answer), "the answer") if round_.read else answer
            if round_.on_answer:
                round_.on_answer(seat, held[seat])
            else:
                self.reporter.say(f"ANSWERED: {seat}, held until all are in")

        def question(seat: str) -> Question:
            prompt, seen = partial(round_.prompt, seat), None if round_.fresh else 1
            return Question(round_.task, prompt, partial(hold, seat), seen, retry=bool(round_.read))

        try:
            self.ask({seat: question(seat) for seat in seats})
        except SeatFailed as failed:
            self._save(held)
            cause = f"{failed.player.seat} gave no independent answer: {failed.cause}"
            remedy = f"{failed.remedy}\nNo seat's answer was posted, and all will be asked again."
            raise Refusal(failed.kind, cause, remedy, **failed.details) from None
        except BaseException as error:
            if self.caller.limits.skip_failed or (isinstance(error, Refusal) and error.kind == "bound"):
                with suppress(Refusal):  # they are saved instead, and `error` is what the user must see
                    self._post_round(held, round_)
            else:
                self._save(held)
            raise
        return self._post_round(held, round_)

    def _post_round(self, held: Mapping[str, str], round_: BlindRound) -> dict[str, str]:
        with interrupts_deferred():
            present = self.present()
            self._save({seat: answer for seat, answer in held.items() if seat not in present})
            if not (answers := {seat: answer for seat, answer in held.items() if seat in present}):
                return {}
            usage = {seat: self.players[seat].unrecorded for seat in answers}
            try:
                receipts = post_round(self.relay.context, self.relay.location, answers, usage, again=round_.fresh)
            except Refusal:
                self._save(answers)
                raise
            for receipt in receipts:
                player = self.players[receipt.turn.author]
                player.take_usage()
                if not round_.fresh:
                    player.wrote(receipt.turn.number)
                for warning in receipt.warnings:
                    self.reporter.warn(warning)
            return answers

    def _save(self, answers: Mapping[str, str]) -> None:
        for seat, answer in answers.items():
            if saved := self.players[seat].save(answer, is_blind=True):
                self.reporter.warn(f"the independent answer of {seat} is {saved}")

    def _catch_up(self) -> Sequence[Turn]:
        """Report the turns that have landed, and return them. Cheap enough to call while a program runs."""
        current = fingerprint(self.relay.location.path)
        if current and current == self._known:
            return ()
        reading = self.relay.read(after=self.header.turn)
        self._known, self.header = current, reading.state.header
        self._reading = reading.replace(turns=self._reading.turns + reading.turns)
        return reading.turns
