"""What each route does, and what is kept of a seat between requests. `server` has already let the request in.

Which client holds a seat, and whether it is armed, live in memory. They decide nothing about a discussion, so a restart
simply ends them.
"""

from __future__ import annotations

import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from .. import __version__
from ..discussion import Identity, identity, seat_number
from ..discussion.fields import COMMANDS
from ..discussion.opening import DEFAULT_TURN_LIMIT, StartRequest, invitations
from ..errors import Refusal
from ..relay import Context
from ..relay.local import LocalRelay, LocalWatch, post_and_wait
from ..relay.results import Receipt, State, Verdict, decision_for, state_of
from ..relay.starting import protocol_text, start
from ..store import transcripts
from ..text import format_time
from ..value import Value
from ..views.operations import describe_doorbell, doorbells_data
from . import Denial, Fields, codec, same_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.fields import Kind


DEFAULT_WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 60  # Cloudflare cuts a request that stays silent for about 100
MAX_WAITS = 256
MAX_WAITS_PER_SEAT = 8
GRACE_SECONDS = 5.0  # a seat stays armed this long between two requests

Reply = dict[str, object]


class HttpRequest(Value):
    method: str
    path: str
    fields: Fields  # of the body, or of the query
    token: str | None
    connection: socket.socket  # becomes readable when the client has gone

    def is_abandoned(self) -> bool:
        self.connection.setblocking(False)
        try:
            return not self.connection.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)


