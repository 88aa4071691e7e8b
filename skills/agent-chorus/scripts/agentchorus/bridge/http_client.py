"""Send one HTTP request to a bridge, and repeat it until it is answered. No redirect is followed."""

from __future__ import annotations

import base64
import http.client
import json
import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

from .. import __version__
from ..errors import Interruption, Refusal
from ..text import one_line, parse_seconds, visible
from . import ID_VARIABLE, SECRET_VARIABLE, Credentials, Denial, Fields, Malformed, is_loopback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ssl import SSLContext

PLAIN_VARIABLE = "AGENTCHORUS_INSECURE_HTTP"
RETRY_VARIABLE = "AGENTCHORUS_RETRY_FOR"
POLL_SECONDS = 50.0  # under the 60 for which nginx, by default, waits on a silent server

_STRANGER_SECONDS = 3.0
_CONNECT_SECONDS = 10.0
_REPLY_SECONDS = 30.0
_GRACE_SECONDS = 3.0  # for the reply to a wait that has run its time
_MAX_REPLY_BYTES = 80 << 20  # a turn that another program wrote can be as large as a transcript
_CERTIFICATE_ERROR = "SSLCertVerificationError"  # by name, since a Python may be built without `ssl`
# The bridge returns these only once it has looked for the key, so they show that no earlier try wrote the turn.
_NOT_WRITTEN = ("invalid", "out-of-turn", "closed", "stale", "unread", "key-conflict", "turn-limit", "illegal-move")


class _Lost(Exception):
    """No answer came from the bridge, and another try may bring one."""

    def __init__(self, cause: str, *, may_have_arrived: bool) -> None:
        super().__init__(cause)
        self.may_have_arrived = may_have_arrived


