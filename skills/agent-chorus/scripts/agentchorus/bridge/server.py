"""The listening socket, a thread for each connection, and the bounds on both."""

from __future__ import annotations

import resource
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from typing import Any

from ..errors import Refusal
from ..relay.context import Context
from ..value import Value
from . import gate
from .handler import Handler, Host, Limits
from .leases import MAX_WAITS, Leases
from .routes import Routes

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # each address that means every interface
_POLL_SECONDS = 0.25
_STOP_SECONDS = 5.0
_DESCRIPTORS_PER_WAIT = 3  # beside its socket: both ends of its bell, and the seat's lock


class Settings(Value):
    host: str = "127.0.0.1"
    port: int = 8080
    idle_timeout: float = 600.0
    max_lifetime: float = 7200.0
    credentials: gate.Credentials | None = None
    tunnel: bool = False
    allow_unauthenticated: bool = False
    only: tuple[str, ...] = ()
    limits: Limits = Limits()

    @property
    def is_exposed(self) -> bool:
        return self.tunnel or not gate.is_loopback(self.host)


class Server(Host):
    """Not `http.server.HTTPServer`, which adds only a reverse lookup of the host that can stall the start."""

    daemon_threads = True
    request_queue_size = 512
    timeout = _POLL_SECONDS

    def __init__(self, context: Context, settings: Settings, log: Callable[[str], None]) -> None:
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
        if self._credentials:
            gate.check_credentials(self._credentials, headers)
        else:
            gate.check_not_a_page(method, headers, {*self.names, connection.getsockname()[0]})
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


def _refuse_open_door(settings: Settings) -> None:
    if settings.is_exposed and not (settings.credentials or settings.allow_unauthenticated):
        how = "--tunnel" if settings.tunnel else f"--host {settings.host}"
        raise Refusal(
            "forbidden",
            f"{how} without credentials would let anyone who reaches the bridge read and write your discussions",
            f"Set {gate.ID_VARIABLE} and {gate.SECRET_VARIABLE}, or pass --insecure-allow-unauthenticated.",
        )


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _raise_descriptor_limit(wanted: int) -> None:
    """macOS starts a process with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
