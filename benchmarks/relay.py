"""The relay's commands: start-up, hand-offs, growth, and the cost of waiting."""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

from hcom_peer import hcom_trial
from measure import FLOOR, SCRIPT, SETTLE_SECONDS, Bench, Report, interleave, new_network, scratch

sys.path.insert(0, str(SCRIPT.parent))

from agentchorus.discussion.fields import Draft
from agentchorus.discussion.moves import play
from agentchorus.discussion.transcript import parse

TURN = ("The write at cache.py:5 races with eviction — a reader may see half of it.\n" * 60)[:4000].strip()
IDLE_SECONDS = float(os.environ.get("IDLE_SECONDS", "30"))
# The real `send`, made to print the time at which its first rename, the commit, returned.
TIMED_COMMIT = f"""
import os, sys, time
sys.path.insert(0, {str(SCRIPT.parent)!r})
from agentchorus.cli.main import main
rename, times = os.replace, []
os.replace = lambda *paths: (rename(*paths), times.append(time.clock_gettime(time.CLOCK_MONOTONIC)))
main(sys.argv[1:], os.environ)
print(times[0], file=sys.stderr)
"""


class Pair:
    """A discussion of a given length, with the turn at agent2, put back before each trial."""

    def __init__(self, bench: Bench, turns: int) -> None:
        self.bench, self.id, self.command = bench, bench.start(), bench.command
        [self.path] = bench.store.glob(f"repositories/*/*/{self.id}--*/conversation.md")
        transcript = parse(self.path.read_bytes())
        for _ in range(turns // 2 * 2):
            transcript = play(transcript, Draft("message", transcript.header.next, TURN), "2026-01-01T00:00:00+00:00")
        self.content = b"".join(transcript.parts())
        self.send = ["send", "--id", self.id, "--agent", "2", "--message", TURN]
        self.options = {"cwd": bench.repo, "env": bench.env}

    def waiter(self) -> subprocess.Popen[bytes]:
        with self.path.open("wb") as file:
            file.write(self.content)
            os.fsync(file.fileno())
        watch = [*self.command, "watch", "--id", self.id, "--agent", "1", "--show"]
        waiter = subprocess.Popen(watch, stdout=subprocess.PIPE, **self.options)
        waiter.stdout.readline()
        time.sleep(SETTLE_SECONDS)
        return waiter

    def hand_off(self, prefix: tuple[str, ...] = ()) -> float:
        with self.waiter() as waiter:
            began = time.perf_counter()
            with subprocess.Popen([*prefix, *self.command, *self.send], stdout=subprocess.DEVNULL, **self.options):
                assert b"DECISION: take-turn" in waiter.communicate()[0]
                return time.perf_counter() - began

    def commit_to_decision(self) -> float:
        command = [self.bench.python, "-c", TIMED_COMMIT, *self.send]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with self.waiter() as waiter, subprocess.Popen(command, **pipes, **self.options) as sender:
            next(line for line in waiter.stdout if line.startswith(b"DECISION:"))
            return time.clock_gettime(time.CLOCK_MONOTONIC) - float(sender.communicate()[1])


def crowded_store(bench: Bench) -> tuple[Path, str]:
    """10,000 discussions over 300 days, as another helper would have left them, and the ID of one more."""
    store = bench.folder / "crowded"
    bench.start("--store", store, "--id", "100000")
    [first] = store.glob("repositories/*/*/*")
    content = (first / "conversation.md").read_text(encoding="utf-8")
    for number in range(1, 9_999):
        day = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 86400 * (number % 300)))
        folder = first.parent.parent / day / f"{100000 + number}--how-should-cache-writers-exclude-each-other"
        folder.mkdir(parents=True)
        (folder / "conversation.md").write_text(content.replace("100000", folder.name[:6]), encoding="utf-8")
    time.sleep(3)  # a real store's folders were not all made this instant
    return store, bench.start("--store", store)


def idle_watcher(pair: Pair) -> tuple[float, float]:
    """Its share of a core in percent, and its memory in MB."""
    with pair.waiter() as waiter:
        process = Path(f"/proc/{waiter.pid}")
        before = int((process / "schedstat").read_text().split()[0])
        time.sleep(IDLE_SECONDS)
        used = int((process / "schedstat").read_text().split()[0]) - before
        resident = next(line for line in (process / "status").read_text().splitlines() if line.startswith("VmRSS"))
        waiter.kill()
    return used / 1e7 / IDLE_SECONDS, int(resident.split()[1]) * 1024 / 1e6


def own_text(bench: Bench) -> int:
    """What a two-seat `send --wait` prints, less the peer's words."""
    seat = ["--id", bench.start("--lab", "Anthropic", "--model", "claude-opus-5"), "--message", "A turn.", "--agent"]
    command = [*bench.command, "send", *seat, "2", "--wait"]
    with subprocess.Popen(command, cwd=bench.repo, env=bench.env, stdout=subprocess.PIPE, encoding="utf-8") as sender:
        first = sender.stdout.readline()
        bench.run("send", *seat, "1")
        return sum(len(line) for line in itertools.chain([first], sender.stdout) if not line.startswith("> "))


def main() -> int:
    with scratch() as bench, hcom_trial(bench) as hcom:
        short, long, isolate = Pair(bench, 10), Pair(bench, 1000), new_network()
        lone = ["--store", bench.folder / "lone"]
        lone += ["--id", bench.start(*lone)]
        crowded, one_of_many = crowded_store(bench)
        status, hand_off = "`status`", "Hand-off: `send` launched to `watch` exited"
        # Each measure: its trial, what it is compared with, and its bound.
        measures = {
            FLOOR: (bench.floor, FLOOR, None),
            status: (lambda: bench.timed([*bench.command, "status", *lone]), FLOOR, 3.0),
            hand_off: (short.hand_off, FLOOR, 3.5),
            "The same from another network namespace": (isolate and (lambda: short.hand_off(isolate)), FLOOR, 3.5),
            **{name: (trial, FLOOR, None) for name, trial in hcom.items()},
            "Commit to the waiter's `DECISION:` line": (short.commit_to_decision, FLOOR, 0.3),
            "Hand-off at 1,000 turns of 4 KB, against 10": (long.hand_off, hand_off, 2.0),
            "`status` among 10,000 discussions over 300 days, against one": (
                lambda: bench.timed([*bench.command, "status", "--store", crowded, "--id", one_of_many]),
                status,
                1.5,
            ),
        }
        samples = interleave({name: trial for name, (trial, _, _) in measures.items() if trial})
        report = Report("The relay")
        for name in samples:
            _, against, bound = measures[name]
            report.timing(name, samples[name], samples[against], bound)
        if os.path.exists("/proc/self/schedstat"):
            cpu, memory = idle_watcher(short)
            report.amount("Idle watcher, processor", cpu, "% of a core", 0.05)
            report.amount("Idle watcher, memory", memory, "MB", 20)
        report.amount("The helper's own text in a two-seat `send --wait`", own_text(bench), "characters", 1500)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
