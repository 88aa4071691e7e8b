"""An agent that speaks the Agent Client Protocol. It is started at the first call, and stays running until `close`."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from ..discussion import Identity
from ..harnesses.codex import is_adapter_failure
from ..harnesses.harness import Harness
from ..harnesses.headless import (
    NO_REASON,
    UNREADABLE,
    Acp,
    Settings,
    Startup,
    count_at,
    list_at,
    price_at,
    string_at,
    table_at,
    value_at,
)
from ..harnesses.registry import project_settings
from ..store.places import is_within
from ..text import MAX_INPUT_BYTES, one_line
from ..usage import Usage
from .acp_client import AcpClient, Refused
from .agent import Answer, Call, Failure, Session, Stopped
from .agent_process import AgentProcess, Failed, diagnose
from .events import Event
from .harness_agent import HarnessAgent, meter, model_name

# Some agents end the turn when they are refused a tool, before the model has had its say.
_REMINDER = "Nobody is here to give that permission. Without that tool, give your whole answer now."
_MAX_REMINDERS = 5
_OPTION_IDS = {"mode": ("mode",), "model": ("model",), "thought_level": ("thought_level", "effort", "reasoning_effort")}
_MAX_OPEN_TOOLS = 100


class AcpAgent(HarnessAgent):
    def __init__(
        self, harness: Harness, settings: Settings, identity: Identity, command: Sequence[str], *, needs_effort: bool
    ) -> None:
        """`command` is the user's own, or empty. Nothing takes away the shell of such a one, so it gets no `run`."""
        super().__init__(harness, settings, identity)
        self._acp = harness.acp or Acp(lambda _job: Startup(()))
        self._is_users_command, self._needs_effort = bool(command), needs_effort
        if command:
            self.program, *self.arguments = command
            self._acp, self.can_run = self._acp.replace(flagged=()), False
        if not needs_effort and "effort" not in self._acp.flagged:  # only a session tells whether it takes one
            self.identity = identity.replace(effort="")
        self._cleanup = ExitStack()
        self._client: AcpClient | None = None
        self._terms: tuple[object, ...] = ()  # what was fixed when it started
        self._open: dict[str, OpenSession] = {}  # those of the running agent, by ID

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
        except BaseException as error:
            self.close()
            if isinstance(error, Stopped):
                error.so_far = self._outcome(call, session, None)
            raise
        return self._outcome(call, session, failure)

    def _outcome(self, call: Call, session: OpenSession | None, failure: Failure | None) -> Answer:
        if session is None:
            return Answer(failure=failure, session=call.session)
        usage, totals = meter(session.spent, Usage(cost_usd=session.cost), call.session)
        session.spent, session.cost = Usage(), None
        kept = Session(session.id, totals) if call.session or not failure else None
        return Answer(session.message.text(), failure, usage, kept, "" if self._settings.model else session.model)

    def clone(self) -> AcpAgent:
        clone = copy.copy(self)
        clone._cleanup, clone._client, clone._open = ExitStack(), None, {}
        return clone

    def close(self) -> None:
        self._client, self._open = None, {}
        self._cleanup.close()

    def _running(self, call: Call) -> AcpClient:
        # A copy is made anew at the same path. The known agents go by that path, but another may be in the old folder.
        folder = os.stat(call.cwd).st_ino if self._is_users_command else 0
        terms = call.cwd, folder, tuple(call.run_tool), call.may_edit
        if (client := self._client) and terms == self._terms:
            client.process.begin(call)
            if client.catch_up():
                return client
        self.close()
        self._terms = terms
        startup = self._prepare(self._cleanup, call, self._acp.startup)
        if self._is_users_command:
            startup = startup.replace(command=[self.program, *self.arguments])
        else:
            call.on_command(startup.command)
        self._client = AcpClient(self._cleanup, self.name, startup, call, self._take, self._acp.retry)
        self._client.initialize()
        return self._client

    def _session(self, client: AcpClient, call: Call) -> OpenSession:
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
        model = _current_model(offer)
        if not model and not self.identity.is_known() and client.agent_name:  # a signature must say whose it is
            model = model_name(f"{client.agent_name} default")
        self._open[id_] = OpenSession(id_, model, self._acp, client.process)
        return self._open[id_]

    def _configure(self, client: AcpClient, session: str, offer: Any) -> None:
        wishes = (
            ("mode", "mode", self._acp.mode),
            ("model", "model", self._settings.model),
            ("effort", "thought_level", self._settings.effort),
        )
        for setting, category, wish in (it for it in wishes if it[2]):
            option = _option(offer, category, wish)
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
            elif setting == "effort" and not (choices or self._needs_effort):
                continue
            elif setting not in self._acp.flagged:
                offered = f"It offers {', '.join(choices)}" if choices else ""
                raise Failed(Failure("crashed", f"{self.name} does not offer the {setting} {wish}", offered))

    def _converse(self, client: AcpClient, session: OpenSession, call: Call) -> None:
        for reminders in range(_MAX_REMINDERS + 1):
            if reminders:
                client.process.retrying("it was refused a permission, and is asked to answer without it")
            self._prompt(client, session, _REMINDER if reminders else call.prompt)
            if not session.message.is_cut_short():
                return
        summary = f"{self.name} keeps asking for a permission, which a seat is not given"
        raise Refused(Failure("no-answer", summary, session.message.refused_tool))

    def _prompt(self, client: AcpClient, session: OpenSession, text: str) -> None:
        message = session.begin()
        params = {"sessionId": session.id, "prompt": [{"type": "text", "text": text}]}
        result = None
        try:
            result = client.request("session/prompt", params)
            client.linger(always=self._acp.sends_late)
        except Refused:
            raise
        except Exception:
            with suppress(Failed):
                result = client.cancel(session.id)
            raise
        finally:
            spent = session.end(result)
        call, reason = client.process.call, string_at(result, "stopReason")
        if error := session.take_error(result, spent):
            raise Refused(diagnose(call, f"{self.name} reported an error", error))
        if reason != "end_turn" and not (reason == "cancelled" and message.is_cut_short()):
            summary = f"{self.name} stopped before it had finished ({one_line(reason[:40]) or 'it gave no reason'})"
            raise Refused(Failure("no-answer", summary))

    def _take(self, message: Event) -> bool:
        """Return whether it is a request for a permission that is granted."""
        if "agent_message_chunk" in string_at(message, UNREADABLE):
            if any(session.is_prompted for session in self._open.values()):
                raise Failed(Failure("no-answer", f"a part of what {self.name} said is broken or too large to read"))
        elif session := self._open.get(string_at(message, "params", "sessionId")):
            if message.get("method") == "session/request_permission":
                return session.permits(value_at(message, "params", "toolCall"))
            session.take(value_at(message, "params", "update"))
        return False


