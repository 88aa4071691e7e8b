"""The interface of an agent: one `Call` goes in, and one `Answer` comes out."""

from __future__ import annotations

import copy
import os
import shlex
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from ..discussion import Identity
from ..errors import Refusal
from ..harnesses.harness import expand
from ..harnesses.registry import HARNESSES, child_environment
from ..process import cannot_run
from ..text import quote
from ..usage import Usage
from ..value import Value

if TYPE_CHECKING:
    from ..errors import Kind

# The words of both are part of the interface: AGENTCHORUS_TASK holds a task, and `failure` in JSON a kind.
Task = Literal["turn", "answer", "propose", "sign", "find", "check", "write", "fix"]
FailureKind = Literal["auth", "rate-limit", "timeout", "lost-session", "crashed", "no-answer"]

_MAX_SHOWN_CHARS = 1500


class Session(Value):
    """A conversation that the program keeps."""

    id: str
    totals: Usage = Usage()  # as last reported, by a program that counts for the whole conversation


class Call(Value):
    prompt: str
    task: Task
    cwd: str
    env: Mapping[str, str]  # the program's whole environment
    session: Session | None  # the conversation to continue, from an earlier answer; None starts a new one
    timeout: float | None  # seconds after which the call fails as `timeout`
    poll: Callable[[], None]  # raises `Stopped` once the answer is no longer wanted; call it every 0.1 s
    on_command: Callable[[Sequence[str]], None]  # a command that the user did not write is about to start
    on_retry: Callable[[str], None]  # the program says, in these words, that it is trying again
    # A JSON schema for the answer. An agent that can enforce one does, but any agent may still answer in plain text.
    schema: Mapping[str, object] | None = None
    run_tool: Sequence[str] = ()  # the command of a stdio MCP server whose one tool, `run`, the agent may use unasked
    may_edit: bool = False  # whether the agent may edit the files in `cwd`


class Failure(Value):
    kind: FailureKind
    summary: str  # in our words, such as "codex exited with status 1"
    words: str = ""  # in the program's own
    error: Kind = "command-failed"  # the kind of the refusal, if this failure stops the run
    advice: str = ""  # the next step, if its kind does not tell that

    def describe(self) -> str:
        words = self.words.strip()[:_MAX_SHOWN_CHARS]
        return f"{self.summary}:\n{quote(words)}" if words else self.summary


class Answer(Value):
    text: str = ""  # beside a failure, it is saved for the user and never posted
    failure: Failure | None = None
    usage: Usage = Usage()  # this call's tokens and price; the runner fills in the rest
    session: Session | None = None  # continues this conversation
    model: str = ""  # the model that answered, if the program says and the user named none


class Stopped(Exception):
    """Raised inside a seat whose answer is no longer wanted."""

    so_far = Answer()  # the usage and the session, from a seat whose program has reported them


class Agent(ABC):
    """A program that answers prompts. Creating one starts nothing."""

    name: str  # as it is shown: `codex` in `agent2 (codex)`
    program: str  # the executable
    arguments: Sequence[str] = ()  # if they are the same for every call
    identity: Identity = Identity()
    # A conversation is resumed only by a seat with the same key. Empty if the seat keeps none.
    conversation_key: str = ""
    calls_a_model = False  # if so, it needs the network
    can_run = True  # whether it can be given `Call.run_tool` and nothing more; if not, it goes without

    @abstractmethod
    def answer(self, call: Call) -> Answer:
        """Runs in a worker thread, one call at a time. It raises only what `call.poll` raises."""

    def clone(self) -> Agent:
        """One that can take a call while this one is busy with another."""
        return copy.copy(self)

    def close(self) -> None:  # noqa: B027
        """End a program that stays running between calls. A run calls this once, however it ends."""

    def keep_rules(self, cwd: str, *commits: str) -> None:  # noqa: B027
        """Obey in a copy what the project at `cwd` forbids this agent, now or in any of these commits.

        A branch can then add a prohibition, but remove none. `require_installed` does this for the usual bases.
        """

    def require_installed(self, cwd: str, env: Mapping[str, str]) -> None:
        is_path = "/" in self.program
        target = os.path.join(cwd, self.program) if is_path else self.program
        if not shutil.which(target, path=env.get("PATH", os.defpath)):
            raise cannot_run(self.program, f"no such executable {f'from {cwd}' if is_path else 'on PATH'}")
        if is_path:  # a call may run in a copy of `cwd`, whose file of that name is not the one that the user chose
            self.program = os.path.abspath(target)
        if self.calls_a_model and (obstacle := _sandbox_obstacle(self.name, env)):
            command = f"cd {shlex.quote(os.getcwd())} && {shlex.join([sys.executable, *sys.argv])}"
            cause = f"{self.name} cannot start inside this sandbox, which {obstacle}"
            remedy = f"Run this outside the sandbox, or ask the operator to, with the same input:\n{command}"
            raise Refusal("forbidden", cause, remedy, command=command)


def _sandbox_obstacle(name: str, env: Mapping[str, str]) -> str:
    if any(env.get(harness.offline_variable) for harness in HARNESSES.values() if harness.offline_variable):
        return "blocks the network"
    # Outside an agent's shell, a folder that cannot be written is no sandbox, and running elsewhere would not help.
    if name in HARNESSES and child_environment(env) != env:
        folder = expand(HARNESSES[name].folder, env)
        if os.path.isdir(folder) and not os.access(folder, os.W_OK):
            return f"does not let it write {folder}"
    return ""
