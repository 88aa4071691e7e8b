"""Two scripted seats reach a signed decision in a scratch repository. `make demo` runs this."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SCRIPT = HERE.parents[1] / "skills/agent-chorus/scripts/agent_chorus.py"
SUBJECT = "How should cache writers exclude each other?"
TURNS = {"one": ["3-objection.md", "5-close.md"], "two": ["2-suggestion.md", "4-revision.md"]}


def main(scratch: Path) -> None:
    repository = scratch / "thumbnails"
    options = {"cwd": repository, "env": {"HOME": str(scratch), "PATH": os.environ["PATH"]}, "encoding": "utf-8"}
    repository.mkdir()
    shutil.copy(HERE / "cache.py", repository)
    subprocess.run(["git", "init", "-q", "-b", "main"], check=True, **options)

    print("The two seats are scripts with prepared turns, not models. The commands and the doorbell are real.\n")
    start = ["start", "--subject", SUBJECT, "--packet-file", HERE / "packet.md", "--lab", "none", "--model", "a script"]
    started = json.loads(subprocess.check_output([sys.executable, SCRIPT, *start, "--json"], **options))
    [invitation] = started["invitations"]
    print(f"agent1 starts the discussion, and agent2 is given this:\n\n    {invitation}\n", flush=True)

    seats = [
        subprocess.Popen(
            [sys.executable, HERE / "seat.py", invitation.replace("number two", f"number {number}")]
            + [HERE / "turns" / name for name in names],
            stdout=subprocess.PIPE,
            **options,
        )
        for number, names in TURNS.items()
    ]
    try:
        events = [json.loads(line) for seat in seats for line in seat.communicate(timeout=120)[0].splitlines()]
    finally:
        for seat in seats:
            seat.kill()
    if any(seat.returncode for seat in seats):
        sys.exit("A seat failed.")

    sys.stdout.buffer.write(Path(started["relay_file"]).read_bytes())
    print("\nHand-offs, from launching one seat's command to the other seat's waking:")
    times = {(event["event"], event["turn"]): event["time"] for event in events}
    for turn in sorted(turn for event, turn in times if event == "sent"):
        print(f"  turn {turn}: {(times['woken', turn] - times['sent', turn]) * 1000:.0f} ms")
    print("\nThe decision, as `export --decision` prints it:\n", flush=True)
    subprocess.run([sys.executable, SCRIPT, "export", "--id", started["id"], "--decision"], check=True, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="agent-chorus-demo-") as folder:
        main(Path(folder))
