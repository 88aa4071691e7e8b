"""What a stored discussion is and how it stands, without decoding its turns: for lists, totals and pages."""

from __future__ import annotations

import json
import re
import shlex
import sys
from contextlib import suppress

from ..discussion.forms import CALLER_GOALS
from ..discussion.seats import CALLER
from ..discussion.signatures import signatures_of
from ..discussion.steering import usage_of
from ..discussion.transcript import Transcript
from ..store import locks
from ..store.catalog import Location
from ..store.files import read_bytes, read_json
from ..store.places import SCRIPT
from ..text import one_line
from ..usage import Usage
from ..value import Value

KINDS = ("discussion", "ask", "decide", "review", "build")
_PROGRAM_OPTIONS = ("--seat", "--author", "--gate")
_WORD = re.compile(r"[a-z-]{1,20}")
_REPORTED = re.compile(rf"## \w+: ({_WORD.pattern})\n|(Answered), |No seat answered")


class Summary(Value):
    kind: str  # one of KINDS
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
        kind = brief["command"] if brief.get("command") in KINDS else _kind_by_goal(transcript)

    result, resume = str(run.get("result") or ""), ""
    if not (is_one_line and _WORD.fullmatch(result)):
        result = ""
    if header.closed:
        result = result or _ending(kind, transcript)
    elif not (is_one_line or run):
        result = "open"
    elif locks.is_held(f"{location.runtime}/run.lock"):
        result = "running"
    else:
        result = result or "stopped"
        resume = _resume_command(location, kind, str(run.get("resume", "")))
    parent, continues = (one_line(str(brief.get(key) or "")) for key in ("parent", "continues"))
    return Summary(kind, result, usage_of(transcript), resume, parent, continues)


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
    return next((kind for kind, goal in CALLER_GOALS.items() if packet.startswith(f"## Goal\n\n{goal}")), "decide")


def _ending(kind: str, transcript: Transcript) -> str:
    """Version 0.2.0 stored no result, and a run may be killed between its close and storing one."""
    last = transcript.turn(transcript.header.turn)
    if last.record.kind == "report" and (said := _REPORTED.match(last.body)):
        return said[1] or ("answered" if said[2] else "unanswered")
    if transcript.header.superseded_by:
        return "superseded"
    if last.record.trivial or last.record.kind == "steer":
        return "cancelled"
    signatures = signatures_of(transcript)
    if signatures and signatures.summary != "alone":
        return "decided"
    return "undecided" if kind == "decide" else "closed"
