"""Ask every seat at once, hold the answers in memory, and post them together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from ..errors import Refusal
from ..relay.independent import post_round
from ..relay.local import LocalRelay
from ..relay.results import Reading
from ..text import clean
from .answers import save, text_of, without_route
from .players import Player
from .prompts import INDEPENDENT_TASK

_CHECK_SECONDS = 0.05


def hold_round(
    relay: LocalRelay, players: Sequence[Player], check: Callable[[], None], on_answer: Callable[[str], None]
) -> None:
    """If any seat fails, or `check` raises, the others are stopped and nothing is written."""
    reading = relay.read()
    packet = reading.replace(turns=reading.turns[:1])
    answers: dict[str, str] = {}
    given_up = threading.Event()

    def stop_if_given_up() -> None:
        if given_up.is_set():
            raise CancelledError

    def ask(player: Player) -> None:
        answers[player.seat] = _answer(player, packet, stop_if_given_up)
        on_answer(player.seat)

    try:
        with ThreadPoolExecutor(len(players)) as workers:
            try:
                pending = {workers.submit(ask, player) for player in players}
                while pending:
                    check()
                    finished, pending = wait(pending, _CHECK_SECONDS, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
            finally:
                given_up.set()
        receipts = post_round(relay.context, relay.location, answers)
    except BaseException:
        # Never in the store, where the seats that are asked again could come upon them.
        for player in players:
            if path := save(answers.get(player.seat, "").encode(), player.seat, None):
                player.stage.on_warning(f"the independent answer of {player.seat} is saved in {path}")
        raise
    by_seat = {player.seat: player for player in players}
    for receipt in receipts:
        by_seat[receipt.turn.author].posted(receipt)


def _answer(player: Player, packet: Reading, check: Callable[[], None]) -> str:
    try:
        answer = player.answer(packet, INDEPENDENT_TASK, check)
        if answer.failure:
            raise Refusal("command-failed", answer.failure, "Every seat will be asked again.")
        return clean(without_route(text_of(answer.text))[0], "the answer")
    except Refusal as refusal:
        cause = f"{player.seat} gave no independent answer: {refusal.cause}"
        raise Refusal(refusal.kind, cause, "No seat's answer was posted, and all will be asked again.") from None
