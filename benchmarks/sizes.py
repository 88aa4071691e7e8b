"""Whole commands on large or endless input, each of which must answer within a second."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time

from measure import Bench, Report, interleave, scratch

ROUNDS = 7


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
    report = Report("Large input")
    for name, seconds in samples.items():
        report.amount(name, statistics.median(seconds), "s", 1)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
