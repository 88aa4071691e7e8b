"""Serve start, join, read, send, wait, extend, propose, sign, close and status as MCP tools, over stdin and stdout.

In a team's lane, it also serves the lane's commands.
A harness runs this; `agent-chorus install --mcp` registers it. --root and --store hold for every call.
"""

from __future__ import annotations

import os
import sys

from ..hook.stop import find_lane
from ..mcp import Server
from ..mcp.discussions import INSTRUCTIONS, Discussions
from .connect import context_of
from .invocation import DONE, Invocation, Parser


def declare(parser: Parser) -> None:
    """It has only the options of every command."""


def run(call: Invocation) -> int:
    console = call.console
    console.as_json = False  # nothing but the protocol may reach stdout
    if os.isatty(0):
        console.note(
            "agent-chorus: waiting for an MCP client on stdin. `install --mcp` registers this; Ctrl-D ends it."
        )
    call.end_on_signals()
    os.set_blocking(0, True)
    tools = Discussions(lambda: context_of(call), call.env).tools()
    instructions = INSTRUCTIONS
    if lane := find_lane(call.env, call.cwd, call.args.store):
        from ..mcp.lane_tools import LANE_INSTRUCTIONS, lane_tools

        tools += lane_tools(lane[0])
        instructions += f"\n\n{LANE_INSTRUCTIONS}"
    Server(tools, instructions, console.write).serve(sys.stdin.buffer)
    return DONE
