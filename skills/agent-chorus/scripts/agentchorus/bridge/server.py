"""The listening socket, and a thread for each connection that reads one request within bounds of time and size."""

from __future__ import annotations

import io
import json
import os
import re
import resource
import socket
import socketserver
import struct
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from ..errors import Refusal
from ..process import capture
from ..relay import Context
from ..value import Value
from . import (
    ID_VARIABLE,
    MAX_REQUEST_BYTES,
    SECRET_VARIABLE,
    Credentials,
    Denial,
    Fields,
    Malformed,
    check_credentials,
    check_not_a_page,
    is_loopback,
)
from .routes import MAX_WAITS, HttpRequest, Leases, Reply, Routes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Buffer


Address = tuple[Any, ...]  # a host and a port, and for IPv6 two more numbers

_CLOSE_THE_DOOR = f"Set {ID_VARIABLE} and {SECRET_VARIABLE}, or pass --insecure-allow-unauthenticated."
_SYSTEM_PATH = "/usr/sbin:/usr/bin"
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # each address that means every interface
_POLL_SECONDS = 0.25
_STOP_SECONDS = 5.0
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_DESCRIPTORS_PER_WAIT = 3  # beside its socket: both ends of its bell, and the seat's lock

_MAX_HEAD_BYTES = 32 << 10
_DRAIN_SECONDS = 2.0

# Refusals of these kinds name paths, so only the operator gets their wording.
_PRIVATE = {
    "ambiguous": "the bridge holds two discussions with that ID",
    "damaged": "the transcript on the bridge is damaged",
    "unwritable": "the bridge may not write to its store",
    "io": "the bridge could not read or write its store",
    "command-failed": "the bridge could not run git",
    "not-found": "the discussion was not found on the bridge",
    "not-clean": "check_clean: the bridge's work tree is not clean and level with its upstream",
    "conflict": "the bridge could not start the discussion",
}


class Capacity(Value):
    connections: int = 512
    head_seconds: float = 10.0
    body_seconds: float = 60.0  # to read a request's, and to write a reply's


class BridgeOptions(Value):
    host: str = "127.0.0.1"
    port: int = 8080
    idle_timeout: float = 600.0
    max_lifetime: float = 7200.0
    credentials: Credentials | None = None
    tunnel: bool = False
    allow_unauthenticated: bool = False
    only: tuple[str, ...] = ()
    limits: Capacity = Capacity()

    @property
    def is_exposed(self) -> bool:
        return self.tunnel or not is_loopback(self.host)