class Link:
    def __init__(self, url: str, credentials: Credentials | None, env: Mapping[str, str]) -> None:
        self._address = _address(url, env)
        self.url = self._address.geturl()
        self.is_known = False  # a bridge has answered at this address
        self._lost_replies = 0  # requests that may have been carried out, though no answer came
        self._credentials, self._env, self._retry_seconds = credentials, env, _retry_seconds(env)
        self._tls = _tls_context(env.get("SSL_CERT_FILE")) if self._address.scheme == "https" else None

    def request(
        self, method: str, path: str, fields: Mapping[str, object], token: str | None, deadline: float = math.inf
    ) -> Fields:
        """The request must be safe to repeat. Tries end soon after `deadline`, a monotonic time, as does a wait."""
        given = {name: value for name, value in fields.items() if value is not None}
        failing_since, pause = None, 0.05
        while True:
            remaining, held = max(0.0, deadline - time.monotonic()), 0.0
            if path.endswith("/wait"):
                given["timeout"] = held = round(min(remaining, POLL_SECONDS), 3)
            silence = min(held + _REPLY_SECONDS, remaining + _GRACE_SECONDS)
            try:
                return self._understand(*self._exchange(method, path, given, token, silence))
            except _Lost as lost:
                self._lost_replies += lost.may_have_arrived
                failing_since = failing_since or time.monotonic()
                if time.monotonic() + pause > min(deadline, failing_since + self._retry_time()):
                    remedy = "Check the address, that the bridge is running, and that this sandbox may use the network."
                    raise Refusal("unreachable", f"cannot reach the bridge at {self.url}: {lost}", remedy) from None
            time.sleep(pause)
            pause = min(2 * pause, 2.0)

    @contextmanager
    def understanding(self) -> Iterator[None]:
        """A reply that the block finds malformed is a refusal, and as good as lost."""
        try:
            yield
        except Malformed as fault:
            self._lost_replies += 1
            raise self._strange(fault) from None

    @contextmanager
    def writing(self, given_key: str | None) -> Iterator[str]:
        """Yields a turn's idempotency key. If the block may have written the turn, its failure says so."""
        key, lost_before = given_key or os.urandom(16).hex(), self._lost_replies
        doubt = "the turn may have been written, but no receipt came"
        same_key = "" if given_key else f" with --idempotency-key {key}"
        repeat = f"repeat the command{same_key}, which writes the turn only once."
        try:
            with self.understanding():
                yield key
        except KeyboardInterrupt:
            raise Interruption(f"Note that {doubt}.\nTo be sure, {repeat}", idempotency_key=key) from None
        except Refusal as refusal:
            if self._lost_replies == lost_before or refusal.kind in _NOT_WRITTEN:
                raise
            cause, remedy = f"{doubt}: {refusal.cause}", f"{refusal.remedy}\nThen {repeat}"
            raise Refusal(refusal.kind, cause, remedy, idempotency_key=key) from None

    def _retry_time(self) -> float:
        """Where no bridge has ever answered, the address is more likely wrong than the network down."""
        if self.is_known:
            return self._retry_seconds
        return min(self._retry_seconds, _STRANGER_SECONDS) if self._lost_replies else 0.0

    def _strange(self, fault: object) -> Refusal:
        cause = f"{self.url} does not answer as an AgentChorus bridge: {fault}"
        return Refusal("unreachable", cause, "Check the address (http or https?), and both ends' versions.")

    def _exchange(
        self, method: str, path: str, fields: Mapping[str, object], token: str | None, silence: float
    ) -> tuple[int, bytes]:
        headers, body = {"User-Agent": f"agent-chorus/{__version__}"}, None
        if method == "POST":
            body = json.dumps(fields, ensure_ascii=False).encode("utf-8", "surrogateescape")
            headers["Content-Type"] = "application/json"
        elif fields:
            path += "?" + urlencode({name: json.dumps(value).strip('"') for name, value in fields.items()})
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if self._credentials:
            headers.update(self._credentials.headers())
        connection, is_connected = self._connection(min(_CONNECT_SECONDS, silence)), False
        try:
            connection.connect()
            is_connected = True
            connection.sock.settimeout(silence)
            connection.request(method, self._address.path + path, body, headers)
            with connection.getresponse() as response:
                data = response.read(_MAX_REPLY_BYTES)
                if len(data) == _MAX_REPLY_BYTES:
                    raise self._strange("its reply is too large")
                if response.length:
                    raise http.client.HTTPException("its reply was cut short")
                return response.status, data
        except (OSError, http.client.HTTPException) as error:
            cause = one_line(str(getattr(error, "strerror", None) or error))[:200]
            if type(error).__name__ == _CERTIFICATE_ERROR:
                remedy = "Check the address. For a private authority, set SSL_CERT_FILE to its certificate."
                raise Refusal("unreachable", f"the certificate of {self.url} is not trusted: {cause}", remedy) from None
            raise _Lost(cause, may_have_arrived=is_connected) from None
        finally:
            connection.close()

    def _connection(self, timeout: float) -> http.client.HTTPConnection:
        host, port = self._address.hostname or "", self._address.port
        if self._address.scheme == "http":
            return http.client.HTTPConnection(host, port or 80, timeout=timeout)
        proxy = _proxy(host, self._env)
        if proxy is None:
            return http.client.HTTPSConnection(host, port or 443, timeout=timeout, context=self._tls)
        connection = http.client.HTTPSConnection(
            proxy.hostname or "", proxy.port or 80, timeout=timeout, context=self._tls
        )
        connection.set_tunnel(host, port or 443, _proxy_login(proxy))
        return connection

    def _understand(self, status: int, data: bytes) -> Fields:
        try:
            reply = Fields.parse(data)
            denial = None if status in (200, 201) else _denial(reply)
        except Malformed as fault:
            raise self._foreign(status, fault) from None
        self.is_known = True
        if denial is None:
            return reply
        if denial.code == "busy":
            raise _Lost(denial.cause, may_have_arrived=False)
        if denial.code == "not-found":  # the address may have come from a variable that was long forgotten
            raise Denial(denial.code, f"{denial.cause} (asked {self.url})", denial.remedy)
        self._lost_replies += denial.code == "internal"
        raise denial

    def _foreign(self, status: int, fault: Malformed) -> Exception:
        """For a reply that is not the bridge's, but a proxy's or another server's."""
        if status in (408, 429) or status >= 500:
            return _Lost(f"a proxy answered HTTP {status}", may_have_arrived=True)
        if status in (401, 403) or 300 <= status < 400:
            what = "a redirect, which is never followed" if status < 400 else "a refusal"
            remedy = f"Check the address. Behind Cloudflare Access, set {ID_VARIABLE} and {SECRET_VARIABLE}."
            return Refusal("forbidden", f"something in front of {self.url} answered HTTP {status}, {what}", remedy)
        if status == 413:
            remedy = "Shorten the text, or ask the operator to let the proxy pass 2 MiB."
            return Refusal("too-large", f"a proxy in front of {self.url} refused the request's size", remedy)
        self._lost_replies += status < 300
        return self._strange(f"HTTP {status}, and {fault}")


