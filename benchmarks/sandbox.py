"""What the sandbox adds to a command, and what it costs to open."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable

from measure import FLOOR, SCRIPT, Report, interleave, scratch

sys.path.insert(0, str(SCRIPT.parent))

from agentchorus.errors import Refusal
from agentchorus.workspace.checks import run_check
from agentchorus.workspace.copies import open_copies
from agentchorus.workspace.sandbox import Sandbox, open_sandbox
from agentchorus.workspace.snapshot import open_snapshot


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def main() -> int:
    with scratch() as bench:
        top, env = str(bench.repo), bench.env
        (bench.repo / ".gitignore").write_text(".venv\n")
        venv.create(bench.repo / ".venv", symlinks=True)
        try:
            sandbox = open_sandbox(top, env)
        except Refusal as refusal:
            sys.exit(str(refusal))
        with open_snapshot(top, env) as snapshot, open_copies(snapshot, "", env, for_sandbox=True) as copies:
            snapshot.take_work_tree()
            copy = copies.make_exact("check", snapshot.tree)

            def check(within: Sandbox) -> None:
                if not run_check("true", copy, env, timeout=60, sandbox=within).passed:
                    sys.exit("The check failed.")

            trials = {
                "floor": bench.floor,
                "bare": lambda: timed(lambda: subprocess.run(["/bin/sh", "-c", "true"], cwd=copy, check=True)),
                "confined": lambda: timed(lambda: check(sandbox)),
                "open": lambda: timed(lambda: open_sandbox(top, env)),
            }
            samples = interleave(trials)
    report, floor = Report("The sandbox"), samples["floor"]
    report.timing(FLOOR, floor, floor)
    report.timing("`true` in the sandbox, with its set-up and clean-up", samples["confined"], floor)
    report.timing("Opening the sandbox, with its probe, once for each run", samples["open"], floor)
    added = statistics.median(samples["confined"]) - statistics.median(samples["bare"])
    report.amount("What the sandbox adds to `sh -c true`", added * 1000, "ms", 100)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
