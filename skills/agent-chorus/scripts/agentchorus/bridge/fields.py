"""Read the JSON object of a request or a reply. Neither end trusts the other, so every field is checked as it is read.

A fault names the field and never its value, which could be a secret or a message.
"""

from __future__ import annotations

import json
import re

from ..discussion.seats import parse_agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

MAX_REQUEST_BYTES = 2 << 20
SECRET_PATTERN = "[!-~]{1,200}"  # of a token or a nonce: fit for a header

_MAX_DIGITS = 15
_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a whole number", list: "a list", dict: "an object"}


class Malformed(Exception):
    """Says what is wrong, as a clause. Each end turns it into a refusal of its own."""


class Fields:
    """A field that is `null` counts as left out."""

    def __init__(self, data: object) -> None:
        if not isinstance(data, dict):
            raise Malformed("a JSON object was expected")
        self.data: dict[str, object] = data

    @classmethod
    def parse(cls, encoded: bytes) -> Fields:
        try:
            return cls(json.loads(encoded.decode("utf-8-sig"), parse_int=_short_integer))
        except UnicodeDecodeError as error:
            raise Malformed(f"it is not UTF-8 at offset {error.start}") from None
        except json.JSONDecodeError as error:
            raise Malformed(f"it is not JSON at line {error.lineno}, column {error.colno}") from None
        except RecursionError:
            raise Malformed("it is nested too deeply") from None

    def has(self, name: str) -> bool:
        return self.data.get(name) is not None

    def get(self, name: str, kind: type[T]) -> T | None:
        return self.need(name, kind) if self.has(name) else None

    def need(self, name: str, kind: type[T]) -> T:
        value = self.data.get(name)
        if type(value) is not kind:  # `isinstance` would take true for a number
            raise Malformed(f"`{name}` must be {_TYPE_NAMES[kind]}")
        return value

    def flag(self, name: str) -> bool:
        return bool(self.get(name, bool))

    def count(self, name: str, default: int | None = None) -> int:
        value = self.need(name, int) if default is None or self.has(name) else default
        if self.has(name) and value < 0:
            raise Malformed(f"`{name}` must be 0 or more")
        return value

    def seconds(self, name: str, default: float) -> float:
        value = self.data[name] if self.has(name) else default
        if isinstance(value, bool) or not isinstance(value, (int, float)) or not value >= 0:
            raise Malformed(f"`{name}` must be a number of seconds, 0 or more")
        return value

    def matching(self, name: str, pattern: str, meaning: str) -> str:
        """A string, or a whole number as its digits."""
        value = self.data.get(name)
        if type(value) not in (str, int) or not re.fullmatch(pattern, str(value)):
            raise Malformed(f"`{name}` must be {meaning}")
        return str(value)

    def secret(self, name: str) -> str:
        self.need(name, str)
        return self.matching(name, SECRET_PATTERN, "up to 200 ASCII characters, without spaces")

    def discussion_id(self, name: str) -> str:
        return self.matching(name, "[0-9]{6}", "an ID of six digits")

    def seat(self, name: str) -> str:
        try:
            return parse_agent(self.data.get(name))
        except ValueError as expected:
            raise Malformed(f"`{name}` must be {expected}") from None

    def child(self, name: str) -> Fields:
        return Fields(self.need(name, dict))

    def children(self, name: str) -> list[Fields]:
        return [Fields(item) for item in self.need(name, list)]


def encode(data: object) -> bytes:
    return json.dumps(data, ensure_ascii=False).encode("utf-8", "replace") + b"\n"


def _short_integer(digits: str) -> int:
    # Before Python 3.11, converting a megabyte of digits would stop every thread for seconds.
    if len(digits) > _MAX_DIGITS:
        raise Malformed("it holds a number that is too long")
    return int(digits)
