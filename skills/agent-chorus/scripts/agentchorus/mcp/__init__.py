"""What a tool of the Model Context Protocol is, and the server that offers some. The other modules hold the tools.

It speaks JSON-RPC over stdio, a message to a line. One thread reads. Each tool call runs in another, so a wait blocks
no other call.
"""

from __future__ import annotations

import json
import os
import queue
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, Literal, Optional

from .. import __version__
from ..errors import Refusal, io_refusal
from ..value import Value

LAST = "last"  # an ID, which a tool replaces before it does anything else
LONGEST_WAIT = 240  # Codex abandons a silent call after 300 seconds, and Gemini CLI after 600

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # newest first
MAX_LINE_BYTES = 16 << 20  # two texts of 1 MiB, each byte of which JSON may write as six
_SIGNAL_SECONDS = 1.0  # a signal that lands just before a wait begins, or in another thread, does not end that wait
MAX_CALLS = 32  # a wait holds five descriptors, and macOS allows a process 256

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603

Message = dict[str, Any]
Respond = Callable[[Optional[Message]], None]  # called once for each message; None where it gets no reply


class Parameter(Value):
    type: Literal["string", "integer", "number", "boolean", "array"]  # just one: not every model's API takes a union
    description: str
    read: Callable[[Any], object]  # returns the argument's value, or raises a ValueError that says what it must be
    required: bool = False
    details: Mapping[str, object] | None = None  # further keywords of its schema

    def schema(self) -> dict[str, object]:
        return {"type": self.type, "description": self.description, **(self.details or {})}


class ToolCall(Value):
    arguments: Mapping[str, Any]  # one for every parameter; None where it was left out
    meta: Mapping[str, object]  # what the client says about the call
    interrupt: int  # a descriptor that becomes readable when a wait must end
    after_reply: ExitStack  # for clean-up that the caller need not wait for


class Tool(Value):
    """It answers with the lines that the command line prints.

    It returns no structured content, which harnesses show the model in place of the text, and in which a peer's words
    would be neither quoted nor paged.
    """

    name: str
    description: str
    parameters: dict[str, Parameter]
    run: Callable[[ToolCall], Iterable[str]]
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = False

    def listing(self) -> dict[str, object]:
        parameters = self.parameters.items()
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": {
                "type": "object",
                "properties": {name: parameter.schema() for name, parameter in parameters},
                "required": [name for name, parameter in parameters if parameter.required],
                "additionalProperties": False,
            },
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.destructive,
                "idempotentHint": self.read_only or self.idempotent,
                "openWorldHint": False,
            },
        }

    def read_arguments(self, given: Mapping[str, object]) -> dict[str, object]:
        """Every fault is reported at once. A null counts as left out, as some models send one for each."""
        faults = [f"there is no argument {name[:40]!r}" for name in given if name not in self.parameters][:5]
        arguments: dict[str, object] = dict.fromkeys(self.parameters)
        for name, parameter in self.parameters.items():
            try:
                if given.get(name) is not None:
                    arguments[name] = parameter.read(given[name])
                elif parameter.required:
                    faults.append(f"`{name}` is required")
            except ValueError as expected:
                faults.append(f"`{name}` must be {expected}")
        if faults:
            raise Refusal("usage", "; ".join(faults), f"`{self.name}` takes: {', '.join(self.parameters)}.")
        return arguments


def longest_wait(request: ToolCall) -> float:
    return float(min(request.arguments["timeout"] or LONGEST_WAIT, LONGEST_WAIT))


def required(parameter: Parameter) -> Parameter:
    return parameter.replace(required=True)


def text(description: str) -> Parameter:
    return Parameter("string", description, _text)


def name_or_number(description: str) -> Parameter:
    return Parameter("string", description, lambda value: str(value) if type(value) is int else _text(value))


def flag(description: str) -> Parameter:
    return Parameter("boolean", description, _flag)


def whole_number(description: str, least: int = 0) -> Parameter:
    def read(value: object) -> int:
        number = _number(value.removeprefix("#") if isinstance(value, str) else value)
        if number is None or number < least or not number.is_integer():
            raise ValueError(f"a whole number, {least} or more")
        return int(number)

    return Parameter("integer", description, read)


def seconds(description: str) -> Parameter:
    return Parameter("number", description, _seconds)


def choice(description: str, choices: Sequence[str]) -> Parameter:
    def read(value: object) -> object:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return Parameter("string", description, read, details={"enum": list(choices)})


