"""One bridge with 100 seats waiting at once in 50 discussions.

Each discussion has three seats, so that two wait while one holds the turn. A sample runs from just before a send
connects until the next seat has the whole reply to its wait. The clients are bare sockets in this process, so their
own start-up is not in it.
"""

from __future__ import annotations

import itertools
import json
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import FLOOR, PACKET, ROUNDS, SETTLE_SECONDS, Bench, Report, interleave, scratch

DISCUSSIONS, SEATS = 50, 3
WAITERS = DISCUSSIONS * (SEATS - 1)
WAKE = "from a send's request to the waiter's reply"


class Crowd:
    def __init__(self, bench: Bench, port: int) -> None:
        self.bench, self.port = bench, port
        self.errors, self.fewest_waiting = 0, WAITERS
        self._waits = selectors.DefaultSelector()
        self._tokens: dict[tuple[str, int], str] = {}
        self._holders: dict[str, int] = {}
        for _ in range(DISCUSSIONS):
            self._open_discussion()
        self._bells = list(bench.store.glob("repositories/*/*/*/runtime/bells"))
        self._rota = itertools.cycle(list(self._holders))

    def hand_over(self) -> float:
        self._settle()
        talk = next(self._rota)
        sender = self._holders[talk]
        receiver = self._holders[talk] = sender % SEATS + 1
        waiter = next(key.fileobj for key in self._waits.get_map().values() if key.data == (talk, receiver))
        self._waits.unregister(waiter)
        turn = {"agent": sender, "next_agent": receiver, "message": "A turn of some length. " * 40}
        began = time.perf_counter()
        sending = self._ask(f"POST /sessions/{talk}/send", self._tokens[talk, sender], turn)
        woken = self._reply(waiter)
        seconds = time.perf_counter() - began
        number = self._reply(sending).get("receipt", {}).get("turn")
        self.errors += (woken.get("decision"), woken.get("turn")) != ("take-turn", number)
        self._wait(talk, sender)
        return seconds

    def _open_discussion(self) -> None:
        plan = {"subject": "Bench", "packet": PACKET.read_text(encoding="utf-8"), "agents": SEATS, "turn_limit": 0}
        talk = self._reply(self._ask("POST /sessions", "", plan))["id"]
        self._holders[talk] = 2
        for seat in range(1, SEATS + 1):
            joined = self._reply(self._ask(f"POST /sessions/{talk}/join", "", {"agent": seat}))
            self._tokens[talk, seat] = joined["capability_token"]
            if joined["decision"] == "wait":
                self._wait(talk, seat)

    def _settle(self) -> None:
        """Renew the waits that have run out, and count those that the bridge really holds."""
        for key, _events in self._waits.select(0):
            self._waits.unregister(key.fileobj)
            self.errors += self._reply(key.fileobj).get("decision") != "timeout"
            self._wait(*key.data)
        for _ in range(100):
            time.sleep(SETTLE_SECONDS)
            waiting = sum(len(list(folder.iterdir())) for folder in self._bells)
            if waiting == WAITERS:
                break
        self.fewest_waiting = min(self.fewest_waiting, waiting)

    def _wait(self, talk: str, seat: int) -> None:
        connection = self._ask(f"GET /sessions/{talk}/wait?agent={seat}&timeout=60", self._tokens[talk, seat], {})
        self._waits.register(connection, selectors.EVENT_READ, (talk, seat))

    def _ask(self, route: str, token: str, fields: dict[str, object]) -> socket.socket:
        body = json.dumps(fields)
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=90)
        connection.sendall(f"{route} HTTP/1.1\r\n{head}\r\nX-Seat-Token: {token}\r\n\r\n{body}".encode())
        return connection

    def _reply(self, connection: Any) -> dict[str, Any]:
        with connection, connection.makefile("rb") as reply:
            head, _, body = reply.read().partition(b"\r\n\r\n")
        self.errors += not head.startswith(b"HTTP/1.1 20")
        return dict(json.loads(body or "{}"))


def main() -> int:
    with scratch() as bench, serving(bench) as (bridge, port):
        crowd = Crowd(bench, port)
        samples = interleave({FLOOR: bench.floor, WAKE: crowd.hand_over}, rounds=5 * ROUNDS)
        report = Report(f"The bridge: {WAITERS} seats waiting in {DISCUSSIONS} discussions")
        report.timing(FLOOR, samples[FLOOR], samples[FLOOR])
        report.timing(WAKE, samples[WAKE], samples[FLOOR], 2, on_p95=True)
        report.amount("the bridge's resident memory", megabytes(bridge.pid), "MB", 100)
        report.amount("seats that were not waiting at a send, at worst", WAITERS - crowd.fewest_waiting, "", 0)
        logged = (bench.folder / "bridge.log").read_text().splitlines()
        report.amount("errors", crowd.errors + len(logged), "", 0)
    return report.finish()


@contextmanager
def serving(bench: Bench) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    command = [*bench.command, "bridge", "--port", "0", "--json"]
    with (bench.folder / "bridge.log").open("wb") as log:
        bridge = subprocess.Popen(command, cwd=bench.repo, env=bench.env, stdout=subprocess.PIPE, stderr=log)
    with bridge:
        try:
            yield bridge, int(json.loads(bridge.stdout.readline())["url"].rpartition(":")[2])
        finally:
            bridge.terminate()


def megabytes(pid: int) -> float:
    """The peak on Linux, and elsewhere the present size."""
    status = Path(f"/proc/{pid}/status")
    if status.exists():
        kibibytes = status.read_text().partition("VmHWM:")[2].split()[0]
    else:
        kibibytes = subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True, text=True).stdout
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    sys.exit(main())
