"""The commands that look through many discussions."""

from __future__ import annotations

import gc

from ..relay.listing import EVERYTHING, Selection, search, survey
from ..text import parse_since
from ..views.listings import found_data, found_lines, listing_data, listing_lines
from .connect import context_of
from .invocation import DONE, Invocation, Parser, whole_number


def declare_list(parser: Parser) -> None:
    """This repository's runs and discussions, open ones first, each with its kind, result and cost.

    It says who holds each turn, which seats need a nudge, and how to resume a run that has stopped.
    """
    parser.add_argument("--all", action="store_true", help="every repository's, in every store")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--open", action="store_true", help="only open ones")
    either.add_argument("--closed", action="store_true", help="only closed ones")
    parser.add_argument("--since", metavar="WHEN", help="only those that changed since 2026-09-09, or within 12h, 7d")


def run_list(call: Invocation) -> int:
    args, context = call.args, context_of(call)
    since = None if args.since is None else parse_since(args.since, context.clock())
    return show(call, Selection(args.closed if args.open or args.closed else None, since))


def show(call: Invocation, selection: Selection = EVERYTHING) -> int:
    gc.disable()  # the rows live until the process ends, and searching them for garbage takes a seventh of the time
    listing = survey(context_of(call), call.args.all, selection, in_full=call.console.as_json)
    lines = listing_lines(listing, call.args.all, is_filtered=selection != EVERYTHING)
    call.console.result(listing_data(listing) if call.console.as_json else {}, lines)
    return DONE


def declare_search(parser: Parser) -> None:
    """Find the turns that contain all of the words, in any letter case: decisions first, then the latest."""
    parser.add_argument("words", nargs="+", metavar="WORD", help="plain text; quote several words to find a phrase")
    parser.add_argument("--all", action="store_true", help="search every repository's discussions, in every store")
    parser.add_argument("--limit", type=whole_number, metavar="N", help="show this many; 0 is all (default 20)")


def run_search(call: Invocation) -> int:
    args = call.args
    limit = args.limit or None
    if args.limit is None and not args.json:  # JSON is never paged unasked
        limit = 20
    found = search(call.places(), args.words, args.all)
    call.console.result(found_data(found, limit), found_lines(found, limit, args.all))
    return DONE
