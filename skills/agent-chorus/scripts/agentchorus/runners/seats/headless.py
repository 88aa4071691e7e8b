"""A harness in its own headless mode, started anew for each call."""

from __future__ import annotations

from ...discussion.seats import Identity
from ...harnesses.harness import Harness
from ...harnesses.headless import Settings, is_session
from ...store.places import find_work_tree
from .capture import capture
from .command import exit_failure
from .seat import Answer, Call, Failure, FailureKind, Seat, Session

_MAX_EVENT_BYTES = 256 << 20  # a harness may report the output of every command that it ran


class HeadlessSeat(Seat):
    def __init__(self, harness: Harness, settings: Settings, identity: Identity) -> None:
        self.name = self.program = self.conversation_key = harness.name
        self.identity = identity
        self._headless, self._settings = harness.require_headless(settings), settings

    def answer(self, call: Call) -> Answer:
        settings = self._settings.replace(outside_git=find_work_tree(call.cwd) is None)
        command = self._headless.command(settings, call.session.id if call.session else "")
        call.on_command(command)
        prompt = self._headless.disarm(call.prompt).encode()
        ran = capture(command, call.cwd, call.env, prompt, limit=_MAX_EVENT_BYTES, quiet=True, check=call.check)
        output = ran.output.decode(errors="replace")
        reply = self._headless.read(output)
        text = reply.answer.encode(errors="replace").decode()
        kind: FailureKind = "lost-session" if call.session else "crashed"
        if reply.error or ran.status:
            summary = exit_failure(self.name, ran.status) or f"{self.name} reported an error"
            return Answer(text, Failure(kind, summary, reply.error or ran.errors))
        if not (reply.answer or reply.session):
            return Answer(output, Failure(kind, f"{self.name} printed no result that can be read", ran.errors))
        session = Session(reply.session) if is_session(reply.session) else None
        return Answer(text, session=session, model="" if settings.model else reply.model)
