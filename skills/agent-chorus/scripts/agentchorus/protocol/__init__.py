"""Declared protocols: from text to a checked table of states. Nothing here uses files or the clock.

This module has that `Table`, and the check of a message against its payload's type: all that a discussion needs to
route its turns. To make one, `parser` reads the tree of `syntax`, which also turns it into a graph. `compiler` checks
its names and paths, and `projection` adds the strict check. Each stage reports its problems and goes on.
"""

from __future__ import annotations

import json

from ..value import Value

END = 0

SCALARS = ("nothing", "text", "integer", "number", "flag", "path")
# For each kind of payload, the types that its JSON may have, and their name.
_JSON: dict[str, tuple[tuple[type, ...], str]] = {
    "nothing": ((type(None),), "null"),
    "text": ((str,), "a string"),
    "path": ((str,), "a string"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "flag": ((bool,), "true or false"),
    "list": ((list,), "an array"),
    "record": ((dict,), "an object"),
}


class Message(Value):
    label: str
    payload: Payload
    intent: str = ""  # always one line


class Step(Value):
    """One turn. The sender picks a label, and that decides the next state."""

    sender: str
    receivers: tuple[str, ...]
    branches: dict[str, int]


class Table(Value):
    """States are numbered from 1 in the order of the text. A state that is not in `steps` is the end."""

    name: str
    roles: tuple[str, ...]
    messages: dict[str, Message]
    start: int
    steps: dict[int, Step]


class Payload(Value):
    kind: str  # one of SCALARS, "list" or "record"
    max_words: int | None = None
    item: Payload | None = None
    fields: tuple[tuple[str, Payload], ...] = ()


class _Unreadable(Exception):
    """JSON that Python would accept, though another reader would fail on it or see something else."""


def is_nothing(payload: Payload) -> bool:
    return payload.kind == "nothing"


def describe(payload: Payload) -> str:
    """The type as a protocol spells it."""
    if payload.item:
        return f"list({describe(payload.item)})"
    if payload.kind == "record":
        return f"record({', '.join(f'{name}: {describe(field)}' for name, field in payload.fields)})"
    return f"text(max_words={payload.max_words})" if payload.max_words else payload.kind


def payload_fault(payload: Payload, text: str | None) -> str | None:
    """Why `text` is not such a payload, in one line; None if it is one."""
    text = (text or "").strip()
    if is_nothing(payload):
        return "it carries nothing, so it takes no message" if text else None
    if not text:
        return f"it needs a message: {describe(payload)}"
    if payload.kind in ("text", "path"):
        return _mismatch(payload, text, "the message")

    try:
        value = json.loads(
            text, object_pairs_hook=_object, parse_int=_integer, parse_float=_float, parse_constant=_constant
        )
    except json.JSONDecodeError as error:
        return f"the message is not bare JSON: {error.msg} (line {error.lineno}, column {error.colno})"
    except RecursionError:
        return "the message is nested too deeply"
    except _Unreadable as error:
        return f"the message holds {error}"
    return _mismatch(payload, value, "the message")


def _mismatch(payload: Payload, value: object, where: str) -> str | None:
    """Recursion follows the type, which the parser keeps shallow, and never the value."""
    types, wanted = _JSON[payload.kind]
    if type(value) not in types:  # not isinstance: to Python, a bool is an int
        return f"{where} must be {wanted}"
    if isinstance(value, str):
        reason = _string_fault(payload, value)
        return reason and f"{where} {reason}"
    if isinstance(value, list) and payload.item:
        faults = (_mismatch(payload.item, item, f"item {n} of {where}") for n, item in enumerate(value, 1))
        return next(filter(None, faults), None)
    if isinstance(value, dict):
        fields = dict(payload.fields)
        if missing := [name for name in fields if name not in value]:
            return f"{where} lacks {', '.join(f'`{name}`' for name in missing)}"
        if extra := [name for name in value if name not in fields]:
            return f"{where} has the unknown field {extra[0][:40]!r}"
        faults = (_mismatch(field, value[name], f"`{name}` in {where}") for name, field in payload.fields)
        return next(filter(None, faults), None)
    return None


def _string_fault(payload: Payload, value: str) -> str | None:
    try:
        value.encode()
    except UnicodeEncodeError:
        return "holds half a surrogate pair"
    if payload.kind == "path":
        reason = _path_fault(value)
        return reason and f"must be a relative path inside the workspace, but it {reason}"
    if payload.max_words and (words := len(value.split())) > payload.max_words:
        return f"has {words} words; the limit is {payload.max_words}"
    return None


def _path_fault(path: str) -> str | None:
    if any(char < " " or "\x7f" <= char <= "\x9f" or char in "\u2028\u2029" for char in path):
        return "holds a line break or another control character"
    path = path.strip()  # as its reader may
    if not path:
        return "is empty"
    if path[0] in "/~":
        return f"starts with {path[0]}"
    if path[1:2] == ":" and path[0].isascii() and path[0].isalpha():
        return "starts with a drive letter"
    if "\\" in path:
        return "holds a backslash"
    return "has a `..` part" if ".." in path.split("/") else None


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for name, value in pairs:
        if name in members:
            raise _Unreadable(f"the field {name[:40]!r} twice")
        members[name] = value
    return members


def _integer(digits: str) -> int:
    if len(digits) > 20 or not -(1 << 63) <= int(digits) < 1 << 63:  # the length first: int() is quadratic
        raise _Unreadable("a whole number that does not fit in 64 bits")
    return int(digits)


def _float(digits: str) -> float:
    if abs(number := float(digits)) == float("inf"):
        raise _Unreadable("a number too large to be read")
    return number


def _constant(name: str) -> None:
    raise _Unreadable(f"{name}, which is not JSON")
