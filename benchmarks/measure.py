"""What the benchmarks share: a scratch world, the floor, and interleaved timing.

A time means little alone, so each is given as a ratio to `python -c pass`, measured in the same rounds.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
SCRIPT = PROJECT / "skills/agent-chorus/scripts/agent_chorus.py"
PACKET = PROJECT / "examples/demo/packet.md"
ROUNDS = int(os.environ.get("ROUNDS", "60"))
FLOOR = "python -c pass"
SETTLE_SECONDS = 0.03  # for a waiter to fall asleep before the clock starts


class Bench:
    """A home, a repository and a store, and an interpreter with nothing installed in it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.repo, self.store = folder, folder / "project", folder / "Agent2Agent-Transcripts"
        venv.create(folder / "bare", symlinks=True)
        self.python = str(folder / "bare/bin/python")
        self.command = [self.python, str(SCRIPT)]
        self.env = {"HOME": str(folder / "home"), "PATH": os.environ["PATH"]}
        (folder / "home").mkdir()
        subprocess.run(["git", "init", "-q", "-b", "main", self.repo], check=True, env=self.env)

    def run(self, *args: object, cwd: Path | None = None, stdin: str = "") -> str:
        words = [*self.command, *map(str, args)]
        done = subprocess.run(words, cwd=cwd or self.repo, env=self.env, input=stdin, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def start(self, *args: object) -> str:
        started = self.run("start", "--subject", "Bench", "--packet-file", PACKET, "--turn-limit", 0, "--json", *args)
        return str(json.loads(started)["id"])

    def timed(self, command: Sequence[object], cwd: Path | None = None) -> float:
        """Seconds from launching a command to its exit."""
        words, began = [str(word) for word in command], time.perf_counter()
        subprocess.run(words, cwd=cwd or self.repo, env=self.env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    def floor(self) -> float:
        return self.timed([self.python, "-c", "pass"])


@contextmanager
def scratch() -> Iterator[Bench]:
    """Not in /tmp, which may be memory and would make fsync free."""
    with tempfile.TemporaryDirectory(prefix="bench-", dir=os.environ.get("BENCH_DIR", "/var/tmp")) as folder:
        yield Bench(Path(folder).resolve())


def new_network() -> tuple[str, ...]:
    """The words that run a command in a network namespace of its own; none where that cannot be done."""
    words = ("unshare", "--map-root-user", "--net")
    works = shutil.which("unshare") and not subprocess.run([*words, "true"], capture_output=True).returncode
    return words if works else ()


def interleave(trials: Mapping[str, Callable[[], float]], rounds: int = ROUNDS) -> dict[str, list[float]]:
    """Run every trial once a round, so that a change in the machine's load falls on all alike."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for round_number in range(-2, rounds):  # two rounds to warm the caches
        for name, trial in trials.items():
            seconds = trial()
            if round_number >= 0:
                samples[name].append(seconds)
    return samples


def p95(samples: Sequence[float]) -> float:
    return statistics.quantiles(samples, n=20, method="inclusive")[-1]


class Report:
    """Prints a Markdown table, and remembers whether every bound held."""

    def __init__(self, title: str) -> None:
        self.missed: list[str] = []
        print(f"\n## {title}\n\nPython {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores\n")
        print("| Measure | Median | p95 | Ratio, median | Ratio, p95 | Bound |\n|---|---|---|---|---|---|")

    def timing(
        self,
        name: str,
        samples: Sequence[float],
        against: Sequence[float],
        bound: float | None = None,
        *,
        on_p95: bool = False,
    ) -> None:
        """Both ratios are to the median of `against`. The bound is on the median's unless `on_p95`."""
        median, tail, unit = statistics.median(samples), p95(samples), statistics.median(against)
        held = bound is None or (tail if on_p95 else median) / unit <= bound
        cells = [f"{median * 1e3:.1f} ms", f"{tail * 1e3:.1f} ms", f"{median / unit:.2f}", f"{tail / unit:.2f}"]
        self._row(name, cells, "" if bound is None else f"{bound:g}", held)

    def amount(self, name: str, value: float, unit: str, bound: float) -> None:
        self._row(name, [f"{value:,.4g} {unit}", "", "", ""], f"{bound:,g}", value <= bound)

    def finish(self) -> int:
        if self.missed:
            print(f"\nMissed: {'; '.join(self.missed)}")
        return 1 if self.missed else 0

    def _row(self, name: str, cells: list[str], bound: str, held: bool) -> None:
        if not held:
            self.missed.append(name)
        print(f"| {name} | {' | '.join(cells)} | {bound}{'' if held else ' MISSED'} |", flush=True)
