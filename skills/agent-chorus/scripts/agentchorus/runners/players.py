"""A program in a seat: a harness's preset, or any command."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ..discussion.seats import Identity, identity, seat_number
from ..harnesses.presets import Preset, Settings, is_session
from ..process import cannot_run
from ..relay.context import DRIVEN_VARIABLE
from ..relay.interface import Relay, Watch
from ..relay.results import Reading, Receipt, State
from ..store import locks
from ..store.files import write_refusal
from ..store.places import find_work_tree
from ..text import MAX_INPUT_BYTES, quote
from ..value import Value
from .capture import capture
from .conversations import Conversation, recall, remember
from .prompts import answering_prompt

# By these a program would take itself, and `join` would take it, for the agent that started the run.
_CALLER_MARKS = (
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_EFFORT",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
)
_MAX_EVENT_BYTES = 256 << 20  # a harness may report the output of every command that it ran
_DEFAULT = "default"


class Program(Value):
    """Either a command or a preset."""

    command: Sequence[str] = ()
    preset: Preset | None = None
    settings: Settings = Settings()
    identity: Identity = Identity()

    @classmethod
    def of_preset(cls, preset: Preset, lab: str | None, model: str | None, effort: str | None) -> Program:
        settings = Settings(model or "", effort or "")
        preset.check(settings)
        return cls((), preset, settings, identity(lab or preset.lab, model or f"{preset.name} {_DEFAULT}", effort))

    def require_installed(self, cwd: str, env: Mapping[str, str]) -> None:
        name = self.preset.name if self.preset else self.command[0]
        if not shutil.which(os.path.join(cwd, name) if "/" in name else name, path=env.get("PATH", os.defpath)):
            raise cannot_run(name, f"no such executable {f'from {cwd}' if '/' in name else 'on PATH'}")


class RunContext(Value):
    """What the players of one run share."""

    cwd: str
    env: Mapping[str, str]
    on_command: Callable[[str, Sequence[str]], None]  # a seat, and the preset's command that is about to run for it
    on_warning: Callable[[str], None]
    convened: bool = False


class Answer(Value):
    text: bytes
    failure: str = ""  # as a refusal's cause


class Player:
    def __init__(self, relay: Relay, seat: str, program: Program, stage: RunContext) -> None:
        self.relay, self.seat, self.program, self.stage = relay, seat, program, stage
        self._conversation: Conversation | None = None

    @contextmanager
    def seated(self) -> Iterator[Watch]:
        """Armed, the seat's only driver, and known by its identity."""
        with self.relay.arm(self.seat) as watch, self._only_driver():
            who = self.program.identity
            if preset := self.program.preset:
                self._conversation = recall(self.relay.runtime, self.seat, preset.name)
                # A field can be replaced but not cleared, and an earlier sitter's effort is not this one's.
                if not who.effort and self.relay.status().state.header.identity(self.seat).effort:
                    who = who.replace(effort=_DEFAULT)
            if who.is_known():
                self.relay.join(self.seat, who)
            yield watch

    def environment(self, state: State) -> dict[str, str]:
        return {
            **{name: value for name, value in self.stage.env.items() if name not in _CALLER_MARKS},
            **self.relay.variables(),
            "AGENT2AGENT_ID": state.header.id,
            "AGENT2AGENT_AGENT": str(seat_number(self.seat)),
            "AGENT2AGENT_MEMBER": self.seat,
            "AGENT2AGENT_RELAY_FILE": state.path,
            "AGENT2AGENT_SUBJECT": os.fsdecode(state.header.subject.encode()),  # UTF-8, whatever the locale
            DRIVEN_VARIABLE: "1",
        }

    def answer(self, reading: Reading, task: str, check: Callable[[], None]) -> Answer:
        """Run the program on the turns in `reading`, or on those of them that its conversation has not had."""
        preset, state = self.program.preset, reading.state
        if preset is None:
            prompt = answering_prompt(state, self.seat, reading.turns, task, resumed=False).encode()
            cwd, env = self.stage.cwd, self.environment(state)
            ran = capture(self.program.command, cwd, env, prompt, limit=MAX_INPUT_BYTES, quiet=False, check=check)
            return Answer(ran.output, exit_failure("the turn command", ran.status))
        was_resumed = self._conversation is not None
        answer = self._ask_harness(preset, reading, task, check)
        if answer.failure and was_resumed:
            self.stage.on_warning(
                f"{self.seat} starts a new conversation, and is sent all the turns, as {answer.failure}"
            )
            self._conversation = None
            return self._ask_harness(preset, reading, task, check)
        return answer

    def posted(self, receipt: Receipt) -> None:
        for warning in receipt.warnings:
            self.stage.on_warning(warning)
        if self._conversation:
            self._conversation = self._conversation.replace(wrote=receipt.turn.number)
            remember(self.relay.runtime, self.seat, self._conversation)

    def _ask_harness(self, preset: Preset, reading: Reading, task: str, check: Callable[[], None]) -> Answer:
        earlier, cwd, state = self._conversation, self.stage.cwd, reading.state
        turns = earlier.unseen(reading.turns) if earlier else reading.turns
        prompt = preset.disarm(answering_prompt(state, self.seat, turns, task, resumed=bool(earlier))).encode()
        settings = self.program.settings.replace(outside_git=find_work_tree(cwd) is None)
        command = preset.command(settings, earlier.session if earlier else "")
        self.stage.on_command(self.seat, command)
        ran = capture(command, cwd, self.environment(state), prompt, limit=_MAX_EVENT_BYTES, quiet=True, check=check)
        reply = preset.read(ran.output.decode(errors="replace"))
        text = reply.answer.encode(errors="replace")
        if reply.error or ran.status:
            failure = exit_failure(preset.name, ran.status) or f"{preset.name} reported an error"
            return Answer(text, _with_words(failure, reply.error or ran.errors))
        if not (reply.answer or reply.session):
            return Answer(ran.output, _with_words(f"{preset.name} printed no result that can be read", ran.errors))
        seen = reading.turns[-1].number
        self._conversation = Conversation(preset.name, reply.session, seen) if is_session(reply.session) else None
        if reply.model and not settings.model:
            self.relay.join(self.seat, identity(None, reply.model, None))
        return Answer(text)

    def _only_driver(self) -> locks.Lock:
        relay = self.relay
        try:
            return locks.exclusive(
                os.path.join(relay.runtime, f"drive-{self.seat}.lock"),
                timeout=0,
                busy=f"drive is already active for {self.seat} in #{relay.id}",
                remedy="Leave the seat to it, or stop that process first.",
            )
        except OSError as error:
            raise write_refusal(error, relay.variables().get("AGENT2AGENT_HOME", relay.runtime)) from None


def exit_failure(name: str, status: int) -> str:
    if not status:
        return ""
    return f"{name} exited with status {status}" if status > 0 else f"{name} was ended by signal {-status}"


def _with_words(failure: str, words: str) -> str:
    return f"{failure}:\n{quote(words.strip()[:1500])}" if words.strip() else failure
