"""Drive one seat: wait for its turn, run a program, check that a turn came of it, and wait again."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from contextlib import ExitStack

from ..agents.agent import Answer, Call, Failure
from ..agents.command import CommandAgent, pass_on
from ..agents.program import Failed, Program, diagnose, exit_failure
from ..discussion.header import Header
from ..discussion.seats import ABSENT
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.results import State, Verdict
from ..relay.writing import mark_present
from ..text import MAX_MESSAGE_BYTES
from ..value import Value
from .calls import Caller, Question, SeatFailed
from .duties import Rules
from .players import Player
from .prompts import sending_prompt
from .turns import Taken, ask_for_turn, ask_operator, own_turn, take_turn


class DriveOptions(Value):
    interval: float
    max_turns: int
    on_change: Callable[[Header], None]
    on_turn: Callable[[int], None]  # takes the number of each turn that is completed


class Ending(Value):
    decision: str  # closed, max-turns or timeout
    verdict: Verdict


class Sender(CommandAgent):
    """A command that writes its own turn through the helper. Its answer is empty, and its stdout is passed on."""

    on_output: Callable[[str], None]  # takes whole lines, in the call's thread

    def answer(self, call: Call) -> Answer:
        echo, name = _Echo(self.on_output), "the turn command"
        try:
            with ExitStack() as cleanup:
                cleanup.callback(echo.finish)
                program = Program(cleanup, name, [self.program, *self.arguments], call, echo.take, on_errors=pass_on)
                status = program.finish(call.prompt.encode(errors="surrogateescape"))  # it holds a path
        except Failed as failed:
            return Answer(failure=failed.failure)
        return Answer(failure=diagnose(call, exit_failure(name, status), program.last_words()) if status else None)


def drive(caller: Caller, player: Player, options: DriveOptions) -> Ending:
    completed, relay = 0, player.relay
    with caller.seated(player) as watch:
        if isinstance(relay, LocalRelay) and relay.status().state.header.inactive.get(player.seat) == ABSENT:
            mark_present(relay.context, relay.location, player.seat)
        while completed < options.max_turns:
            _require_in_ring(player)
            verdict = watch.wait(caller.deadline.remaining(), interval=options.interval, on_change=options.on_change)
            if verdict.decision != "take-turn":
                return Ending(verdict.decision, verdict)
            try:
                taken = _turn(caller, player, verdict.state)
                if taken.turn:
                    completed += 1
                    options.on_turn(taken.turn)
                if taken.question:
                    ask_operator(caller, player, taken.question, caller.deadline.check)
            except TimeoutError:
                return Ending("timeout", watch.wait(0))
        verdict = watch.wait(0)
        return Ending("closed" if verdict.decision == "closed" else "max-turns", verdict)


def _require_in_ring(player: Player) -> None:
    header = player.relay.status().state.header
    if why := header.inactive.get(player.seat):
        cause = f"{player.seat} is {'the caller' if why == 'caller' else why}, so it gets no turn in #{header.id}"
        raise Refusal("command-failed", cause, "The discussion goes on without it.")


def _turn(caller: Caller, player: Player, state: State) -> Taken:
    if not isinstance(player.program, Sender):
        # A model can fix its answer when told the fault. A command under `drive` may be a script, which cannot.
        return take_turn(caller, player, Rules(convened=False, retry=not isinstance(player.program, CommandAgent)))

    prompt = sending_prompt(state, player.seat)
    question = Question("sign" if state.proposal else "turn", lambda _: prompt, lambda _: None)
    ask_for_turn(caller, player, question, state)
    written, is_held = own_turn(player, state)
    if is_held and not written and player.seat in player.relay.status().state.header.ring:
        failure = Failure("no-answer", f"the turn command exited without writing a turn for {player.seat}")
        remedy = "Have it call `send` or `close`, or pass --post-output to post what it prints."
        caller.fail(SeatFailed(player, failure, remedy))
    return Taken(written)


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
