"""Sending, fetching, marking and waiting for mail."""

from __future__ import annotations

from ...errors import Refusal
from ...team import mail
from ...views.team import mail as lines
from ..invocation import DONE, TIMED_OUT
from ..options import Parser, add_text, positive_seconds, seconds, whole_number
from .common import add_full, add_key, add_limit, add_optional, answer, limit_of, number, team_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..invocation import Invocation


def declare_send(parser: Parser) -> None:
    parser.add_argument("to", metavar="NAME", help="a lane, several with commas between, `all` or `operator`")
    add_optional(parser, "text", help="the message")
    add_text(parser, "message", "the same as TEXT")
    parser.add_argument("--reply-to", type=number, metavar="ID", help="answer this message, in its thread")
    parser.add_argument("--thread", help="a thread's name, or the id of a message in it")
    parser.add_argument(
        "--ack", action="store_true", help="ask for an acknowledgement; you are told if none comes in time"
    )
    parser.add_argument("--ack-within", type=positive_seconds, metavar="S", help="--ack, with its own deadline")
    parser.add_argument("--decision", action="store_true", help="also put it in the log that every lane can search")
    add_key(parser)


declare_say = declare_send


def run_send(call: Invocation, as_operator: bool = False) -> int:
    args = call.args
    texts = [text for text in (args.text, call.text("message")) if text is not None]
    if len(texts) != 1 or args.text == "-":
        raise Refusal("usage", "give the message once", "Put it after NAME, or use --message-file PATH; - is stdin.")
    result = mail.send(
        team_of(call),
        to=args.to,
        text=texts[0],
        reply_to=args.reply_to,
        thread=args.thread,
        ack=args.ack,
        ack_within=args.ack_within,
        decision=args.decision,
        as_operator=as_operator,
    )
    return answer(call, result, lines.sent)


def run_say(call: Invocation) -> int:
    return run_send(call, as_operator=True)


def declare_inbox(parser: Parser) -> None:
    parser.add_argument("--unread", action="store_true", help="only what you have not marked as read")
    parser.add_argument("--unacknowledged", action="store_true", help="only requests that you have not acknowledged")
    parser.add_argument("--after", type=whole_number, metavar="ID", help="only later messages")
    add_limit(parser)
    add_full(parser)


def run_inbox(call: Invocation) -> int:
    args = call.args
    filters = {"unread": args.unread, "unacknowledged": args.unacknowledged, "after": args.after}
    return answer(call, mail.inbox(team_of(call), **filters, limit=limit_of(call), full=args.full), lines.listing)


def declare_show(parser: Parser) -> None:
    parser.add_argument("id", type=number, metavar="ID", help="the message")
    add_full(parser)


def run_show(call: Invocation) -> int:
    return answer(call, mail.show(team_of(call), id=call.args.id, full=call.args.full), lines.message)


def declare_read(parser: Parser) -> None:
    parser.add_argument("ids", nargs="+", type=number, metavar="ID", help="messages that you received")
    add_key(parser)


declare_ack = declare_read


def run_read(call: Invocation) -> int:
    return answer(call, mail.mark(team_of(call), ids=call.args.ids), lines.marked)


def run_ack(call: Invocation) -> int:
    return answer(call, mail.mark(team_of(call), ids=call.args.ids, acknowledge=True), lines.marked)


def declare_thread(parser: Parser) -> None:
    parser.add_argument("thread", metavar="ID", help="any message in it, or the thread's name")
    add_limit(parser)
    add_full(parser)


def run_thread(call: Invocation) -> int:
    result = mail.conversation(team_of(call), thread=call.args.thread, limit=limit_of(call), full=call.args.full)
    return answer(call, result, lines.listing)


def declare_search(parser: Parser) -> None:
    parser.add_argument("query", nargs="+", metavar="Q", help="words, in any order and letter case")
    add_limit(parser)
    add_full(parser)


def run_search(call: Invocation) -> int:
    result = mail.search(team_of(call), query=" ".join(call.args.query), limit=limit_of(call), full=call.args.full)
    return answer(call, result, lines.listing)


def declare_wait(parser: Parser) -> None:
    parser.add_argument("--thread", help="only mail in this thread: its name, or the id of a message in it")
    parser.add_argument("--after", type=whole_number, metavar="ID", help="only later messages")
    parser.add_argument(
        "--timeout", type=seconds, default=0, metavar="S", help="stop waiting after S seconds; 0 is never (default 0)"
    )
    add_limit(parser)


def run_wait(call: Invocation) -> int:
    from ...team import mail

    call.end_on_signals()
    args = call.args
    result = mail.wait(team_of(call), thread=args.thread, after=args.after, timeout=args.timeout, limit=limit_of(call))
    answer(call, result, lines.waited)
    return DONE if result["messages"] else TIMED_OUT


def declare_decisions(parser: Parser) -> None:
    add_optional(parser, "query", nargs="+", metavar="Q", help="only those that contain every word")
    add_limit(parser)
    add_full(parser)


def run_decisions(call: Invocation) -> int:
    from ...team.mail import decisions

    query = " ".join(call.args.query or ())
    result = decisions.listing(team_of(call), query=query, limit=limit_of(call), full=call.args.full)
    return answer(call, result, lines.decisions)
