"""Drive one seat: wait for its turn, run a program, check that a turn came of it, and go round again."""

from __future__ import annotations

from collections.abc import Callable

from ..discussion.header import Header
from ..relay.results import Verdict
from ..value import Value
from .players import Player
from .turns import Deadline, posted_turn, sent_turn


class DriveOptions(Value):
    post_output: bool = False
    timeout: float | None = None
    interval: float = 150.0
    max_turns: int = 6


class Reporter(Value):
    on_change: Callable[[Header], None]
    on_output: Callable[[str], None]  # whole lines of the program's stdout, unless that is its answer
    on_turn: Callable[[int, int], None]  # the turn's number, and how many have been completed


class Ending(Value):
    decision: str  # closed, max-turns or timeout
    verdict: Verdict
    turns: tuple[int, ...]


def drive(player: Player, orders: DriveOptions, reporter: Reporter) -> Ending:
    deadline = Deadline(orders.timeout)
    completed: list[int] = []
    with player.seated() as watch:
        while len(completed) < orders.max_turns:
            verdict = watch.wait(deadline.remaining(), interval=orders.interval, on_change=reporter.on_change)
            if verdict.decision != "take-turn":
                return Ending(verdict.decision, verdict, tuple(completed))
            try:
                if orders.post_output:
                    written = posted_turn(player, deadline.check)
                else:
                    written = sent_turn(player, verdict.state, deadline, reporter.on_output)
            except TimeoutError:
                return Ending("timeout", watch.wait(0), tuple(completed))
            if written:
                completed.append(written)
                reporter.on_turn(written, len(completed))
        verdict = watch.wait(0)
        return Ending("closed" if verdict.decision == "closed" else "max-turns", verdict, tuple(completed))
