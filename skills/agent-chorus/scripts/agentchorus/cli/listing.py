"""This repository's discussions, open ones first: who holds the turn, for how long, and which need a nudge."""

from __future__ import annotations

from ..relay.listing import EVERYTHING, Selection, survey
from ..timestamps import parse_since
from ..views.listings import listing_data, listing_lines
from .connect import context_of
from .console import DONE
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    parser.add_argument("--all", action="store_true", help="every repository's, in every store")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--open", action="store_true", help="only open ones")
    either.add_argument("--closed", action="store_true", help="only closed ones")
    parser.add_argument("--since", metavar="WHEN", help="only those that changed since 2026-09-09, or within 12h, 7d")


def run(call: Invocation) -> int:
    args, context = call.args, context_of(call)
    since = None if args.since is None else parse_since(args.since, context.clock())
    return show(call, Selection(args.closed if args.open or args.closed else None, since))


def show(call: Invocation, selection: Selection = EVERYTHING) -> int:
    listing = survey(context_of(call), call.args.all, selection, in_full=call.console.as_json)
    lines = listing_lines(listing, call.args.all, is_filtered=selection != EVERYTHING)
    call.console.result(listing_data(listing) if call.console.as_json else {}, lines)
    return DONE
