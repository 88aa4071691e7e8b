"""A client of the Agent Client Protocol, version 1: JSON-RPC, one message a line, on an agent's stdin and stdout.

It offers the agent no file or terminal methods.
"""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from .. import __version__
from ..harnesses.headless import NO_REASON, UNREADABLE, Startup, count_at, list_at, string_at, value_at
from .agent import Call, Failure, FailureKind
from .agent_process import AgentProcess, Failed, diagnose, diagnose_log, exit_failure
from .events import Event, EventReader

Listener = Callable[[Event], bool]  # returns whether to grant the permission that the message asks for

_LOGIN_NEEDED, _UNKNOWN_METHOD = -32000, -32601
_MAX_BACKLOG_BYTES = 1 << 20
_CANCEL_SECONDS = 1.0
_START_SECONDS = 120.0  # `npx` may have to download it first
_EXIT_SECONDS = 2.0
_QUIET_SECONDS, _LINGER_SECONDS = 0.15, 5.0


class AcpClient:
    """One running agent, which `cleanup` ends. `on_message` is shown each message from it that is not a response."""

    def __init__(
        self, cleanup: ExitStack, name: str, startup: Startup, call: Call, on_message: Listener, retry: str
    ) -> None:
        self._name, self._on_message = name, on_message
        self._inbox: deque[Event] = deque()
        self._events = EventReader(self._inbox.append)
        self._last_id = 0
        self._is_asking = self._has_answered = self._has_been_late = False
        self._notices = b""  # the end of its stdout, until it has spoken the protocol
        self.process = AgentProcess(
            cleanup, name, startup.command, call, self._take, variables=startup.variables, retry=retry
        )
        self.capabilities: Any = None
        self.agent_name = ""  # what it calls itself

    def initialize(self) -> None:
        offer = {
            "protocolVersion": 1,
            "clientInfo": {"name": "agent-chorus", "version": __version__},
            # With `notices`, an agent that knows them keeps its warnings out of the model's message.
            "clientCapabilities": {"session": {"notices": {}}},
        }
        result = self.request("initialize", offer)
        if (version := value_at(result, "protocolVersion")) != 1:
            raise Failed(Failure("crashed", f"{self._name} speaks version {version!r:.20} of ACP, not version 1"))
        self.capabilities = value_at(result, "agentCapabilities")
        self.agent_name = string_at(result, "agentInfo", "name")

    def catch_up(self) -> bool:
        """Handle what it has sent since the last response. Return whether it is still running."""
        self.process.is_quiet = False
        while not self.process.is_quiet:
            if self.process.step(0) is not None:
                return False
            self._response()
        return True

    def request(self, method: str, params: Mapping[str, object], otherwise: FailureKind = "crashed") -> Any:
        """Return the result. An error whose words name no kind of failure is raised as `otherwise`."""
        self._last_id, self._is_asking = self._last_id + 1, True
        request_bytes = self._send({"id": self._last_id, "method": method, "params": params})
        call, child = self.process.call, self.process.child
        began = heard = time.monotonic()
        while (response := self._next_response()) is None:
            now = time.monotonic()
            heard = heard if child.is_mute else now
            if child.backlog > request_bytes + _MAX_BACKLOG_BYTES:
                raise self._broken("sends requests and does not read the replies")
            if now - heard > _EXIT_SECONDS:
                raise self._broken("closed its stdout before it had answered")
            if method == "initialize" and now - began > _START_SECONDS:
                raise self._broken(f"did not speak ACP within {_START_SECONDS:g} seconds", "timeout")
        self._is_asking = False
        if (error := response.get("error")) is None:
            return response["result"]
        status = count_at(error, "data", "status") or count_at(error, "data", "statusCode")
        failure = diagnose(call, f"{self._name} refused {method}", _error_words(error), otherwise, status)
        is_login = value_at(error, "code") == _LOGIN_NEEDED and failure.kind != "rate-limit"
        raise Refused(failure.replace(kind="auth") if is_login else failure)

    def linger(self, *, always: bool) -> None:
        """Read on until it is quiet, for chunks of an answer that follow the prompt's result.

        The protocol forbids those, and every turn would pay for the wait. So it is made after a process's first
        answer, and after later ones only if that process has ever been late.
        """
        if self._has_answered and not (always or self._has_been_late):
            self._response()
            return
        self._has_answered = True
        began = heard = time.monotonic()
        while time.monotonic() < min(heard + _QUIET_SECONDS, began + _LINGER_SECONDS):
            self.process.is_quiet = True
            has_exited = self.process.child.pump() is not None
            self._response()
            if has_exited:
                return
            if not self.process.is_quiet:
                heard = time.monotonic()

    def cancel(self, session: str) -> Any:
        """Stop the prompt that is running. Return its result, for the usage, if that comes at once."""
        self._send({"method": "session/cancel", "params": {"sessionId": session}})
        deadline = time.monotonic() + _CANCEL_SECONDS
        while time.monotonic() < deadline and self.process.child.pump() is None:
            if response := self._response():
                return response.get("result")
        return None

    def _next_response(self) -> Event | None:
        try:
            status = self.process.step()
        except Exception:
            if response := self._response():  # it came just in time
                return response
            raise
        if status is not None or self.process.is_quiet:
            self._events.flush()
        if (response := self._response()) or status is None:
            return response
        raise self._broken(exit_failure("", status).strip() or "exited before it had answered")

    def _broken(self, what: str, otherwise: FailureKind = "crashed") -> Failed:
        log = f"{self._notices.decode(errors='replace')}\n{self.process.last_words()}"
        return Failed(diagnose_log(self.process.call, f"{self._name} {what}", log, otherwise))

    def _response(self) -> Event | None:
        """Handle messages up to the response to the last request, and leave those that came after it."""
        while self._inbox:
            message = self._inbox.popleft()
            if "method" in message or UNREADABLE in message:
                is_chunk = string_at(message, "params", "update", "sessionUpdate") == "agent_message_chunk"
                self._has_been_late |= is_chunk and not self._is_asking
                is_granted = self._on_message(message)
                if type(message.get("id")) in (int, str):
                    self._reply_to(message, is_granted)
            elif message.get("error") is not None:
                if message.get("id", 0) in (self._last_id, None):  # an agent that cannot parse a request has no ID
                    return message
            elif "result" in message and message.get("id") == self._last_id:
                return message
        return None

    def _reply_to(self, request: Event, is_granted: bool) -> None:
        if request["method"] != "session/request_permission":
            self._send({"id": request["id"], "error": {"code": _UNKNOWN_METHOD, "message": "Method not found"}})
            return
        # Never `allow_always` or `reject_always`, which the agent might store in the user's settings.
        kind = "allow_once" if is_granted else "reject_once"
        options = (it for it in list_at(request, "params", "options") if string_at(it, "kind") == kind)
        chosen = string_at(next(options, None), "optionId")
        outcome = {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}
        self._send({"id": request["id"], "result": {"outcome": outcome}})

    def _send(self, message: Mapping[str, object]) -> int:
        line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        self.process.child.send(line)
        return len(line)

    def _take(self, chunk: bytes) -> None:
        self._notices = (self._notices + chunk)[-500:] if self._last_id == 1 else b""
        self._events.feed(chunk)


class Refused(Failed):
    """The agent answered a request with an error, and is still fit for another."""


def _error_words(error: Any) -> str:
    data = value_at(error, "data")
    details = (data if isinstance(data, str) else "") or string_at(data, "details") or string_at(data, "message")
    message = error if isinstance(error, str) else string_at(error, "message")
    return (message if details in message else f"{message}: {details}") or NO_REASON
