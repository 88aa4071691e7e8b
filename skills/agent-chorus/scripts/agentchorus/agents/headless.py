"""A harness in its own headless mode, started anew for each call."""

from __future__ import annotations

import time
from contextlib import ExitStack

from ..harnesses.headless import Headless, Reply, Startup, is_session
from ..text import MAX_INPUT_BYTES, MAX_MESSAGE_BYTES
from .agent import Answer, Call, Failure, Session
from .agent_process import AgentProcess, Failed, diagnose, diagnose_log, exit_failure
from .events import Event, EventReader
from .harness_agent import HarnessAgent, meter, model_name

GRACE_SECONDS = 3.0  # to store its conversation and exit, once it has given its result


class HeadlessAgent(HarnessAgent):
    def answer(self, call: Call) -> Answer:
        headless = self._harness.headless
        assert headless
        with ExitStack() as cleanup:
            startup = self._prepare(cleanup, call, headless.startup)
            call.on_command(startup.command)
            run = _Run(cleanup, self.name, headless, startup, call)
            failure = run.finish()
        reply = run.reply
        usage, totals = meter(reply.spent, reply.totals, call.session)
        text = reply.answer.encode(errors="replace").decode()
        if failure:
            unread = "" if reply.session or reply.error else run.output.decode(errors="replace")
            return Answer(text or unread, failure, usage, call.session and call.session.replace(totals=totals))
        session = Session(reply.session, totals) if is_session(reply.session) else None
        return Answer(text, None, usage, session, "" if self._settings.model else model_name(reply.model))


class _Run:
    def __init__(self, cleanup: ExitStack, name: str, headless: Headless, startup: Startup, call: Call) -> None:
        self.reply = Reply()
        self.output = bytearray()  # its start, for the user to see if nothing in it can be read
        self._name, self._headless = name, headless
        self._events = EventReader(self._take_event)
        self._process = AgentProcess(
            cleanup,
            name,
            startup.command,
            call,
            self._take_output,
            variables=startup.variables,
            retry=headless.retry,
            spooled=True,
        )
        self._process.child.send(headless.disarm(call.prompt).encode(), last=True)

    def finish(self) -> Failure | None:
        """Nothing that happens after the model has answered is a failure: not a hang, a crash or a late error."""
        try:
            status = self._wait()
        except Exception as error:
            self._events.flush()
            if not (self.reply.is_finished or self.reply.is_settled):
                if isinstance(error, Failed):
                    return error.failure
                raise
            status = 0
        self._events.flush()
        if (self.reply.is_finished or self.reply.is_settled) and not self.reply.error:
            return None
        return self._failure(status)

    def _wait(self) -> int:
        leave_by = None
        while (status := self._process.step()) is None:
            if self._process.is_quiet:
                self._events.flush()
            if self.reply.is_finished:
                leave_by = leave_by or time.monotonic() + GRACE_SECONDS
                if time.monotonic() > leave_by:
                    return 0
        return status

    def _failure(self, status: int) -> Failure:
        name, call = self._name, self._process.call
        reported = self.reply if self.reply.error else self._error_on_stderr()
        if reported.error:
            summary = exit_failure(name, status) or f"{name} reported an error"
            return diagnose(call, summary, reported.error, status=reported.status)
        notices = self.output.partition(b"{")[0][-1000:].decode(errors="replace")  # an answer's words name no failure
        log = self.reply.retry or f"{notices}\n{self._process.last_words()}"
        if status:
            return diagnose_log(call, exit_failure(name, status), log)
        return diagnose_log(call, f"{name} printed no result that can be read", log, "no-answer")

    def _error_on_stderr(self) -> Reply:
        events: list[Event] = []
        EventReader(events.append).feed(self._process.errors + b"\n")
        replies = (self._headless.read(Reply(), event) for event in reversed(events))
        return next((reply for reply in replies if reply.error), Reply())

    def _take_output(self, chunk: bytes) -> None:
        if not self.reply.session and len(self.output) < MAX_MESSAGE_BYTES:
            self.output += chunk
        self._events.feed(chunk)

    def _take_event(self, event: Event) -> None:
        before, self.reply = self.reply, self._headless.read(self.reply, event)
        if self.reply.retry != before.retry:
            self._process.retrying(self.reply.retry)
        elif self.reply.answer != before.answer:  # the retry has succeeded, so it explains no later crash
            self.reply = self.reply.replace(retry="")
        if len(self.reply.answer) > MAX_INPUT_BYTES and not self.reply.is_finished:
            raise Failed(Failure("no-answer", f"{self._name} said far more than the limit of 1 MiB", error="too-large"))
