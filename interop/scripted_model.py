"""A stand-in for the model: a server that speaks the Anthropic, Gemini and both OpenAI APIs from a script.

See rig.py for how to write a script.
"""

import json
import threading
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from programs import AGENTS


@dataclass
class HttpError:
    """A reply that refuses the request."""

    status: int
    message: str = "The scripted model refuses."
    headers: dict = field(default_factory=dict)

    def body(self):
        """One object with the fields that each of the APIs looks for."""
        kind, status = {
            400: ("invalid_request_error", "INVALID_ARGUMENT"),
            401: ("authentication_error", "UNAUTHENTICATED"),
            429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
        }[self.status]
        return {
            "type": "error",
            "error": {"type": kind, "status": status, "code": self.status, "message": self.message},
        }


@dataclass
class Tool:
    """A reply that calls a tool. Codex groups an MCP server's tools in a `namespace`."""

    name: str
    arguments: dict  # or a text, for a tool of Codex's that takes one
    namespace: str = None


def mcp_tool(harness, name, server="agent-chorus", /, **arguments):
    """A call of one of our servers' tools, under the name that the harness gives it."""
    if harness == "codex":
        return Tool(name, arguments, namespace=f"mcp__{server.replace('-', '_')}")
    prefixes = {"gemini": f"mcp_{server}_", "opencode": f"{server}_", "copilot": f"{server}-"}
    return Tool(prefixes.get(harness, f"mcp__{server}__") + name, arguments)


def structured(request, answer):
    """A JSON answer, as a model gives it: through Claude Code's tool for that, if it is on offer."""
    return Tool("StructuredOutput", answer) if "StructuredOutput" in request.tools else json.dumps(answer)


def read_tool(harness, path):
    return {
        "claude": Tool("Read", {"file_path": str(path)}),
        "codex": Shell(f"cat {path}"),
        "gemini": Tool("read_file", {"file_path": str(path)}),
        "opencode": Tool("read", {"filePath": str(path)}),
        "copilot": Tool("view", {"path": str(path)}),
        "qwen": Tool("read_file", {"file_path": str(path)}),
    }[harness]


def write_tool(harness, path):
    """It makes a new file that holds `edited`."""
    return {
        "claude": Tool("Write", {"file_path": str(path), "content": "edited"}),
        "codex": Tool("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+edited\n*** End Patch\n"),
        "gemini": Tool("write_file", {"file_path": str(path), "content": "edited"}),
        "opencode": Tool("write", {"filePath": str(path), "content": "edited"}),
        "copilot": Tool("create", {"path": str(path), "file_text": "edited"}),
        "qwen": Tool("write_file", {"file_path": str(path), "content": "edited"}),
    }[harness]


def fetch_tool(harness, url):
    return {
        "claude": Tool("WebFetch", {"url": url, "prompt": "Read it"}),
        "codex": Shell(f"curl -m 5 {url}"),
        "gemini": Tool("web_fetch", {"prompt": f"Read {url}"}),
        "opencode": Tool("webfetch", {"url": url, "format": "text"}),
        "copilot": Tool("web_fetch", {"url": url}),
        "qwen": Tool("web_fetch", {"url": url, "prompt": "Read it"}),
    }[harness]


@dataclass
class Shell:
    """A reply that runs a command with whichever shell tool the harness has."""

    command: str
    options: dict = field(default_factory=dict)  # further arguments of that tool

    def tool(self, harness):
        name, arguments = {
            "claude": ("Bash", {"command": self.command}),
            "codex": ("exec_command", {"cmd": self.command, "yield_time_ms": 30000, "login": False}),
            "gemini": ("run_shell_command", {"command": self.command}),
            "opencode": ("bash", {"command": self.command, "description": "Run it"}),
            "copilot": ("bash", {"command": self.command, "description": "Run it"}),
            "qwen": ("run_shell_command", {"command": self.command}),
        }[harness]
        return Tool(name, {**arguments, **self.options})


