"""What `send`, `extend` and `close` have in common."""

from __future__ import annotations

from ..discussion.invitations import invitation
from ..discussion.moves import Draft
from ..relay.results import Receipt
from ..views.data import receipt_data
from ..views.lines import receipt_lines
from .invocation import Invocation
from .options import Parser, seat, whole_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..relay.interface import Relay


def add_route(parser: Parser) -> None:
    parser.add_argument("--next-agent", type=seat, metavar="N", help="who answers; not needed with two seats")


def add_guards(parser: Parser) -> None:
    parser.add_argument("--check-clean", action="store_true", help="refuse unless your work tree is clean and pushed")
    parser.add_argument("--expect-turn", type=whole_number, metavar="N", help="refuse unless the last turn is N")
    parser.add_argument("--idempotency-key", metavar="KEY", help="a repeat with this key writes nothing again")


def post(call: Invocation, relay: Relay, draft: Draft) -> Receipt:
    args = call.args
    return relay.post(
        draft.replace(check_clean=args.check_clean, expect_turn=args.expect_turn, key=args.idempotency_key)
    )


def announce(
    call: Invocation, receipt: Receipt, invited: str | None = None, *, is_final: bool = True
) -> dict[str, object]:
    """Print a receipt with the next seat's invitation. Gives its JSON form, printed too if nothing will follow."""
    call.console.committed = True
    call.console.warn(*receipt.warnings)
    header, invited = receipt.state.header, invited or receipt.next
    pasted = invitation(header, invited) if invited in header.others(receipt.turn.author) else None
    data = {**receipt_data(receipt), "invitation": pasted}
    call.console.say(*receipt_lines(receipt), *filter(None, [pasted]))
    if is_final:
        call.console.result(data, ())
    return data
