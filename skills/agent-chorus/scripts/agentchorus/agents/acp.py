"""An agent that speaks the Agent Client Protocol. It is started at the first call, and stays running until `close`."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from ..discussion.seats import Identity
from ..harnesses.harness import Harness
from ..harnesses.headless import UNREADABLE, Acp, Settings, Startup, list_at, string_at, value_at
from ..text import one_line
from ..usage import Usage
from .acp_client import AcpClient, Refused
from .acp_session import OpenSession
from .agent import Answer, Call, Failure, Session, Stopped
from .events import Event
from .known import HarnessAgent, meter, model_name
from .program import Failed, diagnose

# Some agents end the turn when they are refused a tool, before the model has had its say.
_REMINDER = "Nobody is here to give that permission. Without that tool, give your whole answer now."
_MAX_REMINDERS = 5
_OPTION_IDS = {"mode": ("mode",), "model": ("model",), "thought_level": ("thought_level", "effort", "reasoning_effort")}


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

    def twin(self) -> AcpAgent:
        twin = copy.copy(self)
        twin._cleanup, twin._client, twin._open = ExitStack(), None, {}
        return twin

    def close(self) -> None:
        self._client, self._open = None, {}
        self._cleanup.close()

    def _running(self, call: Call) -> AcpClient:
        if (client := self._client) and _terms(client.program.call) == _terms(call):
            client.program.begin(call)
            if client.catch_up():
                return client
        self.close()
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
        self._open[id_] = OpenSession(id_, model, self._acp, client.program)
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
                client.program.retrying("it was refused a permission, and is asked to answer without it")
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
            client.linger()
        except Refused:
            raise
        except Exception:
            with suppress(Failed):
                result = client.cancel(session.id)
            raise
        finally:
            spent = session.end(result)
        call, reason = client.program.call, string_at(result, "stopReason")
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


def _terms(call: Call) -> tuple[object, ...]:
    """What is fixed when the program starts."""
    return call.cwd, tuple(call.run_tool), call.may_edit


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
