"""Printing turns, and printing commands that run as they stand from any folder."""

from __future__ import annotations

import shlex
import sys

from ..discussion.seats import seat_number
from ..store.places import SCRIPT
from ..text import DEFAULT_MAX_CHARS
from ..views.turns import page
from .invocation import Invocation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from ..discussion.transcript import Turn
    from ..relay.interface import Relay
    from ..relay.results import Verdict


def max_chars_flag(call: Invocation) -> list[str]:
    max_chars = getattr(call.args, "max_chars", DEFAULT_MAX_CHARS)  # `start` prints no turns, and has no such option
    return [] if max_chars == DEFAULT_MAX_CHARS else ["--max-chars", str(max_chars)]


def turn_lines(
    call: Invocation, relay: Relay, turns: Sequence[Turn], seat: str | None, offset: int = 0
) -> Iterator[str]:
    lines, rest = page(turns, call.args.max_chars, offset)
    yield from lines
    if rest:
        position = ["--after", str(rest.after), *(["--offset", str(rest.offset)] if rest.offset else [])]
        yield f"MORE: {command_line(call, relay, 'read', seat, *position, *max_chars_flag(call))}"


def next_lines(call: Invocation, relay: Relay, verdict: Verdict) -> Iterator[str]:
    """What a seat that has just sat down runs next."""
    if verdict.decision == "take-turn":
        yield from reply_lines(call, relay, verdict)
    elif verdict.decision == "wait":
        yield f"WAIT-WITH: {command_line(call, relay, 'watch', verdict.seat, '--show', *max_chars_flag(call))}"


def reply_lines(call: Invocation, relay: Relay, verdict: Verdict, timeout: float = 0) -> Iterator[str]:
    """The commands with which a seat can take its turn. Those that wait do so for `timeout`."""
    state, header, protocol = verdict.state, verdict.state.header, verdict.state.protocol
    wait = ["--wait", *(["--timeout", number_word(timeout)] if timeout else [])]
    # Pinned to this turn, a signature can only be for the proposal that has just been shown.
    pinned, from_stdin = ["--expect-turn", str(header.turn)], ["--message-file", "-"]

    def line(key: str, command: str, *flags: str) -> str:
        return f"{key}: {command_line(call, relay, command, verdict.seat, *flags)}"

    if state.proposal:
        yield line("SIGN-WITH", "sign", *wait, *pinned, *max_chars_flag(call))
        yield line("DISSENT-WITH", "sign", "--dissent", *wait, *pinned, *max_chars_flag(call), *from_stdin)
    if verdict.can_propose:
        # The pin vouches that the operator's remarks were read, which a `join` without --show cannot do.
        has_read = getattr(call.args, "show", True) or verdict.is_asked_to_sign
        yield line("PROPOSE-WITH", "propose", *wait, *(pinned if has_read else ()), *max_chars_flag(call), *from_stdin)
        if not (verdict.can_send or state.proposal):
            yield line("CLOSE-WITH", "close", *from_stdin)
    if verdict.can_send:  # last, since scripts take the last line of `send --wait`
        route = ["--next-agent", "N"] if len(header.others(verdict.seat)) > 1 else []
        if protocol:
            route = ["--label", protocol.moves[0].label if len(protocol.moves) == 1 else "LABEL", *pinned]
        yield line("REPLY-WITH", "send", *wait, *route, *max_chars_flag(call), *from_stdin)


def command_line(call: Invocation, relay: Relay, command: str, seat: str | None, *flags: str) -> str:
    words = [sys.executable, SCRIPT, *relay.flags()]
    if call.args.stale_after is not None:
        words += ["--stale-after", number_word(call.args.stale_after)]
    words += [command, "--id", relay.id, *(["--agent", str(seat_number(seat))] if seat else []), *flags]
    return shlex.join(words)


def number_word(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
