"""The stored discussion of one `ask`, `decide`, `review` or `build`, and its rounds of independent answers.

Two files in the discussion's runtime folder are stored formats. `brief.json` holds what was asked, so that a run can be
resumed even if its material came from stdin. `run.json` holds the command that resumes the run and, once it has ended,
its result. Both are only read back as text: whoever can write the store must not choose what runs.
"""

from __future__ import annotations

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ..agents.agent import Agent, Failure
from ..agents.pool import CallPool, Outcome, Request
from ..discussion.opening import StartRequest
from ..discussion.seats import ABSENT, DROPPED, OPERATOR, identity, seat_name, seat_number
from ..discussion.steering import Absence, absences
from ..discussion.transcript import Turn
from ..errors import Interruption, Refusal, io_refusal
from ..git import REDIRECTING
from ..harnesses.registry import child_environment
from ..process import interrupts_deferred
from ..relay.context import DRIVEN_VARIABLE, Context
from ..relay.local import LocalRelay, fingerprint
from ..relay.starting import start
from ..relay.writing import close_by_helper, mark_absent, mark_present, post_round, record_unposted
from ..store import locks
from ..store.files import read_bytes, replace_file, write_refusal
from ..store.places import SCRIPT
from ..text import clean, one_line
from ..usage import Usage
from ..value import Value
from . import material

_VERSION = 1
_SUBJECT_CHARS = 100
# Git sets these inside its hooks. They would lead a seat's git out of its copy, and back to the user's repository.
_GIT_PLACES = (*REDIRECTING, "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")
_ADVICE = {
    "auth": "Log in to {name}, or use another program.",
    "rate-limit": "Wait until {name} has capacity again, or use another program.",
    "timeout": "It was stopped. To give it longer, raise --turn-timeout.",
}


class Brief(Value):
    """What the user asks."""

    command: str  # ask, decide, review or build
    question: str  # for a review, its focus, which may be empty
    documents: Mapping[str, str] = {}  # the text of each --file, by name
    continues: str = ""  # the ID of the discussion that this one follows
    origin: str = ""  # the ID of the first discussion in that line
    digest: str = ""  # of all else that a resumed run must find unchanged


class Cancelled(Exception):
    """The operator has closed the discussion."""


