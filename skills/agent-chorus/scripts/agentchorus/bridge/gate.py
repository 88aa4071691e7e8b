"""Authenticate a request. With credentials set, it must carry them; without, it must not come from a web page."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import re

from ..errors import Refusal
from ..value import Value
from .denials import Denial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Mapping
    from email.message import Message

ID_VARIABLE, SECRET_VARIABLE = "CF_ACCESS_CLIENT_ID", "CF_ACCESS_CLIENT_SECRET"

# Cloudflare Access keeps the first pair to itself, so a client sends the same values under both.
_HEADER_PAIRS = (("CF-Access-Client-Id", "CF-Access-Client-Secret"), ("X-Bridge-Client-Id", "X-Bridge-Client-Secret"))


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


def same_secret(given: str, expected: str) -> bool:
    """In constant time. Comparing digests hides the length too."""
    digests = [hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest() for text in (given, expected)]
    return hmac.compare_digest(*digests)


def _only(headers: Message, name: str) -> str:
    values = headers.get_all(name, [])
    return str(values[0]).strip() if len(values) == 1 else ""
