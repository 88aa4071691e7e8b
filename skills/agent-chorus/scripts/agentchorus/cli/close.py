"""End the discussion, on your turn, with its consensus. Closed is final."""

from __future__ import annotations

from ..discussion.forms import CLOSE
from ..discussion.moves import Draft
from .connect import add_discussion, connect
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_text
from .posting import add_guards, announce, post


def declare(parser: Parser) -> None:
    add_discussion(parser, required=False)
    add_text(parser, "message", "the consensus, in the template's form")
    parser.add_argument("--trivial", action="store_true", help="cancel, with a message in any form")
    parser.add_argument("--print-template", action="store_true", help="print the form, and do nothing else")
    add_guards(parser)


def run(call: Invocation) -> int:
    if call.args.print_template:
        call.console.result({"template": CLOSE.template()}, [CLOSE.template()])
        return DONE
    call.require("id", "agent")
    draft = Draft("close", call.args.agent, call.required_text("message"), trivial=call.args.trivial)
    announce(call, post(call, connect(call), draft))
    return DONE
