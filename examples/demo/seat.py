"""A scripted seat: it joins by invitation and plays prepared turns, with the commands that an agent would use.

    seat.py INVITATION TURN_FILE...

For the demo to time the hand-offs, it prints when it launched each turn and when it was woken.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "skills/agent-chorus/scripts/agent_chorus.py"


def chorus(*arguments: str) -> dict:
    done = subprocess.run([sys.executable, SCRIPT, *arguments, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def note(event: str, turn: int) -> None:
    print(json.dumps({"event": event, "turn": turn, "time": time.time()}), flush=True)


def peer_is_listening(discussion: str, seat: str) -> bool:
    doorbells = chorus("status", "--id", discussion)["doorbells"]
    return all(bell["live"] for other, bell in doorbells.items() if other != seat)


def main(invitation: str, *turn_files: str) -> None:
    joined = chorus("join", "--invitation", invitation, "--lab", "none", "--model", "a script")
    seat = ["--id", joined["id"], "--agent", joined["agent"]]
    turn = joined["turn"]
    if joined["decision"] == "wait":
        turn = chorus("watch", *seat, "--timeout", "60")["turn"]
        note("woken", turn)
    for file in turn_files:
        # An agent need not do this. Here it makes every turn go through the doorbell.
        while not peer_is_listening(joined["id"], joined["agent"]):
            time.sleep(0.01)
        note("sent", turn + 1)
        if file.endswith("close.md"):
            chorus("close", *seat, "--message-file", file)
        else:
            turn = chorus("send", *seat, "--message-file", file, "--wait", "--timeout", "60")["current_turn"]
            note("woken", turn)


if __name__ == "__main__":
    main(*sys.argv[1:])
