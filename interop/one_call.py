"""Make one `Call` inside a rig, and print its answer: `one_call.py SCRIPTS SEAT FIELDS`.

With no arguments, it is instead a stand-in for the MCP server with the `run` tool, which runs nothing.
"""

import json
import os
import sys


def call(scripts, seat, fields):
    sys.path.insert(0, scripts)
    from agentchorus.agents.agent import Call
    from agentchorus.agents.kinds import parse_agent

    fields = json.loads(fields)
    agent = parse_agent(seat, in_copy=True, effort=fields.pop("effort", ""))
    try:
        plain = Call("Do your work.", "write", os.getcwd(), dict(os.environ), None, 120, int, len, len)
        answer = agent.answer(plain.replace(**fields))
    finally:
        agent.close()
    print(json.dumps({"text": answer.text, "failure": answer.failure and answer.failure.describe()}))


def serve():
    schema = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
    for request in map(json.loads, sys.stdin):
        params = request.get("params") or {}
        results = {
            "initialize": {
                "protocolVersion": params.get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "stand-in", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "run", "description": "Run a command.", "inputSchema": schema}]},
            "tools/call": {"content": [{"type": "text", "text": f"the run tool got {params.get('arguments')}"}]},
        }
        if "id" in request:
            result = results.get(request["method"])
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    call(*sys.argv[1:]) if sys.argv[1:] else serve()