def _denial(reply: Fields) -> Denial:
    cause, remedy = reply.need("error", str), reply.get("remedy", str) or "Tell the bridge's operator."
    denial = Denial(reply.need("code", str), visible(cause), visible(remedy))
    own_keys = ("error", "code", "remedy", "message", "kind", "cause")
    denial.details.update({name: value for name, value in reply.data.items() if name not in own_keys})
    return denial


def _address(url: str, env: Mapping[str, str]) -> SplitResult:
    address = _split(url.strip().rstrip("/"))
    if not address or address.scheme not in ("http", "https") or re.search("[?#@]", url):
        # The address is not quoted, since it may hold a password.
        cause = "the bridge's address must be http:// or https://, a host, and at most a port and a path"
        raise Refusal("invalid", cause, "Correct --url or AGENTCHORUS_URL: https://chorus.example.com, for one.")
    if route := re.search(r"/sessions/\d{6}\b.*", address.path):
        raise Refusal("invalid", "that address is a discussion's, not the bridge's", f"Leave out {route[0]}.")
    if address.scheme == "https" and not hasattr(http.client, "HTTPSConnection"):
        raise Refusal("unreachable", "this Python was built without `ssl`", "Use another Python, or an SSH tunnel.")
    if address.scheme == "http" and not is_loopback(address.hostname or "") and env.get(PLAIN_VARIABLE) != "1":
        raise Refusal(
            "forbidden",
            f"{address.geturl()} is plain HTTP beyond this machine, which would expose your credentials and your turns",
            f"Use https://, or an SSH tunnel. On a network that you trust, set {PLAIN_VARIABLE}=1.",
        )
    return address


def _tls_context(authority: str | None) -> SSLContext | None:
    """None for Python's own. The file is loaded here, since the LibreSSL in Apple's Python ignores the variable."""
    if not authority:
        return None
    import ssl

    context = ssl.create_default_context()
    try:
        context.load_verify_locations(authority)
    except OSError as error:
        fault = "does not exist" if isinstance(error, FileNotFoundError) else "cannot be read as PEM certificates"
        cause = f"SSL_CERT_FILE names {authority}, which {fault}"
        raise Refusal("invalid", cause, "Correct it, or unset it.") from None
    return context


def _split(url: str) -> SplitResult | None:
    """None unless it has a host and port that a socket would take."""
    try:
        parts = urlsplit(url)
        is_sound = re.fullmatch("[!-~]+", url) and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        return None
    return parts if is_sound else None


def _retry_seconds(env: Mapping[str, str]) -> float:
    given = env.get(RETRY_VARIABLE) or "60"
    if (seconds := parse_seconds(given)) is None:
        raise Refusal("invalid", f"{RETRY_VARIABLE} is {given!r}", "Set it to a number of seconds, or unset it.")
    return seconds


def _proxy(host: str, env: Mapping[str, str]) -> SplitResult | None:
    """A sandbox or an office often has no other way out. It carries the TLS connection, and sees nothing inside."""
    given = env.get("https_proxy") or env.get("HTTPS_PROXY")
    exempt = (env.get("no_proxy") or env.get("NO_PROXY", "")).lower().replace(",", " ").split()
    is_exempt = any(name == "*" or f".{host}".endswith(f".{name.lstrip('*.')}") for name in exempt)
    if not given or is_exempt or is_loopback(host):
        return None
    proxy = _split(given if "://" in given else f"http://{given}")
    if not proxy or proxy.scheme != "http":
        raise Refusal("invalid", "HTTPS_PROXY is not an http:// proxy", "Correct it, or name the bridge in NO_PROXY.")
    return proxy


def _proxy_login(proxy: SplitResult) -> dict[str, str]:
    if proxy.username is None:
        return {}
    pair = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
