"""`convene`: a program in every seat, and turns until one of them closes."""

from __future__ import annotations

from collections.abc import Sequence

from ..discussion.forms import Consensus, decision_of
from ..discussion.independent import is_due, require_possible
from ..discussion.opening import StartRequest
from ..discussion.seats import seat_name
from ..errors import Refusal
from ..relay.context import Context
from ..relay.local import LocalRelay
from ..relay.results import Reading, Started
from ..relay.starting import start
from ..relay.writing import receipt_for
from ..store import transcripts
from ..value import Value
from .conversations import Conversation
from .players import RunContext
from .prompts import INDEPENDENT_TASK, answering_prompt
from .runner import BlindRound, Runner
from .seats.kinds import parse_seat, seat_forms
from .seats.seat import Seat


class Ending(Value):
    reading: Reading
    consensus: Consensus | None
    close_warnings: tuple[str, ...]


class Convening(Value):
    seats: dict[str, Seat]
    independent: bool

    @classmethod
    def of(cls, words: Sequence[str], context: RunContext, *, independent: bool) -> Convening:
        """`words` name the programs, from agent1 on. Each must be installed."""
        if len(words) < 2:
            raise Refusal("usage", "convene needs at least two seats", f"Give --seat for each. {seat_forms()}")
        seats = {seat_name(number): parse_seat(word) for number, word in enumerate(words, 1)}
        for program in seats.values():
            program.require_installed(context.cwd, context.env)
        return cls(seats, independent)

    def start(self, context: Context, request: StartRequest) -> Started:
        if self.independent:
            require_possible(len(self.seats), request.turn_limit, request.protocol is not None)
        # With no identity yet: the packet's stamp must not credit the model in seat 1.
        return start(context, request.replace(agents=len(self.seats)))

    def require_resumable(self, relay: LocalRelay) -> None:
        reading = relay.read()
        header = reading.state.header
        header.require_seat(seat_name(len(self.seats)))
        if self.independent and is_due(header, reading.turns):
            require_possible(len(self.seats), header.turn_limit, bool(header.protocol))

    def plan(self, runner: Runner) -> None:
        if self.independent:
            answer_independently(runner)
        runner.take_turns()


def answer_independently(runner: Runner) -> None:
    """Have every seat answer the packet, unless that has been done."""
    reading = runner.relay.read()
    packet = reading.replace(turns=reading.turns[:1])

    def prompt(seat: str, conversation: Conversation | None) -> str:
        return answering_prompt(packet, seat, INDEPENDENT_TASK, conversation)

    if is_due(reading.state.header, reading.turns):
        runner.blind_round(BlindRound("answer", prompt), runner.players)


def ending_of(relay: LocalRelay) -> Ending:
    transcript = transcripts.load(relay.location)
    receipt = receipt_for(relay.context, relay.location, transcript, transcript.header.turn)
    warnings = receipt.close_warnings
    # The packet stands under agent1's name, but it is no sign that the program in that seat agrees.
    is_warned = any(warning.startswith("agent1 ") for warning in warnings)
    if receipt.turn.record.kind == "close" and transcript.last_turn_of("agent1") == 1 and not is_warned:
        warnings = ("agent1 has written nothing but the packet, so this close does not show that it agrees", *warnings)
    return Ending(Reading(receipt.state, tuple(transcript.turns())), decision_of(transcript), warnings)
