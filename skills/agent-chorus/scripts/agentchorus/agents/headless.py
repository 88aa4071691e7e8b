"""A harness in its own headless mode, started anew for each call."""

from __future__ import annotations

import time
from contextlib import ExitStack

from ..discussion.seats import Identity
from ..harnesses.headless import Headless, Reply, Settings, is_session
from ..store.places import find_work_tree
from ..text import MAX_INPUT_BYTES, MAX_MESSAGE_BYTES
from .agent import Agent, Answer, Call, Failure, Session, model_name
from .events import Event, EventReader
from .metering import meter
from .program import Failed, Program, diagnose, exit_failure

GRACE_SECONDS = 3.0  # to store its conversation and exit, once it has given its result


class HeadlessAgent(Agent):
    calls_a_model = True

    def __init__(self, name: str, headless: Headless, settings: Settings, identity: Identity) -> None:
        self.name = self.program = self.conversation_key = name
        self.identity = identity
        self._headless, self._settings = headless, settings

    def answer(self, call: Call) -> Answer:
        settings = self._settings.replace(outside_git=find_work_tree(call.cwd) is None)
        command = self._headless.command(settings, call.session.id if call.session else "")
        call.on_command(command)
        with ExitStack() as cleanup:
            run = _Run(cleanup, self.name, self._headless, command, call)
            failure = run.finish()
        reply = run.reply
        usage, totals = meter(reply.spent, reply.totals, call.session)
        text = reply.answer.encode(errors="replace").decode()
        if failure:
            unread = "" if reply.session or reply.error else run.output.decode(errors="replace")
            return Answer(text or unread, failure, usage, call.session and call.session.replace(totals=totals))
        session = Session(reply.session, totals) if is_session(reply.session) else None
        return Answer(text, None, usage, session, "" if settings.model else model_name(reply.model))


class _Run:
    def __init__(self, cleanup: ExitStack, name: str, headless: Headless, command: list[str], call: Call) -> None:
        self.reply = Reply()
        self.output = bytearray()  # its start, for the user to see if nothing in it can be read
        self._name, self._headless = name, headless
        self._events = EventReader(self._take_event)
        self._program = Program(cleanup, name, command, call, self._take_output, retry=headless.retry, spooled=True)
        self._program.child.send(headless.disarm(call.prompt).encode(), last=True)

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
        while (status := self._program.step()) is None:
            if self._program.is_quiet:
                self._events.flush()
            if self.reply.is_finished:
                leave_by = leave_by or time.monotonic() + GRACE_SECONDS
                if time.monotonic() > leave_by:
                    return 0
        return status

    def _failure(self, status: int) -> Failure:
        name, call = self._name, self._program.call
        if error := self.reply.error or self._error_on_stderr():
            return diagnose(call, exit_failure(name, status) or f"{name} reported an error", error)
        notices = self.output.partition(b"{")[0][-1000:].decode(errors="replace")  # an answer's words name no failure
        words = self.reply.retry or f"{self._program.last_words()}\n{notices}"
        if status:
            return diagnose(call, exit_failure(name, status), words)
        return diagnose(call, f"{name} printed no result that can be read", words, "no-answer")

    def _error_on_stderr(self) -> str:
        events: list[Event] = []
        EventReader(events.append).feed(self._program.errors + b"\n")
        return next((reply.error for event in events[::-1] if (reply := self._headless.read(Reply(), event)).error), "")

    def _take_output(self, chunk: bytes) -> None:
        if not self.reply.session and len(self.output) < MAX_MESSAGE_BYTES:
            self.output += chunk
        self._events.feed(chunk)

    def _take_event(self, event: Event) -> None:
        before, self.reply = self.reply, self._headless.read(self.reply, event)
        if self.reply.retry != before.retry:
            self._program.retrying(self.reply.retry)
        elif self.reply.answer != before.answer:  # the retry has succeeded, so it explains no later crash
            self.reply = self.reply.replace(retry="")
        if len(self.reply.answer) > MAX_INPUT_BYTES and not self.reply.is_finished:
            raise Failed(Failure("no-answer", f"{self._name} said far more than the limit of 1 MiB", error="too-large"))
