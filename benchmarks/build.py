"""`build` against the calls that it makes. The author and the two reviewers are stand-ins that take three seconds."""

from __future__ import annotations

import os
import subprocess
import sys
import time

from consult import git
from measure import Bench, Report, interleave, scratch

SEATS, ROUNDS = 3, 5
# Its one argument is the file in which it logs each call. No two changes are the same, so no review is a repeat.
STAND_IN = """\
#!/bin/sh
cat >/dev/null
echo >>"$1"
sleep 3
if [ "$AGENTCHORUS_TASK" != write ]; then echo '{"findings": []}'; exit; fi
echo "value = $$" >change.py
echo "grep -q value change.py" >>test.sh
echo '{"state": "done", "summary": "Added a value, and a test of it."}'
"""


def one_round(bench: Bench, report: Report) -> None:
    program, calls, peaks = bench.folder / "stand-in", bench.folder / "calls", []
    program.write_text(STAND_IN)
    program.chmod(0o755)
    (bench.repo / "test.sh").write_text("true\n")
    git(bench, "add", ".")
    git(bench, "commit", "-qm", "Start")
    seat = f"cmd:{program} {calls}"
    command = [*bench.command, "build", "Add a value", "--gate", "sh test.sh", "--author", seat]
    command += ["--seat", seat] * (SEATS - 1)
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    has_sandbox = not subprocess.run([*command, "--dry-run"], cwd=bench.repo, env=bench.env, **quiet).returncode
    if not has_sandbox:
        command.append("--no-sandbox")

    def build() -> float:
        calls.write_text("")
        began = time.perf_counter()
        child = subprocess.Popen(command, cwd=bench.repo, env=bench.env, **quiet)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss / 1024)
        return time.perf_counter() - began

    trials = {"call": lambda: bench.timed(["sh", "-c", f"{program} /dev/null </dev/null"]), "build": build}
    samples = interleave(trials, ROUNDS)
    name = "`build` of one round" if has_sandbox else "`build --no-sandbox` of one round"
    report.timing(f"{name}, against two calls", samples["build"], [2 * it for it in samples["call"]], 1.15)
    report.amount("Calls of a `build` by three seats", len(calls.read_text()), "calls", SEATS)
    report.amount("Its memory", max(peaks), "MB", 60)


def main() -> int:
    report = Report("Build")
    with scratch() as bench:
        one_round(bench, report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
