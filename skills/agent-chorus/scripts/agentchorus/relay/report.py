"""What one stored discussion comes to, for those who only look at it.

An `Account` has all of it, for the exports and the page: what was asked, what was said and what was decided. A
`Summary` says what it is and how it stands without decoding its turns, for lists and totals.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import sys
from contextlib import suppress

from ..discussion import CALLER
from ..discussion.forms import (
    OPERATOR_ASKS,
    PACKET,
    PURPOSES,
    Consensus,
    decision_of,
    find_sections,
    parse_consensus,
)
from ..discussion.header import Damage, Header
from ..discussion.signatures import Signatures, close_warnings, false_ending, signatures_of
from ..discussion.steering import Absence, absences, usage_by_seat, usage_of
from ..discussion.transcript import Transcript, Turn
from ..errors import Refusal
from ..store import locks, transcripts
from ..store.files import read_bytes, read_json
from ..store.places import SCRIPT, Location
from ..store.transcripts import INDEX_NAME
from ..text import one_line
from ..usage import Usage
from ..value import Value
from . import Context
from .results import Status, status_of

_ASKING = ("Goal", "Questions for participants")
_EXTENDING = ("New Question", "Updated Done Condition")

_PROGRAM_OPTIONS = ("--seat", "--author", "--gate")
_WORD = re.compile(r"[a-z-]{1,20}")
_REPORTED = re.compile(rf"## \w+: ({_WORD.pattern})\n|(Answered), |No seat answered")


class RecordedOutcome(Value):
    result: str  # implemented, partial, not_implemented or superseded
    note: str | None


class Outcomes:
    """Reads each store's index once. An index that cannot be read is named in `unreadable`, and hides nothing else."""

    def __init__(self) -> None:
        self._by_store: dict[str, dict[str, RecordedOutcome]] = {}
        self.unreadable: dict[str, Refusal] = {}  # by the index's path

    @property
    def warnings(self) -> list[str]:
        return [f"recorded outcomes are not shown: {refusal.cause}" for refusal in self.unreadable.values()]

    def of(self, location: Location) -> RecordedOutcome | None:
        if location.store not in self._by_store:
            self._by_store[location.store] = self._read(location.store)
        return self._by_store[location.store].get(location.id)

    def _read(self, store: str) -> dict[str, RecordedOutcome]:
        path = os.path.join(store, INDEX_NAME)
        if not os.path.lexists(path):  # most stores have none, and need not load SQLite
            return {}
        from ..telemetry import index

        try:
            rows = index.outcomes(store)
        except Refusal as refusal:
            self.unreadable[path] = refusal
            return {}
        return {key: RecordedOutcome(one_line(result), one_line(note) or None) for key, (result, note) in rows.items()}


class Question(Value):
    turn: int
    text: str


