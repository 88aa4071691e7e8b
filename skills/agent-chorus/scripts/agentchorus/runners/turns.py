"""One turn of a driven seat, from the prompt to the proof that a turn came of it."""

from __future__ import annotations

import codecs
import time
from collections.abc import Callable

from ..discussion.forms import CLOSE
from ..errors import Refusal
from ..process import run_in_group
from ..relay.results import Reading, Receipt, State
from ..text import MAX_MESSAGE_BYTES
from .answers import draft_from, save, text_of
from .players import Player, exit_failure
from .prompts import Rejection, sending_prompt, turn_task

_MENDABLE = ("invalid", "illegal-move", "turn-limit")  # the refusals that a better answer would not meet


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        self._end = None if timeout is None else time.monotonic() + timeout

    def remaining(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        if self.remaining() == 0:
            raise TimeoutError


def sent_turn(player: Player, state: State, deadline: Deadline, on_output: Callable[[str], None]) -> int | None:
    """The program writes its own turn. Gives its number; None if the operator took the turn away meanwhile."""
    echo = _Echo(on_output)
    status = run_in_group(
        player.program.command,
        cwd=player.stage.cwd,
        env=player.environment(state),
        stdin=sending_prompt(state, player.seat).encode(errors="surrogateescape"),  # it holds a path
        on_output=echo.take,
        timeout=deadline.remaining(),
    )
    echo.finish()
    if status is None:
        raise TimeoutError
    written, is_held = _aftermath(player, state, exit_failure("the turn command", status), b"")
    if is_held and not written:
        raise Refusal(
            "command-failed",
            f"the turn command exited without writing a turn for {player.seat}",
            "Have it call `send` or `close`, or pass --post-output to post what it prints.",
        )
    return written


def posted_turn(player: Player, check: Callable[[], None]) -> int | None:
    """The program's answer is posted for it. Gives the same as `sent_turn`; `check` raises to give the run up."""
    seat, stage = player.seat, player.stage
    # A model can mend its answer when told the fault. A command under `drive` may be a script, which cannot.
    may_mend = stage.convened or player.program.preset is not None
    rejection = None
    while (reading := player.relay.read()).state.header.next == seat:
        answer = player.answer(reading, turn_task(reading, seat, rejection, convened=stage.convened), check)
        written, is_held = _aftermath(player, reading.state, answer.failure, answer.text)
        if written or not (is_held or answer.text):
            return written
        try:
            receipt = _post(player, reading, answer.text)
        except Refusal as refusal:
            cause = f"the answer of {seat} could not be posted{_saved(player, answer.text)}: {refusal.cause}"
            if refusal.kind in _MENDABLE and may_mend:
                may_mend = False
            elif refusal.kind != "unread":
                raise Refusal(refusal.kind, cause, refusal.remedy, **refusal.details) from None
            stage.on_warning(f"{cause}\nAsking {seat} once more.")
            rejection = Rejection(answer.text.decode(errors="replace").strip(), refusal.cause)
        else:
            player.posted(receipt)
            return receipt.turn.number
    return None


def _aftermath(player: Player, before: State, failure: str, output: bytes) -> tuple[int | None, bool]:
    """The turn that the program wrote by itself, if any, and whether its seat holds the turn now."""
    # A peer may have answered already, so look for this seat's turn, not at who is next.
    since = player.relay.read(after=before.header.turn)
    written = next((turn.number for turn in since.turns if turn.author == player.seat), None)
    if failure:
        left = f"It had written turn {written}" if written else f"It wrote no turn{_saved(player, output)}"
        advice = "" if player.stage.convened else " Mend it, then run `drive` again."
        raise Refusal("command-failed", failure, f"{left}.{advice}")
    return written, since.state.header.next == player.seat


def _post(player: Player, reading: Reading, answer: bytes) -> Receipt:
    text = text_of(answer)
    draft = draft_from(text, reading.state, player.seat, player.stage.on_warning)
    try:
        return player.relay.post(draft.replace(expect_turn=reading.state.header.turn))
    except Refusal as refusal:
        if refusal.kind == "turn-limit":
            cause = f"{refusal.cause}, and this is no valid close: {'; '.join(CLOSE.faults(text))}"
            raise Refusal(refusal.kind, cause, refusal.remedy) from None
        if refusal.kind != "stale":
            raise
    if draft.kind == "close":
        raise Refusal("unread", "the operator spoke while it was being composed, and a close is final", "Ask again.")
    return player.relay.post(draft)  # claiming to have seen nothing new, so the operator's remark stays unread


def _saved(player: Player, answer: bytes) -> str:
    path = save(answer, player.seat, player.relay.runtime)
    return f" (its output is saved in {path})" if path else ""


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