class Run:
    def __init__(self, relay: LocalRelay, brief: Brief, pool: CallPool, env: Mapping[str, str]) -> None:
        self.relay, self.id, self.brief, self.pool = relay, relay.id, brief, pool
        self.header = relay.status().state.header
        self.resume_command = ""
        self._env = {name: value for name, value in child_environment(env).items() if name not in _GIT_PLACES}
        self._known: tuple[int, ...] | None = None  # the transcript's fingerprint when `header` was read
        self._recorded = dict(pool.usage)  # the part of the pool's usage that needs no place in this transcript
        self._held: list[tuple[Outcome, str]] = []
        self._failed: dict[str, Failure] = {}

    @classmethod
    def start(cls, context: Context, brief: Brief, packet: StartRequest, pool: CallPool, env: Mapping[str, str]) -> Run:
        started = start(context, packet.replace(agents=len(pool.agents) + 1, caller=True))
        relay = LocalRelay.find(context, started.state.header.id)
        earlier = stored_brief(LocalRelay.find(context, brief.continues)) if brief.continues else None
        brief = brief.replace(origin=earlier.origin if earlier else relay.id)
        _save(f"{relay.runtime}/brief.json", {**vars(brief), "documents": dict(brief.documents)})
        pool.reporter.say(f"Created XYZ AgentChorus #{relay.id}")
        return cls(relay, brief, pool, env)

    @classmethod
    def reopen(cls, relay: LocalRelay, command: str, pool: CallPool, env: Mapping[str, str]) -> Run:
        brief = resumable_brief(relay, command, len(pool.agents))
        pool.reporter.say(f"Resuming XYZ AgentChorus #{relay.id}")
        return cls(relay, brief, pool, env)

    @contextmanager
    def seated(self, resume_flags: Sequence[str]) -> Iterator[None]:
        """Be the only process that drives this run. However the block ends, every call is then in the record."""
        relay = self.relay
        words = [sys.executable, SCRIPT, *relay.flags(), self.brief.command, "--id", self.id, *resume_flags]
        self.resume_command = shlex.join(words)
        with ExitStack() as held:
            held.enter_context(self._lock())
            self.save_result("")
            for seat, agent in self.pool.agents.items():
                held.enter_context(relay.arm(seat))
                if agent.identity.is_known():
                    relay.join(seat, agent.identity)
                if self.header.inactive.get(seat) == ABSENT:  # a resumed run gives it another try
                    mark_present(relay.context, relay.location, seat)
            try:
                yield
            finally:
                self.pool.close()
                self._record_unposted()

    def present(self) -> list[str]:
        """The seats that are neither absent nor dropped."""
        self._catch_up()
        return [seat for seat in self.pool.agents if seat in self.header.ring]

    def absent(self) -> list[Absence]:
        reading = self.relay.read()
        return absences(reading.state.header, reading.turns)

    def environment(self, seat: str) -> dict[str, str]:
        return {
            **self._env,
            **self.relay.variables(),
            "AGENT2AGENT_ID": self.id,
            "AGENT2AGENT_AGENT": str(seat_number(seat)),
            "AGENT2AGENT_MEMBER": seat,
            "AGENT2AGENT_RELAY_FILE": self.relay.location.path,
            "AGENT2AGENT_SUBJECT": os.fsdecode(self.header.subject.encode()),  # UTF-8, whatever the locale
            DRIVEN_VARIABLE: "1",
        }

    def remarks(self) -> str:
        """What the operator has added with `steer`, for a prompt."""
        turns = self.relay.read().turns
        return material.remarks(turn for turn in turns if turn.author == OPERATOR and turn.record.kind == "steer")

    def ask(self, requests: Iterable[Request]) -> Iterator[Outcome]:
        """One round: each answer as it arrives, which the caller must `keep` or `reject`.

        The kept answers are posted when the round ends, however it ends, so that no seat can read another's first.
        """
        self._check()
        for request in requests:
            self.pool.submit(request)
        try:
            for outcome in self.pool.outcomes(self._check):
                if outcome.answer.failure:
                    self.fail(outcome, outcome.answer.failure)
                elif not outcome.is_stopped:
                    yield outcome
        finally:
            with interrupts_deferred():
                self._post_round()
        self._check()

    def keep(self, outcome: Outcome, text: str) -> None:
        self._held.append((outcome, clean(text, "the answer")))

    def reject(self, outcome: Outcome, refusal: Refusal) -> None:
        """Ask once more for an answer that cannot be used. The second such answer is the seat's failure."""
        request = outcome.request
        cause = f"the answer of {request.seat} could not be posted{_save_answer(outcome)}: {refusal.cause}"
        if request.is_repeat or refusal.kind != "invalid":
            self._give_up(request.seat, Failure("no-answer", cause, error=refusal.kind, advice=refusal.remedy))
        elif request.seat not in self._failed:
            self.pool.reporter.warn(f"{cause}\nAsking {request.seat} once more.")
            self.pool.submit(request.repeated(outcome.answer.text, refusal.cause))

    def fail(self, outcome: Outcome, failure: Failure) -> None:
        seat = outcome.request.seat
        advice = failure.advice or _ADVICE.get(failure.kind, "").format(name=self.pool.agents[seat].name)
        self._give_up(seat, failure.replace(advice=f"It wrote no turn{_save_answer(outcome)}. {advice}".strip()))

    def close(self, text: str) -> None:
        """End the discussion with our own report, unless the operator has ended it."""
        self._catch_up()
        if not self.header.closed:
            close_by_helper(self.relay.context, self.relay.location, text)

    def save_result(self, result: str, report: Mapping[str, object] | None = None) -> None:
        """`result` is one word for a list of runs, and `report` what `--json` printed."""
        _save(f"{self.relay.runtime}/run.json", {"resume": self.resume_command, "result": result, "report": report})

    def explained(self, stop: Refusal | OSError | KeyboardInterrupt) -> Refusal | Interruption:
        """What stopped the run, with the command that resumes it."""
        absent: list[dict[str, str]] = []
        with suppress(Refusal, OSError):  # a transcript that is damaged or gone may be why the run stopped
            self._catch_up()
            absent = [absence.as_json() for absence in self.absent()]
        resume = None if self.header.closed else self.resume_command
        advice = f"The discussion, #{self.id}, is still open. To carry on:\nRESUME: {resume}" if resume else ""
        details = {"id": self.id, "resume": resume, "absent": absent}
        if isinstance(stop, KeyboardInterrupt):
            return Interruption(f"{stop} {advice}".strip(), **details)
        refusal = io_refusal(stop) if isinstance(stop, OSError) else stop
        remedy = f"{refusal.remedy}\n{advice}".strip()
        return Refusal(refusal.kind, refusal.cause, remedy, **{**refusal.details, **details})

    def _give_up(self, seat: str, failure: Failure) -> None:
        """The seat's other calls may finish, since they are paid for, but no further one starts."""
        self._failed.setdefault(seat, failure)
        self.pool.withdraw(seat, running_too=False)

    def _check(self) -> None:
        self._catch_up()
        if self.header.closed:
            raise Cancelled
        for seat, reason in self.header.inactive.items():
            if reason == DROPPED:
                self.pool.withdraw(seat)
        if not self.pool.budget.limits.skip_failed:
            for seat, failure in self._failed.items():
                cause = f"{seat} gave no independent answer: {failure.describe()}"
                raise Refusal(failure.error, cause, failure.advice, seat=seat, failure=failure.kind)

    def _catch_up(self) -> None:
        """Cheap enough to call while programs run."""
        current = fingerprint(self.relay.location.path)
        if not current or current != self._known:
            self._known, self.header = current, self.relay.status().state.header

    def _post_round(self) -> None:
        relay, present = self.relay, self.present()
        if self.header.closed:
            present = []
        held, self._held = self._held, []
        for outcome, _ in held:
            if outcome.request.seat not in present:
                self.pool.reporter.warn(f"the answer of {outcome.request.seat} came too late{_save_answer(outcome)}")
            elif outcome.answer.model:
                relay.join(outcome.request.seat, identity(None, outcome.answer.model, None))
        held = [(outcome, text) for outcome, text in held if outcome.request.seat in present]
        for part in sorted({outcome.request.part for outcome, _ in held}):
            answers = {it.request.seat: text for it, text in held if it.request.part == part}
            usage = {it.request.seat: it.answer.usage for it, _ in held if it.request.part == part}
            post_round(relay.context, relay.location, answers, usage, round_=held[0][0].request.task, part=part)
            for seat in answers:
                self._recorded[seat] += usage[seat]
        if self.pool.budget.limits.skip_failed:
            failed, self._failed = self._failed, {}
            for seat in (seat for seat in present if seat in failed):
                self._mark_absent(seat, failed[seat])

    def _mark_absent(self, seat: str, failure: Failure) -> None:
        message = one_line(f"{failure.summary}: {failure.words[:1500]}" if failure.words.strip() else failure.summary)
        absence = Absence(seat, self.pool.agents[seat].name, failure.kind, message)
        mark_absent(self.relay.context, self.relay.location, absence)
        self.pool.reporter.say(one_line(f"ABSENT: {self.pool.label(seat)}: {failure.kind}: {message}"))

    def _record_unposted(self) -> None:
        rest = {seat: _beyond(spent, self._recorded[seat]) for seat, spent in self.pool.usage.items()}
        self._recorded = dict(self.pool.usage)
        try:
            if rest := {seat: usage for seat, usage in rest.items() if usage.calls}:
                record_unposted(self.relay.location, rest)
        except Refusal as refusal:
            self.pool.reporter.warn(f"the last calls are missing from the record: {refusal.cause}")

    def _lock(self) -> locks.Lock:
        busy, remedy = f"#{self.id} is running already", "Leave it to that process, or stop that first."
        try:
            return locks.exclusive(f"{self.relay.runtime}/run.lock", timeout=0, busy=busy, remedy=remedy)
        except OSError as error:
            raise write_refusal(error, self.relay.location.store) from None


