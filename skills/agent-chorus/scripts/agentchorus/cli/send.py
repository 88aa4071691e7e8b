"""Write your turn. With --wait, the same call then waits for the answer and prints it."""

from __future__ import annotations

from ..discussion.moves import Draft
from ..errors import Interruption, Refusal
from ..relay.results import Verdict
from ..views.data import verdict_data
from ..views.lines import sent_notice
from .connect import add_discussion, connect
from .console import DONE, TIMED_OUT
from .invocation import Invocation
from .options import Parser, add_text
from .output import add_max_chars, command_line, max_chars_flag, number_word
from .posting import add_guards, add_route, announce, post
from .watch import add_timing, verdict_lines, wait, watch_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..relay.interface import Relay


def declare(parser: Parser) -> None:
    add_discussion(parser)
    add_text(parser, "message", "your turn")
    add_route(parser)
    parser.add_argument("--label", help="your move, under a declared protocol")
    add_guards(parser)
    parser.add_argument("--wait", action="store_true", help="then wait for your next turn, as `watch --show` does")
    add_timing(parser, timeout=0)
    add_max_chars(parser)


def run(call: Invocation) -> int:
    args = call.args
    if args.timeout and not args.wait:
        raise Refusal("usage", "--timeout bounds a wait, and there is none", "Add --wait, or leave --timeout out.")
    draft = Draft("message", args.agent, call.text("message"), args.next_agent, args.label)
    relay = connect(call)
    if args.wait:
        return _send_and_wait(call, relay, draft)
    announce(call, post(call, relay, draft))
    return DONE


def _send_and_wait(call: Invocation, relay: Relay, draft: Draft) -> int:
    call.end_on_signals()
    again = watch_command(call, relay, show=True)
    # Armed first, so that a peer who answers at once already sees this seat listening.
    with relay.arm(draft.seat) as watch:
        receipt = post(call, relay, draft)
        sent = sent_notice(receipt)
        try:
            data = announce(call, receipt, is_final=False)
            verdict = wait(call, watch)
        except Refusal as refusal:
            remedy = f"{refusal.remedy}\nTo wait again: {again}"
            cause = f"{sent}. Then the wait failed: {refusal.cause}"
            raise Refusal(refusal.kind, cause, remedy, sent=True, turn=receipt.turn.number) from None
        except KeyboardInterrupt:
            raise Interruption(f"Your {sent}.\nTo wait again: {again}", sent=True, turn=receipt.turn.number) from None
    timed_out = verdict.decision == "timeout"
    if timed_out:
        call.console.say(f"SENT: {sent}")
    # `turn` and `next` stay the receipt's, as without --wait.
    waited = verdict_data(verdict, show=True)
    data = {**waited, **data, "status": waited["status"], "turns_left": waited["turns_left"]}
    data.update(current_turn=verdict.state.header.turn, rearm=again if timed_out else None)
    call.console.result(data, verdict_lines(call, relay, verdict, True, _next_send(call, relay, verdict), again))
    return TIMED_OUT if timed_out else DONE


def _next_send(call: Invocation, relay: Relay, verdict: Verdict) -> str:
    header, protocol = verdict.state.header, verdict.state.protocol
    if header.turns_left == 0 or (protocol and not protocol.moves):
        return f"CLOSE-WITH: {command_line(call, relay, 'close', verdict.seat, '--message-file', '-')}"
    flags = ["--wait", *(["--timeout", number_word(call.args.timeout)] if call.args.timeout else [])]
    if protocol:
        flags += ["--label", protocol.moves[0].label if len(protocol.moves) == 1 else "LABEL"]
        flags += ["--expect-turn", str(header.turn)]
    elif len(header.agents) > 2:
        flags += ["--next-agent", "N"]
    flags += [*max_chars_flag(call), "--message-file", "-"]
    return f"REPLY-WITH: {command_line(call, relay, 'send', verdict.seat, *flags)}"
