"""The two commands that a busy team runs most, with 32 lanes, 1,000 issues and 10,000 messages."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import FLOOR, SCRIPT, Bench, Report, interleave, scratch

sys.path.insert(0, str(SCRIPT.parent))

from agentchorus.team import claims, issues, mail, reports, reservations
from agentchorus.team.place import locate

LANES, ISSUES, MESSAGES = 32, 1_000, 10_000
NAMES = [f"lane{number}" for number in range(LANES)]


def main() -> int:
    with scratch() as bench, launched(bench) as worktrees:
        fill(bench, worktrees)
        trials = {
            FLOOR: bench.floor,
            "team status": lambda: bench.timed([*bench.command, "team", "status"], worktrees[0]),
            "team mail send": lambda: bench.timed(
                [*bench.command, "team", "mail", "send", "lane1", "Hi"], worktrees[0]
            ),
        }
        samples = interleave(trials)
        report = Report(f"Teams: {LANES} running lanes, {ISSUES:,} issues, {MESSAGES:,} messages")
        for name in trials:
            report.timing(name, samples[name], samples[FLOOR], None if name == FLOOR else 5)
        report.amount("our processes in an idle team, besides the launchers", our_processes(bench) - LANES, "", 0)
    return report.finish()


@contextmanager
def launched(bench: Bench) -> Iterator[list[Path]]:
    """Every lane is launched, with `cat` standing in for an idle harness. Closing its input ends it."""
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    subprocess.run(
        ["git", *author, "commit", "-qm", "Start", "--allow-empty"], cwd=bench.repo, env=bench.env, check=True
    )
    launchers, worktrees = [], []
    try:
        for name in NAMES:
            command = [*bench.command, "team", "run", name, "--", "cat"]
            launchers.append(
                subprocess.Popen(command, cwd=bench.repo, env=bench.env, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
            )
            said = next(line for line in launchers[-1].stderr if line.startswith(b"WORKTREE: "))
            worktrees.append(Path(said.decode().strip().partition(" ")[2]))
        yield worktrees
    finally:
        for launcher in launchers:
            launcher.communicate()


def fill(bench: Bench, worktrees: list[Path]) -> None:
    """Through the operations themselves. All the mail is left unread, which is the most work for `status`."""
    lanes, began = [locate(bench.env, str(worktree)) for worktree in worktrees], time.monotonic()
    for number in range(1, ISSUES + 1):
        lane = lanes[number % LANES]
        issues.add(lane, number=number, title=f"Issue {number}", paths=[f"src/part{number}/"])
        if number <= 4 * LANES:
            claims.claim(lane, number=number)
            reservations.reserve(lane, keys=[f"src/part{number}/"], issue=number, reason="working on it")
    for lane in lanes:
        reports.report(lane, state="partial", summary="Under way.", remaining=["The rest."], backlog=3)
    for number in range(MESSAGES):
        text = f"Message {number}. " + "A sentence of the usual length. " * 12
        mail.send(lanes[number % LANES], to=NAMES[(number + 1) % LANES], text=text, ack=number % 100 == 0)
    print(f"(filled in {time.monotonic() - began:.0f} s)", file=sys.stderr)


def our_processes(bench: Bench) -> int:
    listed = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True, check=True).stdout
    return sum(bench.python in line for line in listed.splitlines())


if __name__ == "__main__":
    sys.exit(main())
