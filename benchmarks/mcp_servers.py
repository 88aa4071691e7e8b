"""A hand-off between two running MCP servers, where no process has to start."""

from __future__ import annotations

import itertools
import json
import subprocess
import sys
import time

from hcom_peer import NAME as HCOM
from hcom_peer import hcom_trial
from measure import FLOOR, SETTLE_SECONDS, Bench, Report, interleave, scratch


class Server:
    def __init__(self, bench: Bench) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([*bench.command, "mcp"], cwd=bench.repo, env=bench.env, **pipes)
        self.ids = itertools.count(1)
        client = {"name": "benchmark", "version": "1"}
        self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.reply()

    def request(self, method: str, **params: object) -> None:
        message = {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def reply(self) -> bytes:
        return self.process.stdout.readline()


def main() -> int:
    with scratch() as bench, hcom_trial(bench) as hcom:
        discussion, servers = bench.start(), {1: Server(bench), 2: Server(bench)}
        turns = itertools.cycle([(2, 1), (1, 2)])

        def hand_off() -> float:
            sender, waiter = next(turns)
            servers[waiter].request("tools/call", name="wait", arguments={"id": discussion, "agent": waiter})
            time.sleep(SETTLE_SECONDS)
            began = time.perf_counter()
            turn = {"id": discussion, "agent": sender, "message": "A turn."}
            servers[sender].request("tools/call", name="send", arguments=turn)
            woken = servers[waiter].reply()
            seconds = time.perf_counter() - began
            assert b"DECISION: take-turn" in woken and b"RECEIPT:" in servers[sender].reply()
            return seconds

        name = "`send` request written to `wait` reply read"
        samples = interleave({FLOOR: bench.floor, **hcom, name: hand_off})
        for server in servers.values():
            server.process.communicate()
    report = Report("MCP")
    for measure in samples:
        report.timing(measure, samples[measure], samples[FLOOR])
    if hcom:
        report.timing("The same, against hcom", samples[name], samples[HCOM], 0.5)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
