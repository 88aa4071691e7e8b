"""Our own time for a turn on a running ACP agent, and the runner's memory with eight seats."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from measure import FLOOR, PACKET, ROUNDS, Bench, Report, scratch

SEATS = 8
LAPS = 6  # turns for each seat in one run
AGENT = Path(__file__).with_name("instant_agent.py")


def convene(bench: Bench, log: Path) -> tuple[list[float], float]:
    """The seconds from each answer to the next prompt, once all agents are running, and the peak megabytes."""
    log.write_text("")
    seat = "acp:" + shlex.join([bench.python, str(AGENT), str(log), str(LAPS)])
    plan = ["--subject", "Bench", "--packet-file", str(PACKET), "--turn-limit", "0", *["--seat", seat] * SEATS]
    with subprocess.Popen(
        [*bench.command, "convene", *plan],
        cwd=bench.repo,
        env=bench.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as runner:
        while len(lines := log.read_text().splitlines()) <= SEATS * LAPS:
            if runner.poll() is not None:
                sys.exit(f"convene failed:\n{runner.communicate()[1].decode()}")
            time.sleep(0.1)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{runner.pid}/status").read_text())[0]
        runner.terminate()
        runner.communicate()
    times = [[float(word) for word in line.split()] for line in lines[SEATS - 1 :]]
    return [arrived - left for (_, left), (arrived, _) in zip(times, times[1:])], int(peak) / 1024


def main() -> int:
    turns: list[float] = []
    floor: list[float] = []
    peaks = []
    with scratch() as bench:
        for _ in range(max(1, ROUNDS // 10)):
            gaps, peak = convene(bench, bench.folder / "times")
            turns += gaps
            peaks.append(peak)
            floor += [bench.floor() for _ in range(10)]
    report = Report("Headless seats")
    report.timing(FLOOR, floor, floor)
    report.timing("An ACP agent's answer of 4 KB, to the next agent's prompt", turns, floor, 1)
    report.amount(f"The runner's peak memory with {SEATS} seats", max(peaks), "MB", 40)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