def by_seat(agents: Sequence[Agent]) -> dict[str, Agent]:
    """Seat 1 stands for the user, who only asks."""
    return {seat_name(number): agent for number, agent in enumerate(agents, 2)}


def material_of(context: Context, brief: Brief, resumed_seat: str | None = None) -> str:
    """The documents, and the discussion that this one follows, without what `resumed_seat` knows of it."""
    earlier = ""
    if brief.continues:
        turns: Sequence[Turn] = LocalRelay.find(context, brief.continues).read().turns
        if resumed_seat:
            turns = [turn for turn in turns[1:] if turn.author != resumed_seat]
        earlier = material.earlier_turns(brief.continues, turns)
    return "\n\n".join(filter(None, (earlier, material.documents(brief.documents))))


def packet_for(context: Context, brief: Brief, subject: str = "", work: str = "") -> StartRequest:
    """`work` is material that the brief does not hold, such as a diff."""
    given = "\n\n".join(filter(None, (work, material_of(context, brief))))
    packet = clean(material.packet(brief.command, brief.question, given), "the question with its material")
    subject = one_line(subject or brief.question)
    if len(subject) > _SUBJECT_CHARS:
        subject = f"{subject[: _SUBJECT_CHARS - 1]}…"
    return StartRequest(subject, packet, is_generated=True)