@dataclass
class Request:
    harness: str  # a name in programs.AGENTS
    model: str
    messages: list = field(repr=False)  # (role, text) in order; the roles are user, assistant, tool and system
    tools: list = field(repr=False)  # the names on offer
    body: dict = field(repr=False)
    # What the model reported for its reply. Each request gets other figures, so that a wrong sum shows.
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def prompt(self):
        """What the user, or the harness in the user's name, has said since the model last spoke."""
        return self._latest("user")

    @property
    def output(self):
        """What the model's last tool call gave; empty if it last spoke in words."""
        return self._latest("tool")

    @property
    def text(self):
        """The whole conversation."""
        return "\n".join(text for _, text in self.messages)

    def _latest(self, role):
        spoke = max((index for index, (who, _) in enumerate(self.messages) if who == "assistant"), default=-1)
        return "\n".join(text for who, text in self.messages[spoke + 1 :] if who == role)


class ScriptedModel:
    def __init__(self, listener):
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.requests = []  # those that reached a script
        self.failures = []  # of scripts, as tracebacks
        self.fetched = []  # the path of each GET
        self._scripts = {}
        self._server = ThreadingHTTPServer(listener.getsockname(), _Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket, self._server.model = listener, self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, script, *harnesses):
        """Answer each request of these harnesses (default: all) with `script(request)`."""
        self._scripts.update(dict.fromkeys(harnesses or AGENTS, script))

    def play(self, harness, generator_function):
        """Answer with what `generator_function(first_request)` yields. Each `yield` gives the next request."""
        running = []

        def script(request):
            if running:
                return running[0].send(request)
            running.append(generator_function(request))
            return next(running[0])

        self.answer(script, harness)

    def reply_to(self, request):
        self.requests.append(request)
        try:
            reply = self._scripts[request.harness](request)
        except BaseException:
            self.failures.append(f"{request.harness} said: {request.messages[-2:]}\n{traceback.format_exc()}")
            return "The script failed."
        if not isinstance(reply, HttpError):
            request.input_tokens, request.output_tokens = 1000 + 37 * len(self.requests), 20 + len(self.requests)
        return reply.tool(request.harness) if isinstance(reply, Shell) else reply

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.model.fetched.append(self.path)
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path == "/v1/messages":
            request, events = _claude_request(body), _claude_events
        elif path == "/v1/responses":
            request, events = _codex_request(body), _codex_events
        elif path.endswith(":streamGenerateContent"):
            request, events = _gemini_request(body, path), _gemini_events
        elif path.endswith("/v1/chat/completions"):
            request, events = _chat_request(body, path), _chat_events
        else:
            return self.send_error(404)
        reply = '{"title": "A test"}' if _asks_for_a_title(body) else self.server.model.reply_to(request)
        if isinstance(reply, HttpError):
            return self._send(reply.status, json.dumps(reply.body()), "application/json", reply.headers)
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events(reply, request)
        )
        return self._send(200, stream + ("data: [DONE]\n\n" if events is _chat_events else ""), "text/event-stream", {})

    def _send(self, status, text, content_type, headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, "Content-Length": len(text), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        with suppress(ConnectionError):  # the harness was ended while it waited
            self.wfile.write(text.encode("ascii"))

    def log_message(self, *_arguments):
        """Silence: the requests are kept instead."""


def _asks_for_a_title(body):
    """OpenCode, and the others when interactive, name their conversation in a request of its own."""
    if "You are a title generator" in str(body.get("messages", [""])[0]):
        return True
    wanted = (body.get("output_config") or body.get("text") or {}).get("format") or {}
    return "title" in wanted.get("schema", {}).get("properties", {})


def _text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _claude_request(body):
    messages = []
    for message in body["messages"]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_result":
                messages.append(("tool", _text_of(block.get("content", ""))))
            else:
                messages.append((message["role"], block.get("text") or json.dumps(block.get("input"))))
    return Request("claude", body["model"], messages, [tool["name"] for tool in body.get("tools", ())], body)


def _claude_events(reply, request):
    if isinstance(reply, Tool):
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": reply.name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    else:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    cached = request.input_tokens // 3
    usage = {
        "input_tokens": request.input_tokens - 2 * cached,  # this API counts cached tokens apart
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": cached,
        "output_tokens": request.output_tokens,
    }
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "content": [], "usage": usage}
    yield {"type": "message_start", "message": {**message, "model": request.model}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _codex_request(body):
    messages = []
    for item in body["input"]:
        if item.get("type") in ("function_call_output", "custom_tool_call_output"):
            messages.append(("tool", _text_of(item["output"])))
        elif item.get("type") in ("function_call", "custom_tool_call"):
            messages.append(("assistant", item.get("arguments") or item["input"]))
        elif "role" in item:
            messages.append((item["role"].replace("developer", "system"), _text_of(item.get("content", ""))))
    tools = [inner.get("name") for tool in body.get("tools", ()) for inner in tool.get("tools", [tool])]
    return Request("codex", body["model"], messages, tools, body)


def _codex_events(reply, request):
    if isinstance(reply, Tool) and isinstance(reply.arguments, str):
        item = {"type": "custom_tool_call", "call_id": uuid4().hex, "name": reply.name, "input": reply.arguments}
    elif isinstance(reply, Tool):
        item = {"type": "function_call", "call_id": f"call_{uuid4().hex}", "name": reply.name}
        item.update(
            arguments=json.dumps(reply.arguments), **({"namespace": reply.namespace} if reply.namespace else {})
        )
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    response = {"id": f"resp_{uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": request.input_tokens,
        "input_tokens_details": {"cached_tokens": request.input_tokens // 3},
        "output_tokens": request.output_tokens,
        "output_tokens_details": {"reasoning_tokens": request.output_tokens // 3},
        "total_tokens": request.input_tokens + request.output_tokens,
    }
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _gemini_request(body, path):
    messages = []
    for content in body["contents"]:
        role = content["role"].replace("model", "assistant")
        for part in content["parts"]:
            if "functionResponse" in part:
                messages.append(("tool", "\n".join(map(str, part["functionResponse"]["response"].values()))))
            else:
                messages.append((role, part.get("text") or json.dumps(part.get("functionCall"))))
    tools = [function["name"] for tool in body.get("tools", ()) for function in tool.get("functionDeclarations", ())]
    return Request("gemini", path.rpartition("/")[2].partition(":")[0], messages, tools, body)


def _gemini_events(reply, request):
    is_call = isinstance(reply, Tool)
    part = {"functionCall": {"name": reply.name, "args": reply.arguments}} if is_call else {"text": reply}
    thoughts = request.output_tokens // 3
    usage = {
        "promptTokenCount": request.input_tokens,
        "cachedContentTokenCount": request.input_tokens // 3,
        "candidatesTokenCount": request.output_tokens - thoughts,  # this API counts thoughts apart
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": request.input_tokens + request.output_tokens,
    }
    yield {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": usage,
    }


def _chat_request(body, path):
    """Three agents speak this API, so each is given an address that starts with its name."""
    messages = [
        (message["role"], _text_of(message.get("content") or "") or json.dumps(message.get("tool_calls")))
        for message in body["messages"]
    ]
    tools = [tool.get("function", {}).get("name") for tool in body.get("tools", ())]
    return Request(path.split("/")[1], body["model"], messages, tools, body)


def _chat_events(reply, request):
    if isinstance(reply, Tool):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
        delta, stop = {"tool_calls": [call]}, "tool_calls"
    else:
        delta, stop = {"content": reply}, "stop"
    usage = {
        "prompt_tokens": request.input_tokens,
        "prompt_tokens_details": {"cached_tokens": request.input_tokens // 3},
        "completion_tokens": request.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": request.output_tokens // 3},
        "total_tokens": request.input_tokens + request.output_tokens,
    }
    chunk = {"id": f"chat_{uuid4().hex}", "object": "chat.completion.chunk", "created": 1, "model": request.model}
    yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]}
    yield {**chunk, "choices": [], "usage": usage}
