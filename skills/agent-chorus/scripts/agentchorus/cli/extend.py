"""Record a question that the operator has added, as your turn. The newest done condition is the one that counts."""

from __future__ import annotations

from ..discussion.moves import Draft
from .connect import add_discussion, connect
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_text
from .posting import add_guards, add_route, announce, post


def declare(parser: Parser) -> None:
    add_discussion(parser)
    add_text(parser, "question", "the operator's new question")
    add_text(parser, "done-condition", "what now counts as finished")
    add_route(parser)
    add_guards(parser)


def run(call: Invocation) -> int:
    question, done_condition = call.required_text("question"), call.required_text("done-condition")
    draft = Draft("extension", call.args.agent, question, call.args.next_agent, done_condition=done_condition)
    receipt = post(call, connect(call), draft)
    announce(call, receipt)
    call.console.say(f"EXTENSIONS: {receipt.state.header.extensions}")
    return DONE
