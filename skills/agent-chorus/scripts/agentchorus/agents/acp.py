"""An agent that speaks the Agent Client Protocol. It is started at the first call, and stays running until `close`."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from ..discussion.seats import Identity
from ..harnesses.headless import UNREADABLE, Acp, Figures, Settings, list_at, string_at, value_at
from ..text import one_line
from .acp_client import AcpClient, Refused
from .acp_session import OpenSession
from .agent import Agent, Answer, Call, Failure, Session, Stopped, model_name
from .events import Event
from .metering import meter
from .program import Failed, diagnose

# Some agents end the turn when they are refused a tool, before the model has had its say.
_REMINDER = "Nobody is here to give that permission. Without that tool, give your whole answer now."
_MAX_REMINDERS = 2


class AcpAgent(Agent):
    calls_a_model = True

    def __init__(self, name: str, key: str, acp: Acp, settings: Settings, identity: Identity) -> None:
        self.name, self.conversation_key, self.identity = name, key, identity
        self.program, *self.arguments = acp.command(settings)
        self._acp, self._settings = acp, settings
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
        usage, totals = meter(session.spent, Figures(cost_usd=session.cost), call.session)
        session.spent, session.cost = Figures(), None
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
        if (client := self._client) and client.program.call.cwd == call.cwd:
            client.program.begin(call)
            if client.catch_up():
                return client
        self.close()
        command = [self.program, *self.arguments]
        if self.conversation_key == self.name:  # otherwise the user wrote the command
            call.on_command(command)
        variables, retry = self._acp.variables(self._settings), self._acp.retry
        self._client = AcpClient(self._cleanup, self.name, command, call, self._take, variables=variables, retry=retry)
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
        self._open[id_] = OpenSession(id_, model, self._acp, client.program.retrying)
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

    def _converse(self, client: AcpClient, session: OpenSession, call: Call) -> None:
        for reminders in range(_MAX_REMINDERS + 1):
            if reminders:
                client.program.retrying("it was refused a permission, and is asked to answer without it")
            self._prompt(client, session, _REMINDER if reminders else call.prompt)
            if not session.message.is_cut_short():
                return
        summary = f"{self.name} keeps asking for a permission, which a seat is never given"
        raise Refused(Failure("no-answer", summary, session.message.refused_tool))

    def _prompt(self, client: AcpClient, session: OpenSession, text: str) -> None:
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
        if error := session.take_error(result, spent):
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
