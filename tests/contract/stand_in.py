"""A stand-in for gh, a harness or a seat's program: `stand_in.py NAME ARGUMENTS...`.

As a seat it answers with the text in the variable named after that seat, such as ANSWER_agent2. As Claude Code it
answers "Resumed." when it is asked to resume its session.
"""

import json
import os
import sys

ISSUE = {"number": 9, "title": "Trim the log", "state": "OPEN", "labels": [{"name": "bug"}], "milestone": None}


def output(name, arguments):
    if name == "gh":
        replies = {"issue list": json.dumps([ISSUE]), "pr list": "[]"}
        return replies.get(" ".join(arguments[:2]), "https://forge.invalid/pull/1")
    if "AGENT2AGENT_MEMBER" not in os.environ:
        return "1.0.0"
    sys.stdin.read()
    answer = os.environ.get(f"ANSWER_{os.environ['AGENT2AGENT_MEMBER']}", "Use flock.")
    if name == "claude":
        answer = "Resumed." if "session-1" in arguments else answer
        return json.dumps({"result": answer, "is_error": False, "session_id": "session-1"})
    return answer


if __name__ == "__main__":
    print(output(sys.argv[1], sys.argv[2:]))
