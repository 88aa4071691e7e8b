"""What each route does: fields in, an operation, a reply out. `server` has already let the request in."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Callable, Sequence

from .. import __version__
from ..discussion.invitations import invitation
from ..discussion.moves import Draft
from ..discussion.opening import DEFAULT_TURN_LIMIT, StartRequest
from ..discussion.seats import Identity, identity, seat_number
from ..discussion.unread import unread
from ..errors import Refusal
from ..protocol.builtin import BUILTIN
from ..relay.context import Context
from ..relay.local import LocalRelay
from ..relay.results import Receipt, Verdict
from ..relay.starting import start
from ..relay.state import decision_for, state_of, verdict_for
from ..relay.waiting import changes
from ..store import transcripts
from ..text import clean
from ..timestamps import format_time
from ..value import Value
from ..views.lines import describe_doorbell
from . import wire
from .arming import Arming
from .denials import Denial
from .fields import Fields
from .leases import Lease, Leases

DEFAULT_WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 60  # Cloudflare cuts a request that stays silent for about 100

Reply = dict[str, object]


class Request(Value):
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
        self.arming = Arming(context.clock)
        self._of_a_discussion: dict[tuple[str, str], Callable[[LocalRelay, Request], Reply]] = {
            ("GET", "status"): self._status,
            ("GET", "turns"): self._turns,
            ("GET", "wait"): self._wait,
            ("POST", "join"): self._join,
            ("POST", "send"): self._send,
            ("POST", "extend"): self._extend,
            ("POST", "close"): self._close,
            ("POST", "heartbeat"): self._heartbeat,
            ("POST", "ping"): self._heartbeat,
        }

    def answer(self, request: Request) -> tuple[int, Reply]:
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

    def _session(self, request: Request) -> Reply:
        if request.fields.has("id"):
            state = self._relay(request.fields.discussion_id("id")).status().state
        elif self._is_restricted:
            raise Denial("forbidden", "this bridge starts no discussions", "Ask its operator to start one.")
        else:
            state = start(self._context, _plan(request.fields)).state
        header = state.header
        return {
            "id": header.id,
            "subject": header.subject,
            "agents": list(header.agents),
            "status": header.status,
            "turn": header.turn,
            "next": header.next,
            "invitations": [invitation(header, seat) for seat in header.agents[1:]],
            "lease_expires_at": self._expiry(self._leases.renew(header.id, request.token)),
            "discussion": wire.discussion(state),
        }

    def _status(self, relay: LocalRelay, request: Request) -> Reply:
        status = relay.status()
        header = status.state.header
        return {
            "id": header.id,
            "subject": header.subject,
            "status": header.status,
            "agents": list(header.agents),
            "current_turn": header.turn,
            "next": header.next,
            "updated": header.updated,
            "active": not header.closed,
            "lease_expires_at": self._expiry(self._leases.renew(relay.id, request.token)),
            "transcript_hash": wire.transcript_hash(status.state.path),
            "discussion": wire.discussion(status.state),
            "doorbells": wire.doorbells(status.state, status.doorbells),
        }

    def _turns(self, relay: LocalRelay, request: Request) -> Reply:
        fields = request.fields
        after = fields.count("after") if fields.has("after") else None
        limit = min(fields.count("limit", wire.DEFAULT_PAGE_TURNS), wire.MAX_PAGE_TURNS)
        self._leases.renew(relay.id, request.token)
        transcript = transcripts.load(relay.location)
        header = transcript.header
        turns = transcript.turns(after or 0)  # lazily: only the page is decoded
        if fields.has("agent"):
            header.require_seat(fields.seat("agent"))
            turns = iter(unread(transcript, fields.seat("agent"), after))
        return {
            "id": header.id,
            "current_turn": header.turn,
            "status": header.status,
            "next": header.next,
            **wire.page(turns, limit),
            "discussion": wire.discussion(state_of(self._context, relay.location, transcript)),
        }

    def _join(self, relay: LocalRelay, request: Request) -> Reply:
        fields = request.fields
        seat, who, subject = fields.seat("agent"), _identity(fields), fields.get("expect_subject", str)
        nonce = fields.secret("nonce") if fields.has("nonce") else None
        with self._leases.joining(relay.id, seat, request.token, nonce) as lease:
            joined = relay.join(seat, who, subject)
        state, replaced = joined.verdict.state, joined.replaced
        return {
            **self._verdict(joined.verdict, lease),
            "agent_number": seat_number(seat),
            "subject": state.header.subject,
            "peer_doorbells": {bell.seat: describe_doorbell(bell, state) for bell in joined.doorbells},
            "capability_token": lease.token,
            "doorbells": wire.doorbells(state, joined.doorbells),
            "replaced": replaced and {"lab": replaced.lab, "model": replaced.model, "effort": replaced.effort},
            "warnings": self._logged(joined.warnings, "your identity was not recorded"),
        }

    def _heartbeat(self, relay: LocalRelay, request: Request) -> Reply:
        seat, lease = self._seated(relay, request)
        relay.ping(seat)
        return {"status": "ok", "id": relay.id, "agent": seat, "lease_expires_at": self._expiry(lease)}

    def _send(self, relay: LocalRelay, request: Request) -> Reply:
        (seat, lease), fields = self._seated(relay, request), request.fields
        draft = Draft("message", seat, fields.get("message", str), _route(fields), fields.get("label", str))
        return self._post(relay, fields, lease, draft)

    def _extend(self, relay: LocalRelay, request: Request) -> Reply:
        (seat, lease), fields = self._seated(relay, request), request.fields
        question, done_condition = fields.need("question", str), fields.need("done_condition", str)
        draft = Draft("extension", seat, question, _route(fields), done_condition=done_condition)
        return self._post(relay, fields, lease, draft)

    def _close(self, relay: LocalRelay, request: Request) -> Reply:
        (seat, lease), fields = self._seated(relay, request), request.fields
        draft = Draft("close", seat, fields.need("message", str), trivial=fields.flag("trivial"))
        return self._post(relay, fields, lease, draft)

    def _post(self, relay: LocalRelay, fields: Fields, lease: Lease, draft: Draft) -> Reply:
        draft = draft.replace(
            expect_turn=fields.count("expected_turn") if fields.has("expected_turn") else None,
            key=fields.get("idempotency_key", str),
            check_clean=fields.flag("check_clean"),
        )
        if not fields.flag("stay_armed"):
            return self._receipt(relay.post(draft), lease)
        # Armed first, so that a peer who answers at once already sees this seat listening.
        with self.arming.armed(relay.location, draft.seat) as armed:
            receipt = relay.post(draft)
            armed.stays = not receipt.state.header.closed
        return self._receipt(receipt, lease)

    def _receipt(self, receipt: Receipt, lease: Lease) -> Reply:
        header, seat = receipt.state.header, receipt.turn.author
        return {
            "receipt": wire.receipt(receipt),
            "decision": decision_for(header, seat),
            "status": header.status,
            "next_invitation": invitation(header, receipt.next) if receipt.next in header.others(seat) else None,
            "lease_expires_at": self._expiry(lease),
            "replayed": receipt.replayed,
            "discussion": wire.discussion(receipt.state),
            "doorbells": wire.doorbells(receipt.state, receipt.doorbells),
            "warnings": self._logged(receipt.warnings, "the write stands, but something failed after it"),
        }

    def _wait(self, relay: LocalRelay, request: Request) -> Reply:
        (seat, lease), fields = self._seated(relay, request), request.fields
        timeout = min(fields.seconds("timeout", DEFAULT_WAIT_SECONDS), MAX_WAIT_SECONDS)
        known_turn = fields.count("known_turn") if fields.has("known_turn") else None
        will_return, hang_up = fields.flag("stay_armed"), request.connection.fileno()
        with self._leases.waiting(lease) as lifetime, self.arming.armed(relay.location, seat) as armed:
            for transcript in changes(relay.location, armed.bell, min(timeout, lifetime), interrupt=hang_up):
                header = transcript.header
                has_moved = known_turn not in (None, header.turn)
                if header.closed or header.next == seat or has_moved:
                    break
            verdict = verdict_for(self._context, relay.location, transcript, seat)
            if verdict.decision == "wait":
                armed.stays = (has_moved or will_return) and not request.is_abandoned()
                verdict = verdict if has_moved else verdict.replace(decision="timeout")
        if armed.stays:  # the wait that ends it will bring the turns
            verdict = verdict.replace(unread=())
        elif recorder := self._context.recorder(relay.location):
            recorder.watched(verdict.seat, verdict.decision)
        return self._verdict(verdict, lease)

    def _verdict(self, verdict: Verdict, lease: Lease) -> Reply:
        header = verdict.state.header
        return {
            "id": header.id,
            "agent": verdict.seat,
            "decision": verdict.decision,
            "next": header.next,
            "turn": header.turn,
            "lease_expires_at": self._expiry(lease),
            **wire.page(verdict.unread),
            "discussion": wire.discussion(verdict.state),
        }

    def _seated(self, relay: LocalRelay, request: Request) -> tuple[str, Lease]:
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
    if protocol is not None:  # a built-in one's name, or the text: never a file on this machine
        protocol = BUILTIN.get(protocol) or clean(protocol, "the protocol")
    return StartRequest(
        fields.need("subject", str),
        fields.need("packet", str),
        fields.get("agents", int),
        _identity(fields),
        fields.flag("timed_watch"),
        fields.count("turn_limit", DEFAULT_TURN_LIMIT),
        fields.discussion_id("supersedes") if fields.has("supersedes") else None,
        protocol=protocol,
    )


def _identity(fields: Fields) -> Identity:
    return identity(fields.get("lab", str), fields.get("model", str), fields.get("effort", str))


def _route(fields: Fields) -> str | None:
    return fields.seat("next_agent") if fields.has("next_agent") else None
