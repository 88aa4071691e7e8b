"""The plans of `convene` and `decide`: a blind round, which `convene` may leave out, then turns until the close."""

from __future__ import annotations

from collections.abc import Sequence

from ..agents.agent import Agent
from ..agents.kinds import parse_agent, seat_forms
from ..discussion.opening import StartRequest
from ..discussion.seats import CALLER, OPERATOR, seat_name
from ..discussion.steering import is_due, require_possible, unanswered
from ..errors import Refusal
from ..relay.context import Context
from ..relay.local import LocalRelay
from ..relay.results import Started
from ..relay.starting import start
from ..value import Value
from .answers import read_route
from .conversations import Conversation
from .players import RunContext
from .prompts import INDEPENDENT_TASK, answering_prompt
from .runner import BlindRound, Runner


class Convening(Value):
    seats: dict[str, Agent]
    independent: bool
    signed: bool

    @classmethod
    def of(cls, words: Sequence[str], context: RunContext, *, independent: bool, signed: bool) -> Convening:
        """`words` name the programs, from agent1 on. Each must be installed."""
        if len(words) < 2:
            raise Refusal("usage", "convene needs at least two seats", f"Give --seat for each. {seat_forms()}")
        seats = {seat_name(number): parse_agent(word) for number, word in enumerate(words, 1)}
        for program in seats.values():
            program.require_installed(context.cwd, context.env)
        return cls(seats, independent, signed)

    def start(self, context: Context, request: StartRequest) -> Started:
        if self.independent:
            require_possible(len(self.seats), request.turn_limit, request.protocol is not None)
        # With no identity yet: the packet's stamp must not credit the model in seat 1.
        return start(context, request.replace(agents=len(self.seats), by_operator=True))

    def require_resumable(self, relay: LocalRelay) -> None:
        reading = relay.read()
        header = reading.state.header
        if CALLER in header.inactive.values():  # its seats count from agent2, and must not work in the checkout
            remedy = "Resume it with the RESUME: command that it printed."
            raise Refusal("usage", f"#{relay.id} was started by `ask`, `decide` or `review`, not by `convene`", remedy)
        header.require_seat(seat_name(len(self.seats)))
        if self.independent and is_due(header, reading.turns):
            require_possible(len(self.seats), header.turn_limit, bool(header.protocol))

    def plan(self, runner: Runner) -> None:
        if self.independent:
            answer_independently(runner)
        runner.take_turns(signed=self.signed)


def decide(runner: Runner, rounds: int) -> None:
    answer_independently(runner)
    runner.take_turns(signed=True, rounds=rounds)


def most_calls(seats: int, rounds: int) -> int:
    """Of `decide`, if no answer is malformed: each seat answers, debates, and then proposes or signs."""
    return seats * (rounds + 2)


def answer_independently(runner: Runner) -> None:
    """Have each seat that has not done so answer the packet, unless the turns have begun."""
    reading = runner.relay.read()
    packet = reading.replace(turns=reading.turns[:1])
    asking = set()

    def prompt(seat: str, conversation: Conversation | None) -> str:
        return answering_prompt(packet, seat, INDEPENDENT_TASK, conversation)

    def read(seat: str, answer: str) -> str:
        routed = read_route(answer, {})
        if routed.target == OPERATOR:
            asking.add(seat)
        return routed.text

    if any(turn.author != OPERATOR and not turn.record.independent for turn in reading.turns[1:]):
        return
    seats = unanswered(reading.state.header, reading.turns)
    for seat, answer in runner.blind_round(BlindRound("answer", prompt, read), seats).items():
        if seat in asking:
            runner.ask_operator(seat, answer)
