"""Put a question to one player or to several at once, and see each to an accepted answer or a failure."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

from ..discussion.usage import Usage
from ..errors import Refusal
from ..process import interrupts_deferred
from ..value import Value
from .answers import save
from .conversations import Conversation
from .players import Player
from .prompts import Rejection, with_rejection
from .reporter import Reporter
from .seats.seat import Answer, Call, Failure, Task

_CHECK_SECONDS = 0.05
_FIXABLE = ("invalid", "illegal-move", "turn-limit")  # the refusals that a better answer would not meet
_BLIND_TASKS = ("answer", "find", "check")


class Limits(Value):
    """None is no limit."""

    timeout: float | None = None  # of the whole run


class Question(Value):
    task: Task
    prompt: Callable[[Conversation | None], str]  # takes the conversation that the prompt continues, if any
    # Takes the answer, on the main thread. If it raises an `invalid` refusal, the seat is told why and asked again.
    accept: Callable[[str], None]
    seen: int | None = None  # the last turn that the prompt covers; None asks in a new conversation, which is not kept
    retry: bool = True  # whether one unacceptable answer is asked for again


class SeatFailed(Refusal):
    def __init__(self, player: Player, failure: Failure, remedy: str) -> None:
        super().__init__(failure.error, failure.describe(), remedy)
        self.player, self.failure = player, failure


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    def remaining(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if self.remaining() == 0:
            raise TimeoutError


class _Stopped(Exception):
    """Raised inside a seat whose answer is no longer wanted."""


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
            raise _Stopped

    def usage(self) -> Usage:
        usage = self.outcome.usage if isinstance(self.outcome, Answer) else Usage()
        return usage.replace(calls=1, seconds=round(self.seconds, 3), unpriced_calls=int(usage.cost_usd is None))

    def save(self, text: str) -> str:
        # A blind answer is never saved in the store, where a seat that is still to answer could find it.
        folder = None if self.question.task in _BLIND_TASKS else self.player.relay.runtime
        path = save(text, self.player.seat, folder)
        return f" (its output is saved in {path})" if path else ""

    def _run(self, call: Call, on_end: Callable[[], None]) -> None:
        began = time.monotonic()
        outcome: Answer | BaseException
        try:
            outcome = self.player.program.answer(call)
        except Refusal as refusal:
            outcome = Answer(failure=Failure("crashed", refusal.cause, error=refusal.kind))
        except BaseException as error:  # raised again on the main thread
            outcome = error
        self.seconds, self.outcome = time.monotonic() - began, outcome
        on_end()


class Caller:
    def __init__(self, limits: Limits, reporter: Reporter) -> None:
        self.limits, self.reporter = limits, reporter
        self.deadline = Deadline(limits.timeout)
        self._running: list[_Attempt] = []
        # Work for the main thread. Unlike the locks of `threading`, this queue survives an interrupt at any moment.
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def ask(self, questions: Mapping[Player, Question], check: Callable[[], None] = lambda: None) -> None:
        """Return once every answer is accepted. `check` is called all the while, and raises to give up."""
        try:
            for player, question in questions.items():
                self._start(_Attempt(player, question, None))
            while self._running:
                with suppress(Empty):
                    self._events.get(timeout=_CHECK_SECONDS)()
                for attempt in [attempt for attempt in self._running if attempt.outcome is not None]:
                    self._settle(attempt)
                if self._running:
                    self.deadline.check()
                    check()
        finally:
            self._stop_all()

    def _start(self, attempt: _Attempt) -> None:
        player, question = attempt.player, attempt.question
        conversation = None if question.seen is None else player.conversation
        call = Call(
            with_rejection(question.prompt(conversation), attempt.rejection),
            question.task,
            player.cwd,
            player.environment,
            conversation.session if conversation else None,
            None,
            attempt.check,
            on_command=lambda words: self._events.put(partial(self.reporter.command, player, words)),
            on_retry=lambda _words: None,
        )
        with interrupts_deferred():
            attempt.start(call, lambda: self._events.put(lambda: None))
            self._running.append(attempt)

    def _settle(self, attempt: _Attempt) -> None:
        player, question = attempt.player, attempt.question
        answer = self._finish(attempt)
        if not isinstance(answer, Answer):
            raise answer
        if not answer.failure:
            self._accept(attempt, answer)
        elif answer.failure.kind == "lost-session" and question.seen is not None and player.conversation:
            cause = answer.failure.describe()
            self.reporter.warn(f"{player.seat} starts a new conversation, and is sent all the turns, as {cause}")
            player.conversation = None
            self._start(_Attempt(player, question, attempt.rejection))
        else:
            raise SeatFailed(player, answer.failure, f"It wrote no turn{attempt.save(answer.text)}.")

    def _accept(self, attempt: _Attempt, answer: Answer) -> None:
        player, question = attempt.player, attempt.question
        try:
            if question.seen is not None:
                player.answered(answer, question.seen)
            question.accept(answer.text)
        except Refusal as refusal:
            cause = f"the answer of {player.seat} could not be posted{attempt.save(answer.text)}: {refusal.cause}"
            if refusal.kind not in _FIXABLE:
                raise Refusal(refusal.kind, cause, refusal.remedy, **refusal.details) from None
            if attempt.rejection or not question.retry:
                failed = SeatFailed(player, Failure("no-answer", cause, error=refusal.kind), refusal.remedy)
                failed.details = refusal.details
                raise failed from None
            self.reporter.warn(f"{cause}\nAsking {player.seat} once more.")
            self._start(_Attempt(player, question, Rejection(answer.text, refusal.cause)))

    def _finish(self, attempt: _Attempt) -> Answer | BaseException:
        with interrupts_deferred():
            attempt.thread.join()
            self._running.remove(attempt)
            attempt.player.count(attempt.usage())
        while not self._events.empty():
            self._events.get()()
        assert attempt.outcome is not None
        return attempt.outcome

    def _stop_all(self) -> None:
        with interrupts_deferred():
            for attempt in self._running:
                attempt.is_stopped = True
            for attempt in list(self._running):
                answer = self._finish(attempt)
                if isinstance(answer, Answer) and (saved := attempt.save(answer.text)):
                    self.reporter.warn(f"the answer of {attempt.player.seat} came too late to be posted{saved}")
