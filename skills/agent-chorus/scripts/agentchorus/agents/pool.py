"""Call agents, many at once, within one budget.

A caller submits requests and reads the outcomes in a plain loop, in which it may submit more. The programs run in
worker threads. All else, the reporter included, runs on the caller's thread.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from ..errors import Refusal
from ..process import interrupts_deferred
from ..text import count, one_line, quote
from ..usage import Usage
from ..value import Value
from .agent import Agent, Answer, Call, Failure, Session, Stopped, Task

CALLS_AT_ONCE = 4  # for each seat
_POLL_SECONDS = 0.05


class Limits(Value):
    """The bounds of one run. None is no bound."""

    timeout: float | None = None
    turn_timeout: float | None = None  # of one call
    max_calls: int | None = None
    max_cost: float | None = None
    skip_failed: bool = False  # record a failed seat as absent and go on, instead of stopping
    max_tokens: int | None = None


class Budget:
    """What a run has spent against its limits. Several pools can share one."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.spent = limits, Usage()
        self.started = 0  # running calls count against --max-calls too
        self.spans_runs = False
        self.unpriced: list[str] = []  # the labels of the seats that answered with no price
        self.uncounted: list[str] = []  # and of those that answered with no tokens
        self._end = None if limits.timeout is None else time.monotonic() + limits.timeout

    def carry_over(self, spent: Usage) -> None:
        """Count what the earlier runs of the same work have spent."""
        self.spent, self.started, self.spans_runs = self.spent + spent, self.started + spent.calls, True

    def remaining(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def check_time(self) -> None:
        if self.remaining() == 0:
            raise TimeoutError

    def reached(self) -> str:
        """Why no further call may start; empty while one may."""
        limits, cost = self.limits, self.spent.cost_usd or 0
        tokens = (self.spent.input_tokens or 0) + (self.spent.output_tokens or 0)
        if limits.max_calls is not None and self.started >= limits.max_calls:
            return f"the run has made {count(self.started, 'call')}, which is its --max-calls"
        if limits.max_cost is not None and cost >= limits.max_cost:
            unpriced = f", and no price is reported by {', '.join(self.unpriced)}" if self.unpriced else ""
            return f"the run has cost ${cost:g}, which reaches its --max-cost of ${limits.max_cost:g}{unpriced}"
        if limits.max_tokens is not None and tokens >= limits.max_tokens:
            return f"the run has used {tokens:,} tokens, which reaches its --max-tokens of {limits.max_tokens:,}"
        return ""


class Request(Value):
    """One prompt for one seat. `Call` explains the fields that it shares."""

    seat: str
    label: str  # how progress names this call
    task: Task
    prompt: str
    cwd: str
    env: Mapping[str, str]
    part: int = 0  # which of the seat's requests in a round this is, from 1; 0 if it has only one
    session: Session | None = None
    schema: Mapping[str, object] | None = None
    run_tool: Sequence[str] = ()
    may_edit: bool = False
    is_repeat: bool = False
    whole_prompt: str = ""  # sent in a new conversation if `session` is lost. Without one, that is a failure

    def repeated(self, answer: str, reason: str) -> Request:
        """The same request, with the answer that could not be used and the reason."""
        parts = (
            answer.strip() and f"Your last answer was:\n{quote(answer.encode(errors='replace').decode().strip())}",
            f"That answer was not posted, because:\n{quote(reason)}",
            "Answer again, in full.\n",
        )
        ending = "\n\n" + "\n\n".join(filter(None, parts))
        prompt, whole = (text and text.rstrip("\n") + ending for text in (self.prompt, self.whole_prompt))
        return self.replace(prompt=prompt, whole_prompt=whole, is_repeat=True)


class Outcome(Value):
    request: Request
    answer: Answer  # its usage is complete, with the call and its time
    is_stopped: bool = False  # before it had answered or failed

    @property
    def how(self) -> str:
        if self.is_stopped:
            return "stopped"
        return self.answer.failure.kind if self.answer.failure else "answered"


class Reporter(Protocol):
    """What a pool tells its front."""

    def say(self, *lines: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def status(self, text: str) -> None:
        """Where the run as a whole stands, until the next status."""

    def started(self, request: Request, task: Task) -> None: ...

    def command(self, request: Request, words: Sequence[str]) -> None:
        """A command that the user did not write is about to start."""

    def retrying(self, request: Request, words: str) -> None:
        """The program says that it is trying again."""

    def tick(self) -> None:
        """Called many times a second while any call runs."""

    def ended(self, request: Request, how: str, usage: Usage) -> None: ...


class CallPool:
    """Leaving its `with` block ends every call, and the programs that stay running between calls."""

    def __init__(self, seats: Mapping[str, Agent], budget: Budget, reporter: Reporter) -> None:
        self.seats, self.budget, self.reporter = seats, budget, reporter
        self.calls: dict[str, list[Usage]] = {seat: [] for seat in seats}  # of each that has ended, by seat
        self.after_call: Callable[[], None] = lambda: None  # runs once the caller has dealt with an outcome
        self._waiting: list[Request] = []
        self._running: list[_Worker] = []
        self._clones = {seat: [agent] for seat, agent in seats.items()}  # an agent takes one call at a time
        # Work for the caller's thread. Unlike the locks of `threading`, this queue survives an interrupt at any moment.
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def __enter__(self) -> CallPool:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    @property
    def usage(self) -> dict[str, Usage]:
        return {seat: sum(calls, Usage()) for seat, calls in self.calls.items()}

    def close(self) -> None:
        with ExitStack() as closing:
            for clones in self._clones.values():
                for agent in clones:
                    closing.callback(agent.close)
            self._stop_all()

    def label(self, seat: str) -> str:
        """The seat as people read it: its agent's name, with no more than it takes to tell it from the others."""
        agent = self.seats[seat]
        namesakes = [other for other in self.seats.values() if other.name == agent.name]
        if len(namesakes) == 1:
            return one_line(agent.name)
        model = agent.identity.model
        if model and sum(other.identity.model == model for other in namesakes) == 1:
            return one_line(f"{agent.name} ({model.removeprefix(agent.name + ' ')})")
        return one_line(f"{agent.name} ({seat})")

    def submit(self, request: Request) -> None:
        self._waiting.append(request)

    def withdraw(self, seat: str, *, running_too: bool = True) -> None:
        self._waiting = [request for request in self._waiting if request.seat != seat]
        for worker in self._running:
            if running_too and worker.request.seat == seat:
                worker.is_unwanted = True

    def outcomes(self, poll: Callable[[], None] = lambda: None) -> Iterator[Outcome]:
        """Each call's outcome as it ends, until no request is left. `poll` raises to give up meanwhile.

        Whatever ends the loop early, the outcomes of the calls that were running come first, since they were paid for.
        At a bound those calls are seen to their end, and then a `bound` refusal is raised.
        """
        try:
            self.budget.check_time()
            while self._start_what_fits():
                with suppress(Empty):
                    self._events.get(timeout=_POLL_SECONDS)()
                for worker in [worker for worker in self._running if worker.result is not None]:
                    outcome = self._finish(worker)
                    if worker.is_unwanted or not self._start_afresh(outcome):
                        yield outcome
                    self.after_call()
                if self._running or self._waiting:
                    self.budget.check_time()
                    poll()
                if self._running:
                    self.reporter.tick()
            if self._waiting:
                remedy = "The bound applies to each run, so resuming allows as much again."
                if self.budget.spans_runs:
                    remedy = "The bound counts across resumes, so raise it to go on."
                raise Refusal("bound", self.budget.reached(), remedy)
        except (Exception, KeyboardInterrupt) as stop:
            for worker in self._running if isinstance(stop, TimeoutError) else ():
                self.reporter.warn(f"{worker.request.label} was stopped, as the run reached its --timeout")
            yield from self._stop_all()
            raise
        finally:
            self._stop_all()

    def _start_what_fits(self) -> bool:
        """Return whether any call is running."""
        for request in list(self._waiting):
            if not self.budget.reached() and (agent := self._idle_agent(request.seat)):
                self._waiting.remove(request)
                self._start(request, agent)
        return bool(self._running)

    def _start_afresh(self, outcome: Outcome) -> bool:
        """If the call's conversation was lost, ask in a new one. Return whether that was so."""
        request, failure = outcome.request, outcome.answer.failure
        if not (failure and failure.kind == "lost-session" and request.session and request.whole_prompt):
            return False
        self.reporter.warn(f"{request.label} starts a new conversation, and is sent it all, as {failure.describe()}")
        self.submit(request.replace(prompt=request.whole_prompt, session=None, whole_prompt=""))
        return True

    def _idle_agent(self, seat: str) -> Agent | None:
        clones, busy = self._clones[seat], [worker.agent for worker in self._running]
        if idle := [agent for agent in clones if agent not in busy]:
            return idle[0]
        if len(clones) == CALLS_AT_ONCE:
            return None
        clones.append(clones[0].clone())
        return clones[-1]

    def _start(self, request: Request, agent: Agent) -> None:
        worker = _Worker(request, agent)
        call = Call(
            request.prompt,
            request.task,
            request.cwd,
            {**request.env, "PWD": request.cwd, "AGENTCHORUS_TASK": request.task},
            request.session,
            self.budget.limits.turn_timeout,
            worker.poll,
            on_command=lambda words: self._events.put(partial(self.reporter.command, request, words)),
            on_retry=lambda words: self._events.put(partial(self.reporter.retrying, request, words)),
            schema=request.schema,
            run_tool=request.run_tool,
            may_edit=request.may_edit,
        )
        self.reporter.started(request, request.task)
        with interrupts_deferred():
            worker.start(call, lambda: self._events.put(lambda: None))
            self._running.append(worker)
            self.budget.started += 1

    def _finish(self, worker: _Worker) -> Outcome:
        seat, budget = worker.request.seat, self.budget
        with interrupts_deferred():
            worker.thread.join()
            self._running.remove(worker)
            outcome = worker.outcome()
            usage = outcome.answer.usage
            self.calls[seat].append(usage)
            budget.spent += usage
        while not self._events.empty():
            self._events.get()()
        self.reporter.ended(worker.request, outcome.how, usage)
        if outcome.how == "answered":
            self._warn_if_unbounded(self.label(seat), usage)
        return outcome

    def _warn_if_unbounded(self, label: str, usage: Usage) -> None:
        budget, limits = self.budget, self.budget.limits
        if limits.max_cost is not None and usage.cost_usd is None and label not in budget.unpriced:
            budget.unpriced.append(label)
            self.reporter.warn(f"{label} reports no price, so --max-cost does not bound it; --max-calls does")
        is_uncounted = usage.input_tokens is None and usage.output_tokens is None
        if limits.max_tokens is not None and is_uncounted and label not in budget.uncounted:
            budget.uncounted.append(label)
            self.reporter.warn(f"{label} reports no tokens, so --max-tokens does not bound it; --max-calls does")

    def _stop_all(self) -> list[Outcome]:
        self._waiting.clear()
        if not self._running:
            return []
        with interrupts_deferred():
            for worker in self._running:
                worker.is_unwanted = True
            return [self._finish(worker) for worker in list(self._running)]


class _Worker:
    """One call, in its own thread."""

    def __init__(self, request: Request, agent: Agent) -> None:
        self.request, self.agent = request, agent
        self.result: Answer | BaseException | None = None
        self.is_unwanted = False
        self._seconds = 0.0

    def start(self, call: Call, on_end: Callable[[], None]) -> None:
        self.thread = threading.Thread(target=self._run, args=(call, on_end))
        self.thread.start()

    def poll(self) -> None:
        if self.is_unwanted:
            raise Stopped

    def outcome(self) -> Outcome:
        answer = self.result.so_far if isinstance(self.result, Stopped) else self.result
        assert answer is not None
        if isinstance(answer, BaseException):
            raise answer
        is_unpriced = answer.usage.cost_usd is None
        usage = answer.usage.replace(calls=1, seconds=round(self._seconds, 3), unpriced_calls=int(is_unpriced))
        return Outcome(self.request, answer.replace(usage=usage), isinstance(self.result, Stopped))

    def _run(self, call: Call, on_end: Callable[[], None]) -> None:
        began = time.monotonic()
        result: Answer | BaseException
        try:
            result = self.agent.answer(call)
        except Refusal as refusal:
            result = Answer(failure=Failure("crashed", refusal.cause, error=refusal.kind, advice=refusal.remedy))
        except BaseException as error:  # raised again on the caller's thread
            result = error
        self._seconds, self.result = time.monotonic() - began, result
        on_end()
