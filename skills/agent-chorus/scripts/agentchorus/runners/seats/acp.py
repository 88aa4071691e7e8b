"""An agent that speaks the Agent Client Protocol. It is started at the first call, and stays running until `close`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from ...discussion.seats import Identity
from ...harnesses.headless import UNREADABLE, Acp, Figures, Settings, count_at, list_at, price_at, string_at, value_at
from ...text import MAX_INPUT_BYTES, one_line
from .acp_client import AcpClient, Refused
from .events import Event
from .metering import meter
from .program import Failed, diagnose
from .seat import Answer, Call, Failure, Seat, Session, model_name

# Some agents end the turn when they are refused a tool, before the model has had its say.
_REMINDER = "Nobody is here to give that permission. Without that tool, give your whole answer now."
_MAX_REMINDERS = 2


class AcpSeat(Seat):
    calls_a_model = True

    def __init__(self, name: str, key: str, acp: Acp, settings: Settings, identity: Identity) -> None:
        self.name, self.conversation_key, self.identity = name, key, identity
        self.program, *self._arguments = acp.command(settings)
        self._acp, self._settings = acp, settings
        self._cleanup = ExitStack()
        self._client: AcpClient | None = None
        self._open: dict[str, _OpenSession] = {}  # those of the running agent, by ID

    def answer(self, call: Call) -> Answer:
        session, failure = None, None
        try:
            client = self._running(call)
            session = self._session(client, call)
            self._converse(client, session, call)
        except Failed as failed:
            failure = failed.failure
            if not isinstance(failed, Refused) or not session or failure.kind == "lost-session":
                self.close()  # its state is unknown; the next call starts it again, and restores the session
        except BaseException:
            self.close()
            raise
        if session is None:
            return Answer(failure=failure, session=call.session)
        usage, totals = meter(session.spent, Figures(cost_usd=session.cost), call.session)
        kept = Session(session.id, totals) if call.session or not failure else None
        return Answer(session.message.text(), failure, usage, kept, "" if self._settings.model else session.model)

    def close(self) -> None:
        self._client, self._open = None, {}
        self._cleanup.close()

    def _running(self, call: Call) -> AcpClient:
        if (client := self._client) and client.program.call.cwd == call.cwd:
            client.program.begin(call)
            if client.catch_up():
                return client
        self.close()
        call.on_command(command := [self.program, *self._arguments])
        variables, retry = self._acp.variables(self._settings), self._acp.retry
        self._client = AcpClient(self._cleanup, self.name, command, call, self._take, variables=variables, retry=retry)
        self._client.initialize()
        return self._client

    def _session(self, client: AcpClient, call: Call) -> _OpenSession:
        if call.session and call.session.id in self._open:
            return self._open[call.session.id]
        place = {"cwd": call.cwd, "mcpServers": ()}
        if call.session:
            id_ = call.session.id
            if value_at(client.capabilities, "sessionCapabilities", "resume") not in (None, False):
                method = "session/resume"
            elif value_at(client.capabilities, "loadSession"):
                method = "session/load"  # its replay is discarded, as the session is not open yet
            else:
                raise Failed(Failure("lost-session", f"{self.name} cannot restore a session"))
            offer = client.request(method, {"sessionId": id_, **place}, "lost-session")
        else:
            offer = client.request("session/new", place)
            if not (id_ := string_at(offer, "sessionId")):
                raise Failed(Failure("crashed", f"{self.name} gave its new session no ID"))
        self._configure(client, id_, offer)
        self._open[id_] = _OpenSession(id_, _current_model(offer), self._acp, client)
        return self._open[id_]

    def _configure(self, client: AcpClient, session: str, offer: Any) -> None:
        wishes = (
            ("mode", "mode", self._acp.mode),
            ("model", "model", self._settings.model),
            ("effort", "thought_level", self._settings.effort),
        )
        for setting, category, wish in (it for it in wishes if it[2]):
            option = _option(offer, category)
            choices = dict(_choices(option))
            value = wish if wish in choices else next((it for it, name in choices.items() if name == wish), None)
            if value is not None:
                if value != value_at(option, "currentValue"):
                    params = {"sessionId": session, "configId": string_at(option, "id"), "value": value}
                    # Another model may have other levels of effort.
                    changed = client.request("session/set_config_option", params)
                    offer = changed if list_at(changed, "configOptions") else offer
            elif setting == "mode":
                if wish in (string_at(mode, "id") for mode in list_at(offer, "modes", "availableModes")):
                    client.request("session/set_mode", {"sessionId": session, "modeId": wish})
            elif setting not in self._acp.flagged:
                offered = f"It offers {', '.join(choices)}" if choices else ""
                raise Failed(Failure("crashed", f"{self.name} does not offer the {setting} {wish}", offered))

    def _converse(self, client: AcpClient, session: _OpenSession, call: Call) -> None:
        session.spent, session.cost = Figures(), None
        for reminders in range(_MAX_REMINDERS + 1):
            if reminders:
                client.program.retrying("it was refused a permission, and is asked to answer without it")
            self._prompt(client, session, _REMINDER if reminders else call.prompt)
            if not session.message.is_cut_short():
                return
        summary = f"{self.name} keeps asking for a permission, which a seat is never given"
        raise Refused(Failure("no-answer", summary, session.message.refused_tool))

    def _prompt(self, client: AcpClient, session: _OpenSession, text: str) -> None:
        message = session.begin()
        params = {"sessionId": session.id, "prompt": [{"type": "text", "text": text}]}
        result = None
        try:
            result = client.request("session/prompt", params)
        except Refused:
            raise
        except Exception:
            with suppress(Failed):
                result = client.cancel(session.id)
            raise
        finally:
            spent = session.end(result)
        call, reason = client.program.call, string_at(result, "stopReason")
        if error := message.take_error(bool(spent.output_tokens)) or _adapter_error(result, message):
            raise Refused(diagnose(call, f"{self.name} reported an error", error))
        if reason != "end_turn" and not (reason == "cancelled" and message.is_cut_short()):
            summary = f"{self.name} stopped before it had finished ({one_line(reason[:40]) or 'it gave no reason'})"
            raise Refused(Failure("no-answer", summary))

    def _take(self, message: Event) -> None:
        if "agent_message_chunk" in string_at(message, UNREADABLE):
            if any(session.is_prompted for session in self._open.values()):
                raise Failed(Failure("no-answer", f"a part of what {self.name} said is broken or too large to read"))
        elif session := self._open.get(string_at(message, "params", "sessionId")):
            session.take(string_at(message, "method"), value_at(message, "params"))


class _Message:
    """What the model has said since it last used a tool. Anything before that was commentary."""

    def __init__(self) -> None:
        self.chunks: list[str] = []
        self.length = 0
        self.id = ""
        self.commentary = ""  # the last before this
        self.has_used_tool = self.has_failed = False
        self.refused_tool = ""  # the tool that it last asked for, unless it has used another since
        self.error_test = Acp.is_error

    def start_again(self) -> None:
        self.commentary = "".join(self.chunks) or self.commentary
        self.chunks, self.length = [], 0

    def add(self, chunk: str, id_: str) -> None:
        self.chunks += ["\n\n", chunk] if self.chunks and id_ and self.id and id_ != self.id else [chunk]
        self.length, self.id = self.length + len(chunk), id_ or self.id
        if self.length > MAX_INPUT_BYTES:
            self.chunks = []
            raise Failed(Failure("no-answer", "the answer is far larger than the limit of 1 MiB", error="too-large"))

    def is_cut_short(self) -> bool:
        return bool(self.refused_tool) and not any(chunk.strip() for chunk in self.chunks)

    def take_error(self, has_tokens: bool) -> str:
        is_alone = has_tokens and len(self.chunks) == 1 and not self.has_used_tool
        return self.chunks.pop() if self.chunks and self.error_test(self.chunks[-1], is_alone) else ""

    def text(self) -> str:
        """If it ended on a tool, such as one that ticks off its plan, the words before that are the answer."""
        text = "".join(self.chunks)
        # A surrogate pair may have been split between two chunks.
        return (text if text.strip() else self.commentary).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _OpenSession:
    """Follows the updates of one session. Outside a prompt they are a replay or a late remark, and are ignored."""

    def __init__(self, id_: str, model: str, acp: Acp, client: AcpClient) -> None:
        self.id, self.model, self._acp, self._client = id_, model, acp, client
        self.message = _Message()
        self.is_prompted = False
        self.spent = Figures()  # in this call
        self.cost: float | None = None  # of the whole session
        self._streamed = Figures()  # the tokens in this prompt's updates
        self._counted = Figures(0, 0)  # by an agent that counts up

    def begin(self) -> _Message:
        self.message, self.is_prompted, self._streamed = _Message(), True, Figures()
        self.message.error_test = self._acp.is_error
        return self.message

    def end(self, result: Any) -> Figures:
        """Add the prompt's tokens to `spent`, and return them."""
        self.is_prompted = False
        tokens = _tokens(value_at(result, "usage"))
        if tokens == Figures():
            tokens = self._streamed
        elif self._acp.counts_up:
            pairs = zip(vars(tokens).values(), vars(self._counted).values())
            tokens, self._counted = Figures(*(_growth(now, before) for now, before in pairs)), tokens
        self.spent += tokens
        return tokens

    def take(self, method: str, params: Any) -> None:
        if not self.is_prompted:
            return
        update, message, acp = value_at(params, "update"), self.message, self._acp
        kind = string_at(update, "sessionUpdate")
        if acp.usage_path:
            self._streamed += _tokens(value_at(update, *acp.usage_path))
        message.has_failed |= _is_adapter_failure(update)
        if method == "session/request_permission":
            message.start_again()
            message.refused_tool = string_at(params, "toolCall", "title") or "a tool"
        elif acp.subagent_path and value_at(update, *acp.subagent_path):
            return
        elif kind == "tool_call":
            message.start_again()
            message.has_used_tool = True
        elif kind == "usage_update" and string_at(update, "cost", "currency") == "USD":
            self.cost = price_at(update, "cost", "amount")
        elif kind == "agent_message_chunk" and (chunk := string_at(update, "content", "text")):
            self._take_chunk(chunk, string_at(update, "messageId"))

    def _take_chunk(self, chunk: str, id_: str) -> None:
        acp, message = self._acp, self.message
        if not (acp.notice and re.match(acp.notice, chunk)):
            message.add(chunk, id_)
        elif retry := re.search(acp.retry, chunk):
            message.chunks = []  # the model starts its message again
            self._client.program.retrying(retry[1])
        elif message.chunks:  # in the middle of a message, these are more likely the model's words
            message.add(chunk, id_)


