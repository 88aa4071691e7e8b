"""Whole commands on large or endless input, and on a large store."""

from __future__ import annotations

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial

from measure import PACKET, Bench, Report, interleave, scratch

ROUNDS = 7
TURNS = PACKET.parent / "turns"
RARE_WORD = "zeppelin"
READING = "A Python loop that only reads every transcript"
READ_EVERY_TRANSCRIPT = """
import glob, sys
for path in glob.iglob(sys.argv[1] + "/repositories/*/*/*/conversation.md"):
    with open(path, "rb") as file:
        file.read()
"""
READING_RUNS = "A Python loop that only reads each run's transcript, brief and result"
READ_EVERY_RUN = """
import glob, sys
for folder in glob.iglob(sys.argv[1] + "/repositories/*/*/*/"):
    for name in ("conversation.md", "runtime/brief.json", "runtime/run.json"):
        with open(folder + name, "rb") as file:
            file.read()
"""


def thousand_discussions(bench: Bench) -> None:
    bench.start("--id", "100000")
    for turn in range(10):
        bench.run("send", "--id", "100000", "--agent", 2 - turn % 2, "--message", "A line of a turn.\n" * 100)
    [first] = bench.store.glob("repositories/*/*/*")
    content = (first / "conversation.md").read_text(encoding="utf-8")
    for number in range(100_001, 101_000):
        folder = first.with_name(f"{number}--bench")
        folder.mkdir()
        (folder / "conversation.md").write_text(content.replace("100000", str(number)), encoding="utf-8")


def ten_thousand_discussions(bench: Bench) -> None:
    """Ten turns each. One in a hundred is open, and one decision holds the rare word."""
    turn = "\n\n".join(path.read_text(encoding="utf-8") for path in sorted(TURNS.glob("*.md"))[:2])
    close = (TURNS / "5-close.md").read_text(encoding="utf-8")
    contents = []
    for number, last in ((100_000, "send"), (100_001, "close")):
        bench.start("--id", number)
        for seat in (2, 1) * 4:
            bench.run("send", "--id", number, "--agent", seat, "--message", turn)
        bench.run(last, "--id", number, "--agent", 2, "--message", close if last == "close" else turn)
        [path] = bench.store.glob(f"repositories/*/*/{number}--*/conversation.md")
        contents.append(path.read_text(encoding="utf-8").replace(str(number), "{id}"))
    for number in range(100_002, 110_000):
        folder = path.parents[2] / f"2026-01-{number % 28 + 1:02}" / f"{number}--bench"
        folder.mkdir(parents=True)
        content = contents[bool(number % 100)].replace("{id}", str(number))
        if number == 105_001:
            content = content.replace("SUBJECT: Bench", f"SUBJECT: {RARE_WORD}")
        (folder / "conversation.md").write_text(content, encoding="utf-8")


def large_store() -> int:
    with scratch() as bench:
        ten_thousand_discussions(bench)
        commands = [("search", RARE_WORD), ("team", "decision", "list", RARE_WORD), ("list", "--open")]
        assert all("105001" in bench.run(*command) for command in commands[:2])
        assert len(json.loads(bench.run(*commands[2], "--json"))["discussions"]) == 100
        words = {f"`{' '.join(command)}`": [*bench.command, *command] for command in commands}
        words = {READING: [bench.python, "-c", READ_EVERY_TRANSCRIPT, str(bench.store)], **words}
        samples = interleave({name: partial(bench.timed, command) for name, command in words.items()}, ROUNDS)
    report = Report("10,000 discussions of 10 turns, 100 of them open")
    for name, seconds in samples.items():
        report.timing(name, seconds, samples[READING], None if name == READING else 4)
    return report.finish()


