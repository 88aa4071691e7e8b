"""Seats on other machines: a store served over HTTP, and the `Relay` that reaches one.

On the serving machine, `server` reads each request and checks who sent it, and `routes` calls the operations of
`relay` for the client that holds the seat. On the other, `remote` is the `Relay` behind --url. It sends each request
through `http_client`, which repeats it until it is answered. `codec` turns drafts and results into JSON and back.

This module has what both ends agree on: checked JSON, refusals as HTTP errors, and credentials.
"""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import json
import re
from collections.abc import Collection, Mapping
from email.message import Message
from typing import TypeVar

from ..discussion import parse_seat
from ..errors import Refusal
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..errors import Kind


T = TypeVar("T")

MAX_REQUEST_BYTES = 2 << 20
SECRET_PATTERN = "[!-~]{1,200}"  # of a token or a nonce: fit for a header

_MAX_DIGITS = 15
_TYPE_NAMES = {str: "a string", bool: "true or false", int: "a whole number", list: "a list", dict: "an object"}

_KINDS_OF_STATUS: tuple[tuple[int, tuple[Kind, ...]], ...] = (
    (400, ("usage", "invalid", "illegal-move")),
    (403, ("forbidden",)),
    (404, ("not-found",)),
    (409, ("out-of-turn", "stale", "unread", "key-conflict", "turn-limit")),
    (409, ("ambiguous", "locked", "conflict", "not-clean")),
    (410, ("closed",)),
    (413, ("too-large",)),
    (503, ("damaged", "unwritable", "io", "command-failed", "unreachable")),
)
# The codes that only a bridge returns, each with its status and the kind of refusal that it is to a command.
_OWN_CODES: dict[str, tuple[int, Kind]] = {
    "unauthorized": (401, "forbidden"),
    "token-required": (401, "forbidden"),
    "token-unknown": (403, "forbidden"),
    "seat-taken": (409, "conflict"),
    "lease-expired": (410, "forbidden"),
    "busy": (429, "unreachable"),
}
_CODES = {str(kind): (status, kind) for status, kinds in _KINDS_OF_STATUS for kind in kinds} | _OWN_CODES
JOIN_AGAIN = ("token-required", "token-unknown", "lease-expired")

ID_VARIABLE, SECRET_VARIABLE = "CF_ACCESS_CLIENT_ID", "CF_ACCESS_CLIENT_SECRET"

# Cloudflare Access keeps the first pair to itself, so a client sends the same values under both.
_HEADER_PAIRS = (("CF-Access-Client-Id", "CF-Access-Client-Secret"), ("X-Bridge-Client-Id", "X-Bridge-Client-Secret"))


class Malformed(Exception):
    """Says what is wrong, as a clause. Each end turns it into a refusal of its own."""


class Fields:
    """The JSON object of a request or a reply. A field that is `null` counts as left out.

    Neither end trusts the other, so every field is checked as it is read. A fault names the field and never its value,
    which could be a secret or a message.
    """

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
        if default is not None and not self.has(name):
            return default
        if (value := self.need(name, int)) < 0:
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
            return parse_seat(self.data.get(name))
        except ValueError as expected:
            raise Malformed(f"`{name}` must be {expected}") from None

    def child(self, name: str) -> Fields:
        return Fields(self.need(name, dict))

    def children(self, name: str) -> list[Fields]:
        return [Fields(item) for item in self.need(name, list)]


def _short_integer(digits: str) -> int:
    # Before Python 3.11, converting a megabyte of digits would stop every thread for seconds.
    if len(digits) > _MAX_DIGITS:
        raise Malformed("it holds a number that is too long")
    return int(digits)


class Denial(Refusal):
    """A refusal as an HTTP error, in words that reveal nothing about the bridge's machine."""

    def __init__(self, code: str, cause: str, remedy: str, **details: object) -> None:
        self.status, kind = _CODES.get(code, (503, "unreachable"))
        super().__init__(kind, cause, remedy, **details)
        self.code = code

    def as_reply(self) -> dict[str, object]:
        return {"error": self.cause, "code": self.code, "remedy": self.remedy, **self.details}


class Credentials(Value):
    id: str
    secret: str

    def headers(self) -> dict[str, str]:
        return {name: value for names in _HEADER_PAIRS for name, value in zip(names, (self.id, self.secret))}

    def __repr__(self) -> str:
        return "Credentials(...)"


def credentials_from(env: Mapping[str, str], client_id: str | None, secret: str | None) -> Credentials | None:
    """Each half from its flag, else from its variable."""
    halves = {
        f"{ID_VARIABLE} (--cf-client-id)": (client_id or env.get(ID_VARIABLE, "")).strip(),
        f"{SECRET_VARIABLE} (--cf-client-secret)": (secret or env.get(SECRET_VARIABLE, "")).strip(),
    }
    if not any(halves.values()):
        return None
    for name, value in halves.items():
        if not value:
            raise Refusal("usage", f"half a pair of credentials: {name} is missing", "Give both, or neither.")
        if not (value.isascii() and value.isprintable() and len(value) <= 1024):
            remedy = "Use up to 1024 printable ASCII characters."
            raise Refusal("invalid", f"{name} cannot go in an HTTP header", remedy)
    return Credentials(*halves.values())


def is_loopback(host: str) -> bool:
    """Decided without a lookup, whose answer could change before it is used."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def same_secret(given: str, expected: str) -> bool:
    """In constant time. Comparing digests hides the length too."""
    digests = [hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest() for text in (given, expected)]
    return hmac.compare_digest(*digests)


def check_credentials(expected: Credentials, headers: Message) -> None:
    # Both halves are always compared, so the time taken does not say which was wrong.
    matches = [
        same_secret(_only(headers, id_name), expected.id) & same_secret(_only(headers, secret_name), expected.secret)
        for id_name, secret_name in _HEADER_PAIRS
    ]
    if not any(matches):
        raise Denial(
            "unauthorized",
            "the bridge's credentials are missing or wrong",
            f"Set {ID_VARIABLE} and {SECRET_VARIABLE} to the pair that its operator gave you.\n"
            f"They travel as the headers {', or '.join(map(' and '.join, _HEADER_PAIRS))}.",
        )


def check_not_a_page(method: str, headers: Message, names: Collection[str]) -> None:
    """Keep out a browser that a page has aimed at the bridge. `names` are the bridge's own, beyond loopback."""
    authority = _only(headers, "Host").lower()
    host = re.sub(r":[0-9]*$", "", authority).strip("[]")
    # A page can point its own name at this address, but its browser still sends that name.
    if not is_loopback(host) and host not in names:
        remedy = "Use the address that the bridge printed. Behind a proxy, start the bridge with credentials."
        raise Denial("forbidden", "a bridge without credentials does not answer to that Host", remedy)
    is_foreign = any(origin.lower() != f"http://{authority}" for origin in headers.get_all("Origin", []))
    if is_foreign or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        raise Denial("forbidden", "the bridge does not answer web pages", "Call it from a program, with no Origin.")
    # A form can post any body, but not under this type.
    if method == "POST" and headers.get_content_type() != "application/json":
        raise Denial("invalid", "the request is not marked as JSON", "Send Content-Type: application/json.")


def _only(headers: Message, name: str) -> str:
    values = headers.get_all(name, [])
    return str(values[0]).strip() if len(values) == 1 else ""
