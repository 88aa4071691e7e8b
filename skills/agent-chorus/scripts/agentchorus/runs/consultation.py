"""Start or resume the discussion of a one-line command, with each program seated in its own copy.

`brief.json`, in the discussion's runtime folder, is a stored format. It holds what was asked, so that a run can be
resumed even if its material came from stdin. It never names a seat: whoever can write the store must not choose what
runs.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ..agents.agent import Agent
from ..agents.pool import Limits
from ..discussion.opening import StartRequest
from ..discussion.seats import OPERATOR, seat_name
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..git import REDIRECTING
from ..relay.context import Context
from ..relay.local import LocalRelay
from ..relay.starting import start
from ..store.files import read_bytes, replace_file
from ..text import clean, one_line
from ..value import Value
from ..workspace.copies import Copies, open_copies
from ..workspace.snapshot import Snapshot
from . import material as prompts
from .conversations import Conversation, recall, remember
from .players import RunContext
from .reporter import Reporter
from .runner import Runner

_VERSION = 1
_SUBJECT_CHARS = 100
# Git sets these inside its hooks. They would lead a seat's git out of its copy, and back to the user's repository.
_GIT_PLACES = (*REDIRECTING, "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES")


class Brief(Value):
    """What the caller asks."""

    command: str  # ask, decide or review
    question: str  # for a review, its focus, which may be empty
    documents: Mapping[str, str] = {}  # the text of each --file, by name
    continues: str = ""  # the ID of the discussion that this one follows
    origin: str = ""  # the ID of the first discussion in that line
    digest: str = ""  # of all else that a resumed run must find unchanged


class Consultation:
    """A discussion that is ready for its plan."""

    def __init__(self, brief: Brief, runner: Runner, copies: Copies) -> None:
        self.brief, self.runner, self.copies = brief, runner, copies
        self.relay = runner.relay

    def answers(self) -> dict[str, list[str]]:
        """Each seat's blind answers so far, in this run or an earlier one."""
        posted = [turn for turn in self.relay.read().turns if turn.record.independent]
        return {seat: [turn.body for turn in posted if turn.author == seat] for seat in self.runner.players}

    def background(self, seat: str, conversation: Conversation | None) -> str:
        """The documents, the operator's remarks, and what this conversation has not had of the earlier discussion."""
        remarks = [turn for turn in self.relay.read().turns if turn.author == OPERATOR and turn.record.kind == "steer"]
        known = seat if conversation else None
        parts = (material_of(self.relay.context, self.brief, known), prompts.remarks(remarks))
        return "\n\n".join(filter(None, parts))


def seats_of(programs: Sequence[Agent]) -> dict[str, Agent]:
    """The caller is agent1."""
    return {seat_name(number): program for number, program in enumerate(programs, 2)}


def material_of(context: Context, brief: Brief, resumed_seat: str | None = None) -> str:
    earlier = ""
    if brief.continues:
        turns: Sequence[Turn] = LocalRelay.find(context, brief.continues).read().turns
        if resumed_seat:
            turns = [turn for turn in turns[1:] if turn.author != resumed_seat]
        earlier = prompts.earlier_turns(brief.continues, turns)
    return "\n\n".join(filter(None, (earlier, prompts.documents(brief.documents))))


def request_for(context: Context, brief: Brief, subject: str = "", work: str = "") -> StartRequest:
    """`work` is material that the brief does not hold, such as a diff."""
    material = "\n\n".join(filter(None, (work, material_of(context, brief))))
    packet = clean(prompts.packet(brief.command, brief.question, material), "the question with its material")
    subject = one_line(subject or brief.question)
    subject = subject if len(subject) <= _SUBJECT_CHARS else f"{subject[: _SUBJECT_CHARS - 1]}…"
    return StartRequest(subject, packet, is_generated=True)


def begin(
    context: Context, brief: Brief, request: StartRequest, seats: Mapping[str, Agent]
) -> tuple[LocalRelay, Brief]:
    started = start(context, request.replace(agents=len(seats) + 1, caller=True))
    relay = LocalRelay.find(context, started.state.header.id)
    brief = brief.replace(origin=relay.id)
    if brief.continues:
        earlier = LocalRelay.find(context, brief.continues)
        brief = brief.replace(origin=(_stored_brief(earlier) or brief).origin)
        for seat, program in seats.items():
            if conversation := recall(earlier.runtime, seat, program.conversation_key):
                remember(relay.runtime, seat, conversation.replace(seen=0, wrote=0))
    fields = {
        "version": _VERSION,
        "command": brief.command,
        "question": brief.question,
        "documents": dict(brief.documents),
        "continues": brief.continues,
        "origin": brief.origin,
        "digest": brief.digest,
    }
    replace_file(_brief_path(relay), [json.dumps(fields).encode()], durable=False, locked=True)
    return relay, brief


def reopen(relay: LocalRelay, command: str, seats: Mapping[str, Agent]) -> Brief:
    brief, header = _stored_brief(relay), relay.status().state.header
    if brief is None or brief.command != command:
        remedy = f"Resume it with `{brief.command if brief else 'convene'} --id`, or follow it with --continue."
        raise Refusal("invalid", f"#{relay.id} was not started by `{command}`", remedy)
    if header.closed:
        raise Refusal("closed", f"#{relay.id} has ended", f"`read` shows it, and --continue {relay.id} follows it up.")
    if len(seats) != len(header.agents) - 1:
        cause = f"#{relay.id} has {len(header.agents) - 1} seats, not {len(seats)}"
        raise Refusal("usage", cause, "Give a --seat for each, as the RESUME: command does.")
    return brief


@contextmanager
def convened(
    relay: LocalRelay,
    brief: Brief,
    seats: Mapping[str, Agent],
    snapshot: Snapshot | None,
    context: RunContext,
    limits: Limits,
    reporter: Reporter,
) -> Iterator[Consultation]:
    with open_copies(snapshot, brief.origin, context.env) as copies:
        copies.make(list(seats))
        folders = {seat: copies.folder(seat) for seat in seats}
        env = {name: value for name, value in context.env.items() if name not in _GIT_PLACES}
        runner = Runner(relay, seats, context.replace(env=env, folders=folders), limits, reporter)
        yield Consultation(brief, runner, copies)


def _stored_brief(relay: LocalRelay) -> Brief | None:
    try:
        fields = json.loads(read_bytes(_brief_path(relay)))
        texts = {name: str(fields[name]) for name in ("command", "question", "continues", "origin", "digest")}
        documents = {name: str(text) for name, text in fields["documents"].items()}
        # The origin becomes part of a path.
        return Brief(documents=documents, **texts) if fields["version"] == 1 and texts["origin"].isdigit() else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _brief_path(relay: LocalRelay) -> str:
    return f"{relay.runtime}/brief.json"