def _growth(now: int | None, before: int | None) -> int | None:
    return now if now is None or before is None or now < before else now - before


def _tokens(usage: Any) -> Figures:
    """Some agents count cached tokens and thoughts within the input and the output, and some beside them."""
    inputs, outputs = count_at(usage, "inputTokens"), count_at(usage, "outputTokens")
    if inputs is None or outputs is None:
        return Figures(inputs, outputs)
    beside = (count_at(usage, "totalTokens") or 0) - inputs - outputs
    cached = (count_at(usage, "cachedReadTokens") or 0) + (count_at(usage, "cachedWriteTokens") or 0)
    if beside >= cached:
        inputs, beside = inputs + cached, beside - cached
    thoughts = count_at(usage, "thoughtTokens") or 0
    return Figures(inputs, outputs + thoughts if beside >= thoughts else outputs)


def _is_adapter_failure(update: Any) -> bool:
    """The ACP adapter for Codex gives a provider's error as the model's text, and marks it only in this way."""
    return string_at(update, "_meta", "codex", "threadStatus", "type") == "systemError"


def _adapter_error(result: Any, message: _Message) -> str:
    return (message.text() or "it gave no reason") if message.has_failed or _is_adapter_failure(result) else ""


def _option(offer: Any, category: str) -> Any:
    return next((it for it in list_at(offer, "configOptions") if string_at(it, "category") == category), None)


def _choices(option: Any) -> Iterator[tuple[str, str]]:
    """Each value of a session's option, with its name. They may be listed in groups."""
    for entry in list_at(option, "options"):
        for choice in list_at(entry, "options") or [entry]:
            yield string_at(choice, "value"), string_at(choice, "name")


def _current_model(offer: Any) -> str:
    option = _option(offer, "model")
    value = string_at(option, "currentValue")
    return model_name(value) or model_name(dict(_choices(option)).get(value, ""))