class Routes:
    def __init__(self, context: Context, leases: Leases, only: Sequence[str], log: Callable[[str], None]) -> None:
        """With `only`, those discussions are served, wherever they are found, and no others."""
        self._relays = {discussion_id: LocalRelay.find(context, discussion_id) for discussion_id in only}
        self._is_restricted = bool(only)
        # A command looks for an ID in all of the user's stores. A request may not.
        self._context = context.replace(places=context.places.replace(store_is_pinned=True))
        self._leases, self._log = leases, log
        self.arming = Arming()
        self._of_a_discussion: dict[tuple[str, str], Callable[[LocalRelay, HttpRequest], Reply]] = {
            ("GET", "status"): self._status,
            ("GET", "turns"): self._turns,
            ("GET", "wait"): self._wait,
            ("POST", "join"): self._join,
            **{("POST", route): partial(self._post, kind) for kind, route in COMMANDS.items()},
            ("POST", "heartbeat"): self._heartbeat,
            ("POST", "ping"): self._heartbeat,
        }

    def answer(self, request: HttpRequest) -> tuple[int, Reply]:
        method, path = request.method, request.path.removesuffix("/")
        if (method, path) == ("GET", ""):
            service = "AgentChorus Bridge"
            return 200, {"service": service, "status": "ok", "version": __version__, "time": self._context.now()}
        if (method, path) == ("POST", "/sessions"):
            return 201, self._session(request)
        named = re.fullmatch("/sessions/([0-9]{6})/([a-z]+)", path)
        if named and (route := self._of_a_discussion.get((method, named[2]))):
            return 200, route(self._relay(named[1]), request)
        known = ", ".join(" ".join(route) for route in self._of_a_discussion)
        raise Denial("not-found", "no such route", f"Use GET /, POST /sessions, or under /sessions/ID/: {known}.")

    def invitations(self, url: str) -> list[str]:
        """To the open discussions that `only` named."""
        headers = (transcripts.load(relay.location).header for relay in self._relays.values() if self._is_restricted)
        return [line for header in headers if not header.closed for line in invitations(header, url)]

    def _relay(self, discussion_id: str) -> LocalRelay:
        relay = self._relays.get(discussion_id)
        if not self._is_restricted and not (relay and os.path.exists(relay.location.path)):
            try:
                relay = self._relays[discussion_id] = LocalRelay.find(self._context, discussion_id)
            except Refusal as refusal:
                if refusal.kind != "not-found":
                    raise
                relay = None
        if relay is None:
            remedy = "Check the ID, and ask the operator whether this bridge serves it."
            raise Denial("not-found", f"discussion #{discussion_id} was not found on the bridge", remedy)
        return relay

    def _session(self, request: HttpRequest) -> Reply:
        if request.fields.has("id"):
            state = self._relay(request.fields.discussion_id("id")).status().state
        elif self._is_restricted:
            raise Denial("forbidden", "this bridge starts no discussions", "Ask its operator to start one.")
        else:
            state = start(self._context, _plan(request.fields)).state
        lease = self._leases.renew(state.header.id, request.token)
        return {**self._about(state, lease), "invitations": invitations(state.header)}

    def _status(self, relay: LocalRelay, request: HttpRequest) -> Reply:
        status = relay.status()
        state = status.state
        return {
            **self._about(state, self._leases.renew(relay.id, request.token)),
            "updated": state.header.updated,
            "active": not state.header.closed,
            "signatures": dict(state.signatures),
            "transcript_hash": codec.transcript_hash(state.path),
            "doorbells": doorbells_data(status.doorbells, state),
        }

    def _turns(self, relay: LocalRelay, request: HttpRequest) -> Reply:
        fields = request.fields
        after = fields.count("after") if fields.has("after") else None
        limit = min(fields.count("limit", codec.DEFAULT_PAGE_TURNS), codec.MAX_PAGE_TURNS)
        lease = self._leases.renew(relay.id, request.token)
        transcript = transcripts.load(relay.location)
        turns = transcript.turns(after or 0)  # lazily: only the page is decoded
        if fields.has("agent"):
            transcript.header.require_seat(fields.seat("agent"))
            turns = iter(transcript.unread(fields.seat("agent"), after))
        state = state_of(self._context, relay.location, transcript)
        return {**self._about(state, lease), **codec.encode_page(turns, limit)}

    def _join(self, relay: LocalRelay, request: HttpRequest) -> Reply:
        fields = request.fields
        seat, who, subject = fields.seat("agent"), _identity(fields), fields.get("expect_subject", str)
        nonce = fields.secret("nonce") if fields.has("nonce") else None
        with self._leases.joining(relay.id, seat, request.token, nonce) as lease:
            joined = relay.join(seat, who, subject)
        state, replaced = joined.verdict.state, joined.replaced
        return {
            **self._verdict(joined.verdict, lease),
            "agent_number": seat_number(seat),
            "peer_doorbells": {bell.seat: describe_doorbell(bell, state) for bell in joined.doorbells},
            "capability_token": lease.token,
            "doorbells": doorbells_data(joined.doorbells, state),
            "replaced": replaced and replaced.as_json(),
            "warnings": self._logged(joined.warnings, "your identity was not recorded"),
        }

    def _heartbeat(self, relay: LocalRelay, request: HttpRequest) -> Reply:
        seat, lease = self._seated(relay, request)
        relay.ping(seat)
        return {"status": "ok", "id": relay.id, "agent": seat, "lease_expires_at": self._expiry(lease)}

    def _post(self, kind: Kind, relay: LocalRelay, request: HttpRequest) -> Reply:
        seat, lease = self._seated(relay, request)
        fields = request.fields
        if kind == "close" and fields.flag("trivial") and not fields.get("message", str):
            fields = Fields({**fields.data, "message": "Cancelled, with no reason given."})
        draft = codec.decode_draft(fields, kind, seat)

        def leave_armed(receipt: Receipt, armed: Armed) -> None:
            armed.stays = not receipt.state.header.closed  # the wait is the client's next request

        if fields.flag("stay_armed"):
            receipt, _ = post_and_wait(relay, draft, self.arming.armed(relay, seat), leave_armed)
        else:
            receipt = relay.post(draft)
        return {
            **self._about(receipt.state, lease),
            "receipt": codec.encode_receipt(receipt),
            "decision": decision_for(receipt.state.header, receipt.turn.author),
            "next_invitation": receipt.invitation,
            "replayed": receipt.replayed,
            "doorbells": doorbells_data(receipt.doorbells, receipt.state),
            "warnings": self._logged(receipt.warnings, "the write stands, but something failed after it"),
        }

    def _wait(self, relay: LocalRelay, request: HttpRequest) -> Reply:
        (seat, lease), fields = self._seated(relay, request), request.fields
        timeout = min(fields.seconds("timeout", DEFAULT_WAIT_SECONDS), MAX_WAIT_SECONDS)
        known_turn = fields.count("known_turn") if fields.has("known_turn") else None
        will_return, hang_up = fields.flag("stay_armed"), request.connection.fileno()
        with self._leases.waiting(lease) as lifetime, self.arming.armed(relay, seat) as armed:
            verdict = armed.watch.poll(min(timeout, lifetime), known_turn=known_turn, interrupt=hang_up)
            goes_on = verdict.decision == "wait" or (verdict.decision == "timeout" and will_return)
            armed.stays = goes_on and not request.is_abandoned()
        if armed.stays:  # the wait that ends it will bring the turns
            verdict = verdict.replace(unread=())
        else:
            armed.watch.record(verdict)
        return self._verdict(verdict, lease)

    def _verdict(self, verdict: Verdict, lease: Lease) -> Reply:
        own = {"agent": verdict.seat, "decision": verdict.decision}
        return {**self._about(verdict.state, lease), **own, **codec.encode_page(verdict.unread)}

    def _about(self, state: State, lease: Lease | None) -> Reply:
        """What every reply about a discussion has."""
        discussion = codec.encode_state(state)
        return {
            **{key: discussion[key] for key in ("id", "subject", "agents", "status", "turn", "next")},
            "current_turn": state.header.turn,
            "lease_expires_at": self._expiry(lease),
            "discussion": discussion,
        }

    def _seated(self, relay: LocalRelay, request: HttpRequest) -> tuple[str, Lease]:
        seat = request.fields.seat("agent")
        return seat, self._leases.use(relay.id, seat, request.token)

    def _expiry(self, lease: Lease | None) -> str:
        return format_time(self._leases.expiry(lease))

    def _logged(self, warnings: tuple[str, ...], summary: str) -> list[str]:
        """Warnings may name paths, so the client gets only a summary."""
        for warning in warnings:
            self._log(warning)
        return [f"{summary}; the bridge's log has the cause"] if warnings else []


