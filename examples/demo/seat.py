"""A scripted seat: it joins by invitation, plays prepared turns and signs, with the commands that an agent would use.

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
    state, files = joined, iter(turn_files)
    if state["decision"] == "wait":
        state = chorus("watch", *seat, "--timeout", "60")
        note("woken", state["turn"])
    while state["decision"] == "take-turn":
        # An agent need not do this. Here it makes every turn go through the doorbell.
        while not peer_is_listening(joined["id"], joined["agent"]):
            time.sleep(0.01)
        last = state.get("current_turn", state["turn"])
        if state["proposal"]:
            command = ["sign", "--expect-turn", str(last)]
        else:
            file = next(files)
            command = ["propose" if file.endswith("close.md") else "send", "--message-file", file]
        note("sent", last + 1)
        state = chorus(*command, *seat, "--wait", "--timeout", "60")
        note("woken", last + 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
