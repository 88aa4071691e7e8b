"""`drive`: wait for one seat's turn, run a program, check that a turn came of it, and wait again."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from ..agents.agent import Answer, Call, Failure
from ..agents.agent_process import AgentProcess, Failed, diagnose_log, exit_failure
from ..agents.command import CommandAgent, pass_on
from ..agents.pool import CallPool
from ..discussion.header import Header
from ..errors import Refusal
from ..relay.results import Relay, State
from ..text import MAX_MESSAGE_BYTES
from ..value import Value
from .duties import Rules
from .prompts import sending_prompt
from .seating import Seating
from .turns import Operator, Taken, ask_operator, ended_otherwise, fail_turn, take_turn


class DriveOptions(Value):
    relay: Relay
    cwd: str
    env: Mapping[str, str]
    operator: Operator
    interval: float
    max_turns: int
    resume_flags: Sequence[str]
    on_change: Callable[[Header], None]
    on_turn: Callable[[int], None]  # takes the number of each turn that is completed


class Driven(Value):
    seating: Seating
    decision: str = ""  # closed, max-turns or timeout; empty after an early stop
    state: State | None = None


class Sender(CommandAgent):
    """A command that writes its own turn through the helper. Its answer is empty, and its stdout is passed on."""

    on_output: Callable[[str], None]  # takes whole lines, in the call's thread

    def answer(self, call: Call) -> Answer:
        echo, name = _Echo(self.on_output), "the turn command"
        try:
            with ExitStack() as cleanup:
                cleanup.callback(echo.finish)
                process = AgentProcess(
                    cleanup, name, [self.program, *self.arguments], call, echo.take, on_errors=pass_on
                )
                status = process.finish(call.prompt.encode(errors="surrogateescape"))  # it holds a path
        except Failed as failed:
            return Answer(failure=failed.failure)
        return Answer(failure=diagnose_log(call, exit_failure(name, status), process.last_words()) if status else None)


def drive(options: DriveOptions, agents: CallPool) -> Driven:
    """`agents` has the one seat."""
    [seat], budget, completed = agents.agents, agents.budget, 0
    seating = Seating(options.relay, "drive", agents, options.env)
    seating.folders = {seat: options.cwd}
    with seating.until_stopped(), seating.seated(options.resume_flags):
        watch = seating.watches[seat]
        while completed < options.max_turns:
            _require_in_ring(options.relay, seat)
            verdict = watch.wait(budget.remaining(), interval=options.interval, on_change=options.on_change)
            if verdict.decision != "take-turn":
                return Driven(seating, verdict.decision, verdict.state)
            try:
                taken = _turn(seating, seat, verdict.state)
                if taken.turn:
                    completed += 1
                    options.on_turn(taken.turn)
                if taken.question:
                    ask_operator(seating, options.operator, seat, taken.question, budget.check_time)
            except TimeoutError:
                return Driven(seating, "timeout", watch.wait(0).state)
        verdict = watch.wait(0)
        return Driven(seating, "closed" if verdict.decision == "closed" else "max-turns", verdict.state)
    return Driven(seating)


def _require_in_ring(relay: Relay, seat: str) -> None:
    header = relay.status().state.header
    if why := header.inactive.get(seat):
        cause = f"{seat} is {'the caller' if why == 'caller' else why}, so it gets no turn in #{header.id}"
        raise Refusal("command-failed", cause, "The discussion goes on without it.")


def _turn(seating: Seating, seat: str, state: State) -> Taken:
    agent = seating.pool.agents[seat]
    if not isinstance(agent, Sender):
        # A model can fix its answer when told the fault. A command under `drive` may be a script, which cannot.
        return take_turn(seating, seat, Rules(convened=False, retry=not isinstance(agent, CommandAgent)))

    prompt = sending_prompt(state, seat)
    seating.pool.submit(seating.request(seat, "sign" if state.proposal else "turn", lambda _: prompt))
    [outcome] = seating.pool.outcomes()
    if taken := ended_otherwise(seating, outcome, seating.relay.read(after=state.header.turn)):
        return taken
    cause = f"the turn command exited without writing a turn for {seat}"
    advice = "Have it call `send` or `close`, or pass --post-output to post what it prints."
    fail_turn(seating, seat, Failure("no-answer", cause, advice=advice))
    return Taken()


class _Echo:
    """Passes output on in whole lines."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    def take(self, chunk: bytes) -> None:
        lines, newline, self._unfinished = (self._unfinished + self._decoder.decode(chunk)).rpartition("\n")
        if newline:
            self._on_output(lines + newline)
        if len(self._unfinished) > MAX_MESSAGE_BYTES:
            self.finish()

    def finish(self) -> None:
        if self._unfinished:
            self._on_output(self._unfinished)
        self._unfinished = ""