def resumable_brief(relay: LocalRelay, command: str, seats: int) -> Brief:
    brief, header = stored_brief(relay), relay.status().state.header
    if brief is None or brief.command != command:
        remedy = f"Resume it with `{brief.command if brief else 'convene'} --id`, or follow it with --continue."
        raise Refusal("invalid", f"#{relay.id} was not started by `{command}`", remedy)
    if header.closed:
        raise Refusal("closed", f"#{relay.id} has ended", f"`read` shows it, and --continue {relay.id} follows it up.")
    if seats != len(header.agents) - 1:
        cause = f"#{relay.id} has {len(header.agents) - 1} seats, not {seats}"
        raise Refusal("usage", cause, "Give a --seat for each, as the RESUME: command does.")
    return brief


def stored_brief(relay: LocalRelay) -> Brief | None:
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        fields = json.loads(read_bytes(f"{relay.runtime}/brief.json"))
        texts = {name: str(fields[name]) for name in ("command", "question", "continues", "origin", "digest")}
        documents = {name: str(text) for name, text in fields["documents"].items()}
        if fields["version"] == _VERSION and texts["origin"].isdigit():  # the origin becomes part of a path
            return Brief(documents=documents, **texts)
    return None


def _save(path: str, fields: Mapping[str, object]) -> None:
    replace_file(path, [json.dumps({"version": _VERSION, **fields}).encode()], durable=False, locked=True)


def _save_answer(outcome: Outcome) -> str:
    """Keep an answer that cost a call, away from the store where the seats look, and say where."""
    if outcome.answer.text.strip():
        with suppress(OSError):
            descriptor, path = tempfile.mkstemp(".md", f"unposted-{outcome.request.seat}-")
            with open(descriptor, "wb") as file:
                file.write(outcome.answer.text.encode(errors="surrogateescape"))
            return f" (its output is saved in {path})"
    return ""


def _beyond(spent: Usage, recorded: Usage) -> Usage:
    figures = {name: value for name, value in vars(spent).items() if value is not None}
    return Usage(**{name: round(value - (getattr(recorded, name) or 0), 9) for name, value in figures.items()})
