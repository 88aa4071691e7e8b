"""Serve the discussions, reviews, builds and lanes as a live, read-only page on this machine, until Ctrl-C.

Whoever has the printed address can read them, so keep it to yourself. It is new each time.
"""

from __future__ import annotations

import contextlib

from ..web import Viewer
from .connect import context_of, local_relay
from .invocation import DONE, Invocation, Parser, add_id, port


def declare(parser: Parser) -> None:
    add_id(parser, required=False)
    parser.add_argument("--all", action="store_true", help="list every repository's discussions, in every store")
    parser.add_argument("--port", type=port, default=0, help="on 127.0.0.1 (default: any free one)")


def run(call: Invocation) -> int:
    call.end_on_signals()
    page = local_relay(call).id if call.args.id else ""
    viewer = Viewer(context_of(call), call.env, call.args.all, call.args.port)
    # Ctrl-C is how this command is meant to end.
    with viewer, contextlib.suppress(KeyboardInterrupt):
        url = viewer.url + page
        call.console.result({"url": url}, [f"VIEW: {url}", "Open that address in a browser. Ctrl-C stops serving it."])
        if not call.console.lost:  # without its address, nobody could ever reach it
            viewer.serve_forever()
    return DONE
