"""A discussion on a bridge: the `Relay` behind --url."""

from __future__ import annotations

import hashlib
import math
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from ..discussion import Identity
from ..discussion.fields import COMMANDS, Draft
from ..discussion.header import Header
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..relay.results import Joined, Reading, Receipt, Status, Verdict
from ..store import locks
from ..store.files import list_folder, read_bytes, replace_file, write_refusal
from ..store.places import Places, remember_store
from . import JOIN_AGAIN, SECRET_PATTERN, Denial, Fields, codec
from .http_client import POLL_SECONDS, Link

_MAX_JOINS = 2  # the bridge may be restarted between a join and the request that it was for


class RemoteRelay:
    """See `relay.results.Relay`."""

    def __init__(self, link: Link, places: Places, discussion_id: str) -> None:
        self._link, self._places = link, places
        self._keyring = Keyring(places, link.url, discussion_id)
        self.id, self.runtime = discussion_id, self._keyring.folder
        self._address = f"{link.url}/sessions/{discussion_id}/turns"
        self._armed: set[str] = set()
        link.is_known = self._keyring.token() is not None

    def flags(self) -> list[str]:
        return ["--url", self._link.url, "--root", self._places.root, "--store", self._keyring.store]

    def variables(self) -> dict[str, str]:
        places = {"AGENT2AGENT_ROOT": self._places.root, "AGENT2AGENT_HOME": self._keyring.store}
        return {"AGENTCHORUS_URL": self._link.url, **places}

    def status(self) -> Status:
        with self._link.understanding():
            reply = self._ask("GET", "status", {}, self._keyring.token())
            return Status(codec.decode_state(reply, self._address), codec.decode_doorbells(reply))

    def read(self, seat: str | None = None, after: int | None = None) -> Reading:
        with self._link.understanding():
            reply = self._ask("GET", "turns", {"agent": seat, "after": after}, self._keyring.token(seat))
            state = codec.decode_state(reply, self._address)
            return Reading(state, self._turns(reply, seat, state.header))

    def join(self, seat: str, identity: Identity, expect_subject: str | None = None) -> Joined:
        with self._link.understanding():
            reply = self._join(seat, {**identity.as_json(), "expect_subject": expect_subject})
            replaced = codec.decode_identity(reply.child("replaced")) if reply.has("replaced") else None
            warnings = codec.decode_lines(reply, "warnings")
            return Joined(self._verdict(reply, seat), codec.decode_doorbells(reply), replaced, warnings)

    def ping(self, seat: str) -> None:
        with self._link.understanding():
            self._ask_as(seat, "POST", "ping", {}).seat("agent")

    def post(self, draft: Draft) -> Receipt:
        draft = draft.cleaned()
        if not draft.check_clean:
            return self._post(draft)
        from ..git import verify_pushed

        try:
            verified = verify_pushed(self._places.own_tree)
        except Refusal:
            if draft.key:
                # A retry must get its receipt whatever git says by now. Expecting turn 0 makes any new turn fail.
                with suppress(Denial):
                    return self._post(draft.replace(expect_turn=0))
            raise
        # The bridge cannot vouch for a check on this machine, so it stays out of the transcript.
        receipt = self._post(draft)
        return receipt.replace(turn=receipt.turn.replace(record=receipt.turn.record.replace(git=verified)))

    @contextmanager
    def arm(self, seat: str) -> Iterator[RemoteWatch]:
        """The bridge shows a seat as armed while it waits, and from a send until the wait that follows."""
        self._armed.add(seat)
        try:
            yield RemoteWatch(self, seat)
        finally:
            self._armed.discard(seat)

    def poll(self, seat: str, deadline: float, known_turn: int | None, *, is_last: bool) -> Verdict:
        """One request's worth of a wait. It also ends, with `wait`, once the last turn is not `known_turn`."""
        query = {"known_turn": known_turn, "stay_armed": not is_last}
        with self._link.understanding():
            return self._verdict(self._ask_as(seat, "GET", "wait", query, deadline), seat)

    def _post(self, draft: Draft) -> Receipt:
        # `check_clean` is about this machine's work tree, and has been done.
        fields = {**codec.encode_draft(draft.replace(check_clean=False)), "stay_armed": draft.seat in self._armed}
        with self._link.writing(draft.key) as key:
            reply = self._ask_as(draft.seat, "POST", COMMANDS[draft.kind], {**fields, "idempotency_key": key})
            receipt = codec.decode_receipt(reply, self._address)
        # If this call made the key, then a replay only repeats this call's own first try.
        return receipt if draft.key else receipt.replace(replayed=False)

    def _verdict(self, reply: Fields, seat: str) -> Verdict:
        state = codec.decode_state(reply, self._address)
        return Verdict(state, seat, codec.decode_decision(reply), self._turns(reply, seat, state.header))

    def _turns(self, page: Fields, seat: str | None, header: Header) -> tuple[Turn, ...]:
        """This page and those that follow it, as far as the turn that `header` shows."""
        turns: list[Turn] = []
        after = 0
        while True:
            turns += map(codec.decode_turn, page.children("turns"))
            if not (page.flag("more") and turns and after < turns[-1].number < header.turn):
                return tuple(turn for turn in turns if turn.number <= header.turn)
            after = turns[-1].number
            page = self._ask("GET", "turns", {"agent": seat, "after": after}, None)

    def _ask(
        self, method: str, route: str, fields: Mapping[str, object], token: str | None, deadline: float = math.inf
    ) -> Fields:
        return self._link.request(method, f"/sessions/{self.id}/{route}", fields, token, deadline)

    def _ask_as(
        self, seat: str, method: str, route: str, fields: Mapping[str, object], deadline: float = math.inf
    ) -> Fields:
        """With the seat's token, joining for one if it is missing or has lapsed."""
        token, fields = self._keyring.token(seat), {"agent": seat, **fields}
        for _ in range(_MAX_JOINS):
            try:
                if token:
                    return self._ask(method, route, fields, token, deadline)
            except Denial as denial:
                if denial.code not in JOIN_AGAIN:
                    raise
            token = self._join(seat, {}, deadline).secret("capability_token")
        return self._ask(method, route, fields, token, deadline)

    def _join(self, seat: str, fields: Mapping[str, object], deadline: float = math.inf) -> Fields:
        fields = {"agent": seat, "nonce": self._keyring.nonce(seat), **fields}
        reply = self._ask("POST", "join", fields, self._keyring.token(seat), deadline)
        self._keyring.keep(seat, reply.secret("capability_token"))
        return reply


