"""Refresh your seat's heartbeat, so that long work does not look like silence. It writes no turn."""

from __future__ import annotations

from .connect import add_discussion, connect
from .console import DONE
from .invocation import Invocation
from .options import Parser


def declare(parser: Parser) -> None:
    add_discussion(parser)


def run(call: Invocation) -> int:
    seat = call.args.agent
    connect(call).ping(seat)
    call.console.result({"id": call.args.id, "agent": seat, "heartbeat": "refreshed"}, [f"HEARTBEAT: refreshed {seat}"])
    return DONE
