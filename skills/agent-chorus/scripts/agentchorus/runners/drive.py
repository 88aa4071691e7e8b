"""Drive one seat: wait for its turn, run a program, check that a turn came of it, and wait again."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Sequence

from ..discussion.header import Header
from ..errors import Refusal
from ..process import run_in_group
from ..relay.results import State, Verdict
from ..text import MAX_MESSAGE_BYTES
from ..value import Value
from .calls import Caller
from .players import Player
from .prompts import sending_prompt
from .seats.program import exit_failure
from .turns import own_turn, take_turn


class DriveOptions(Value):
    sender: Sequence[str]  # a command that writes its own turn; empty if the program's answer is posted for it
    interval: float
    max_turns: int
    on_change: Callable[[Header], None]
    on_output: Callable[[str], None]  # whole lines of the sender's stdout
    on_turn: Callable[[int, int], None]  # the turn's number, and how many have been completed


class Ending(Value):
    decision: str  # closed, max-turns or timeout
    verdict: Verdict
    turns: tuple[int, ...]


def drive(caller: Caller, player: Player, options: DriveOptions) -> Ending:
    completed: list[int] = []
    with player.seated() as watch:
        while len(completed) < options.max_turns:
            verdict = watch.wait(caller.deadline.remaining(), interval=options.interval, on_change=options.on_change)
            if verdict.decision != "take-turn":
                return Ending(verdict.decision, verdict, tuple(completed))
            try:
                if options.sender:
                    written = _sent_turn(caller, player, verdict.state, options)
                else:
                    written = take_turn(caller, player, convened=False)
            except TimeoutError:
                return Ending("timeout", watch.wait(0), tuple(completed))
            except Refusal as refusal:
                if refusal.kind != "command-failed":
                    raise
                raise Refusal(
                    refusal.kind, refusal.cause, f"{refusal.remedy} Fix it, then run `drive` again."
                ) from None
            if written:
                completed.append(written)
                options.on_turn(written, len(completed))
        verdict = watch.wait(0)
        return Ending("closed" if verdict.decision == "closed" else "max-turns", verdict, tuple(completed))


def _sent_turn(caller: Caller, player: Player, state: State, options: DriveOptions) -> int | None:
    """The program writes its own turn. Returns its number, or None if the operator took the turn away meanwhile."""
    echo = _Echo(options.on_output)
    status = run_in_group(
        options.sender,
        cwd=player.cwd,
        env=player.environment,
        stdin=sending_prompt(state, player.seat).encode(errors="surrogateescape"),  # it holds a path
        on_output=echo.take,
        timeout=caller.deadline.remaining(),
    )
    echo.finish()
    if status is None:
        raise TimeoutError
    written, is_held = own_turn(player, state)
    if status:
        left = f"It had written turn {written}." if written else "It wrote no turn."
        raise Refusal("command-failed", exit_failure("the turn command", status), left)
    if is_held and not written:
        raise Refusal(
            "command-failed",
            f"the turn command exited without writing a turn for {player.seat}",
            "It must call `send` or `close`, unless you pass --post-output to post what it prints.",
        )
    return written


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
