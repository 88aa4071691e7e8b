"""A stand-in for a seat's program. Named claude, codex or gemini, it prints what that harness would.

Each run logs its call, and takes its seat's next step from `script-agentN.json`. A step is the answer, or an object:
`say`; `after` (files to wait for first); `exit`; `error` (reported as the harness would); `raw` (printed as it is).
"""

import os
import sys
import time

import quick_json


def harness_output(name, session, answer, error):
    if name == "claude":
        usage = {"claude-small": {"outputTokens": 1}, "claude-large": {"outputTokens": 90}}
        return [{"result": error or answer, "is_error": bool(error), "session_id": session, "modelUsage": usage}]
    if name == "gemini":
        result = {"error": {"message": error}} if error else {"response": answer}
        return [{"session_id": session, **result, "stats": {"models": {"gemini-large": {}}}}]
    return [
        {"type": "thread.started", "thread_id": session},
        {"type": "error", "message": "Reconnecting... 1/5"},
        *({"type": "item.completed", "item": {"type": "agent_message", "text": text}} for text in ("Looking.", answer)),
        {"type": "turn.failed", "error": {"message": error}} if error else {"type": "turn.completed"},
    ]


def main(folder, name, *arguments):
    seat = os.environ["AGENT2AGENT_MEMBER"]
    number = sum(file.startswith(f"call-{seat}-") for file in os.listdir(folder))
    call = {"command": [name, *arguments], "prompt": sys.stdin.buffer.read().decode(), "env": dict(os.environ)}
    with open(f"{folder}/new-{seat}", "w") as file:
        file.write(quick_json.dumps({**call, "pid": os.getpid()}))
    os.rename(file.name, f"{folder}/call-{seat}-{number}")
    step = quick_json.read(f"{folder}/script-{seat}.json")[number]
    step = {"say": step} if isinstance(step, str) else step
    while not all(os.path.exists(f"{folder}/{awaited}") for awaited in step.get("after", ())):
        time.sleep(0.005)
    if name == "seat" or "raw" in step:
        output = step.get("raw", step.get("say", ""))
    else:
        resumed = [word for word in arguments if word.startswith("session-")]
        events = harness_output(name, [*resumed, f"session-{number}"][0], step.get("say", ""), step.get("error"))
        output = "\n".join(map(quick_json.dumps, events))
    sys.stdout.buffer.write(output.encode())
    if "exit" in step:
        print("The stand-in gave up.", file=sys.stderr)
        sys.exit(step["exit"])


if __name__ == "__main__":
    main(*sys.argv[1:])
