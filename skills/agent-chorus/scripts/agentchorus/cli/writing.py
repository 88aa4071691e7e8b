"""The commands with which a seat writes a turn."""

from __future__ import annotations

from ..discussion.fields import draft_from
from ..errors import Refusal
from ..views.lines import receipt_lines
from .connect import add_discussion, connect
from .console import DONE
from .options import Parser, add_max_chars, add_text, add_timing, seat, whole_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.fields import Draft, Field, Kind
    from ..relay.results import Receipt
    from .invocation import Invocation


def declare_send(parser: Parser) -> None:
    parser.description = "Write your turn. With --wait, the same call then waits for the answer and prints it."
    add_discussion(parser)
    add_text(parser, "message", "your turn")
    _add_route(parser)
    parser.add_argument("--label", help="your move, under a declared protocol")
    _add_guards(parser)
    _add_wait(parser)


def run_send(call: Invocation) -> int:
    return _post_or_wait(call, "message")


def declare_extend(parser: Parser) -> None:
    parser.description = (
        "Record a question that the operator has added, as your turn. The newest done condition counts."
    )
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
    parser.description = "Write the consensus as your turn, for the other seats to sign. The last signature closes."
    _add_consensus(parser)
    _add_guards(parser)
    _add_wait(parser)


def run_propose(call: Invocation) -> int:
    return _print_template(call) if call.args.print_template else _post_or_wait(call, "proposal")


def declare_sign(parser: Parser) -> None:
    parser.description = (
        "Agree to the open proposal as it stands. To ask for a change, use `send` or `propose` instead."
    )
    add_discussion(parser)
    parser.add_argument("--dissent", action="store_true", help="let it close, with your objection on the record")
    add_text(parser, "message", "with --dissent: your objection")
    _add_guards(parser)
    _add_wait(parser)


def run_sign(call: Invocation) -> int:
    return _post_or_wait(call, "signature")


def declare_close(parser: Parser) -> None:
    parser.description = "End the discussion, on your turn, with a consensus that no other seat signs. Closed is final."
    _add_consensus(parser)
    parser.add_argument("--trivial", action="store_true", help="cancel, with a message in any form")
    _add_guards(parser)


def run_close(call: Invocation) -> int:
    if call.args.print_template:
        return _print_template(call)
    _post(call, "close")
    return DONE


def announce(call: Invocation, receipt: Receipt, *, is_final: bool = True) -> None:
    """Print a receipt with the next seat's invitation. In JSON, it is printed only if nothing will follow."""
    call.console.committed = True
    call.console.warn(*receipt.warnings)
    call.console.say(*receipt_lines(receipt), *filter(None, [receipt.invitation]))
    if is_final and call.console.as_json:
        from ..views.data import announcement_data

        call.console.result(announcement_data(receipt), ())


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
    announce(call, receipt)
    return receipt


def _post_or_wait(call: Invocation, kind: Kind) -> int:
    if call.args.wait:
        from .watch import wait_after  # with what it prints, six modules that a plain `send` does not need

        return wait_after(call, _draft(call, kind), lambda receipt: announce(call, receipt, is_final=False))
    if call.args.timeout:
        raise Refusal("usage", "--timeout bounds a wait, and there is none", "Add --wait, or leave --timeout out.")
    _post(call, kind)
    return DONE
