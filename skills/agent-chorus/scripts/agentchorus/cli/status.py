"""Who holds the turn, and who is listening. Without --id, the same as `list`. It creates and touches nothing."""

from __future__ import annotations

from ..views.lines import status_lines
from .connect import add_discussion, connect
from .console import DONE
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    add_discussion(parser, seat=False, required=False)
    parser.add_argument("--all", action="store_true", help="without --id: every repository's, in every store")


def run(call: Invocation) -> int:
    if call.args.id is None and call.args.url is None:
        from . import listing

        return listing.show(call)
    call.require("id")
    status = connect(call).status()
    if call.console.as_json:
        from ..views.data import status_data

        call.console.result(status_data(status), ())
    call.console.say(*status_lines(status))
    return DONE
