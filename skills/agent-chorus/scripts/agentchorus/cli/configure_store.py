"""Create a store, and save it as the one that all your repositories use. Existing discussions are not moved."""

from __future__ import annotations

from ..store.places import configure_store
from .console import DONE
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    parser.add_argument("--path", required=True, metavar="FOLDER", help="a folder outside your repositories")


def run(call: Invocation) -> int:
    store, config = configure_store(call.args.path, call.env, call.cwd, call.args.root)
    call.console.committed = True
    call.console.result({"store": store, "config": config}, [f"Configured store: {store}", f"Config file: {config}"])
    return DONE
