"""A program at its seat in one discussion."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from ..agents.agent import Agent, Answer, Session
from ..discussion.seats import identity, seat_number
from ..harnesses.registry import child_environment
from ..relay.context import DRIVEN_VARIABLE
from ..relay.results import Relay, State, Watch
from ..store import locks
from ..store.files import write_refusal
from ..usage import Usage
from ..value import Value
from .conversations import Conversation, recall, remember, take_over


class RunContext(Value):
    """Where the programs of one run are started."""

    cwd: str
    env: Mapping[str, str]
    folders: Mapping[str, str] = {}  # by seat, for those that do not work in `cwd`


class Player:
    is_repeat = False

    def __init__(self, relay: Relay, seat: str, program: Agent, context: RunContext) -> None:
        self.relay, self.seat, self.program = relay, seat, program
        self.label = f"{seat} ({program.name})"
        self.cwd = context.folders.get(seat, context.cwd)
        self.conversation: Conversation | None = None
        self.usage = Usage()  # of this run
        self.unrecorded = Usage()  # the part of it that the transcript does not hold yet
        self.environment: dict[str, str] = {}  # of its program, once it is seated
        self._env = context.env

    @contextmanager
    def seated(self) -> Iterator[Watch]:
        """Arm the seat, become its only driver, and record the program's identity."""
        with self.relay.arm(self.seat) as watch, self._only_driver(), closing(self.program):
            who, state = self.program.identity, self.relay.status().state
            self.environment = self._environment(state)
            key, earlier = self.program.conversation_key, state.header.identity(self.seat)
            self.conversation = recall(self.relay.runtime, self.seat, key) if key else None
            # A field can be replaced but not cleared, and an earlier program's identity is not this one's.
            if is_replacing := take_over(self.relay.runtime, self.seat, key):
                lab, model = earlier.lab and "unknown lab", earlier.model and "unknown model"
                who = who.replace(lab=who.lab or lab, model=who.model or model)
            if (key or is_replacing) and earlier.effort:
                who = who.replace(effort=who.effort or "default")
            if who.is_known():
                self.relay.join(self.seat, who)
            yield watch

    def _environment(self, state: State) -> dict[str, str]:
        return {
            **child_environment(self._env),
            **self.relay.variables(),
            "PWD": self.cwd,
            "AGENT2AGENT_ID": state.header.id,
            "AGENT2AGENT_AGENT": str(seat_number(self.seat)),
            "AGENT2AGENT_MEMBER": self.seat,
            "AGENT2AGENT_RELAY_FILE": state.path,
            "AGENT2AGENT_SUBJECT": os.fsdecode(state.header.subject.encode()),  # UTF-8, whatever the locale
            DRIVEN_VARIABLE: "1",
        }

    def count(self, usage: Usage, session: Session | None) -> None:
        """Add a call's usage. `session` has the totals that include it, from which the next call is measured."""
        if self.conversation and session:
            self.conversation = self.conversation.replace(session=session)
        self.usage += usage
        self.unrecorded += usage

    def take_usage(self) -> Usage:
        """Return the usage that is not in the record yet. The caller puts it there."""
        taken, self.unrecorded = self.unrecorded, Usage()
        return taken

    def answered(self, answer: Answer, seen: int) -> None:
        """Keep the conversation in which the program gave this answer, having been sent the turns up to `seen`."""
        key = self.program.conversation_key
        self.conversation = Conversation(key, answer.session, seen) if answer.session else None
        if answer.model:
            self.relay.join(self.seat, identity(None, answer.model, None))

    def wrote(self, turn: int) -> None:
        if self.conversation:
            self.conversation = self.conversation.replace(wrote=turn)
            self.remember()

    def remember(self) -> None:
        if self.conversation:
            remember(self.relay.runtime, self.seat, self.conversation)

    def save(self, answer: str, *, is_blind: bool = False) -> str:
        """Keep an answer that cost a call, and return the words that say where; none if it is empty.

        A blind answer is never saved in the store, where a seat that is still to answer could find it.
        """
        for folder in ((None,) if is_blind else (self.relay.runtime, None)) if answer.strip() else ():
            with suppress(OSError):
                descriptor, path = tempfile.mkstemp(".md", f"unposted-{self.seat}-", folder)
                with open(descriptor, "wb") as file:
                    file.write(answer.encode(errors="surrogateescape"))
                return f"saved in {path}"
        return ""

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
