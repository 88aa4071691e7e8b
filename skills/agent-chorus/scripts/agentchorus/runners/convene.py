"""Drive every seat of one discussion to its close, in one process, while the operator may steer from another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from ..discussion.forms import Consensus, decision_of
from ..discussion.header import Header
from ..discussion.independent import is_due
from ..discussion.seats import NOBODY, OPERATOR
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..relay.local import LocalRelay
from ..relay.receipts import receipt_for
from ..relay.results import Reading
from ..relay.waiting import fingerprint
from ..store import transcripts
from ..store.doorbell import BACKSTOP_SECONDS, Listener
from ..value import Value
from .independent import hold_round
from .players import Player
from .turns import Deadline, posted_turn


class Reporter(Value):
    on_turn: Callable[[Turn], None]  # each one that lands, whoever wrote it
    on_answer: Callable[[str], None]  # a seat whose independent answer is in, and held
    on_absent: Callable[[Header], None]  # the turn is with a seat that has no player here


class Ending(Value):
    reading: Reading  # still open if time ran out
    consensus: Consensus | None
    close_warnings: tuple[str, ...]


class _Overruled(Exception):
    """The operator has made the answer that is being composed useless."""


def convene(
    relay: LocalRelay, players: Sequence[Player], reporter: Reporter, *, independent: bool, timeout: float | None
) -> Ending:
    reading = relay.read()
    header = reading.state.header
    if not header.closed:
        chair = _Chair(relay, header, reporter, Deadline(timeout))
        with ExitStack() as seats, suppress(TimeoutError):
            for player in players:
                seats.enter_context(player.seated())
            if independent and is_due(header, reading.turns):
                chair.hold_round(players)
            chair.run_to_close({player.seat: player for player in players})
    return _ending(relay)


class _Chair:
    def __init__(self, relay: LocalRelay, header: Header, reporter: Reporter, deadline: Deadline) -> None:
        self._relay, self._header, self._reporter, self._deadline = relay, header, reporter, deadline
        self._known: tuple[int, ...] | None = None

    def hold_round(self, players: Sequence[Player]) -> None:
        def check() -> None:
            self._deadline.check()
            self._catch_up()
            if self._header.closed:
                raise _Overruled

        with suppress(_Overruled):
            hold_round(self._relay, players, check, self._reporter.on_answer)

    def run_to_close(self, players: dict[str, Player]) -> None:
        while True:
            self._catch_up()
            if self._header.closed:
                return
            self._deadline.check()
            if self._header.next in players:
                self._give_turn(players[self._header.next])
            else:
                self._wait_for_guest(self._header.next)

    def _give_turn(self, player: Player) -> None:
        began = self._header.turn

        def check() -> None:
            self._deadline.check()
            if any(map(_overrules, self._catch_up())):
                raise _Overruled

        try:
            posted_turn(player, check)
        except _Overruled:
            player.stage.on_warning(f"{player.seat} was stopped, as the operator took its turn away")
        except Refusal as refusal:
            if not any(map(_overrules, self._relay.read(after=began).turns)):
                raise Refusal(refusal.kind, f"{player.seat} failed: {refusal.cause}", refusal.remedy) from None
            player.stage.on_warning(refusal.cause)

    def _wait_for_guest(self, seat: str) -> None:
        self._reporter.on_absent(self._header)
        with Listener(self._relay.location.bells) as bell:
            self._catch_up()
            while self._header.next == seat:
                self._deadline.check()
                bell.wait(BACKSTOP_SECONDS)
                self._catch_up()

    def _catch_up(self) -> Sequence[Turn]:
        """Report the turns that have landed, and give them. Cheap enough to call while a program runs."""
        current = fingerprint(self._relay.location.path)
        if current and current == self._known:
            return ()
        reading = self._relay.read(after=self._header.turn)
        self._known, self._header = current, reading.state.header
        for turn in reading.turns:
            self._reporter.on_turn(turn)
        return reading.turns


def _overrules(turn: Turn) -> bool:
    return turn.author == OPERATOR and (bool(turn.record.taken_from) or turn.record.next == NOBODY)


def _ending(relay: LocalRelay) -> Ending:
    transcript = transcripts.load(relay.location)
    receipt = receipt_for(relay.context, relay.location, transcript, transcript.header.turn)
    warnings = receipt.close_warnings
    # The packet stands under agent1's name, but it is no sign that the program in that seat agrees.
    is_warned = any(warning.startswith("agent1 ") for warning in warnings)
    if receipt.turn.record.kind == "close" and transcript.last_turn_of("agent1") == 1 and not is_warned:
        warnings = ("agent1 has written nothing but the packet, so this close does not show that it agrees", *warnings)
    return Ending(Reading(receipt.state, tuple(transcript.turns())), decision_of(transcript), warnings)
