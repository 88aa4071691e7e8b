"""The commands on an open discussion: a seat joins, reads, waits and writes, and the operator steers."""

from __future__ import annotations

import _thread
import time
from collections.abc import Iterable, Iterator, Sequence

from ..discussion import identity
from ..discussion.fields import Draft, Field, draft_from
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..relay.local import LocalRelay, post_and_wait
from ..relay.results import Joined, Receipt, Verdict
from ..text import clean
from ..views.operations import (
    decision_lines,
    exchange_data,
    join_lines,
    joined_data,
    page,
    reading_data,
    receipt_data,
    receipt_lines,
    state_line,
    status_data,
    status_lines,
    verdict_data,
)
from .connect import (
    add_discussion,
    bind_seat,
    command_line,
    connect,
    local_relay,
    max_chars_flag,
    next_lines,
    number_word,
    reply_lines,
)
from .invocation import (
    DONE,
    TIMED_OUT,
    Invocation,
    Parser,
    add_id,
    add_identity,
    add_max_chars,
    add_text,
    add_timing,
    seat,
    whole_number,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.fields import Kind
    from ..relay.results import Relay, Watch


_AGENT_CHECK_SECONDS = 0.5


def declare_join(parser: Parser) -> None:
    """Take your seat, record who you are, and learn what to do. It is always safe to repeat."""
    parser.add_argument("--invitation", metavar="TEXT", help="as pasted, instead of --id and --agent; - is stdin")
    add_discussion(parser, required=False)
    parser.add_argument("--expect-subject", metavar="TEXT", help="refuse unless this is the subject")
    parser.add_argument("--show", action="store_true", help="print your unread turns before the decision")
    add_identity(parser)
    add_max_chars(parser)


def run_join(call: Invocation) -> int:
    args = call.args
    discussion_id, seat, subject = _destination(call)
    who = identity(args.lab, args.model, args.effort)
    try:
        relay = connect(call, discussion_id)
    except Refusal as refusal:
        if refusal.kind != "not-found":
            raise
        remedy = f"{refusal.remedy}\nIf it is on another machine, ask the operator for its bridge's address: --url."
        raise Refusal(refusal.kind, refusal.cause, remedy) from None
    joined = relay.join(seat, who, subject)
    call.console.warn(*joined.warnings)
    if isinstance(relay, LocalRelay) and not joined.verdict.state.header.closed:
        bind_seat(call, relay, seat)
    call.console.result(joined_data(joined, args.show), _join_lines(call, relay, joined))
    return DONE


def _destination(call: Invocation) -> tuple[str, str, str | None]:
    args = call.args
    if args.invitation is None:
        call.require("id", "agent")
        return args.id, args.agent, args.expect_subject
    from ..discussion.opening import parse_address, parse_invitation

    pasted = call.read("-", "--invitation") if args.invitation == "-" else args.invitation
    pasted = clean(pasted, "the invitation")
    found = parse_invitation(pasted, args.agent)
    if args.url is None:
        args.url = parse_address(pasted)
    if args.id not in (None, found.id):
        raise Refusal("usage", f"the invitation is to #{found.id}, not #{args.id}", "Leave --id out.")
    return found.id, found.seat, args.expect_subject or found.subject


def _join_lines(call: Invocation, relay: Relay, joined: Joined) -> Iterator[str]:
    yield from join_lines(joined)
    if call.args.show or joined.verdict.is_asked_to_sign:
        yield from _turn_lines(call, relay, joined.verdict.unread, joined.verdict.seat)
    *notes, decision = decision_lines(joined.verdict)
    yield from (*notes, *next_lines(call, relay, joined.verdict), decision)


def declare_status(parser: Parser) -> None:
    """Who holds the turn, and who is listening. Without --id, the same as `list`. It creates and touches nothing."""
    add_discussion(parser, as_seat=False, required=False)
    parser.add_argument("--all", action="store_true", help="without --id: every repository's, in every store")


def run_status(call: Invocation) -> int:
    if call.args.id is None and call.args.url is None:
        from . import listing

        return listing.show(call)
    call.require("id")
    status = connect(call).status()
    call.console.result(status_data(status), status_lines(status))
    return DONE


def declare_read(parser: Parser) -> None:
    """Print the turns. Every line of an author's words begins with `> `. Nothing is marked as read."""
    add_discussion(parser, as_seat=False)
    parser.add_argument("--agent", type=seat, metavar="N", help="only the turns that this seat has not read")
    parser.add_argument("--after", type=whole_number, metavar="TURN", help="only the turns after this one")
    parser.add_argument("--offset", type=whole_number, default=0, metavar="N", help="skip this much of the first turn")
    add_max_chars(parser)


def run_read(call: Invocation) -> int:
    args, relay = call.args, connect(call)
    reading = relay.read(args.agent, args.after)
    if call.console.as_json:
        call.console.result(reading_data(reading), ())
    else:
        turns = _turn_lines(call, relay, reading.turns, args.agent, args.offset)
        call.console.say(state_line(reading.state.header), *turns)
    return DONE


def _turn_lines(
    call: Invocation, relay: Relay, turns: Sequence[Turn], seat: str | None, offset: int = 0
) -> Iterator[str]:
    lines, rest = page(turns, call.args.max_chars, offset)
    yield from lines
    if rest:
        position = ["--after", str(rest.after), *(["--offset", str(rest.offset)] if rest.offset else [])]
        yield f"MORE: {command_line(call, relay, 'read', seat, *position, *max_chars_flag(call))}"


def declare_ping(parser: Parser) -> None:
    """Refresh your seat's heartbeat, so that long work does not look like silence. It writes no turn."""
    add_discussion(parser)


def run_ping(call: Invocation) -> int:
    seat = call.args.agent
    connect(call).ping(seat)
    call.console.result({"id": call.args.id, "agent": seat, "heartbeat": "refreshed"}, [f"HEARTBEAT: refreshed {seat}"])
    return DONE


def declare_watch(parser: Parser) -> None:
    """Wait until it is your turn or the discussion closes. It wakes at once, and changes no transcript."""
    add_discussion(parser)
    parser.add_argument("--show", action="store_true", help="print your unread turns before the decision")
    add_timing(parser, timeout=0)
    add_max_chars(parser)


def run_watch(call: Invocation) -> int:
    call.end_on_signals()
    relay, show = connect(call), call.args.show
    again = _watch_command(call, relay, show)
    with relay.arm(call.args.agent) as watch:
        verdict = _wait(call, watch)
    data = {**verdict_data(verdict, show), "rearm": None if verdict.decision == "closed" else again}
    replies = reply_lines(call, relay, verdict, call.args.timeout) if show or verdict.is_asked_to_sign else ()
    call.console.result(data, _verdict_lines(call, relay, verdict, show, [*replies, f"REARM: {again}"], again))
    return TIMED_OUT if verdict.decision == "timeout" else DONE


def _wait(call: Invocation, watch: Watch) -> Verdict:
    _thread.start_new_thread(_end_with_agent, (call, _thread.get_ident()))  # importing `threading` takes a millisecond
    return watch.wait(
        call.args.timeout or None,
        interval=call.args.interval,
        on_change=lambda header: call.console.say(state_line(header)),
    )


def _end_with_agent(call: Invocation, waiting_thread: int) -> None:
    """A wait that outlived a killed agent would show its seat as armed, and the peers would wait for nobody."""
    time.sleep(_AGENT_CHECK_SECONDS)  # the imports below must not delay a quick hand-off
    import signal

    from ..hook import calling_process, is_running

    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if agent := calling_process(call.env):
        while is_running(agent):
            time.sleep(_AGENT_CHECK_SECONDS)
        call.console.warn("the agent that started this wait has ended")
        signal.pthread_kill(waiting_thread, signal.SIGTERM)


def _verdict_lines(
    call: Invocation, relay: Relay, verdict: Verdict, show: bool, on_turn: Iterable[str], again: str
) -> Iterator[str]:
    # After a timeout the same turns would only be printed again by the next watch.
    if (show and verdict.decision != "timeout") or verdict.is_asked_to_sign:
        yield from _turn_lines(call, relay, verdict.unread, verdict.seat)
    yield from decision_lines(verdict)
    if verdict.decision != "closed":
        yield from on_turn if verdict.decision == "take-turn" else [again]


def _watch_command(call: Invocation, relay: Relay, show: bool) -> str:
    args = call.args
    timing = ["--interval", number_word(args.interval), "--timeout", number_word(args.timeout)]
    output = [*(["--show"] if show else []), *max_chars_flag(call), *(["--json"] if args.json else [])]
    return command_line(call, relay, "watch", args.agent, *timing, *output)


def declare_send(parser: Parser) -> None:
    """Write your turn. With --wait, the same call then waits for the answer and prints it."""
    add_discussion(parser)
    add_text(parser, "message", "your turn")
    _add_route(parser)
    parser.add_argument("--label", help="your move, under a declared protocol")
    _add_guards(parser)
    _add_wait(parser)


def run_send(call: Invocation) -> int:
    return _post_or_wait(call, "message")


def declare_extend(parser: Parser) -> None:
    """Record a question that the operator has added, as your turn. The newest done condition counts."""
    add_discussion(parser)
    add_text(parser, "question", "the operator's new question")
    add_text(parser, "done-condition", "what now counts as finished")
    _add_route(parser)
    _add_guards(parser)


def run_extend(call: Invocation) -> int:
    receipt = _post(call, "extension")
    call.console.say(f"Recorded scope extension {receipt.state.header.extensions}")
    call.console.say(f"EXTENSIONS: {receipt.state.header.extensions}")
    return DONE


def declare_propose(parser: Parser) -> None:
    """Write the consensus as your turn, for the other seats to sign. The last signature closes."""
    _add_consensus(parser)
    _add_guards(parser)
    _add_wait(parser)


def run_propose(call: Invocation) -> int:
    return _print_template(call) if call.args.print_template else _post_or_wait(call, "proposal")


def declare_sign(parser: Parser) -> None:
    """Agree to the open proposal as it stands. To ask for a change, use `send` or `propose` instead."""
    add_discussion(parser)
    parser.add_argument("--dissent", action="store_true", help="let it close, with your objection on the record")
    add_text(parser, "message", "with --dissent: your objection")
    _add_guards(parser)
    _add_wait(parser)


def run_sign(call: Invocation) -> int:
    return _post_or_wait(call, "signature")


def declare_close(parser: Parser) -> None:
    """End the discussion, on your turn, with a consensus that no other seat signs. Closed is final."""
    _add_consensus(parser)
    parser.add_argument("--trivial", action="store_true", help="cancel, with a message in any form")
    _add_guards(parser)


def run_close(call: Invocation) -> int:
    if call.args.print_template:
        return _print_template(call)
    _post(call, "close")
    return DONE


def _announce(call: Invocation, receipt: Receipt, *, is_final: bool = True) -> None:
    """Print a receipt with the next seat's invitation. In JSON, it is printed only if nothing will follow."""
    call.console.committed = True
    call.console.warn(*receipt.warnings)
    call.console.say(*receipt_lines(receipt), *filter(None, [receipt.invitation]))
    if is_final and call.console.as_json:
        call.console.result(receipt_data(receipt), ())


def _add_consensus(parser: Parser) -> None:
    add_discussion(parser, required=False)
    add_text(parser, "message", "the consensus, in the template's form")
    parser.add_argument("--print-template", action="store_true", help="print the form, and do nothing else")


def _add_route(parser: Parser) -> None:
    parser.add_argument("--next-agent", type=seat, metavar="N", help="who answers; not needed with two seats")


def _add_guards(parser: Parser) -> None:
    parser.add_argument("--check-clean", action="store_true", help="refuse unless your work tree is clean and pushed")
    parser.add_argument("--expect-turn", type=whole_number, metavar="N", help="refuse unless the last turn is N")
    parser.add_argument("--idempotency-key", metavar="KEY", help="a repeat with this key writes nothing again")


def _add_wait(parser: Parser) -> None:
    parser.add_argument("--wait", action="store_true", help="then wait for your next turn, as `watch --show` does")
    add_timing(parser, timeout=0)
    add_max_chars(parser)


def _print_template(call: Invocation) -> int:
    from ..discussion.forms import CLOSE

    call.console.result({"template": CLOSE.template()}, [CLOSE.template()])
    return DONE


def _draft(call: Invocation, kind: Kind) -> Draft:
    def read(field: Field) -> object:
        if field.type != "text":
            return getattr(call.args, field.name)
        return (call.required_text if field.required else call.text)(field.name.replace("_", "-"))

    call.require("id", "agent")
    return draft_from(kind, call.args.agent, read)


def _post(call: Invocation, kind: Kind) -> Receipt:
    draft = _draft(call, kind)
    receipt = connect(call).post(draft)
    _announce(call, receipt)
    return receipt


def _post_or_wait(call: Invocation, kind: Kind) -> int:
    if call.args.wait:
        return _post_and_wait(call, _draft(call, kind))
    if call.args.timeout:
        raise Refusal("usage", "--timeout bounds a wait, and there is none", "Add --wait, or leave --timeout out.")
    _post(call, kind)
    return DONE


def _post_and_wait(call: Invocation, draft: Draft) -> int:
    def announce_and_wait(receipt: Receipt, watch: Watch) -> Verdict:
        _announce(call, receipt, is_final=False)
        return _wait(call, watch)

    relay = connect(call)
    call.end_on_signals()
    again = _watch_command(call, relay, show=True)
    receipt, verdict = post_and_wait(relay, draft, relay.arm(draft.seat), announce_and_wait, again)
    timed_out = verdict.decision == "timeout"
    if timed_out:
        call.console.say(f"SENT: {receipt.sent_notice}")
    lines = _verdict_lines(call, relay, verdict, True, reply_lines(call, relay, verdict, call.args.timeout), again)
    call.console.result({**exchange_data(receipt, verdict), "rearm": again if timed_out else None}, lines)
    return TIMED_OUT if timed_out else DONE


def declare_steer(parser: Parser) -> None:
    """As the operator, whoever holds the turn: add a remark, skip or drop a seat, set the limit, or cancel."""
    add_id(parser)
    add_text(parser, "message", "what the seats should know")
    parser.add_argument("--next-agent", type=seat, metavar="N", help="give the turn to this seat")
    parser.add_argument(
        "--drop", type=seat, metavar="N", help="take this seat out for good; nothing waits for it again"
    )
    parser.add_argument("--turn-limit", type=whole_number, metavar="N", help="set the turn limit; 0 is none")
    parser.add_argument("--close", action="store_true", help="cancel the discussion")


def run_steer(call: Invocation) -> int:
    from ..discussion.steering import Steering
    from ..harnesses.marks import marked_harnesses
    from ..relay.writing import steer

    args = call.args
    via = " or ".join(marked_harnesses(call.env))
    steering = Steering(call.text("message"), args.next_agent, args.turn_limit, args.close, args.drop, via)
    relay = local_relay(call)
    _announce(call, steer(relay.context, relay.location, steering))
    return DONE


def declare_invite(parser: Parser) -> None:
    """Add a seat, as the operator, and print its invitation. The turn stays where it is."""
    add_id(parser)
    parser.add_argument("--agent", type=seat, metavar="N", help="the new seat, which must be the next number")
    parser.add_argument("--reason", metavar="TEXT", help="why, for the transcript")


def run_invite(call: Invocation) -> int:
    from ..relay.writing import invite

    relay = local_relay(call)
    receipt = invite(relay.context, relay.location, call.args.agent, call.args.reason)
    added = receipt.state.header.agents[-1]
    call.console.say(f"Invited {added} to XYZ AgentChorus #{relay.id}")
    _announce(call, receipt)
    return DONE
