"""The commands that a busy team of 32 lanes runs most: first with much mail, then with many keys and issues too."""

from __future__ import annotations

import itertools
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import FLOOR, SCRIPT, Bench, Report, interleave, scratch

sys.path.insert(0, str(SCRIPT.parent))

from agentchorus.team import reservations
from agentchorus.team.issues import claims, reports
from agentchorus.team.ledger import Transaction, write
from agentchorus.team.ledger.notices import deliver
from agentchorus.team.ledger.place import Team, locate
from agentchorus.team.reservations.keys import parse_keys

LANES, ISSUES, MESSAGES = 32, 1_000, 10_000
KEYS, QUEUED, MANY_ISSUES, COMMITS = 100, 15, 10_000, 300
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
        missed = report.finish()
        return crowded(bench, worktrees) or missed


def crowded(bench: Bench, worktrees: list[Path]) -> int:
    """Each timed `reserve` is of a new path, by a lane that waits in the queue, in a repository with a history."""
    crowd(bench, worktrees)
    lane, fresh = locate(bench.env, str(worktrees[1])), itertools.count()

    def reserve() -> float:
        path = f"src/lane1/new{next(fresh)}.py"
        seconds = bench.timed([*bench.command, "team", "reserve", path], worktrees[1])
        reservations.unreserve(lane, keys=[path])
        return seconds

    samples = interleave(
        {
            FLOOR: bench.floor,
            "team reserve": reserve,
            "team issue next": lambda: bench.timed([*bench.command, "team", "issue", "next"], worktrees[1]),
        }
    )
    report = Report(f"Teams: {LANES} lanes of {KEYS} keys, {QUEUED} of them queued, {MANY_ISSUES:,} issues")
    for name, bound in ((FLOOR, None), ("team reserve", 6), ("team issue next", 20)):
        report.timing(name, samples[name], samples[FLOOR], bound)
    return report.finish()


@contextmanager
def launched(bench: Bench) -> Iterator[list[Path]]:
    """Every lane is launched, with `cat` standing in for an idle harness. Closing its input ends it."""
    write_history(bench)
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
    """All the mail is left unread, which is the most work for `status`."""
    lanes = [locate(bench.env, str(worktree)) for worktree in worktrees]
    add_issues(lanes[0], {number: f"src/part{number}/" for number in range(1, ISSUES + 1)})
    for number in range(1, 4 * LANES + 1):
        claims.claim(lanes[number % LANES], number=number)
        reservations.reserve(lanes[number % LANES], keys=[f"src/part{number}/"], issue=number, reason="working on it")
    for lane in lanes:
        reports.report(lane, state="partial", summary="Under way.", remaining=["The rest."], backlog=3)
    write(lanes[0], add_mail)


def add_mail(ledger: Transaction) -> None:
    """In one transaction, since one for each message would take longer than all the measuring."""
    for number in range(MESSAGES):
        sender, to = NAMES[number % LANES], [NAMES[(number + 1) % LANES]]
        text = f"Message {number}. " + "A sentence of the usual length. " * 12
        message = deliver(ledger, sender, to, text, ack_by=None if number % 100 else ledger.now + 900)
        ledger.log("mail_sent", actor=sender, message=message, recipients=to)


def add_issues(team: Team, paths: dict[int, str]) -> None:
    """An issue for each path, in one transaction. A third of them follow another."""

    def add(ledger: Transaction) -> None:
        for number, path in paths.items():
            text = {"title": f"Issue {number}", "body": "What to do. " * 40}
            after = [] if number % 3 else [number - 1]
            ledger.insert("issues", number=number, paths=parse_keys(team, [path]), after=after, **text)
            ledger.log("issue_added", issue=number)

    write(team, add)


def crowd(bench: Bench, worktrees: list[Path]) -> None:
    """A tenth of the keys are globs. Each issue names a path, a fifth of them a held one."""
    lanes = [locate(bench.env, str(worktree)) for worktree in worktrees]

    def keys(lane: int) -> list[str]:
        return [f"src/lane{lane}/file{number}{'.py' if number % 10 else '_*.py'}" for number in range(KEYS)]

    for number, lane in enumerate(lanes):
        reservations.unreserve(lane)
        reservations.reserve(lane, keys=keys(number))
    for number in range(1, QUEUED + 1):
        assert reservations.reserve(lanes[number], keys=keys(QUEUED + number), queue=True)["queued"]
    more = range(ISSUES + 1, MANY_ISSUES + 1)
    add_issues(lanes[0], {n: f"src/part{n}/" if n % 5 else keys(n % LANES)[n % KEYS + 1] for n in more})


def write_history(bench: Bench) -> None:
    """As many commits as `reserve` reads for its forecast, each of three files."""
    commit = "commit refs/heads/main\ncommitter bench <bench@example.invalid> {} +0000\ndata 6\nChange\n"
    change = "M 644 inline lib/part{}/file{}.py\ndata 4\n{:04}\n"
    stream = "".join(
        commit.format(1_700_000_000 + number) + "".join(change.format(number % 10, file, number) for file in range(3))
        for number in range(COMMITS)
    )
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), cwd=bench.repo, env=bench.env, check=True)


def our_processes(bench: Bench) -> int:
    listed = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True, check=True).stdout
    return sum(bench.python in line for line in listed.splitlines())


if __name__ == "__main__":
    sys.exit(main())
