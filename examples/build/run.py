"""A scripted author and a scripted reviewer build a task in a scratch repository. `make demo` runs this."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parents[1] / "skills/agent-chorus/scripts/agent_chorus.py"
TASK = "Add Cache.resize(), evicting what no longer fits"


def main(scratch: Path) -> None:
    for name in ("script-a", "script-b"):
        (scratch / name).write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, str(HERE / 'seat.py')])}\n")
        (scratch / name).chmod(0o755)
    repository = scratch / "thumbnails"
    shutil.copytree(HERE / "project", repository, ignore=shutil.ignore_patterns("__pycache__"))
    options = {"cwd": repository, "env": {"HOME": str(scratch), "PATH": f"{scratch}:{os.environ['PATH']}"}}
    git = ["git", "-c", "user.name=demo", "-c", "user.email=demo@example.invalid"]
    for command in ("init -q -b main", "add .", "commit -qm Cache"):
        subprocess.run([*git, *command.split()], check=True, **options)

    build = ["build", TASK, "--gate", "python3 -m unittest", "--author", "cmd:script-a", "--seat", "cmd:script-b"]
    if subprocess.run([sys.executable, SCRIPT, *build, "--dry-run"], capture_output=True, **options).returncode:
        build.append("--no-sandbox")  # this machine has none, and all that the demo runs is in this folder
    print("\nThe author and the reviewer are scripts, not models. The gate, the proof and the branch are real.")
    print("The author first weakens a test, and then leaves a fault.\n")
    print(f"$ agent-chorus {shlex.join(build)}", flush=True)
    if subprocess.run([sys.executable, SCRIPT, *build], stdin=subprocess.DEVNULL, **options).returncode:
        sys.exit("The build should have ended as done.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="agent-chorus-demo-") as folder:
        main(Path(folder))
