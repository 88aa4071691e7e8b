"""A discussion, or with --decision a short record of what it decided, as one self-contained file.

Whatever a peer wrote stays inert text: no raw HTML, script links or remote images.
"""

from __future__ import annotations

import json
import os

from ..errors import Refusal
from ..relay.report import Account, account_of
from ..store.catalog import peek
from ..store.files import save_output
from ..views import documents
from ..views.web.frame import Frame
from ..views.web.pages import decision_page, discussion_page
from .connect import local_relay
from .console import DONE
from .invocation import Invocation
from .options import Parser, add_id

_FORMATS_BY_ENDING = {".html": "html", ".htm": "html", ".json": "json"}


def declare(parser: Parser) -> None:
    add_id(parser)
    parser.add_argument(
        "--format", choices=("html", "markdown", "json"), help="default: by the extension of --output, else markdown"
    )
    parser.add_argument("--decision", action="store_true", help="only the signatures, question, consensus and seats")
    parser.add_argument("--output", default="-", metavar="FILE", help="write this file instead of stdout")


def run(call: Invocation) -> int:
    args, relay = call.args, local_relay(call)
    account = account_of(relay.context, relay.location).for_sharing()
    if args.decision:
        account.require_closed()
    call.console.warn(*account.warnings, *([account.damage.cause] if account.damage else []))
    usual = "json" if args.json and args.output == "-" else "markdown"
    form = args.format or _FORMATS_BY_ENDING.get(os.path.splitext(args.output)[1].lower(), usual)
    content = _render(account, form, args.decision)
    if args.output != "-":
        path = _save(os.path.normpath(os.path.join(call.cwd, args.output)), content)
        call.console.committed = True
        call.console.result({"id": relay.id, "format": form, "output": path}, [f"Exported #{relay.id}: {path}"])
    elif args.json and form != "json":
        call.console.result({"id": relay.id, "format": form, "content": content}, ())
    else:
        call.console.write(content)
    return DONE


def _render(account: Account, form: str, decision: bool) -> str:
    if form == "html":
        return Frame(live=False).document(decision_page(account) if decision else discussion_page(account, live=False))
    if form == "json":
        return (
            json.dumps((documents.decision_data if decision else documents.discussion_data)(account), indent=2) + "\n"
        )
    return (documents.decision_markdown if decision else documents.discussion_markdown)(account)


def _save(path: str, content: str) -> str:
    if os.path.realpath(path).endswith(".md") and "AGENT2AGENT-ID" in peek(path):
        raise Refusal("invalid", f"{path} is a transcript, which an export would destroy", "Choose another --output.")
    save_output(path, content)
    return path