class RemoteWatch:
    def __init__(self, relay: RemoteRelay, seat: str) -> None:
        self._relay, self._seat = relay, seat

    def wait(
        self, timeout: float | None, *, interval: float = 0, on_change: Callable[[Header], None] | None = None
    ) -> Verdict:
        """As `Watch.wait`. The bridge looks once a second anyway, so `interval` is not needed."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        known_turn = 0  # no discussion is at turn 0, so the first answer comes at once
        while True:
            remaining = max(0.0, deadline - time.monotonic())
            is_last = remaining <= POLL_SECONDS
            verdict = self._relay.poll(self._seat, deadline, known_turn if remaining else None, is_last=is_last)
            header = verdict.state.header
            if on_change and header.turn != known_turn:
                on_change(header)
            known_turn = header.turn
            # A lease that reaches its lifetime ends a request early, so the time is judged here.
            has_run_out = verdict.decision == "timeout" and is_last and time.monotonic() >= deadline - 0.001
            if has_run_out or verdict.decision in ("take-turn", "closed"):
                return verdict


class Keyring:
    """Each seat's nonce and latest token. They are in the store, which a sandboxed agent has been granted."""

    def __init__(self, places: Places, url: str, discussion_id: str) -> None:
        url = re.sub(r"//localhost(?=[:/]|$)", "//127.0.0.1", url.lower())
        name = f"runtime/bridges/{hashlib.sha256(url.encode()).hexdigest()[:12]}/{discussion_id}"
        # A seat that was taken in one repository is still held in any other folder.
        stores = places.stores()
        self.store = next((store for store in stores if os.path.isdir(f"{store}/{name}")), places.store)
        self.folder = f"{self.store}/{name}"
        self._places = places.replace(store=self.store)

    def token(self, seat: str | None = None) -> str | None:
        """Without `seat`, that of any seat."""
        names = [f"{seat}.token"] if seat else sorted(list_folder(self.folder))
        return next(filter(None, (self._read(name) for name in names if name.endswith(".token"))), None)

    def keep(self, seat: str, token: str) -> None:
        with suppress(OSError):  # the nonce gets the same token again
            replace_file(f"{self.folder}/{seat}.token", [f"{token}\n".encode()], durable=False)

    def nonce(self, seat: str) -> str:
        """Saved before it is first sent, so that neither a lost reply nor a second command loses the seat."""
        name = f"{seat}.nonce"
        if known := self._read(name):
            return known
        busy, remedy = "another command is taking the seat", "Try again in a moment."
        try:
            with locks.exclusive(f"{self.folder}/keyring.lock", timeout=10, busy=busy, remedy=remedy):
                nonce = self._read(name) or os.urandom(32).hex()
                replace_file(f"{self.folder}/{name}", [f"{nonce}\n".encode()], durable=False, locked=True)
        except OSError as error:
            raise write_refusal(error, self.store) from None
        remember_store(self._places.config_file, self._places.store)
        return nonce

    def _read(self, name: str) -> str | None:
        try:
            secret = read_bytes(f"{self.folder}/{name}", 256).decode("ascii", "replace").strip()
        except OSError:
            return None
        return secret if re.fullmatch(SECRET_PATTERN, secret) else None