class Account(Value):
    status: Status
    turns: tuple[Turn, ...]
    usage: dict[str, Usage]  # of the headless calls, by seat
    absences: tuple[Absence, ...]
    damage: Damage | None = None  # its status or its signed text was edited, so nothing below is known
    consensus: Consensus | None = None
    proposed: Consensus | None = None  # in a proposal that is still open
    signatures: Signatures | None = None  # of either
    close_warnings: tuple[str, ...] = ()
    outcome: RecordedOutcome | None = None
    warnings: tuple[str, ...] = ()  # what could not be read

    @property
    def header(self) -> Header:
        return self.status.state.header

    @property
    def has_ended(self) -> bool:
        return self.header.closed and not self.damage

    @property
    def command(self) -> str:
        """The one-line command that wrote the packet, if one did."""
        goal = self._packet().get("Goal") if CALLER in self.header.inactive.values() else None
        return next((command for command, purpose in PURPOSES.items() if purpose.goal == goal), "")

    def questions(self) -> list[Question]:
        """The packet's, then each extension's. The oldest transcripts have no packet, and ask only their subject."""
        packet = self._packet()
        parts = [packet[title] for title in _ASKING if title in packet]
        if command := self.command:  # the operator's own words, without the form that the helper put around them
            lines = parts[-1].partition(OPERATOR_ASKS)[2].split("\n")
            own = "\n".join(line[2:] for line in lines)
            parts = [parts[0], own and f"Focus: {own}"] if command == "review" else [own]
        asked = [Question(1, "\n\n".join(filter(None, parts)) or self.header.subject)]
        for turn in self.turns:
            if turn.record.kind == "extension":
                sections = find_sections(turn.body, _EXTENDING, whole=True).content
                asked.append(Question(turn.number, sections.get(_EXTENDING[0]) or turn.body))
        return asked

    def last_moves(self) -> list[Turn]:
        """Each seat's last word in a protocol that reached its end, in order. They stand whatever the closer wrote."""
        moves = [turn for turn in self.turns if turn.record.label]
        if not moves or moves[-1].record.label != self.turns[-1].record.outcome:
            return []
        latest = {turn.author: turn.number for turn in moves if turn.record.kind != "signal"}
        return [turn for turn in moves if turn.number in (latest.get(turn.author), moves[-1].number)]

    def first_answers(self) -> list[Turn]:
        """What each seat told a caller before it had seen the others, so that no later agreement can hide it."""
        answers: dict[str, Turn] = {}
        for turn in self.turns if CALLER in self.header.inactive.values() else ():
            if turn.record.independent:
                answers.setdefault(turn.author, turn)
        return list(answers.values())

    def for_sharing(self) -> Account:
        """With only the kind of each failure. A program's own error may hold a key, or a path of this machine."""
        absences = tuple(absence.replace(message="") for absence in self.absences)
        return self.replace(turns=tuple(map(_without_error, self.turns)), absences=absences)

    def _packet(self) -> dict[str, str]:
        return find_sections(self.turns[0].body, PACKET.titles(), whole=True).content

    def require_closed(self) -> None:
        if self.damage:
            raise self.damage
        if not self.header.closed:
            cause = f"discussion #{self.header.id} is still open, so it has no decision yet"
            raise Refusal("invalid", cause, "Export it without --decision, or wait until it is closed.")


def account_of(context: Context, location: Location, transcript: Transcript | None = None) -> Account:
    transcript = transcript or transcripts.load(location)
    try:
        header, turns = transcript.header, tuple(transcript.turns())
        status = status_of(context, location, transcript)
        account = Account(status, turns, usage_by_seat(header, turns), tuple(absences(header, turns)))
        if fault := false_ending(transcript):
            return account.replace(damage=Damage(fault, location.path))
        return _with_ending(account, location, transcript) if header.closed else _with_proposal(account, transcript)
    except Damage as damage:
        raise Damage(damage.fault, location.path) from None


def _without_error(turn: Turn) -> Turn:
    if not turn.record.absence:
        return turn
    return turn.replace(record=turn.record.replace(absence={**turn.record.absence, "message": ""}))


def _with_ending(account: Account, location: Location, transcript: Transcript) -> Account:
    consensus, outcomes = decision_of(transcript), Outcomes()
    return account.replace(
        consensus=consensus,
        signatures=signatures_of(transcript) if consensus else None,
        close_warnings=() if account.status.state.cancelled else close_warnings(transcript),
        outcome=outcomes.of(location),
        warnings=tuple(outcomes.warnings),
    )


def _with_proposal(account: Account, transcript: Transcript) -> Account:
    if not (signatures := signatures_of(transcript)):
        return account
    warnings = close_warnings(transcript, signatures.text.number)
    return account.replace(
        proposed=parse_consensus(signatures.text.body), signatures=signatures, close_warnings=warnings
    )


