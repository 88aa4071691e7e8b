"""Drive one seat: wait for its turn, run a program, check that a turn came of it, and go round again."""

from __future__ import annotations

import codecs
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

from .. import text
from ..discussion.header import Header
from ..discussion.seats import Identity, seat_number
from ..errors import Refusal
from ..process import run_in_group
from ..relay.context import DRIVEN_VARIABLE
from ..relay.interface import Relay
from ..relay.results import State, Verdict
from ..store import locks
from ..store.files import write_refusal
from ..value import Value
from .answers import draft_from
from .prompts import answering_prompt, sending_prompt


class Orders(Value):
    seat: str
    command: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    post_output: bool = False
    identity: Identity = Identity()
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


def drive(relay: Relay, orders: Orders, reporter: Reporter) -> Ending:
    deadline = None if orders.timeout is None else time.monotonic() + orders.timeout

    def remaining() -> float | None:
        return None if deadline is None else max(0.0, deadline - time.monotonic())

    completed: list[int] = []
    with relay.arm(orders.seat) as watch, _only_driver(relay, orders.seat):
        if orders.identity.is_known():
            relay.join(orders.seat, orders.identity)
        while len(completed) < orders.max_turns:
            verdict = watch.wait(remaining(), interval=orders.interval, on_change=reporter.on_change)
            if verdict.decision != "take-turn":
                return Ending(verdict.decision, verdict, tuple(completed))
            try:
                written = _take_turn(relay, orders, reporter, verdict.state, remaining())
            except TimeoutError:
                return Ending("timeout", watch.wait(0), tuple(completed))
            if written:
                completed.append(written)
                reporter.on_turn(written, len(completed))
        verdict = watch.wait(0)
        return Ending("closed" if verdict.decision == "closed" else "max-turns", verdict, tuple(completed))


def _only_driver(relay: Relay, seat: str) -> locks.Lock:
    try:
        return locks.exclusive(
            os.path.join(relay.runtime, f"drive-{seat}.lock"),
            patience=0,
            busy=f"drive is already active for {seat} in #{relay.id}",
            remedy="Leave the seat to it, or stop that process first.",
        )
    except OSError as error:
        raise write_refusal(error, relay.variables().get("AGENT2AGENT_HOME", relay.runtime)) from None


def _take_turn(relay: Relay, orders: Orders, reporter: Reporter, state: State, timeout: float | None) -> int | None:
    """The number of the turn that was written; None if the operator took the turn away meanwhile."""
    seat = orders.seat
    if orders.post_output:
        reading = relay.read()
        state, prompt = reading.state, answering_prompt(reading.state, seat, reading.turns)
    else:
        prompt = sending_prompt(state, seat)
    output = _Answer() if orders.post_output else _Echo(reporter.on_output)
    env = {**orders.env, **relay.variables(), **_seat_variables(state, seat)}
    status = run_in_group(
        orders.command, cwd=orders.cwd, env=env, stdin=os.fsencode(prompt), on_output=output.take, timeout=timeout
    )
    answer = output.finish()
    if status is None:
        raise TimeoutError
    # A peer may have answered already, so look for this seat's turn, not at who is next.
    since = relay.read(after=state.header.turn)
    written = next((turn.number for turn in since.turns if turn.author == seat), None)
    if status:
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        left = f"It had written turn {written}" if written else f"It wrote no turn{_saved(relay, seat, answer)}"
        raise Refusal("command-failed", f"the turn command {how}", f"{left}. Mend it, then run `drive` again.")
    if written or (since.state.header.next != seat and not answer):
        return written
    if not orders.post_output:
        raise Refusal(
            "command-failed",
            f"the turn command exited without writing a turn for {seat}",
            "Have it call `send` or `close`, or pass --post-output to post what it prints.",
        )
    return _post(relay, state, seat, answer, is_current=not since.turns)


def _post(relay: Relay, state: State, seat: str, answer: bytes, is_current: bool) -> int:
    try:
        draft = draft_from(text.decode(answer, "the answer"), state, seat)
        # If the operator has spoken since the prompt, claim nothing: the remark then stays unread.
        return relay.post(draft.replace(expect_turn=state.header.turn if is_current else None)).turn.number
    except Refusal as refusal:
        cause = f"the answer of {seat} could not be posted{_saved(relay, seat, answer)}: {refusal.cause}"
        raise Refusal(refusal.kind, cause, refusal.remedy, **refusal.details) from None


def _saved(relay: Relay, seat: str, answer: bytes) -> str:
    """Keep an answer that cost a model call, and give a clause that says where."""
    for folder in (relay.runtime, None) if answer.strip() else ():
        try:
            descriptor, path = tempfile.mkstemp(".md", f"unposted-{seat}-", folder)
            with open(descriptor, "wb") as file:
                file.write(answer)
        except OSError:
            continue
        return f" (its output is saved in {path})"
    return ""


def _seat_variables(state: State, seat: str) -> dict[str, str]:
    return {
        "AGENT2AGENT_ID": state.header.id,
        "AGENT2AGENT_AGENT": str(seat_number(seat)),
        "AGENT2AGENT_MEMBER": seat,
        "AGENT2AGENT_RELAY_FILE": state.path,
        "AGENT2AGENT_SUBJECT": state.header.subject,
        DRIVEN_VARIABLE: "1",
    }


class _Answer:
    """Output that will be posted. Past the limit it cannot be, so the program is stopped there."""

    def __init__(self) -> None:
        self._data = bytearray()

    def take(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > text.MAX_INPUT_BYTES:
            raise Refusal(
                "too-large", "the turn command printed far more than the limit of 1 MiB", "Have it print less."
            )

    def finish(self) -> bytes:
        return bytes(self._data)


class _Echo:
    """Output that is only shown."""

    def __init__(self, on_output: Callable[[str], None]) -> None:
        self._on_output = on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""

    def take(self, chunk: bytes) -> None:
        lines, newline, self._unfinished = (self._unfinished + self._decoder.decode(chunk)).rpartition("\n")
        if newline:
            self._on_output(lines + newline)
        if len(self._unfinished) > text.MAX_MESSAGE_BYTES:
            self.finish()

    def finish(self) -> bytes:
        if self._unfinished:
            self._on_output(self._unfinished)
        self._unfinished = ""
        return b""
