"""A pool's agents at their seats in one discussion, on this machine or over a bridge.

`conversation-agentN.json`, in the discussion's runtime folder, is a stored format. It names the program that has the
seat and, once there is one, the conversation that the program can resume. Without it, a seat is sent every turn again.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ..agents.agent import Failure, Session, Task
from ..agents.pool import CallPool, Outcome, Request
from ..discussion import ABSENT, identity, seat_number
from ..discussion.steering import Absence, absences, add_unposted, mark_present
from ..discussion.transcript import Turn
from ..errors import Interruption, Refusal, io_refusal
from ..harnesses.headless import is_session
from ..harnesses.registry import child_environment
from ..relay import DRIVEN_VARIABLE
from ..relay.local import LocalRelay
from ..relay.results import Reading, Relay, Watch
from ..relay.writing import mark_absent
from ..store import locks, transcripts
from ..store.files import read_json, replace_file, write_refusal
from ..store.places import SCRIPT
from ..text import one_line
from ..usage import Usage
from ..value import Value

_VERSION = 1
_TOTALS = ("input_tokens", "output_tokens", "cost_usd")
_ADVICE = {
    "auth": "Log in to {name}, or use another program.",
    "rate-limit": "Wait until {name} has capacity again, or use another program.",
    "timeout": "It was stopped. To give it longer, raise --turn-timeout.",
}


class Conversation(Value):
    """One that a seat's program keeps."""

    session: Session
    seen: int  # the last turn that it was sent
    wrote: int = 0  # the turn that its last answer became

    def unseen(self, turns: Sequence[Turn]) -> list[Turn]:
        return [turn for turn in turns if turn.number > self.seen and turn.number != self.wrote]