class Summary(Value):
    kind: str  # the one-line command that began it, or `discussion`
    # `running` or `stopped`; a run's own word, such as `block` or `done`; `decided`, `cancelled`, `superseded` or
    # `closed`; or `open`, for a discussion that no run drives.
    result: str
    usage: dict[str, Usage]  # by seat; a build's leaves out its reviews, which have their own
    resume: str = ""  # the command that carries it on, if it has stopped
    parent: str = ""  # the build that this review is a step of
    continues: str = ""  # the discussion that this one follows up

    @property
    def is_running(self) -> bool:
        return self.result == "running"

    @property
    def is_stopped(self) -> bool:
        """Whether it is unfinished, and its process has gone."""
        return bool(self.resume)


def summary_of(location: Location, transcript: Transcript) -> Summary:
    header = transcript.header
    is_one_line = header.inactive.get("agent1") == CALLER
    brief = read_json(f"{location.runtime}/brief.json") if is_one_line else {}
    run = _run_without_report(location) if is_one_line or header.names else {}
    kind = "discussion"
    if is_one_line:
        kind = brief["command"] if str(brief.get("command")) in PURPOSES else _kind_by_goal(transcript)

    result, resume = str(run.get("result") or ""), ""
    if not (is_one_line and _WORD.fullmatch(result)):
        result = ""
    if header.closed:
        result = result or _ending(kind, transcript)
    elif not (is_one_line or run):
        result = "open"
    elif has_process(location):
        result = "running"
    else:
        result = result or "stopped"
        resume = _resume_command(location, kind, str(run.get("resume", "")))
    parent, continues = (one_line(str(brief.get(key) or "")) for key in ("parent", "continues"))
    return Summary(kind, result, usage_of(transcript), resume, parent, continues)


def has_process(location: Location) -> bool:
    """Whether a run drives this discussion at this moment."""
    return locks.is_held(f"{location.runtime}/run.lock")


def _run_without_report(location: Location) -> dict[str, object]:
    """The report comes last in `run.json`, and is nearly all of it."""
    with suppress(OSError, ValueError, RecursionError):
        start = read_bytes(f"{location.runtime}/run.json").partition(b', "report": ')[0]
        return dict(json.loads(start.decode() + "}"))
    return read_json(f"{location.runtime}/run.json")


def _resume_command(location: Location, kind: str, stored: str) -> str:
    """Agents can write the store, so the stored command gives only options, and none that chooses what is run.

    With no --seat, `--id` takes the stored seats, once it has checked that the user named them before.
    """
    try:
        words = shlex.split(one_line(stored))
    except ValueError:
        words = []
    root = words[2:4] if words[2:3] == ["--root"] else []
    command, options = ["convene" if kind == "discussion" else kind, "--id", location.id], []
    for previous, word in zip(words[8:], words[9:]) if words[6:9] == command else ():
        if previous not in _PROGRAM_OPTIONS and word.partition("=")[0] not in (*_PROGRAM_OPTIONS, "--no-sandbox"):
            options.append(word)
    return shlex.join([sys.executable, SCRIPT, *root, "--store", location.store, *command, *options])


def _kind_by_goal(transcript: Transcript) -> str:
    """For a run that has lost its brief. Only `decide` takes a packet with a goal of the user's own."""
    packet = transcript.turn(1).body
    return next((kind for kind, it in PURPOSES.items() if packet.startswith(f"## Goal\n\n{it.goal}")), "decide")


def _ending(kind: str, transcript: Transcript) -> str:
    """Version 0.2.0 stored no result, and a run may be killed between its close and storing one."""
    last = transcript.last_turn()
    if last.record.kind == "report" and (said := _REPORTED.match(last.body)):
        return said[1] or ("answered" if said[2] else "unanswered")
    if transcript.header.superseded_by:
        return "superseded"
    if last.record.cancels:
        return "cancelled"
    signatures = signatures_of(transcript)
    if signatures and signatures.summary != "alone":
        return "decided"
    return "undecided" if kind == "decide" else "closed"
