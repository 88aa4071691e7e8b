"""The read-only server behind `view`.

Loopback is open to every user of the machine and to every page in their browsers. The token in the path keeps
both out, and the check of `Host` stops a page whose own name has been pointed at 127.0.0.1.
"""

from __future__ import annotations

import hashlib
import hmac
import json
import os
import re
import secrets
import socketserver
import sys
import time
from collections import Counter
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from .errors import Refusal
from .relay import Context
from .relay.listing import locations, survey
from .store import places, transcripts
from .team import status as team_status
from .team.ledger.place import TOKEN_VARIABLE, locate
from .team.merging.merges import check_ready
from .views.stored import read_stored
from .views.web import Frame, Page, fault
from .views.web.discussion import digest_of, discussion_page, explain, refusal_page
from .views.web.overview import lane_rows, list_page

LOOPBACK = "127.0.0.1"

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)  # a tunnel changes the port
_DISCUSSION = re.compile(r"([0-9]{6})(?:-([0-9a-f]{8}))?")
_UPDATE = re.compile(r"after=([0-9]{1,9})(?:&digest=([0-9a-f]{0,64}))?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Allow": "GET",
}


class Viewer(socketserver.ThreadingTCPServer):
    """Not `http.server`'s own class, which asks DNS for this machine's name and can hang on that."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, context: Context, env: Mapping[str, str], everywhere: bool, port: int) -> None:
        self.token, self.frame = secrets.token_urlsafe(24), Frame(live=True)
        self._context, self._everywhere = context, everywhere
        self._env = {name: env[name] for name in env if name != TOKEN_VARIABLE}
        try:
            super().__init__((LOOPBACK, port), _Request)
        except OSError as error:
            cause = f"cannot listen on {LOOPBACK}:{port}: {error.strerror}"
            raise Refusal("io", cause, "Leave --port out to get a free one, and run it outside any sandbox.") from None
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}/{self.token}/"

    def page(self, name: str, after: int, digest: str | None) -> Page:
        """`after` and `digest` say which turns the browser has."""
        places = self._context.places
        store = places.store if places.store_is_pinned else None
        if name:
            stored = read_stored(self._context, self._locate(name))
            is_restored = digest not in (None, digest_of(stored.account.turns[:after]))
            return discussion_page(stored, live=True, after=0 if is_restored else after, store=store)
        listing = survey(self._context, self._everywhere)
        found = [entry.location for entry in listing.entries]
        uses = Counter([*(location.id for location in found), *(item.id for item in listing.unreadable)])
        addresses = [place.id if uses[place.id] == 1 else f"{place.id}-{_mark(place)}" for place in found]
        scope = os.path.basename(places.checkout) or "/"
        return list_page(listing, addresses, self._lanes(store), None if self._everywhere else scope, store)

    def _lanes(self, store: str | None) -> list[str]:
        """As the operator sees them, wherever `view` was started. A team that cannot be read hides no discussion."""
        places = self._context.places
        if not places.repository:
            return []
        try:
            team = locate(self._env, places.checkout, store=store)
            lanes, titles = team_status.glance(team)
            return lane_rows(lanes, titles, check_ready(team) if lanes else [], store)
        except Refusal as refusal:
            return [fault(str(refusal))]

    def handle_error(self, request: object, client_address: object) -> None:
        """Without the traceback, which could show the address."""
        error = sys.exc_info()[1]
        if not isinstance(error, OSError):  # a browser that went away is no news
            print(f"agent-chorus: warning: a page failed with {type(error).__name__}", file=sys.stderr, flush=True)

    def _locate(self, name: str) -> places.Location:
        """An ID is unique only within a store, so an address may add a mark of the file."""
        if not (named := _DISCUSSION.fullmatch(name)):
            raise Refusal("not-found", "there is no such page", "Choose a discussion from the list.")
        places = self._context.places
        same_id = (place for place in locations(places, self._everywhere) if place.id == named[1])
        found = [place for place in same_id if named[2] in (None, _mark(place))]
        return found[0] if len(found) == 1 else transcripts.find(places, named[1])


class _Request(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 30

    def parse_request(self) -> bool:
        """Turn away whatever is not a GET, to our own name, with the token."""
        if not super().parse_request():
            return False
        if len(self.requestline.split()) == 2:  # HTTP/0.9, which the base class lets through without headers
            self.send_error(HTTPStatus.BAD_REQUEST)
            return False
        hosts, token = self.headers.get_all("Host", []), self.path.partition("?")[0][1:].partition("/")[0]
        if len(hosts) != 1 or not _OWN_HOST.fullmatch(hosts[0]):
            self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
        elif not hmac.compare_digest(token.encode(), self.server.token.encode()):
            self._reply(
                HTTPStatus.FORBIDDEN, "text/plain", "Open the whole address that `agent-chorus view` printed.\n"
            )
        elif self.command != "GET":
            self.send_error(HTTPStatus.METHOD_NOT_ALLOWED)
        else:
            return True
        return False

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        _token, slash, name = path[1:].partition("/")
        if not slash:  # the page's links are relative
            self._reply(HTTPStatus.FOUND, "text/plain", "", Location=f"/{self.server.token}/")
            return
        update, began = _UPDATE.fullmatch(query), _cpu_seconds()
        after, digest = (int(update[1]), update[2]) if update else (0, None)
        try:
            status, page = HTTPStatus.OK, self.server.page(name, after, digest)
            news = {**page.as_json(), "cpu_seconds": _cpu_seconds() - began}  # live.js reads these
        except Refusal as refusal:
            status = HTTPStatus.NOT_FOUND if refusal.kind == "not-found" else HTTPStatus.CONFLICT
            page, news = refusal_page(refusal), {**refusal.as_json(), "notice": explain(refusal)}
        if update:
            self._reply(status, "application/json", json.dumps(news))
        else:
            self._reply(status, "text/html", self.server.frame.document(page))

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """The inherited one repeats the request."""
        self._reply(HTTPStatus(code), "text/plain", f"{HTTPStatus(code).phrase}\n")

    def log_message(self, format: str, *args: object) -> None:
        """Nothing is logged: every request holds the token."""

    def _reply(self, status: HTTPStatus, kind: str, text: str, **more: str) -> None:
        body = text.encode("utf-8", "replace")
        self.send_response_only(status)
        policy = f"{self.server.frame.policy}; frame-ancestors 'none'"
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in {**own, "Content-Security-Policy": policy, **_HEADERS, **more}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


def _cpu_seconds() -> float:
    """Of this request's thread, and of the `git` commands that tell which lanes can merge."""
    times = os.times()
    return time.thread_time() + times.children_user + times.children_system


def _mark(location: places.Location) -> str:
    return hashlib.sha256(os.fsencode(location.path)).hexdigest()[:8]