def _option(offer: Any, category: str, wish: str = "") -> Any:
    """An option need not have a category. Then its ID tells, or else that it lists the value that is wanted."""
    options = list_at(offer, "configOptions")
    plain = [option for option in options if not string_at(option, "category")]
    found = [option for option in options if string_at(option, "category") == category]
    found += (option for option in plain if string_at(option, "id") in _OPTION_IDS[category])
    if wish and category != "mode":  # any option may have a value named `default`
        found += (option for option in plain if wish in dict(_choices(option)))
    return found[0] if found else None


def _choices(option: Any) -> Iterator[tuple[str, str]]:
    """Each value of a session's option, with its name. They may be listed in groups."""
    for entry in list_at(option, "options"):
        for choice in list_at(entry, "options") or [entry]:
            yield string_at(choice, "value"), string_at(choice, "name")


def _current_model(offer: Any) -> str:
    option = _option(offer, "model")
    value = string_at(option, "currentValue")
    return model_name(value) or model_name(dict(_choices(option)).get(value, ""))


class Utterance:
    """What the model has said since it last used a tool. Anything before that was commentary."""

    def __init__(self) -> None:
        self.chunks: list[str] = []
        self.length = 0
        self.id = ""
        self.commentary = ""  # the last before this
        self.has_used_tool = self.has_failed = False
        self.refused_tool = ""  # the tool that it last asked for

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

    def text(self) -> str:
        """If it ended on a tool, such as one that ticks off its plan, the words before that are the answer."""
        text = "".join(self.chunks)
        # A surrogate pair may have been split between two chunks.
        return (text if text.strip() else self.commentary).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class OpenSession:
    """Follows the updates of one session. Outside a prompt, only a price counts: the rest is a late remark."""

    def __init__(self, id_: str, model: str, acp: Acp, process: AgentProcess) -> None:
        self.id, self.model, self._acp, self._process = id_, model, acp, process
        self._tools: dict[str, dict[str, Any]] = {}  # what is known of its latest tool calls, by ID
        self.message = Utterance()
        self.is_prompted = False
        self.spent = Usage()  # in this call
        self.cost: float | None = None  # of the whole session, if it was reported since the last call
        self._streamed = Usage()  # the tokens in this prompt's updates
        self._counted = Usage()  # by an agent that counts up

    def begin(self) -> Utterance:
        self.message, self.is_prompted, self._streamed = Utterance(), True, Usage()
        return self.message

    def end(self, result: Any) -> Usage:
        """Add the prompt's tokens to `spent`, and return them."""
        self.is_prompted = False
        tokens = _tokens(value_at(result, "usage"))
        if tokens == Usage():
            tokens = self._streamed
        elif self._acp.counts_up:
            before, self._counted = self._counted, tokens
            tokens = Usage(
                input_tokens=_growth(tokens.input_tokens, before.input_tokens),
                output_tokens=_growth(tokens.output_tokens, before.output_tokens),
            )
        self.spent += tokens
        return tokens

    def take_error(self, result: Any, tokens: Usage) -> str:
        """An error that the agent gave as the model's text, if there is one."""
        message = self.message
        if message.has_failed or is_adapter_failure(result):
            return message.text() or NO_REASON
        is_alone = bool(tokens.output_tokens) and len(message.chunks) == 1 and not message.has_used_tool
        return message.chunks.pop() if message.chunks and self._acp.is_error(message.chunks[-1], is_alone) else ""

    def permits(self, tool: Any) -> bool:
        if not self.is_prompted:
            return False
        tool = self._note(tool)
        is_granted = _is_permitted(tool, self._process.call)
        self.message.start_again()
        if not is_granted:
            self.message.refused_tool = string_at(tool, "title") or "a tool"
        return is_granted

    def _note(self, tool: Any) -> dict[str, Any]:
        """Each mention of a tool call has only the fields that changed."""
        id_ = string_at(tool, "toolCallId")
        known = {**self._tools.pop(id_, {}), **table_at(tool)}
        if id_ and string_at(known, "status") not in ("completed", "failed") and len(self._tools) < _MAX_OPEN_TOOLS:
            self._tools[id_] = known
        return known

    def take(self, update: Any) -> None:
        message, acp = self.message, self._acp
        kind = string_at(update, "sessionUpdate")
        if kind == "usage_update" and string_at(update, "cost", "currency") == "USD":
            self.cost = price_at(update, "cost", "amount")
        if not self.is_prompted:
            return
        if acp.usage_path:
            self._streamed += _tokens(value_at(update, *acp.usage_path))
        message.has_failed |= is_adapter_failure(update)
        if kind in ("tool_call", "tool_call_update"):
            self._note(update)
        if acp.subagent_path and value_at(update, *acp.subagent_path):
            return
        if kind == "tool_call":
            message.start_again()
            message.has_used_tool = True
        elif kind == "agent_message_chunk" and (chunk := string_at(update, "content", "text")):
            self._take_chunk(chunk, string_at(update, "messageId"))

    def _take_chunk(self, chunk: str, id_: str) -> None:
        acp, message = self._acp, self.message
        if not (acp.notice and re.match(acp.notice, chunk)):
            message.add(chunk, id_)
        elif retry := re.search(acp.retry, chunk):
            message.chunks = []  # the model starts its message again
            self._process.retrying(retry[1])
        elif message.chunks:  # in the middle of a message, these are more likely the model's words
            message.add(chunk, id_)


