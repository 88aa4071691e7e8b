"""Two scripted seats review a branch in a scratch repository. `make demo` runs this."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parents[1] / "skills/agent-chorus/scripts/agent_chorus.py"
BLOCK = 1  # the exit code of a review that blocks


def main(scratch: Path) -> None:
    for seat, answers in json.loads((HERE / "answers.json").read_text(encoding="utf-8")).items():
        for task, key in (("find", "findings"), ("check", "checks")):
            (scratch / f"{seat}-{task}.json").write_text(json.dumps({key: answers[key]}))
    shutil.copy(HERE / "script", scratch)

    repository = scratch / "thumbnails"
    env = {"HOME": str(scratch), "PATH": f"{scratch}:{os.environ['PATH']}", "ANSWERS": str(scratch)}
    options = {"cwd": repository, "env": env}
    repository.mkdir()
    shutil.copy(HERE.parent / "demo/cache.py", repository)
    git = ["git", "-c", "user.name=demo", "-c", "user.email=demo@example.invalid"]
    for command in ("init -q -b main", "add .", "commit -qm Cache", "checkout -qb eviction"):
        subprocess.run([*git, *command.split()], check=True, **options)
    shutil.copy(HERE / "cache.py", repository)

    review = ["review", "--seat", "cmd:script", "--seat", "cmd:script"]
    print("\nThe two reviewers are scripts with prepared answers, not models. The review itself is real.\n")
    print(f"$ agent-chorus {' '.join(review)}", flush=True)
    if subprocess.run([sys.executable, SCRIPT, *review], **options).returncode != BLOCK:
        sys.exit("The review should have blocked.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="agent-chorus-demo-") as folder:
        main(Path(folder))