class BridgeServer(socketserver.ThreadingTCPServer):
    """Not `http.server.HTTPServer`, which adds only a reverse lookup of the host that can stall the start."""

    daemon_threads = True
    request_queue_size = 512
    timeout = _POLL_SECONDS

    def __init__(self, context: Context, settings: BridgeOptions, log: Callable[[str], None]) -> None:
        _refuse_open_door(settings)
        self.limits, self.log = settings.limits, log
        self.names = {settings.host.lower(), socket.gethostname().lower()} if settings.is_exposed else set()
        leases = Leases(settings.idle_timeout, settings.max_lifetime, context.clock)
        self.routes = Routes(context, leases, settings.only, log)
        self._credentials = settings.credentials
        self._open: dict[socket.socket, bool] = {}  # oldest first, and whether each has passed the gate
        self._changed = threading.Condition()
        _raise_descriptor_limit(2 * (self.limits.connections + MAX_WAITS * _DESCRIPTORS_PER_WAIT))
        self._listen(settings.host, settings.port)
        self._is_own: Callable[[Address, Address], bool] | None = None
        if not (settings.credentials or settings.allow_unauthenticated):
            self._is_own = self._test_of_ownership()
        self.url = _url(settings.host, self.server_address[1])
        bound = str(self.server_address[0])
        self.local_url = _url(_LOOPBACK_OF.get(bound, bound), self.server_address[1])
        self.named_url = _url(socket.gethostname(), self.server_address[1]) if bound in _LOOPBACK_OF else self.url

    def serve(self, check: Callable[[], None]) -> None:
        """Until `check`, called several times a second, raises; or an interruption does."""
        while True:
            self.handle_request()
            self.routes.arming.sweep()
            check()

    def admit(self, connection: socket.socket, method: str, headers: Message) -> None:
        """With credentials set, a request must carry them. Without, it must not come from a web page."""
        if self._credentials:
            check_credentials(self._credentials, headers)
        else:
            check_not_a_page(method, headers, {*self.names, connection.getsockname()[0]})
            if self._is_own and not self._is_own(connection.getpeername(), connection.getsockname()):
                cause = "a bridge without credentials answers only the user who runs it"
                raise Denial("forbidden", cause, f"Set {ID_VARIABLE} and {SECRET_VARIABLE} at both ends.")
        with self._changed:
            if connection in self._open:
                self._open[connection] = True

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """When full, drop the oldest connection that has not passed the gate: strangers cannot shut out the seats."""
        with self._changed:
            if len(self._open) >= self.limits.connections:
                stranger = next((connection for connection, admitted in self._open.items() if not admitted), None)
                if stranger is None:
                    return False
                del self._open[stranger]
                with suppress(OSError):
                    stranger.shutdown(socket.SHUT_RDWR)
            self._open[request] = False
        return True

    def shutdown_request(self, request: Any) -> None:
        with self._changed:
            self._open.pop(request, None)
            self._changed.notify_all()
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exc_info()[1]
        if not isinstance(error, OSError):  # a client that has gone is no news
            self.log(f"a connection failed with {type(error).__name__}")

    def server_close(self) -> None:
        """Let writes finish and end the waits, so that no seat is left looking armed."""
        super().server_close()
        with self._changed:
            for connection in self._open:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RD)
            self._changed.wait_for(lambda: not self._open, _STOP_SECONDS)
        self.routes.arming.sweep(grace=0)

    def _test_of_ownership(self) -> Callable[[Address, Address], bool]:
        """The first that recognises the bridge's own socket. With it, the bridge is as private as the store."""
        for is_own in (_is_own_by_kernel, _is_own_by_lsof):
            if is_own(self.server_address, (self.server_address[0], 0)):
                return is_own
        self.server_close()
        cause = "this system does not tell which user has made a connection, so any user could read your discussions"
        raise Refusal("forbidden", cause, f"{_CLOSE_THE_DOOR} Or install lsof.")

    def _listen(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = "127.0.0.1" if host.lower() == "localhost" else host
        try:
            self.allow_reuse_address = _may_reuse(_LOOPBACK_OF.get(address, address), port)
            super().__init__((address, port), Handler)
        except (OSError, TypeError, UnicodeError) as error:  # the last two for a name that cannot be encoded
            cause = f"cannot listen on {_url(host, port)}: {getattr(error, 'strerror', None) or error}"
            raise Refusal("io", cause, "Check --host, or choose another --port; 0 picks a free one.") from None


def _may_reuse(host: str, port: int) -> bool:
    """SO_REUSEADDR lets a restarted bridge take its port at once.

    On macOS it would also let the bridge bind beside a program that listens on that port under a wider or narrower
    address, and a tunnel could then publish that program. Without the option, such a bind fails.
    """
    is_linux = sys.platform == "linux"
    if is_linux or not port:
        return is_linux
    try:
        socket.create_connection((host, port), timeout=1).close()
    except ConnectionRefusedError:
        return True
    except OSError:
        pass
    return False


def _refuse_open_door(settings: BridgeOptions) -> None:
    if settings.is_exposed and not (settings.credentials or settings.allow_unauthenticated):
        how = "--tunnel" if settings.tunnel else f"--host {settings.host}"
        cause = f"{how} without credentials would let anyone who reaches the bridge read and write your discussions"
        raise Refusal("forbidden", cause, _CLOSE_THE_DOOR)


def _is_own_by_kernel(address: Address, peer: Address) -> bool:
    """Whether this user owns the TCP socket of this machine that has these ends. See sock_diag(7)."""
    if sys.platform != "linux":
        return False
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    hosts = (socket.inet_pton(family, end[0]) for end in (address, peer))
    request = struct.pack("=BBxxi", family, socket.IPPROTO_TCP, -1)  # in any state
    request += struct.pack("!HH16s16s4xq", address[1], peer[1], *hosts, -1)  # with any cookie
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(struct.pack("=IHH8x", 16 + len(request), _SOCK_DIAG_BY_FAMILY, 1) + request)
            kind, user, inode = struct.unpack_from("=4xH74xII", kernel.recv(1024))
    except (OSError, struct.error):
        return False
    # A socket that its program has closed has no inode, and would pass for root's.
    return bool(kind == _SOCK_DIAG_BY_FAMILY and inode and user == os.geteuid())


def _is_own_by_lsof(address: Address, peer: Address) -> bool:
    """The same for macOS, which comes with `lsof`. It names a socket `ADDRESS->PEER`, and a listening one `ADDRESS`."""
    name = "->".join(_url(*end[:2]).removeprefix("http://") for end in (address, peer) if end[1])
    command = ["lsof", "-bnPw", "-a", f"-u{os.geteuid()}", f"-iTCP:{address[1]}", "-Fn"]
    return f"n{name}" in capture(command, timeout=10, env={"PATH": _SYSTEM_PATH}).stdout.splitlines()


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _raise_descriptor_limit(wanted: int) -> None:
    """macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


class TimedReader(io.RawIOBase):
    """Reads with a deadline. A socket's own timeout starts afresh with every byte that trickles in."""

    def __init__(self, connection: socket.socket, seconds: float, size: int) -> None:
        self._connection = connection
        self.allow(seconds, size)

    def allow(self, seconds: float, size: int) -> None:
        """From now on, reading fails once this much time has passed or this many bytes have come."""
        self._deadline, self._room = time.monotonic() + seconds, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0:
            raise socket.timeout("timed out")
        if self._room <= 0:
            raise ConnectionAbortedError("too much was sent")
        self._connection.settimeout(remaining)
        received = self._connection.recv_into(memoryview(buffer)[: self._room])
        self._room -= received
        return received


class Handler(BaseHTTPRequestHandler):
    """One request to a connection, so that a proxy and the bridge cannot disagree about where the next one begins."""

    server: BridgeServer
    protocol_version = "HTTP/1.1"
    default_request_version = "HTTP/1.0"  # under 0.9, the default, an error would go out without a status line
    wbufsize = 1 << 16  # the head and a short body leave as one packet

    def setup(self) -> None:
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._reader = TimedReader(self.connection, self.server.limits.head_seconds, _MAX_HEAD_BYTES)
        self.rfile.close()
        self.rfile = io.BufferedReader(self._reader)
        self._was_read = False
        self.command, self.requestline, self.request_version = "", "", self.default_request_version

    def handle(self) -> None:
        with suppress(OSError):  # the client is too slow, or has gone
            self.raw_requestline = self.rfile.readline()
            if len(self.raw_requestline.split()) == 2:  # HTTP/0.9, which the base class lets through without headers
                self.send_error(400)
            elif self.raw_requestline and self.parse_request():
                self._reply(*self._outcome())
            if not self._was_read:
                self._drain()

    def handle_expect_100(self) -> bool:
        """Not yet: the body is invited once the request has passed the gate."""
        return True

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """The base class would quote the request, in HTML, and sometimes with a 5xx."""
        self._reply(400, Denial("invalid", "the request is not valid HTTP/1", "Send HTTP/1.1, without TLS.").as_reply())

    def _outcome(self) -> tuple[int, Reply]:
        try:
            self.server.admit(self.connection, self.command, self.headers)
            request = self._request()
        except (Refusal, Malformed) as fault:
            return self._refusal(fault)
        try:
            return self.server.routes.answer(request)
        except (Refusal, Malformed) as fault:
            return self._refusal(fault)
        except OSError as error:
            return self._refusal(Refusal("io", str(error), "Check the store."))
        except Exception as error:
            # The exception's own text could hold a message or a token.
            place = traceback.extract_tb(error.__traceback__)[-1]
            self.server.log(f"a request failed with {type(error).__name__} at {place.filename}:{place.lineno}")
            return 500, Denial("internal", "the bridge failed", "Tell its operator, who has its log.").as_reply()

    def _refusal(self, fault: Refusal | Malformed) -> tuple[int, Reply]:
        if isinstance(fault, Denial):
            denial = fault
        elif isinstance(fault, Malformed):
            denial = Denial("invalid", f"the request is malformed: {fault}", "Correct it, and send it again.")
        elif fault.kind in _PRIVATE:
            self.server.log(str(fault))
            denial = Denial(fault.kind, _PRIVATE[fault.kind], "Tell its operator: the bridge's log has the cause.")
        else:
            denial = Denial(fault.kind, fault.cause, fault.remedy, **fault.details)
        return denial.status, denial.as_reply()

    def _request(self) -> HttpRequest:
        path, _, query = self.path.partition("?")
        body = self._body()
        self._was_read = True
        fields = Fields.parse(body) if self.command == "POST" else _query_fields(query)
        scheme, _, bearer = self.headers.get("Authorization", "").strip().partition(" ")
        token = self.headers.get("X-Seat-Token") or (bearer if scheme.lower() == "bearer" else "")
        return HttpRequest(self.command, path, fields, token.strip() or None, self.connection)

    def _body(self) -> bytes:
        lengths, codings = (self.headers.get_all(name, []) for name in ("Content-Length", "Transfer-Encoding"))
        is_chunked = [coding.strip().lower() for coding in codings] == ["chunked"] and not lengths
        length = ",".join(lengths).strip() or "0"
        if not is_chunked and (codings or not re.fullmatch("[0-9]{1,30}", length)):
            raise Malformed("it needs one Content-Length, or else chunked encoding")
        _require_fit(int(length))
        if self.headers.get("Expect", "").lower() == "100-continue":
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self.wfile.flush()
        self._reader.allow(self.server.limits.body_seconds, 2 * MAX_REQUEST_BYTES)
        return self._chunks() if is_chunked else self._exactly(int(length))

    def _chunks(self) -> bytes:
        body = bytearray()
        while opening := re.fullmatch(rb"([0-9a-fA-F]{1,16})(;.*)?\r\n", self.rfile.readline(1024)):
            size = int(opening[1], 16)
            _require_fit(len(body) + size)
            body += self._exactly(size)
            if self._exactly(2) != b"\r\n":
                break
            if not size:
                return bytes(body)
        raise Malformed("its chunked encoding is broken")

    def _exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise Malformed("its body is cut short")
        return data

    def _reply(self, status: int, reply: Reply) -> None:
        body = json.dumps(reply, ensure_ascii=False).encode("utf-8", "replace") + b"\n"
        self.request_version = self.protocol_version
        self.connection.settimeout(self.server.limits.body_seconds)
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Connection", "close")
        if status == 401:
            self.send_header("WWW-Authenticate", 'Bearer realm="AgentChorus"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        self.wfile.flush()

    def _drain(self) -> None:
        """Closing a socket that holds unread bytes resets it, which can destroy the reply on its way."""
        self.connection.shutdown(socket.SHUT_WR)
        self._reader.allow(_DRAIN_SECONDS, 8 * MAX_REQUEST_BYTES)
        while self.rfile.read(1 << 16):
            pass


def _require_fit(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise Denial("too-large", "the request is larger than the limit of 2 MiB", "Shorten it, and send it again.")


def _query_fields(query: str) -> Fields:
    """A query's values, as the JSON values that they spell."""

    def typed(value: str) -> object:
        if re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,20})?", value):
            return float(value) if "." in value else int(value)
        return {"true": True, "false": False, "null": None}.get(value, value)

    return Fields({name: typed(value) for name, value in parse_qsl(query)})