def stored_runs(bench: Bench, number: int) -> None:
    """Copies of two real runs, half each: a review of a 100-line change with three findings, and a question."""
    git = partial(subprocess.run, cwd=bench.repo, env=bench.env, check=True)
    git(["git", "-c", "user.name=b", "-c", "user.email=b@example.invalid", "commit", "-qm", "Begin", "--allow-empty"])
    (bench.repo / "cache.py").write_text("".join(f"VALUE_{line} = compute({line})\n" for line in range(100)))
    words = (TURNS / "3-objection.md").read_text(encoding="utf-8")
    faults = [
        {"severity": "minor", "path": "cache.py", "line": line, "title": f"Fault {line}", "evidence": words}
        for line in (1, 40, 80)
    ]
    (bench.folder / "find").write_text(json.dumps({"findings": faults}))
    (bench.folder / "check").write_text(json.dumps({"checks": []}))
    (bench.folder / "answer").write_text(words * 4, encoding="utf-8")
    seats = ["--seat", f"cmd:sh -c 'cat {bench.folder}/$AGENTCHORUS_TASK'"] * 2
    bench.run("review", *seats)
    bench.run("ask", "Which lock?", *seats)
    for kind, run in enumerate(sorted(bench.store.glob("repositories/*/*/*--*"))):
        files = {path.relative_to(run): path.read_bytes() for path in run.rglob("*.[jm]*")}  # no locks
        for copy in range(kind, number, 2):
            folder = run.parents[1] / f"2026-01-{copy % 28 + 1:02}" / f"{copy:06}--bench"
            (folder / "runtime").mkdir(parents=True)
            for name, content in files.items():
                timed = re.sub(rb"\d\d:\d\d(?=\+00:00)", b"%02d:%02d" % divmod(copy % 3600, 60), content)
                (folder / name).write_bytes(timed.replace(run.name[:6].encode(), b"%06d" % copy))
        shutil.rmtree(run)


def many_runs(command: str, number: int) -> int:
    with scratch() as bench:
        stored_runs(bench, number)
        assert len(json.loads(bench.run("list", "--json"))["discussions"]) == number
        assert json.loads(bench.run("usage", "--json"))["agents"][0]["findings"]["confirmed"] == number // 2 * 3
        reading = [bench.python, "-c", READ_EVERY_RUN, str(bench.store)]
        trials = {READING_RUNS: reading, f"`{command}`": [*bench.command, command]}
        samples = interleave({name: partial(bench.timed, words) for name, words in trials.items()}, ROUNDS)
    report = Report(f"{number:,} stored runs")
    for name, seconds in samples.items():
        report.timing(name, seconds, samples[READING_RUNS], None if name == READING_RUNS else 4)
    return report.finish()


def oversized_transcript(bench: Bench) -> tuple[float, float]:
    """The seconds and the megabytes that it takes to name a transcript of 1 GiB as damaged."""
    bench.start("--id", "999999")
    [path] = bench.store.glob("repositories/*/*/999999--*/conversation.md")
    os.truncate(path, 1 << 30)
    began, status = time.perf_counter(), [*bench.command, "status", "--id", "999999"]
    with subprocess.Popen(status, stderr=subprocess.PIPE, cwd=bench.repo, env=bench.env) as child:
        assert child.stderr and b"is damaged" in child.stderr.read()
        usage = os.wait4(child.pid, 0)[2]
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def sixty_choices(bench: Bench) -> str:
    head = "protocol p roles A, B, C message Yes: nothing message No: nothing\n"
    choice = "choice A -> B { Yes { B -> C: Yes } No { B -> C: No } }\n"
    (bench.folder / "choices.protocol").write_text(head + choice * 60)
    return str(bench.folder / "choices.protocol")


def endless_message(bench: Bench) -> float:
    began = time.perf_counter()
    send = [*bench.command, "send", "--id", "100000", "--agent", "2", "--message-file", "-"]
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as source:
        refused = subprocess.run(send, stdin=source.stdout, capture_output=True, cwd=bench.repo, env=bench.env)
    assert b"larger than the limit" in refused.stderr
    return time.perf_counter() - began


def main() -> int:
    with scratch() as bench:
        thousand_discussions(bench)
        check = [*bench.command, "protocol", "check", "--strict", sixty_choices(bench)]
        trials = {
            "`list` of 1,000 open discussions of 11 turns": lambda: bench.timed([*bench.command, "list"]),
            "The same with `--json`": lambda: bench.timed([*bench.command, "list", "--json"]),
            "`protocol check --strict` of 60 choices in a row": lambda: bench.timed(check),
            "Refusing an endless message": lambda: endless_message(bench),
        }
        samples = interleave(trials, ROUNDS)
        took, megabytes = oversized_transcript(bench)
    report = Report("Large input")
    for name, seconds in samples.items():
        report.amount(name, statistics.median(seconds), "s", 1)
    report.amount("Naming a transcript of 1 GiB as damaged", took, "s", 1)
    report.amount("The memory for that", megabytes, "MB", 100)
    return report.finish() | large_store() | many_runs("list", 1_000) | many_runs("usage", 10_000)


if __name__ == "__main__":
    sys.exit(main())
