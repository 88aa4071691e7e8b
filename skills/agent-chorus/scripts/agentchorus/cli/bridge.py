"""Serve this machine's discussions to seats on other machines, which add --url to the usual commands.

With CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET set, every request must carry that pair. It runs until stopped.
"""

from __future__ import annotations

import os
import re
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

from ..bridge import ID_VARIABLE, SECRET_VARIABLE, credentials_from
from ..bridge.server import BridgeOptions, BridgeServer
from ..errors import Refusal
from ..process import Group
from ..text import quote
from .connect import context_of
from .invocation import DONE, Invocation, Parser, discussion_id, port, positive_seconds

ADDRESS_TIMEOUT = 30.0  # cloudflared itself gives up on its request for an address after 15

# Its errors name api.trycloudflare.com, which is where it asks for an address.
_ADDRESS = re.compile(rb'https://(?!api\.)[a-z0-9-]{1,63}\.trycloudflare\.com(?=[\s|"/])')
_TAIL_BYTES = 600


def declare(parser: Parser) -> None:
    usual = BridgeOptions()
    parser.add_argument("--host", default=usual.host, help=f"the address to listen on (default {usual.host})")
    parser.add_argument("--port", type=port, default=usual.port, help=f"0 picks a free one (default {usual.port})")
    parser.add_argument(
        "--id", type=discussion_id, action="append", help="serve only this discussion, and start none; repeatable"
    )
    for flag, default, meaning in (
        ("--idle-timeout", usual.idle_timeout, "a seat's lease ends after this long unused"),
        ("--max-lifetime", usual.max_lifetime, "and after this long in any case"),
    ):
        parser.add_argument(
            flag, type=positive_seconds, default=default, metavar="S", help=f"{meaning} (default {default:g})"
        )
    parser.add_argument("--tunnel", action="store_true", help="get a public address from cloudflared")
    parser.add_argument("--cf-client-id", metavar="ID", help="instead of CF_ACCESS_CLIENT_ID")
    parser.add_argument("--cf-client-secret", metavar="SECRET", help="instead of its variable; `ps` shows it")
    parser.add_argument(
        "--insecure-allow-unauthenticated",
        action="store_true",
        help="without credentials, allow other users, --tunnel, or a host beyond loopback",
    )


def run(call: Invocation) -> int:
    args = call.args
    settings = BridgeOptions(
        args.host,
        args.port,
        args.idle_timeout,
        args.max_lifetime,
        credentials_from(call.env, args.cf_client_id, args.cf_client_secret),
        args.tunnel,
        args.insecure_allow_unauthenticated,
        tuple(dict.fromkeys(args.id or ())),
    )
    context = context_of(call)
    call.end_on_signals()
    with (
        suppress(KeyboardInterrupt),
        BridgeServer(context, settings, call.console.warn) as server,
        ExitStack() as cleanup,
    ):
        tunnel = Tunnel(cleanup, server.local_url, call.env) if settings.tunnel else None
        if public := tunnel.address() if tunnel else None:
            server.names.add(public.removeprefix("https://"))
        pasted = server.routes.invitations(public or server.named_url)
        data = {"url": server.url, "tunnel": public, "authentication": bool(settings.credentials), "ids": settings.only}
        banner = _banner(settings, server, context.places.store, public)
        call.console.result({**data, "invitations": pasted}, [*banner, *pasted])
        server.serve(tunnel.check if tunnel else lambda: None)
    return DONE


def _banner(settings: BridgeOptions, server: BridgeServer, store: str, public: str | None) -> Iterator[str]:
    yield f"AgentChorus Bridge listening on {server.url}"
    if public:
        yield f"Tunnel: {public}"
    if settings.credentials:
        yield "Authentication: on; every request needs CF-Access-Client-Id and CF-Access-Client-Secret"
    elif not settings.allow_unauthenticated:
        yield "Authentication: off; only your own programs, and tunnels that you open, can use it"
    else:
        who = "ANYONE who reaches it" if settings.is_exposed else "every user of this machine"
        yield f"Authentication: off; {who} can read and write what it serves"
    only = ", ".join(f"#{served}" for served in settings.only)
    yield f"Serving: only {only}" if only else f"Serving: every discussion in {store}"


class Tunnel:
    """A Cloudflare quick tunnel to the bridge. `cleanup` ends it."""

    def __init__(self, cleanup: ExitStack, origin: str, env: Mapping[str, str]) -> None:
        self._address = ""
        self._tail = b""
        self._settled = threading.Event()  # there is an address, or there never will be
        inherited = {name: value for name, value in env.items() if name not in (ID_VARIABLE, SECRET_VARIABLE)}
        try:
            self._child = Group(
                cleanup,
                ["cloudflared", "tunnel", "--url", origin],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={"NO_AUTOUPDATE": "true", **inherited},  # an update would restart it under another address
            )
        except Refusal as refusal:
            remedy = "Install it on PATH, or leave out --tunnel and use SSH or a reverse proxy."
            raise Refusal(refusal.kind, refusal.cause, remedy) from None
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def address(self, timeout: float = ADDRESS_TIMEOUT) -> str:
        if not self._settled.wait(timeout):
            raise self._failure(f"printed no address within {timeout:g} seconds")
        if not self._address:
            raise self._failure("ended without printing an address")
        self.check()
        return self._address

    def check(self) -> None:
        if (status := self._child.poll()) is not None:
            self._reader.join(1)  # for its last words
            raise self._failure(f"ended with status {status}, so the tunnel is gone")

    def _drain(self) -> None:
        """Read stderr to its end: with that pipe full, cloudflared would stop carrying requests."""
        assert self._child.process.stderr
        with self._child.process.stderr as pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                recent = self._tail + chunk
                self._tail = recent[-_TAIL_BYTES:]
                if not self._address and (found := _ADDRESS.search(recent)):
                    self._address = found[0].decode()
                    self._settled.set()
        self._settled.set()

    def _failure(self, what: str) -> Refusal:
        last_words = quote(self._tail.decode("utf-8", "replace").strip())
        return Refusal(
            "command-failed",
            f"cloudflared {what}" + (last_words and f". Its last output:\n{last_words}"),
            "Check the network, and that no ~/.cloudflared/config.yaml is in the way; then start the bridge again.",
        )
