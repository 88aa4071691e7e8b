"""Who holds the turn, and who is listening. It creates and touches nothing."""

from __future__ import annotations

from ..views.lines import status_lines
from .call import Call
from .connect import add_discussion, connect
from .console import DONE
from .options import Parser


def declare(parser: Parser) -> None:
    add_discussion(parser, seat=False)


def run(call: Call) -> int:
    status = connect(call).status()
    if call.console.as_json:
        from ..views.data import status_data

        call.console.result(status_data(status), ())
    call.console.say(*status_lines(status))
    return DONE
