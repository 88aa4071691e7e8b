"""Eight seats write 2,000 turns while their writers and watchers are killed at random, 500 times.

Every turn is sent under a key and retried until it has a receipt. At the end each receipt's turn must be in the
transcript exactly once, and in order.
"""

from __future__ import annotations

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from measure import Bench, scratch

SEATS, TURNS, KILLS = 8, int(os.environ.get("TURNS", "2000")), int(os.environ.get("KILLS", "500"))
SEED = int(os.environ.get("SEED", "1"))


class Soak:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.id = bench, bench.start("--agents", SEATS)
        [self.lock] = bench.store.glob("repositories/*/*/*/runtime/discussion.lock")
        self.receipts: list[tuple[int, str, str]] = []
        self.kills = {"send": 0, "watch": 0, "close": 0}
        self.replays = 0
        self.running: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}
        self.over = threading.Event()

    def until_it_ends(self, seat: int, command: str, *flags: object) -> dict:
        """Run a command again for as long as it gets killed."""
        words = [*self.bench.command, command, "--id", self.id, "--agent", str(seat), "--json", *map(str, flags)]
        while True:
            process = subprocess.Popen(words, cwd=self.bench.repo, env=self.bench.env, stdout=subprocess.PIPE)
            self.running[seat] = (command, process)
            output = process.communicate()[0]
            if process.returncode != -signal.SIGKILL:
                assert process.returncode == 0, output
                return json.loads(output)
            self.kills[command] += 1

    def sit(self, seat: int) -> None:
        rng = random.Random(SEED * 100 + seat)
        try:
            while (state := self.until_it_ends(seat, "watch", "--timeout", 300))["decision"] == "take-turn":
                if state["turn"] > TURNS and sum(self.kills.values()) >= KILLS:
                    self.until_it_ends(seat, "close", "--trivial", "--message", "Done.", "--idempotency-key", "end")
                    return
                key = f"{rng.getrandbits(64):x}"
                message = f"Turn with key {key}.\n" + "x" * rng.randint(1, 800)
                peer = rng.choice([other for other in range(1, SEATS + 1) if other != seat])
                receipt = self.until_it_ends(
                    seat, "send", "--message", message, "--next-agent", peer, "--idempotency-key", key
                )
                self.receipts.append((receipt["turn"], f"agent{seat}", message))
                self.replays += receipt["replayed"]
        finally:
            self.over.set()

    def kill_at_random(self) -> None:
        """Spread over the whole run, and as often a writer as a watcher, though watchers outnumber them."""
        rng = random.Random(SEED)
        while not self.over.wait(rng.uniform(0, 0.05)):
            if sum(self.kills.values()) < min(KILLS, KILLS * len(self.receipts) / TURNS + 1):
                wanted = min(("send", "watch"), key=lambda command: self.kills[command])
                victims = [process for command, process in list(self.running.values()) if command == wanted]
                if victims := [process for process in victims if process.poll() is None]:
                    victim = rng.choice(victims)
                    self.strike(victim, rng, aimed=wanted == "send" and rng.random() < 0.7)

    def strike(self, victim: subprocess.Popen[bytes], rng: random.Random, aimed: bool) -> None:
        """A writer spends most of its life starting up, so an aimed kill waits until it has the lock."""
        while aimed and victim.poll() is None and not self.lock.read_text().startswith(f"pid={victim.pid} "):
            time.sleep(0.0002)
        time.sleep(rng.uniform(0, 0.006))
        victim.kill()


def main() -> int:
    with scratch() as bench:
        soak, began = Soak(bench), time.monotonic()
        with ThreadPoolExecutor(SEATS) as pool:
            seats = [pool.submit(soak.sit, seat) for seat in range(1, SEATS + 1)]
            soak.kill_at_random()
            for seat in seats:
                seat.result()
        turns = json.loads(bench.run("read", "--id", soak.id, "--json"))["turns"]
        stored = [(turn["turn"], turn["author"], turn["body"]) for turn in turns[1:-1]]
        litter = [*bench.store.rglob("*.tmp"), *bench.store.rglob("bells/*")]
    intact = stored == sorted(soak.receipts) and len({body for _, _, body in stored}) == len(stored)
    print(
        f"{len(soak.receipts):,} receipts and {len(stored):,} stored turns in {time.monotonic() - began:.0f} s; "
        f"killed {soak.kills['send']} writers ({soak.replays} after their commit) and {soak.kills['watch']} watchers; "
        f"{len(litter)} files left over."
    )
    print("Every receipt's turn is there exactly once, in order." if intact else "THE TRANSCRIPT AND RECEIPTS DIFFER.")
    return 0 if intact and not litter else 1


if __name__ == "__main__":
    sys.exit(main())
