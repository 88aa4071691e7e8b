"""Serve this machine's discussions to seats on other machines, which add --url to the usual commands.

With CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET set, every request must carry that pair. It runs until stopped.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress

from ..bridge.server import Server, Settings
from ..bridge.tunnel import Tunnel
from ..bridge.wire import credentials_from
from .connect import context_of
from .invocation import DONE, Invocation, Parser, discussion_id, port, positive_seconds


def declare(parser: Parser) -> None:
    usual = Settings()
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
    settings = Settings(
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
    with suppress(KeyboardInterrupt), Server(context, settings, call.console.warn) as server, ExitStack() as cleanup:
        tunnel = Tunnel(cleanup, server.local_url, call.env) if settings.tunnel else None
        if public := tunnel.address() if tunnel else None:
            server.names.add(public.removeprefix("https://"))
        pasted = server.routes.invitations(public or server.named_url)
        data = {"url": server.url, "tunnel": public, "authentication": bool(settings.credentials), "ids": settings.only}
        banner = _banner(settings, server, context.places.store, public)
        call.console.result({**data, "invitations": pasted}, [*banner, *pasted])
        server.serve(tunnel.check if tunnel else lambda: None)
    return DONE


def _banner(settings: Settings, server: Server, store: str, public: str | None) -> Iterator[str]:
    yield f"AgentChorus Bridge listening on {server.url}"
    if public:
        yield f"Tunnel: {public}"
    if settings.credentials:
        yield "Authentication: on; every request needs CF-Access-Client-Id and CF-Access-Client-Secret"
    elif server.checks_user:
        yield "Authentication: off; only your own programs, and tunnels that you open, can use it"
    else:
        who = "ANYONE who reaches it" if settings.is_exposed else "every user of this machine"
        yield f"Authentication: off; {who} can read and write what it serves"
    only = ", ".join(f"#{served}" for served in settings.only)
    yield f"Serving: only {only}" if only else f"Serving: every discussion in {store}"
