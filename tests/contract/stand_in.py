"""A stand-in for gh, a harness or a seat's program: `stand_in.py NAME ARGUMENTS...`.

As a seat it answers with the text in the variable named after that seat, its task or both, such as ANSWER_agent2_find.
Otherwise it agrees to a proposal and confirms every finding. As Claude Code it answers "Resumed." when it is asked to
resume its session.
"""

import json
import os
import re
import sys

ISSUE = {"number": 9, "title": "Trim the log", "state": "OPEN", "labels": [{"name": "bug"}], "milestone": None}


def output(name, arguments):
    if name == "gh":
        replies = {"issue list": json.dumps([ISSUE]), "pr list": "[]"}
        return replies.get(" ".join(arguments[:2]), "https://forge.invalid/pull/1")
    if "AGENT2AGENT_MEMBER" not in os.environ:
        return "1.0.0"
    seat, task = os.environ["AGENT2AGENT_MEMBER"], os.environ.get("AGENTCHORUS_TASK")
    ids = re.findall(r"(?m)^(F\d+): ", sys.stdin.read())
    checks = json.dumps({"checks": [{"id": id_, "verdict": "confirm", "evidence": "I traced it."} for id_ in ids]})
    usual = {"sign": "SIGN: agree", "find": '{"findings": []}', "check": checks}.get(task, "Use flock.")
    names = (f"ANSWER_{seat}_{task}", f"ANSWER_{seat}", f"ANSWER_{task}")
    answer = next((os.environ[name] for name in names if name in os.environ), usual)
    if name == "claude":
        answer = "Resumed." if "session-1" in arguments else answer
        return json.dumps({"result": answer, "is_error": False, "session_id": "session-1"})
    return answer


if __name__ == "__main__":
    print(output(sys.argv[1], sys.argv[2:]))
