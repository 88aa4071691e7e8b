"""Find the discussion that a command names, here or on a bridge, and print commands that reach it from any folder."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from ..discussion import seat_number
from ..relay import Context, context_for
from ..relay.local import LocalRelay
from ..relay.results import Verdict
from ..store.places import SCRIPT
from ..text import DEFAULT_MAX_CHARS
from .invocation import Invocation, Parser, add_id, seat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..relay.results import Relay


URL_VARIABLE = "AGENTCHORUS_URL"


def add_discussion(parser: Parser, *, as_seat: bool = True, required: bool = True) -> None:
    """The options that `connect` reads."""
    add_id(parser, required=required)
    if as_seat:
        parser.add_argument("--agent", type=seat, required=required, metavar="N", help="your seat's number")
    parser.add_argument("--url", help=f"the bridge that serves it, if it is on another machine (or {URL_VARIABLE})")


def bridge_url(call: Invocation) -> str | None:
    """A flag outranks a variable, so a command that was printed for a store stays with that store."""
    url: str | None = call.args.url
    if url is None and call.args.store is None:
        return call.env.get(URL_VARIABLE) or None
    return url


def connect(call: Invocation, discussion_id: str | None = None) -> Relay:
    url = bridge_url(call)
    if url is None:
        return local_relay(call, discussion_id)
    from ..bridge import credentials_from
    from ..bridge.http_client import Link
    from ..bridge.remote import RemoteRelay

    call.end_on_signals()  # retries can take a while, and whoever ends them must learn what may have been written
    link = Link(url, credentials_from(call.env, None, None), call.env)
    return RemoteRelay(link, call.places(), discussion_id or call.args.id)


def local_relay(call: Invocation, discussion_id: str | None = None) -> LocalRelay:
    return LocalRelay.find(context_of(call), discussion_id or call.args.id)


def context_of(call: Invocation) -> Context:
    return context_for(call.places(), call.env, call.args.stale_after)


def bind_seat(call: Invocation, relay: LocalRelay, seat: str) -> None:
    """Tell the hook which agent has taken a seat."""
    from ..hook import bind, calling_session, is_agents_shell

    if session := calling_session(call.env):
        places = relay.context.places.replace(store=relay.location.store)
        call.console.warn(*bind(session, relay.id, seat, places, call.env))
    elif is_agents_shell(call.env):
        call.console.warn("no hook will wake you for your turn: cannot tell which agent you are. Wait with `watch`")


def max_chars_flag(call: Invocation) -> list[str]:
    max_chars = getattr(call.args, "max_chars", DEFAULT_MAX_CHARS)  # `start` prints no turns, and has no such option
    return [] if max_chars == DEFAULT_MAX_CHARS else ["--max-chars", str(max_chars)]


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
    if verdict.can_send:
        route = ["--next-agent", "N"] if len(header.others(verdict.seat)) > 1 else []
        if protocol:
            route = ["--label", protocol.moves[0].label if len(protocol.moves) == 1 else "LABEL", *pinned]
        yield line("REPLY-WITH", "send", *wait, *route, *max_chars_flag(call), *from_stdin)


def command_line(call: Invocation, relay: Relay, command: str, seat: str | None, *flags: str) -> str:
    import shlex

    words = [sys.executable, SCRIPT, *relay.flags()]
    if call.args.stale_after is not None:
        words += ["--stale-after", number_word(call.args.stale_after)]
    words += [command, "--id", relay.id, *(["--agent", str(seat_number(seat))] if seat else []), *flags]
    return shlex.join(words)


def number_word(number: float) -> str:
    return repr(float(number)).removesuffix(".0")
