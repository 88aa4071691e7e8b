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
SEATS = ("script-a", "script-b")
BLOCK = 1  # the exit code of a review that blocks


def main(scratch: Path) -> None:
    seats = json.loads((HERE / "answers.json").read_text(encoding="utf-8"))
    seats["agent2"]["findings"][0]["proof"] = (HERE / "proof.sh").read_text(encoding="utf-8")
    for seat, answers in seats.items():
        for task, key in (("find", "findings"), ("check", "checks")):
            (scratch / f"{seat}-{task}.json").write_text(json.dumps({key: answers[key]}))
    for name in SEATS:
        shutil.copy(HERE / "script", scratch / name)

    repository = scratch / "thumbnails"
    env = {"HOME": str(scratch), "PATH": f"{scratch}:{os.environ['PATH']}", "ANSWERS": str(scratch)}
    options = {"cwd": repository, "env": env}
    repository.mkdir()
    shutil.copy(HERE / "before.py", repository / "cache.py")
    # With a test command, proofs are run if there is a sandbox. If there is none, the review says so.
    (repository / ".agent-chorus.toml").write_text('test = "python3 -m unittest"\n')
    git = ["git", "-c", "user.name=demo", "-c", "user.email=demo@example.invalid"]
    for command in ("init -q -b main", "add .", "commit -qm Cache", "checkout -qb eviction"):
        subprocess.run([*git, *command.split()], check=True, **options)
    shutil.copy(HERE / "cache.py", repository)

    review = ["review", *(word for name in SEATS for word in ("--seat", f"cmd:{name}"))]
    print("\nThe two reviewers are scripts with prepared answers, not models. The review and its proof are real.\n")
    print(f"$ agent-chorus {' '.join(review)}", flush=True)
    if subprocess.run([sys.executable, SCRIPT, *review], **options).returncode != BLOCK:
        sys.exit("The review should have blocked.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="agent-chorus-demo-") as folder:
        main(Path(folder))