def list_of(item: Parameter) -> Parameter:
    """With the item's description. A lone item counts as a list of one."""

    def read(value: object) -> list[object]:
        try:
            return [item.read(each) for each in (value if isinstance(value, list) else [value])]
        except ValueError as expected:
            raise ValueError(f"a list in which each is {expected}") from None

    return Parameter("array", item.description, read, details={"items": {"type": item.type}})


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _seconds(value: object) -> float:
    number = _number(value)
    if number is None or number >= 1e9:
        raise ValueError("a number of seconds, 0 or more and below a billion")
    return number


def _number(value: object) -> float | None:
    """Models often put a number in quotes."""
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        return float(value) if 0 <= float(value) < 1e15 else None
    except (ValueError, OverflowError):
        return None


def _discussion_id(value: object) -> str:
    if found := re.fullmatch(r"\s*(?:#?([0-9]{6})|last)\s*", str(value).lower()):
        return found[1] or LAST
    raise ValueError("six digits, or last")


DISCUSSION_ID = Parameter("string", "The discussion's six digits, or last.", _discussion_id)
TIMEOUT = {"timeout": seconds(f"Seconds to wait; {LONGEST_WAIT} by default and at most.")}


class _Call:
    """A tool call in progress."""

    def __init__(self) -> None:
        self.interrupt, self._trigger = os.pipe()
        self.is_cancelled = False

    def end_wait(self, *, cancel: bool) -> None:
        if not self.is_cancelled:
            self.is_cancelled = cancel
            os.write(self._trigger, b"!")

    def close(self) -> None:
        os.close(self.interrupt)
        os.close(self._trigger)