class Seating:
    def __init__(self, relay: Relay, command: str, pool: CallPool, env: Mapping[str, str]) -> None:
        state = relay.status().state
        self.relay, self.id, self.command, self.pool = relay, relay.id, command, pool
        self.header = state.header
        self.folders: Mapping[str, str] = {}  # where each seat's program works
        self.watches: dict[str, Watch] = {}
        self.conversations: dict[str, Conversation] = {}
        self.is_unattended = False  # a seat has asked the operator, and got no reply
        self.resume_command = ""
        self.stop: Refusal | Interruption | None = None  # what ended the run early
        self._env, self._path = child_environment(env), state.path
        # The pool's calls that the transcript holds already, or that were made before this discussion.
        self._recorded = {seat: Counter(calls) for seat, calls in pool.calls.items()}

    @contextmanager
    def until_stopped(self) -> Iterator[None]:
        """A run that stops early still has answers and a cost to show, so the cause is kept in `stop`, not raised."""
        try:
            yield
        except (Refusal, OSError, KeyboardInterrupt) as stop:
            self.stop = self.explained(stop)

    @contextmanager
    def seated(self, resume_flags: Sequence[str]) -> Iterator[None]:
        """Be the only process that plays these seats. However the block ends, every call is then in the record."""
        self._set_resume_command(resume_flags)
        with ExitStack() as held:
            for seat in self.pool.seats:
                self.watches[seat] = held.enter_context(self.relay.arm(seat))
                busy = f"drive is already active for {seat} in #{self.id}"
                held.enter_context(self._lock(f"drive-{seat}.lock", busy))
            for seat in self.pool.seats:
                self._take_seat(seat)
            try:
                yield
            finally:
                self.pool.close()
                self._record_unposted()

    def read(self) -> Reading:
        return self.relay.read()

    def absent(self) -> list[Absence]:
        """Empty over a bridge, where no absence is recorded."""
        if not isinstance(self.relay, LocalRelay):
            return []
        reading = self.read()
        return absences(reading.state.header, reading.turns)

    def environment(self, seat: str) -> dict[str, str]:
        return {
            **self._env,
            **self.relay.variables(),
            "AGENT2AGENT_ID": self.id,
            "AGENT2AGENT_AGENT": str(seat_number(seat)),
            "AGENT2AGENT_MEMBER": seat,
            "AGENT2AGENT_RELAY_FILE": self._path,
            "AGENT2AGENT_SUBJECT": os.fsdecode(self.header.subject.encode()),  # UTF-8, whatever the locale
            DRIVEN_VARIABLE: "1",
        }

    def request(self, seat: str, task: Task, prompt: Callable[[Conversation | None], str]) -> Request:
        """In the seat's conversation, if it has one. Given a conversation, `prompt` leaves out what that has had."""
        request = Request(seat, self.pool.label(seat), task, prompt(None), self.folders[seat], self.environment(seat))
        if conversation := self.conversations.get(seat):
            return request.replace(
                prompt=prompt(conversation), session=conversation.session, whole_prompt=request.prompt
            )
        return request

    def remember(self, outcome: Outcome, seen: int) -> None:
        """Keep the conversation of a call whose prompt had the turns up to `seen`."""
        seat, answer = outcome.request.seat, outcome.answer
        conversation = self.conversations.get(seat) if outcome.request.session else None
        if outcome.how == "answered":
            conversation = Conversation(answer.session, seen) if answer.session else None
            if answer.model:
                self.relay.join(seat, identity(None, answer.model, None))
        elif conversation and answer.session:  # or the next call would be charged with this one's growth of the totals
            conversation = conversation.replace(session=answer.session)
        self._keep_conversation(seat, conversation)

    def unrecorded(self, seat: str) -> Counter[Usage]:
        """The seat's calls that the transcript does not hold yet."""
        return Counter(self.pool.calls[seat]) - self._recorded[seat]

    def posted(self, turn: Turn, calls: Counter[Usage]) -> None:
        """Note that a seat's answer has become this turn, whose record holds these calls."""
        self._recorded[turn.author] += calls
        conversation = self.conversations.get(turn.author)
        if conversation and not conversation.wrote:
            self._keep_conversation(turn.author, conversation.replace(wrote=turn.number))

    def advised(self, outcome: Outcome, failure: Failure) -> Failure:
        """The failure of this call, with the next step and with where its output is saved."""
        name = self.pool.seats[outcome.request.seat].name
        advice = failure.advice or _ADVICE.get(failure.kind, "").format(name=name)
        return failure.replace(advice=f"It wrote no turn{save_answer(outcome)}. {advice}".strip())

    def mark_absent(self, seat: str, failure: Failure, said: str = "") -> None:
        """`said` is what the seat answered that could not be posted."""
        assert isinstance(self.relay, LocalRelay)
        message = one_line(f"{failure.summary}: {failure.words[:1500]}" if failure.words.strip() else failure.summary)
        absence = Absence(seat, self.pool.seats[seat].name, failure.kind, message, said)
        mark_absent(self.relay.context, self.relay.location, absence)
        self._record_unposted()
        self.pool.reporter.say(f"ABSENT: {self.pool.label(seat)}: {failure.kind}: {message}")

    def explained(self, stop: Refusal | OSError | KeyboardInterrupt) -> Refusal | Interruption:
        """What stopped the run, with the command that resumes it."""
        resume: str | None = self.resume_command or None
        absent, advice = [], "To carry on:"
        if isinstance(self.relay, LocalRelay):
            with suppress(Refusal, OSError):  # a transcript that is damaged or gone may be why the run stopped
                absent = [absence.as_json() for absence in self.absent()]
                if self.read().state.header.closed:
                    resume = None
                advice = f"The discussion, #{self.id}, is still open. To carry on:"
        advice = f"{advice}\nRESUME: {resume}" if resume else ""
        details = {"id": self.id, "resume": resume, "absent": absent}
        if isinstance(stop, KeyboardInterrupt):
            earlier = stop.details if isinstance(stop, Interruption) else {}
            return Interruption(f"{stop} {advice}".strip(), **{**earlier, **details})
        refusal = io_refusal(stop) if isinstance(stop, OSError) else stop
        remedy = f"{refusal.remedy}\n{advice}".strip()
        return Refusal(refusal.kind, refusal.cause, remedy, **{**refusal.details, **details})

    def _set_resume_command(self, flags: Sequence[str]) -> None:
        words = [sys.executable, SCRIPT, *self.relay.flags(), self.command, "--id", self.id, *flags]
        self.resume_command = shlex.join(words)

    def _take_seat(self, seat: str) -> None:
        agent, relay = self.pool.seats[seat], self.relay
        who, earlier, key = agent.identity, self.header.identity(seat), agent.conversation_key
        is_replacing = read_state(conversation_file(relay, seat)).get("harness") not in (None, "", key)
        self._keep_conversation(seat, self._recall(relay, seat))
        if is_replacing:  # a field can be replaced but not cleared, and an earlier program's identity is not this one's
            lab, model = earlier.lab and "unknown lab", earlier.model and "unknown model"
            who = who.replace(lab=who.lab or lab, model=who.model or model)
        if (key or is_replacing) and earlier.effort:
            who = who.replace(effort=who.effort or "default")
        if who.is_known():
            relay.join(seat, who)
        if isinstance(relay, LocalRelay) and self.header.inactive.get(seat) == ABSENT and not self.header.closed:
            # A resumed run gives it another try.
            transcripts.update(relay.location, lambda transcript: mark_present(transcript, seat, relay.context.now()))

    def _recall(self, relay: Relay, seat: str) -> Conversation | None:
        """The conversation that the seat's present agent has stored in that discussion."""
        fields, key = read_state(conversation_file(relay, seat)), self.pool.seats[seat].conversation_key
        with suppress(ValueError, LookupError, TypeError, OverflowError):
            if key and fields["harness"] == key and is_session(fields["session"]):
                totals = {name: fields[name] for name in _TOTALS if type(fields.get(name)) in (int, float)}
                session = Session(fields["session"], Usage(**totals))
                return Conversation(session, int(fields["seen"]), int(fields["wrote"]))
        return None

    def _keep_conversation(self, seat: str, conversation: Conversation | None) -> None:
        fields: dict[str, object] = {"harness": self.pool.seats[seat].conversation_key}
        self.conversations.pop(seat, None)
        if conversation:
            self.conversations[seat] = conversation
            fields.update(session=conversation.session.id, seen=conversation.seen, wrote=conversation.wrote)
            fields.update({name: getattr(conversation.session.totals, name) for name in _TOTALS})
        with suppress(OSError):
            save_state(conversation_file(self.relay, seat), fields)

    def _record_unposted(self) -> None:
        """Count the calls that made no turn. This adds no turn, and works after the close too."""
        rest = {seat: calls for seat in self.pool.seats if (calls := self.unrecorded(seat))}
        if not rest or not isinstance(self.relay, LocalRelay):
            return
        for seat, calls in rest.items():
            self._recorded[seat] += calls
        spent = {seat: total(calls) for seat, calls in rest.items()}
        try:
            transcripts.update(self.relay.location, lambda transcript: add_unposted(transcript, spent))
        except Refusal as refusal:
            self.pool.reporter.warn(f"the last calls are missing from the record: {refusal.cause}")

    def _lock(self, name: str, busy: str) -> locks.Lock:
        relay, remedy = self.relay, "Leave it to that process, or stop that first."
        try:  # `list` takes the lock for an instant, to learn whether anyone holds it
            return locks.exclusive(f"{relay.runtime}/{name}", timeout=0.2, busy=busy, remedy=remedy)
        except OSError as error:
            raise write_refusal(error, relay.variables().get("AGENT2AGENT_HOME", relay.runtime)) from None


