"""What a tool is: its description for the model, its arguments, and the function that answers it.

A tool answers with the lines that the command line prints. It returns no structured content, which harnesses show
the model in place of the text, and in which a peer's words would be neither quoted nor paged.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal

from ..errors import Refusal
from ..value import Value

LONGEST_WAIT = 240  # Codex abandons a silent call after 300 seconds, and Gemini CLI after 600


class Parameter(Value):
    type: Literal["string", "integer", "number", "boolean", "array"]  # just one: not every model's API takes a union
    description: str
    read: Callable[[Any], object]  # returns the argument's value, or raises a ValueError that says what it must be
    required: bool = False
    details: Mapping[str, object] | None = None  # further keywords of its schema

    def schema(self) -> dict[str, object]:
        return {"type": self.type, "description": self.description, **(self.details or {})}


class Request(Value):
    arguments: Mapping[str, Any]  # one for every parameter; None where it was left out
    meta: Mapping[str, object]  # what the client says about the call
    interrupt: int  # a descriptor that becomes readable when a wait must end
    after_reply: ExitStack  # for clean-up that the caller need not wait for


class Tool(Value):
    name: str
    description: str
    parameters: dict[str, Parameter]
    run: Callable[[Request], Iterable[str]]
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = False

    def listing(self) -> dict[str, object]:
        parameters = self.parameters.items()
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": {
                "type": "object",
                "properties": {name: parameter.schema() for name, parameter in parameters},
                "required": [name for name, parameter in parameters if parameter.required],
                "additionalProperties": False,
            },
            "annotations": {
                "readOnlyHint": self.read_only,
                "destructiveHint": self.destructive,
                "idempotentHint": self.read_only or self.idempotent,
                "openWorldHint": False,
            },
        }

    def read_arguments(self, given: Mapping[str, object]) -> dict[str, object]:
        """Every fault is reported at once. A null counts as left out, as some models send one for each."""
        faults = [f"there is no argument {name[:40]!r}" for name in given if name not in self.parameters][:5]
        arguments: dict[str, object] = dict.fromkeys(self.parameters)
        for name, parameter in self.parameters.items():
            try:
                if given.get(name) is not None:
                    arguments[name] = parameter.read(given[name])
                elif parameter.required:
                    faults.append(f"`{name}` is required")
            except ValueError as expected:
                faults.append(f"`{name}` must be {expected}")
        if faults:
            raise Refusal("usage", "; ".join(faults), f"`{self.name}` takes: {', '.join(self.parameters)}.")
        return arguments


def longest_wait(request: Request) -> float:
    return float(min(request.arguments["timeout"] or LONGEST_WAIT, LONGEST_WAIT))


def required(parameter: Parameter) -> Parameter:
    return parameter.replace(required=True)


def text(description: str) -> Parameter:
    return Parameter("string", description, _text)


def name_or_number(description: str) -> Parameter:
    return Parameter("string", description, lambda value: str(value) if type(value) is int else _text(value))


def flag(description: str) -> Parameter:
    return Parameter("boolean", description, _flag)


def whole_number(description: str, least: int = 0) -> Parameter:
    def read(value: object) -> int:
        number = _number(value.removeprefix("#") if isinstance(value, str) else value)
        if number is None or number < least or not number.is_integer():
            raise ValueError(f"a whole number, {least} or more")
        return int(number)

    return Parameter("integer", description, read)


def seconds(description: str) -> Parameter:
    return Parameter("number", description, _seconds)


def choice(description: str, choices: Sequence[str]) -> Parameter:
    def read(value: object) -> object:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return Parameter("string", description, read, details={"enum": list(choices)})


def list_of(item: Parameter) -> Parameter:
    """With the item's description. A lone item counts as a list of one."""

    def read(value: object) -> list[object]:
        try:
            return [item.read(each) for each in (value if isinstance(value, list) else [value])]
        except ValueError as expected:
            raise ValueError(f"a list in which each is {expected}") from None

    return Parameter("array", item.description, read, details={"items": {"type": item.type}})


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("a string")
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _seconds(value: object) -> float:
    number = _number(value)
    if number is None or number >= 1e9:
        raise ValueError("a number of seconds, 0 or more and below a billion")
    return number


def _number(value: object) -> float | None:
    """Models often put a number in quotes."""
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        return float(value) if 0 <= float(value) < 1e15 else None
    except (ValueError, OverflowError):
        return None


def _discussion_id(value: object) -> str:
    if found := re.fullmatch(r"\s*#?([0-9]{6})\s*", str(value)):
        return found[1]
    raise ValueError("six digits")


DISCUSSION_ID = Parameter("string", "The discussion's six digits.", _discussion_id)
TIMEOUT = {"timeout": seconds(f"Seconds to wait; {LONGEST_WAIT} by default and at most.")}
