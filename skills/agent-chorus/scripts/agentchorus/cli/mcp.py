"""Serve start, join, read, send, wait, extend, close and status as MCP tools, over stdin and stdout.

A harness runs this; `agent-chorus install --mcp` registers it. --root and --store hold for every call.
"""

from __future__ import annotations

import os
import sys

from ..mcp.discussions import Discussions
from ..mcp.server import Server
from ..mcp.table import INSTRUCTIONS, discussion_tools
from .call import Call
from .connect import context_of
from .console import DONE
from .options import Parser


def declare(parser: Parser) -> None:
    """It has only the options of every command."""


def run(call: Call) -> int:
    console = call.console
    console.as_json = False  # nothing but the protocol may reach stdout
    if os.isatty(0):
        console.note(
            "agent-chorus: waiting for an MCP client on stdin. `install --mcp` registers this; Ctrl-D ends it."
        )
    call.end_on_signals()
    os.set_blocking(0, True)
    tools = discussion_tools(Discussions(lambda: context_of(call), call.env))
    Server(tools, INSTRUCTIONS, console.write).serve(sys.stdin.buffer)
    return DONE
