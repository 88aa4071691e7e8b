"""Find the turns that contain all of the words, in any letter case: decisions first, then the latest."""

from __future__ import annotations

from ..relay.searching import search
from ..views.listings import found_data, found_lines
from .console import DONE
from .invocation import Invocation
from .options import Parser, whole_number


def declare(parser: Parser) -> None:
    parser.add_argument("words", nargs="+", metavar="WORD", help="plain text; quote several words to find a phrase")
    parser.add_argument("--all", action="store_true", help="search every repository's discussions, in every store")
    parser.add_argument("--limit", type=whole_number, metavar="N", help="show this many; 0 is all (default 20)")


def run(call: Invocation) -> int:
    args = call.args
    limit = (None if args.json else 20) if args.limit is None else args.limit or None  # JSON is never paged unasked
    found = search(call.places(), args.words, args.all)
    call.console.result(found_data(found, limit), found_lines(found, limit, args.all))
    return DONE
