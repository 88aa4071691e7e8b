"""Wait until it is your turn or the discussion closes. It wakes at once, and changes no transcript."""

from __future__ import annotations

import _thread
import time

from ..relay.results import Receipt, Verdict
from ..relay.waiting import post_and_wait
from ..views.lines import decision_lines, state_line
from .connect import add_discussion, connect
from .console import DONE, TIMED_OUT
from .invocation import Invocation
from .options import Parser, add_max_chars, add_timing
from .output import command_line, max_chars_flag, number_word, reply_lines, turn_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from ..discussion.fields import Draft
    from ..relay.interface import Relay, Watch

_AGENT_CHECK_SECONDS = 0.5


def declare(parser: Parser) -> None:
    add_discussion(parser)
    parser.add_argument("--show", action="store_true", help="print your unread turns before the decision")
    add_timing(parser, timeout=0)
    add_max_chars(parser)


def run(call: Invocation) -> int:
    call.end_on_signals()
    relay, show = connect(call), call.args.show
    again = watch_command(call, relay, show)
    with relay.arm(call.args.agent) as watch:
        verdict = wait(call, watch)
    if call.console.as_json:
        from ..views.data import verdict_data

        call.console.result(
            {**verdict_data(verdict, show), "rearm": None if verdict.decision == "closed" else again}, ()
        )
    else:
        replies = reply_lines(call, relay, verdict, call.args.timeout) if show or verdict.is_asked_to_sign else ()
        call.console.say(*verdict_lines(call, relay, verdict, show, [*replies, f"REARM: {again}"], again))
    return TIMED_OUT if verdict.decision == "timeout" else DONE


def wait_after(call: Invocation, draft: Draft, announce: Callable[[Receipt], None]) -> int:
    """`--wait` on a command that writes a turn."""

    def announce_and_wait(receipt: Receipt, watch: Watch) -> Verdict:
        announce(receipt)
        return wait(call, watch)

    relay = connect(call)
    call.end_on_signals()
    again = watch_command(call, relay, show=True)
    receipt, verdict = post_and_wait(relay, draft, relay.arm(draft.seat), announce_and_wait, again)
    timed_out = verdict.decision == "timeout"
    if call.console.as_json:
        from ..views.data import exchange_data

        call.console.result({**exchange_data(receipt, verdict), "rearm": again if timed_out else None}, ())
    else:
        lines = verdict_lines(call, relay, verdict, True, reply_lines(call, relay, verdict, call.args.timeout), again)
        call.console.say(*([f"SENT: {receipt.sent_notice}"] if timed_out else []), *lines)
    return TIMED_OUT if timed_out else DONE


def wait(call: Invocation, watch: Watch) -> Verdict:
    _thread.start_new_thread(_end_with_agent, (call, _thread.get_ident()))  # importing `threading` takes a millisecond
    return watch.wait(
        call.args.timeout or None,
        interval=call.args.interval,
        on_change=lambda header: call.console.say(state_line(header)),
    )


def _end_with_agent(call: Invocation, waiting_thread: int) -> None:
    """A wait that outlived a killed agent would show its seat as armed, and the peers would wait for nobody."""
    time.sleep(_AGENT_CHECK_SECONDS)  # so that the imports delay no hand-off
    import signal

    from ..hook.sessions import calling_process, is_running

    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if agent := calling_process(call.env):
        while is_running(agent):
            time.sleep(_AGENT_CHECK_SECONDS)
        call.console.warn("the agent that started this wait has ended")
        signal.pthread_kill(waiting_thread, signal.SIGTERM)


def verdict_lines(
    call: Invocation, relay: Relay, verdict: Verdict, show: bool, on_turn: Iterable[str], again: str
) -> Iterator[str]:
    # After a timeout the same turns would only be printed again by the next watch.
    if (show and verdict.decision != "timeout") or verdict.is_asked_to_sign:
        yield from turn_lines(call, relay, verdict.unread, verdict.seat)
    yield from decision_lines(verdict)
    if verdict.decision != "closed":
        yield from on_turn if verdict.decision == "take-turn" else [again]


def watch_command(call: Invocation, relay: Relay, show: bool) -> str:
    args = call.args
    timing = ["--interval", number_word(args.interval), "--timeout", number_word(args.timeout)]
    output = [*(["--show"] if show else []), *max_chars_flag(call), *(["--json"] if args.json else [])]
    return command_line(call, relay, "watch", args.agent, *timing, *output)
