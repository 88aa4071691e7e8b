"""A stand-in ACP agent that answers at once: `instant_agent.py LOG TURNS`.

It logs the time at which each prompt arrived and its answer left. After TURNS prompts it answers no more.
"""

import json
import sys
import time

TURN = "A considered view. " * 215  # 4 KB
RESULTS = {
    "initialize": {"protocolVersion": 1},
    "session/new": {"sessionId": "s"},
    "session/prompt": {"stopReason": "end_turn", "usage": {"inputTokens": 9, "outputTokens": 1, "totalTokens": 10}},
}
UPDATE = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": TURN}}
CHUNK = json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": UPDATE}})

prompts = 0
with open(sys.argv[1], "a", buffering=1) as log:
    for line in sys.stdin:
        arrived, request = time.monotonic(), json.loads(line)
        response = json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": RESULTS.get(request["method"])})
        if request["method"] == "session/prompt":
            prompts += 1
            print(arrived, time.monotonic(), file=log)
            if prompts > int(sys.argv[2]):
                continue
            response = f"{CHUNK}\n{response}"
        print(response, flush=True)
