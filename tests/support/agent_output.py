"""Output in the shapes that the pinned agents print (interop/ runs those), and steps for standin_agent.py."""

import json

ANSWER = "Use flock."


def out(*events):
    return {"out": "".join(f"{json.dumps(event)}\n" for event in events)}


def claude_says(role, text, **more):
    return {"type": role, "session_id": "s-1", "message": {"content": [{"type": "text", "text": text}]}, **more}


def claude_result(text=ANSWER, *, spent=(100, 10), totals=(100, 10), price=0.25, **more):
    usage = {"input_tokens": spent[0] // 2, "cache_read_input_tokens": spent[0] // 2, "output_tokens": spent[1]}
    model = {"inputTokens": totals[0] // 2, "cacheReadInputTokens": totals[0] // 2, "outputTokens": totals[1]}
    figures = {"usage": usage, "modelUsage": {"claude-large": model}, "total_cost_usd": price}
    return {"type": "result", "is_error": False, "session_id": "s-1", "result": text, **figures, **more}


def codex_says(text):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": text}}


def codex_events(text=ANSWER, totals=(100, 10)):
    return [
        {"type": "thread.started", "thread_id": "s-1"},
        codex_says("Looking."),
        codex_says(text),
        {"type": "turn.completed", "usage": {"input_tokens": totals[0], "output_tokens": totals[1]}},
    ]


def gemini_result(text=ANSWER):
    tokens = {"prompt": 100, "cached": 40, "candidates": 7, "thoughts": 3}
    return {"session_id": "s-1", "response": text, "stats": {"models": {"gemini-large": {"tokens": tokens}}}}


FINISHED = {
    "claude": [claude_says("assistant", ANSWER), claude_result()],
    "codex": codex_events(),
    "gemini": [gemini_result()],
}


def result(number, **fields):
    return {"jsonrpc": "2.0", "id": number, "result": fields}


def error(number, message, code=-32603, **more):
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code, "message": message, **more}}


def update(kind, /, session="s-1", **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    return {"jsonrpc": "2.0", "method": "session/update", "params": params}


def chunk(text, kind="agent_message_chunk", **fields):
    return update(kind, content={"type": "text", "text": text}, **fields)


def permission_request(*kinds):
    options = [{"optionId": f"the-{kind}", "kind": kind} for kind in kinds]
    params = {"sessionId": "s-1", "toolCall": {"title": "rm -r src"}, "options": options}
    return {"jsonrpc": "2.0", "id": "p", "method": "session/request_permission", "params": params}


def end_turn(number, **fields):
    return result(number, stopReason="end_turn", **fields)


def reply(*events):
    """Wait for a request, then print these."""
    return ["read", out(*events)]


def greeting(**capabilities):
    return reply(result(1, protocolVersion=1, agentCapabilities=capabilities))


def opening(**offer):
    """The steps up to the first prompt, which is request 3."""
    return [*greeting(loadSession=True), *reply(result(2, sessionId="s-1", **offer))]
