"""A harness as an agent: how it is started for a call, how that call is metered, and its own headless mode."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from .. import git
from ..config import load_config, read
from ..config.syntax import Uncertain
from ..discussion import Identity
from ..harnesses.harness import Harness
from ..harnesses.headless import Headless, Job, Reply, Settings, Startup, is_session
from ..store.places import find_work_tree
from ..text import MAX_INPUT_BYTES, MAX_MESSAGE_BYTES
from ..usage import Usage
from .agent import Agent, Answer, Call, Failure, Session
from .agent_process import AgentProcess, Failed, diagnose, diagnose_log, exit_failure
from .events import Event, EventReader

_TOKENS = ("input_tokens", "output_tokens")
_USUAL_BASES = ("HEAD", "upstream/HEAD", "origin/HEAD", "origin/main", "origin/master", "main", "master")
GRACE_SECONDS = 3.0  # to store its conversation and exit, once it has given its result


class HarnessAgent(Agent):
    calls_a_model = True

    def __init__(self, harness: Harness, settings: Settings, identity: Identity) -> None:
        self.name = self.program = self.conversation_key = harness.name
        self.identity = identity
        self._harness, self._settings = harness, settings
        self._rules: list[Any] = []
        self.can_run = not harness.headless or harness.headless.takes_run_tool

    def require_installed(self, cwd: str, env: Mapping[str, str]) -> None:
        super().require_installed(cwd, env)
        if self._settings.in_copy:
            self.keep_rules(cwd, *_USUAL_BASES)

    def keep_rules(self, cwd: str, *commits: str) -> None:
        if not (self._harness.project_rules and (top := git.ask(cwd, "rev-parse", "--show-toplevel"))):
            return
        files = self._harness.project_rules
        self._rules += map(load_config(self._harness, {}, top).read, files)
        names = "".join(f"{commit}:{file}\n" for commit in commits for file in files)
        found = git.run(top, "cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=names)
        for blob in sorted(set(re.findall(r"(?m)^(\w+) blob$", found))):
            with suppress(Uncertain):  # the harness ignores such a file too
                self._rules.append(read(git.run(top, "cat-file", "blob", blob), "loose", ()))

    def _prepare(self, cleanup: ExitStack, call: Call, plan: Callable[[Job], Startup]) -> Startup:
        """Say how to start the program, and write the files that this needs. `cleanup` removes them."""
        private = os.path.join(tempfile.gettempdir(), f"agent-chorus-{os.urandom(6).hex()}")
        # With a script, no harness expands a `$` or a brace in that command.
        files = {"run.sh": f"exec {shlex.join(call.run_tool)}\n"} if call.run_tool and self.can_run else {}
        job = Job(
            model=self._settings.model,
            effort=self._settings.effort,
            in_copy=self._settings.in_copy or call.may_edit or bool(call.run_tool),
            cwd=os.path.realpath(call.cwd),
            config=load_config(self._harness, call.env, None),
            private=private,
            session=call.session.id if call.session else "",
            outside_git=find_work_tree(call.cwd) is None,
            installation=_installation(self.program, call.env),
            schema=call.schema,
            run_tool=["/bin/sh", f"{private}/run.sh"] if files else [],
            may_edit=call.may_edit,
            project_rules=self._rules,
        )
        startup = plan(job)
        files.update(startup.files)
        if files:
            os.mkdir(private, 0o700)
            cleanup.callback(shutil.rmtree, private, ignore_errors=True)
        for name, text in files.items():
            with open(os.path.join(private, name), "w", encoding="utf-8", errors="surrogateescape") as file:
                file.write(text)
        return startup


def _installation(program: str, env: Mapping[str, str]) -> str:
    path = os.path.realpath(shutil.which(program, path=env.get("PATH", os.defpath)) or "/")
    if "/node_modules/" in path:
        return path.partition("/node_modules/")[0] + "/node_modules"
    with suppress(OSError), open(path, "rb") as file:
        if os.path.basename(path).startswith(program) and file.read(2) != b"#!":
            return os.path.dirname(path)
    return ""


def model_name(reported: str) -> str:
    """What a program calls its model, if that is fit for the record."""
    return reported if re.fullmatch(r"\w[\w .:/@\[\]()+-]{0,119}", reported) else ""


def meter(spent: Usage, totals: Usage, session: Session | None) -> tuple[Usage, Usage]:
    """Return the usage of a call in `session`, and the totals to keep for the next call.

    A figure is the growth of its total. It is `spent` instead if there is no total, or no earlier one to subtract.
    """
    before = session.totals if session else Usage()
    if not session or _has_restarted(spent, totals, before):
        before = Usage(input_tokens=0, output_tokens=0, cost_usd=0.0)
    used: dict[str, Any] = {}
    kept: dict[str, Any] = {}
    for name in (*_TOKENS, "cost_usd"):
        now, earlier = getattr(totals, name), getattr(before, name)
        used[name] = getattr(spent, name) if now is None or earlier is None else round(now - earlier, 9)
        if used[name] and not earlier:  # counted without a total, so a later total does not grow from zero
            earlier = None
        kept[name] = earlier if now is None else now
    return Usage(**used), Usage(**kept)


def _has_restarted(spent: Usage, totals: Usage, before: Usage) -> bool:
    """Whether a total is too small to include the earlier one, as with a version that counts each call afresh."""
    least = {"input_tokens": spent.input_tokens, "output_tokens": spent.output_tokens, "cost_usd": 0}
    if spent.input_tokens is None:  # then totals come only with an answer, which took at least a token
        least.update(dict.fromkeys(_TOKENS, 1))
    figures = ((getattr(totals, name), getattr(before, name), growth or 0) for name, growth in least.items())
    return any(now < earlier + growth for now, earlier, growth in figures if now is not None and earlier)


class HeadlessAgent(HarnessAgent):
    """A harness in its own headless mode, started anew for each call."""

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