def _plan(fields: Fields) -> StartRequest:
    protocol = fields.get("protocol", str)
    return StartRequest(
        fields.need("subject", str),
        fields.need("packet", str),
        fields.get("agents", int),
        _identity(fields),
        fields.flag("timed_watch"),
        fields.count("turn_limit", DEFAULT_TURN_LIMIT),
        fields.discussion_id("supersedes") if fields.has("supersedes") else None,
        fields.discussion_id("explicit_id") if fields.has("explicit_id") else None,
        protocol=None if protocol is None else protocol_text(protocol),
    )


def _identity(fields: Fields) -> Identity:
    return identity(fields.get("lab", str), fields.get("model", str), fields.get("effort", str))


class Lease:
    def __init__(self, nonce: str | None, now: float) -> None:
        self.token = secrets.token_hex(32)  # hex, so that none begins with a dash and passes for an option
        self.nonce = nonce
        self.issued = self.used = now
        self.waits = 0


class Leases:
    def __init__(self, idle_timeout: float, max_lifetime: float, clock: Callable[[], float]) -> None:
        self._idle_timeout, self._max_lifetime, self._clock = idle_timeout, max_lifetime, clock
        # A lapsed lease stays until its seat is joined again, so that its token can be told from an unknown one.
        self._held: dict[str, dict[str, Lease]] = {}
        self._waits = 0
        self._lock = threading.Lock()

    @contextmanager
    def joining(self, discussion_id: str, seat: str, token: str | None, nonce: str | None) -> Iterator[Lease]:
        """The seat's lease, for its holder, or a new one. A new one lasts only if the block succeeds."""
        with self._lock:
            seats = self._held.setdefault(discussion_id, {})
            lease = seats.get(seat)
            if lease is None or not self._is_live(lease):
                lease, is_new = Lease(nonce, self._clock()), True
            elif same_secret(token or "", lease.token) or (nonce and same_secret(nonce, lease.nonce or "")):
                lease.used, is_new = self._clock(), False
            else:
                raise Denial(
                    "seat-taken",
                    f"{seat} in #{discussion_id} is taken by another client",
                    "Check your seat's number. If it is yours, use the address or token that you joined with, "
                    "or join when its lease has ended: "
                    f"in {self.expiry(lease) - self._clock():.0f}s if it is not used.",
                )
            seats[seat] = lease
        try:
            yield lease
        except BaseException:
            with self._lock:
                if is_new and seats.get(seat) is lease:
                    del seats[seat]
            raise

    def use(self, discussion_id: str, seat: str, token: str | None) -> Lease:
        """The seat's lease, renewed, if `token` is its own."""
        join = f"Join #{discussion_id} as {seat}, and send the token that you get as Authorization: Bearer."
        if not token:
            raise Denial("token-required", "this route needs the seat's token", join)
        with self._lock:
            lease = self._held.get(discussion_id, {}).get(seat)
            if lease is None or not same_secret(token, lease.token):
                raise Denial("token-unknown", f"that is not the token of {seat} in #{discussion_id}", join)
            if not self._is_live(lease):
                raise Denial("lease-expired", f"the lease on {seat} in #{discussion_id} has expired", join)
            lease.used = self._clock()
            return lease

    def renew(self, discussion_id: str, token: str | None) -> Lease | None:
        """For the routes that need no token: the live lease that it belongs to, if any."""
        with self._lock:
            for lease in self._held.get(discussion_id, {}).values():
                if token and same_secret(token, lease.token) and self._is_live(lease):
                    lease.used = self._clock()
                    return lease
        return None

    @contextmanager
    def waiting(self, lease: Lease) -> Iterator[float]:
        """A seat that waits is not idle. Yields the seconds that are left of the lease's lifetime."""
        with self._lock:
            if self._waits >= MAX_WAITS or lease.waits >= MAX_WAITS_PER_SEAT:
                raise Denial("busy", "too many waits are open on the bridge", "Keep to one a seat, and try again.")
            self._waits += 1
            lease.waits += 1
        try:
            yield max(0.0, lease.issued + self._max_lifetime - self._clock())
        finally:
            with self._lock:
                self._waits -= 1
                lease.waits -= 1
                lease.used = self._clock()

    def expiry(self, lease: Lease | None) -> float:
        """When the lease ends unless it is used again. For None, that of one taken now."""
        now = self._clock()
        if lease is None:
            return now + min(self._max_lifetime, self._idle_timeout)
        used = now if lease.waits else lease.used
        return min(lease.issued + self._max_lifetime, used + self._idle_timeout)

    def _is_live(self, lease: Lease) -> bool:
        return self._clock() < self.expiry(lease)


class Armed:
    def __init__(self, watch: LocalWatch) -> None:
        self.watch = watch
        self.stays = False  # set it if the client is about to wait again


class Arming:
    """A request that arms a seat takes over what the last one left, so peers see one unbroken watch."""

    def __init__(self) -> None:
        self._left: dict[tuple[str, str], tuple[LocalWatch, float]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def armed(self, relay: LocalRelay, seat: str) -> Iterator[Armed]:
        key = (relay.id, seat)
        with self._lock:
            left = self._left.pop(key, None)
        watch = left[0] if left else relay.arm(seat)
        armed = Armed(watch)
        try:
            yield armed
        finally:
            with self._lock:
                is_kept = armed.stays and key not in self._left
                if is_kept:
                    self._left[key] = (watch, time.monotonic())
            if not is_kept:
                watch.close()

    def sweep(self, grace: float = GRACE_SECONDS) -> None:
        """Disarm the seats whose clients did not come back."""
        with self._lock:
            overdue = [key for key, (_, since) in self._left.items() if time.monotonic() - since >= grace]
            abandoned = [self._left.pop(key)[0] for key in overdue]
        for watch in abandoned:
            watch.close()
