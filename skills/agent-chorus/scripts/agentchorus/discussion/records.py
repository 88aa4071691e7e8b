"""The record line under a turn's stamp: what only the helper may say about that turn.

This is a stored format. Fields may be added, never renamed or given another type, and a reader ignores those
that it does not know.
"""

from __future__ import annotations

import json

from ..value import Value

OPENING, CLOSING = "<!-- chorus ", " -->"


class Record(Value):
    # A seat's: packet, message, signal, extension, proposal, signature, close. The helper's last turn: report.
    # The operator's: invite, steer, supersede, absence, return.
    kind: str
    next: str = ""
    seen: int = -1  # the last turn that its author had been shown
    lines: int = 0  # of the body, so that a file cut short is noticed
    tail: int = 0  # the length of its last line, for the same reason
    key: str = ""
    digest: str = ""  # of the arguments that came with the key
    trivial: bool = False
    independent: bool = False  # composed without sight of any turn but the packet
    label: str = ""
    outcome: str = ""  # how a declared protocol ended: "aborted", or the label of its last step
    taken_from: str = ""  # the seat that the operator took the turn from
    limit: int = -1  # the turn limit that the operator set
    git: dict[str, str] | None = None  # `head` and `upstream`, as verified; `repository` if not the discussion's
    proposal: int = 0  # the turn of the proposal that this one makes, signs, leaves open or closes with
    dissent: bool = False  # a signature whose body is an objection
    remark: bool = False  # a signature that agrees, and whose body is what the seat said beside that
    fence: str = ""  # the line that the helper put under the body, to close a code fence that it left open
    by_operator: bool = False  # a packet that stands under agent1's name, though that seat did not write it
    dropped: str = ""  # the seat that the operator took out of the ring
    absence: dict[str, str] | None = None  # `seat`, `name`, `failure` and `message`
    usage: dict[str, object] | None = None  # of the calls that made this turn
    round: str = ""  # the task that an independent answer is for, such as `find` or `check`
    part: int = 0  # the part of the work that it is about, if the round has several


# Each key of the line with its JSON type, in the order in which they are written.
STORED_KEYS = {
    "kind": str,
    "next": str,
    "seen": int,
    "lines": int,
    "tail": int,
    "key": str,
    "digest": str,
    "trivial": bool,
    "independent": bool,
    "label": str,
    "outcome": str,
    "taken_from": str,
    "limit": int,
    "git": dict,
    "proposal": int,
    "dissent": bool,
    "remark": bool,
    "fence": str,
    "by_operator": bool,
    "dropped": str,
    "absence": dict,
    "usage": dict,
    "round": str,
    "part": int,
}


def format_record(record: Record) -> str:
    unset = Record("")
    stored = {key: value for key in STORED_KEYS if (value := getattr(record, key)) != getattr(unset, key)}
    return OPENING + encode(stored) + CLOSING


def encode(value: object) -> str:
    """JSON on one ASCII line in which nothing can end an HTML comment."""
    line = json.dumps(value, separators=(",", ":"))
    return line.replace("<", "\\u003c").replace(">", "\\u003e").replace("--", "-\\u002d")


def parse_record(line: str) -> Record | None:
    """None if the line is damaged."""
    try:
        fields = json.loads(line[len(OPENING) : -len(CLOSING)]) if line.endswith(CLOSING) else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or "kind" not in fields:
        return None
    known = {name: value for name, value in fields.items() if name in STORED_KEYS}
    return Record(**known) if all(type(value) is STORED_KEYS[name] for name, value in known.items()) else None


def describe_git(verified: dict[str, str]) -> str:
    where = f" in repository {verified['repository']}" if verified.get("repository") else ""
    return f"clean; HEAD {verified.get('head')} matches {verified.get('upstream')}{where}"
