"""Put a question to one player or to several at once, and see each to an accepted answer or a failure."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue

from ..agents.agent import Answer, Call, Failure, Stopped, Task
from ..agents.pool import Limits
from ..discussion.seats import DROPPED
from ..discussion.steering import Absence
from ..errors import Refusal
from ..process import interrupts_deferred
from ..relay.local import LocalRelay
from ..relay.results import Watch
from ..relay.writing import mark_absent, record_unposted
from ..text import count, one_line
from ..usage import Usage
from ..value import Value
from .conversations import Conversation
from .players import Player
from .prompts import Rejection, with_rejection
from .reporter import Reporter

_CHECK_SECONDS = 0.05
_FIXABLE = ("invalid", "illegal-move", "turn-limit")  # the refusals that a better answer would not meet
_BLIND_TASKS = ("answer", "find", "check")
_ADVICE = {
    "auth": "Log in to {name}, or use another program.",
    "rate-limit": "Wait until {name} has capacity again, or use another program.",
    "timeout": "It was stopped. To give it longer, raise --turn-timeout.",
}


class Question(Value):
    task: Task
    prompt: Callable[[Conversation | None], str]  # takes the conversation that the prompt continues, if any
    # Takes the answer, on the main thread. If it raises an `invalid` refusal, the seat is told why and asked again.
    accept: Callable[[str], None]
    seen: int | None = None  # the last turn that the prompt covers; None asks in a new conversation, which is not kept
    retry: bool = True  # whether one unacceptable answer is asked for again


class SeatFailed(Refusal):
    def __init__(self, player: Player, failure: Failure, remedy: str, **details: object) -> None:
        super().__init__(failure.error, failure.describe(), remedy, seat=player.seat, failure=failure.kind, **details)
        self.player, self.failure = player, failure
        self.said = ""  # its answers in this turn that could not be posted


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    def remaining(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if self.remaining() == 0:
            raise TimeoutError


class _Attempt:
    """One call, in its own thread."""

    def __init__(self, player: Player, question: Question, rejection: Rejection | None) -> None:
        self.player, self.question, self.rejection = player, question, rejection
        self.outcome: Answer | BaseException | None = None
        self.seconds = 0.0
        self.is_stopped = False

    def start(self, call: Call, on_end: Callable[[], None]) -> None:
        self.thread = threading.Thread(target=self._run, args=(call, on_end))
        self.thread.start()

    def check(self) -> None:
        if self.is_stopped:
            raise Stopped

    def reported(self) -> Answer:
        """What holds its usage and its session, however it ended."""
        outcome = self.outcome.so_far if isinstance(self.outcome, Stopped) else self.outcome
        return outcome if isinstance(outcome, Answer) else Answer()

    def usage(self) -> Usage:
        usage = self.reported().usage
        return usage.replace(calls=1, seconds=round(self.seconds, 3), unpriced_calls=int(usage.cost_usd is None))

    def how(self) -> str:
        if not isinstance(self.outcome, Answer):
            return "stopped"
        return self.outcome.failure.kind if self.outcome.failure else "answered"

    def save(self, text: str) -> str:
        saved = self.player.save(text, is_blind=self.question.task in _BLIND_TASKS)
        return saved and f" (its output is {saved})"

    def _run(self, call: Call, on_end: Callable[[], None]) -> None:
        began = time.monotonic()
        outcome: Answer | BaseException
        try:
            outcome = self.player.program.answer(call)
        except Refusal as refusal:
            outcome = Answer(failure=Failure("crashed", refusal.cause, error=refusal.kind, advice=refusal.remedy))
        except BaseException as error:  # raised again on the main thread
            outcome = error
        self.seconds, self.outcome = time.monotonic() - began, outcome
        on_end()


class Caller:
    def __init__(self, players: Mapping[str, Player], limits: Limits, reporter: Reporter) -> None:
        self.players, self.limits, self.reporter = players, limits, reporter
        self.deadline = Deadline(limits.timeout)
        self.is_unattended = False  # a seat has asked the operator, and got no reply
        self._calls = 0
        self._unpriced: list[str] = []  # the labels of the seats that answered with no price
        self._running: list[_Attempt] = []
        self._is_bounded = False  # a call was not started, because of a bound
        # Work for the main thread. Unlike the locks of `threading`, this queue survives an interrupt at any moment.
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()

    @contextmanager
    def seated(self, player: Player) -> Iterator[Watch]:
        """Seat the player. However the block ends, its calls that made no turn are then put in the record."""
        with player.seated() as watch:
            try:
                yield watch
            finally:
                self._record_unposted(player)

    def ask(self, questions: Mapping[Player, Question], check: Callable[[], None] = lambda: None) -> None:
        """Return once each seat's answer is accepted, or the seat is absent. `check` raises to give up meanwhile.

        At a bound, the calls that are running are seen to their end, and then a `bound` refusal is raised.
        """
        self._is_bounded = False
        try:
            self.deadline.check()
            for player, question in questions.items():
                self._start(_Attempt(player, question, None))
            while self._running:
                with suppress(Empty):
                    self._events.get(timeout=_CHECK_SECONDS)()
                for attempt in [attempt for attempt in self._running if attempt.outcome is not None]:
                    self._settle(attempt, check)
                if self._running:
                    self.deadline.check()
                    check()
                    self.reporter.tick()
        except TimeoutError:
            for attempt in self._running:
                self.reporter.warn(f"{attempt.player.label} was stopped, as the run reached its --timeout")
            raise
        finally:
            self._stop_all()
        if self._is_bounded:
            remedy = "The bound applies to each run, so resuming allows as much again."
            raise Refusal("bound", self._bound_reached(), remedy)

    def withdraw(self, seat: str) -> None:
        """Stop that seat's call, if it has one, and leave the others running."""
        for attempt in self._running:
            attempt.is_stopped |= attempt.player.seat == seat

    def _bound_reached(self) -> str:
        limits = self.limits
        if limits.max_calls is not None and self._calls >= limits.max_calls:
            return f"the run has made {count(self._calls, 'call')}, which is its --max-calls"
        spent = sum((player.usage for player in self.players.values()), Usage()).cost_usd or 0
        if limits.max_cost is not None and spent >= limits.max_cost:
            unpriced = f", and no price is reported by {', '.join(self._unpriced)}" if self._unpriced else ""
            return f"the run has cost ${spent:g}, which reaches its --max-cost of ${limits.max_cost:g}{unpriced}"
        return ""

    def _start(self, attempt: _Attempt) -> None:
        if self._bound_reached():
            self._is_bounded = True
            return
        player, question = attempt.player, attempt.question
        conversation = None if question.seen is None else player.conversation
        call = Call(
            with_rejection(question.prompt(conversation), attempt.rejection),
            question.task,
            player.cwd,
            {**player.environment, "AGENTCHORUS_TASK": question.task},
            conversation.session if conversation else None,
            self.limits.turn_timeout,
            attempt.check,
            on_command=lambda words: self._events.put(partial(self.reporter.command, player, words)),
            on_retry=lambda words: self._events.put(partial(self.reporter.retrying, player, words)),
        )
        self.reporter.started(player, question.task)
        with interrupts_deferred():
            attempt.start(call, lambda: self._events.put(lambda: None))
            self._running.append(attempt)
            self._calls += 1

    def _settle(self, attempt: _Attempt, check: Callable[[], None]) -> None:
        player, is_kept = attempt.player, attempt.question.seen is not None
        answer = self._finish(attempt)
        if isinstance(answer, Stopped):
            return
        if not isinstance(answer, Answer):
            raise answer
        if (failure := answer.failure) is None:
            failed = self._accept(attempt, answer)
        elif failure.kind == "lost-session" and is_kept and player.conversation:
            cause = failure.describe()
            self.reporter.warn(f"{player.seat} starts a new conversation, and is sent all the turns, as {cause}")
            player.conversation = None
            self._start(_Attempt(player, attempt.question, attempt.rejection))
            return
        else:
            advice = failure.advice or _ADVICE.get(failure.kind, "").format(name=player.program.name)
            failed = SeatFailed(player, failure, f"It wrote no turn{attempt.save(answer.text)}. {advice}".strip())
        if failed:
            answers = [attempt.rejection.answer if attempt.rejection else "", "" if answer.failure else answer.text]
            failed.said = "\n\n".join(dict.fromkeys(filter(None, map(str.strip, answers))))
            check()  # a seat that the operator has passed over meanwhile is not absent
            self.fail(failed)

    def _accept(self, attempt: _Attempt, answer: Answer) -> SeatFailed | None:
        player, question = attempt.player, attempt.question
        try:
            if question.seen is not None:
                player.answered(answer, question.seen)
            question.accept(answer.text)
        except KeyboardInterrupt:
            self.reporter.warn(f"the answer of {player.seat} may not have been posted{attempt.save(answer.text)}")
            raise
        except Refusal as refusal:
            cause = f"the answer of {player.seat} could not be posted{attempt.save(answer.text)}: {refusal.cause}"
            if refusal.kind not in (*_FIXABLE, "too-large"):
                raise Refusal(refusal.kind, cause, refusal.remedy, **refusal.details) from None
            if attempt.rejection or not question.retry or refusal.kind not in _FIXABLE:
                failure = Failure("no-answer", cause, error=refusal.kind)
                return SeatFailed(player, failure, refusal.remedy, **refusal.details)
            self.reporter.warn(cause if self._bound_reached() else f"{cause}\nAsking {player.seat} once more.")
            self._start(_Attempt(player, question, Rejection(answer.text, refusal.cause)))
        return None

    def fail(self, failed: SeatFailed) -> None:
        """Stop the run, or record the seat as absent."""
        player, relay = failed.player, failed.player.relay
        if not isinstance(relay, LocalRelay):
            raise failed
        header = relay.status().state.header
        if header.inactive.get(player.seat) == DROPPED:
            return
        if header.closed or not self.limits.skip_failed:
            raise failed
        failure = failed.failure
        message = one_line(f"{failure.summary}: {failure.words[:1500]}" if failure.words.strip() else failure.summary)
        absence = Absence(player.seat, player.program.name, failure.kind, message, failed.said)
        mark_absent(relay.context, relay.location, absence)
        self._record_unposted(player)
        self.reporter.say(f"ABSENT: {player.label}: {failure.kind}: {message}")

    def _finish(self, attempt: _Attempt) -> Answer | BaseException:
        player = attempt.player
        with interrupts_deferred():
            attempt.thread.join()
            self._running.remove(attempt)
            session = None if attempt.question.seen is None else attempt.reported().session
            player.count(usage := attempt.usage(), session)
        while not self._events.empty():
            self._events.get()()
        self.reporter.ended(player, attempt.how(), usage)
        is_unpriced = attempt.how() == "answered" and usage.unpriced_calls and player.label not in self._unpriced
        if is_unpriced and self.limits.max_cost is not None:
            self._unpriced.append(player.label)
            self.reporter.warn(f"{player.label} reports no price, so --max-cost does not bound it; --max-calls does")
        assert attempt.outcome is not None
        return attempt.outcome

    def _stop_all(self) -> None:
        """End every call. An answer that was finished meanwhile is accepted if that posts nothing, or else saved."""
        if not self._running:
            return
        with interrupts_deferred():
            for attempt in self._running:
                attempt.is_stopped = True
            for attempt in list(self._running):
                answer = self._finish(attempt)
                if not isinstance(answer, Answer):
                    continue
                if attempt.question.task in _BLIND_TASKS and not answer.failure:
                    attempt.question = attempt.question.replace(retry=False)
                    with suppress(Refusal):
                        self._accept(attempt, answer)
                elif saved := attempt.save(answer.text):
                    self.reporter.warn(f"the answer of {attempt.player.seat} came too late to be posted{saved}")

    def _record_unposted(self, player: Player) -> None:
        player.remember()  # or a later run would count the growth of its totals again
        relay = player.relay
        if player.unrecorded.calls and isinstance(relay, LocalRelay):
            try:
                record_unposted(relay.location, {player.seat: player.take_usage()})
            except Refusal as refusal:
                self.reporter.warn(f"the last calls of {player.seat} are missing from the record: {refusal.cause}")