def total(calls: Counter[Usage]) -> Usage:
    return sum(calls.elements(), Usage())


def save_state(path: str, fields: Mapping[str, object]) -> None:
    replace_file(path, [json.dumps({"version": _VERSION, **fields}).encode(), b"\n"], durable=False, locked=True)


def read_state(path: str) -> dict[str, Any]:
    """Empty if the file is missing, damaged or of a later version."""
    fields = read_json(path)
    return fields if fields.get("version") == _VERSION else {}


def save_answer(outcome: Outcome) -> str:
    """Keep an answer that cost a call, away from the store where the seats look, and say where."""
    if outcome.answer.text.strip():
        with suppress(OSError):
            descriptor, path = tempfile.mkstemp(".md", f"unposted-{outcome.request.seat}-")
            with open(descriptor, "wb") as file:
                file.write(outcome.answer.text.encode(errors="surrogateescape"))
            return f" (its output is saved in {path})"
    return ""


def not_posted(outcome: Outcome, refusal: Refusal) -> Refusal:
    """Save the answer, and say so in the refusal that it met."""
    cause = f"the answer of {outcome.request.label} could not be posted{save_answer(outcome)}: {refusal.cause}"
    return Refusal(refusal.kind, cause, refusal.remedy, **refusal.details)


def conversation_file(relay: Relay, seat: str) -> str:
    return f"{relay.runtime}/conversation-{seat}.json"