class Server:
    def __init__(self, tools: Sequence[Tool], instructions: str, write: Callable[[str], None]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._instructions = instructions
        self._write, self._writing = write, threading.Lock()
        self._calls: dict[str | int, _Call] = {}
        self._calls_lock = threading.Lock()
        self._is_ending = False
        self._workers = ThreadPoolExecutor(MAX_CALLS)

    def serve(self, stream: BinaryIO) -> None:
        """Until the stream ends or a signal raises. Then waits end at once, and every call is finished and answered."""
        # This thread only waits, since a signal's exception can strike it anywhere: half-way through starting a worker.
        ended: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
        try:
            threading.Thread(target=lambda: ended.put(self._read(stream)), daemon=True).start()
            while True:
                with suppress(queue.Empty):
                    if failure := ended.get(timeout=_SIGNAL_SECONDS):
                        raise failure
                    return
        finally:
            self._finish()

    def _read(self, stream: BinaryIO) -> Exception | None:
        """Returns what stopped it, if that was not the stream's end."""
        try:
            for line in _lines(stream):
                self._receive(line)
        except Exception as failure:
            return failure
        finally:
            self._finish()
        return None

    def _finish(self) -> None:
        with self._calls_lock:
            self._is_ending = True
            for call in self._calls.values():
                call.end_wait(cancel=False)
        self._workers.shutdown()

    def _receive(self, line: bytes | None) -> None:
        if line is None:
            self._send(_error(None, INVALID_REQUEST, f"the message is longer than {MAX_LINE_BYTES >> 20} MiB"))
            return
        try:
            message = json.loads(line.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            self._send(_error(None, PARSE_ERROR, "the line is not JSON in UTF-8"))
            return
        if isinstance(message, list) and message:  # revision 2025-03-26 alone has batches, and requires them
            respond = _gathering(len(message), self._send)
            for member in message:
                self._handle(member, respond)
        else:
            self._handle(message, self._send)

    def _send(self, reply: Message | list[Message] | None) -> None:
        if reply:
            line = json.dumps(reply, separators=(",", ":")) + "\n"
            with self._writing:
                self._write(line)

    def _handle(self, message: object, respond: Respond) -> None:
        fields: Message = message if isinstance(message, dict) else {}
        method, params = fields.get("method"), fields.get("params") or {}
        request_id = fields["id"] if _is_id(fields.get("id")) else None
        if method is None and ("result" in fields or "error" in fields):  # a response, though we ask nothing
            respond(None)
        elif fields.get("jsonrpc") != "2.0" or not isinstance(method, str) or fields.get("id") is not request_id:
            respond(_error(request_id, INVALID_REQUEST, "this is not a JSON-RPC 2.0 request"))
        elif request_id is None:
            if method == "notifications/cancelled" and isinstance(params, dict):
                self._cancel(params.get("requestId"))
            respond(None)
        elif not isinstance(params, dict):
            respond(_error(request_id, INVALID_PARAMS, "`params` must be an object"))
        elif method != "tools/call":
            respond(self._answer(request_id, method, params))
        elif refusal := self._begin(request_id, params, respond):
            respond(refusal)

    def _answer(self, request_id: str | int, method: str, params: Message) -> Message:
        if method == "initialize":
            offered = params.get("protocolVersion")
            greeting: Message = {
                "protocolVersion": offered if offered in VERSIONS else VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "agent-chorus", "title": "AgentChorus", "version": __version__},
                "instructions": self._instructions,
            }
            return _result(request_id, greeting)
        if method == "tools/list":
            return _result(request_id, {"tools": [tool.listing() for tool in self._tools.values()]})
        if method == "ping":
            return _result(request_id, {})
        # This answer to `server/discover` is also what makes a newer client fall back to `initialize`.
        return _error(request_id, METHOD_NOT_FOUND, f"there is no method {method[:80]!r}")

    def _begin(self, request_id: str | int, params: Message, respond: Respond) -> Message | None:
        """Hand a tool call to a worker, or return the reply that refuses it."""
        name = str(params.get("name"))
        if name not in self._tools:
            return _error(request_id, INVALID_PARAMS, f"there is no tool {name[:80]!r}, only {', '.join(self._tools)}")
        if not all(isinstance(params.get(key) or {}, dict) for key in ("arguments", "_meta")):
            return _error(request_id, INVALID_PARAMS, "`arguments` and `_meta` must be objects")
        with self._calls_lock:
            if self._is_ending:
                return _error(request_id, INTERNAL_ERROR, "the server is ending, and did not begin this call")
            if request_id in self._calls:
                return _error(request_id, INVALID_REQUEST, "a call with this ID is still in progress")
            if len(self._calls) == MAX_CALLS:
                busy = Refusal("conflict", f"{MAX_CALLS} calls are in progress", "Cancel a wait, or let one end.")
                return _refused(request_id, busy)
            self._calls[request_id] = call = _Call()
            self._workers.submit(self._work, request_id, call, self._tools[name], params, respond)
        return None

    def _work(self, request_id: str | int, call: _Call, tool: Tool, params: Message, respond: Respond) -> None:
        with ExitStack() as after_reply:
            after_reply.callback(call.close)
            try:
                arguments = tool.read_arguments(params.get("arguments") or {})
                lines = tool.run(ToolCall(arguments, params.get("_meta") or {}, call.interrupt, after_reply))
                reply = _said(request_id, "\n".join(lines), is_error=False)
            except Refusal as refusal:
                reply = _refused(request_id, refusal)
            except OSError as error:
                reply = _refused(request_id, io_refusal(error))
            except Exception as error:  # unanswered, the client would wait for ever
                reply = _error(request_id, INTERNAL_ERROR, f"`{tool.name}` failed: {error!r}")
            with self._calls_lock:
                del self._calls[request_id]
            respond(None if call.is_cancelled else reply)

    def _cancel(self, request_id: Any) -> None:
        with self._calls_lock:
            if _is_id(request_id) and request_id in self._calls:
                self._calls[request_id].end_wait(cancel=True)


def _refused(request_id: str | int, refusal: Refusal) -> Message:
    """A result, not a protocol error, so that the model reads it and can do better."""
    return _said(request_id, f"agent-chorus: {refusal}\nERROR: {refusal.kind}", is_error=True)


def _said(request_id: str | int, words: str, *, is_error: bool) -> Message:
    return _result(request_id, {"content": [{"type": "text", "text": words}], "isError": is_error})


def _result(request_id: str | int, result: Message) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def _error(request_id: str | int | None, code: int, message: str) -> Message:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def _is_id(value: object) -> bool:
    return type(value) in (str, int)


def _gathering(size: int, send: Callable[[list[Message]], None]) -> Respond:
    replies: list[Message | None] = []
    lock = threading.Lock()

    def respond(reply: Message | None) -> None:
        with lock:
            replies.append(reply)
            if len(replies) == size:
                send([reply for reply in replies if reply])

    return respond


def _lines(stream: BinaryIO) -> Iterator[bytes | None]:
    """Each line that is not blank. None stands for one that is too long, which is never held whole."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            while line and not line.endswith(b"\n"):
                line = stream.readline(MAX_LINE_BYTES)
            yield None
        elif not line.isspace():
            yield line
