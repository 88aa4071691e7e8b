"""This repository's discussions, open ones first: who holds the turn, for how long, and which need a nudge."""

from __future__ import annotations

from ..relay.listing import survey
from ..views.listings import listing_data, listing_lines
from .connect import context_of
from .console import DONE
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    parser.add_argument("--all", action="store_true", help="every repository's, in every store")


def run(call: Invocation) -> int:
    listing = survey(context_of(call), call.args.all, in_full=call.console.as_json)
    call.console.result(listing_data(listing) if call.console.as_json else {}, listing_lines(listing, call.args.all))
    return DONE