def _is_permitted(tool: Any, call: Call) -> bool:
    """A tool may read inside the call's folder, and edit there if the call says so. Links are resolved."""
    kind, top = string_at(tool, "kind"), os.path.realpath(call.cwd)
    named = list(_paths_in([value_at(tool, key) for key in ("locations", "content", "rawInput")]))
    if any("\0" in path or path.startswith("~") for path in named):
        return False
    paths = [os.path.realpath(os.path.join(top, path)) for path in named if path]
    if not all(is_within(path, top) for path in paths):
        return False
    if kind in ("edit", "delete", "move") and call.may_edit:
        # Git and the agents run what their settings say, and outside any sandbox.
        inner = [f"{path[len(top) :].lower()}/" for path in paths]
        return bool(paths) and not any(f"/{name}/" in it for name in (".git", *project_settings()) for it in inner)
    return kind in ("read", "search") and bool(paths)


def _paths_in(value: Any, key: str = "", depth: int = 6) -> Iterator[str]:
    """`locations` may leave out a path, such as where a file moves to, so the tool's input counts too."""
    if isinstance(value, str) and key.lower().endswith(("path", "paths", "dir", "directory", "glob")):
        yield value
    elif isinstance(value, dict) and depth:
        for inner, item in value.items():
            yield from _paths_in(item, inner, depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _paths_in(item, key, depth - 1)


def _growth(now: int | None, before: int | None) -> int | None:
    return now if now is None or before is None or now < before else now - before


def _tokens(usage: Any) -> Usage:
    """Some agents count cached tokens and thoughts within the input and the output, and some beside them."""
    inputs, outputs = count_at(usage, "inputTokens"), count_at(usage, "outputTokens")
    if inputs is None or outputs is None:
        return Usage(input_tokens=inputs, output_tokens=outputs)
    beside = (count_at(usage, "totalTokens") or 0) - inputs - outputs
    cached = (count_at(usage, "cachedReadTokens") or 0) + (count_at(usage, "cachedWriteTokens") or 0)
    if beside >= cached:
        inputs, beside = inputs + cached, beside - cached
    thoughts = count_at(usage, "thoughtTokens") or 0
    if beside >= thoughts:
        outputs += thoughts
    return Usage(input_tokens=inputs, output_tokens=outputs)
