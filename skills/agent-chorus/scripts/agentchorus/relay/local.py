"""A discussion in a store on this machine: the `Relay` behind every front, the bridge's server included."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator

from ..discussion import Identity
from ..discussion.fields import Draft
from ..discussion.header import Header
from ..discussion.transcript import Transcript
from ..errors import Interruption, Refusal
from ..store import doorbell, places, transcripts
from ..store.doorbell import BACKSTOP_SECONDS, Listener, Presence
from ..store.files import write_refusal
from ..store.places import Location
from . import Context
from .results import Joined, Reading, Receipt, Status, Verdict, doorbells, state_of, status_of, verdict_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import TypeVar

    from .results import Relay

    Armed = TypeVar("Armed")
    Waited = TypeVar("Waited")


class LocalRelay:
    """See `Relay`."""

    def __init__(self, context: Context, location: places.Location) -> None:
        self.context = context
        self.location = location
        self.id = location.id
        self.runtime = location.runtime

    @classmethod
    def find(cls, context: Context, discussion_id: str) -> LocalRelay:
        return cls(context, transcripts.find(context.places, discussion_id))

    def flags(self) -> list[str]:
        return ["--root", self.context.places.root, "--store", self.location.store]

    def variables(self) -> dict[str, str]:
        return {"AGENT2AGENT_ROOT": self.context.places.root, "AGENT2AGENT_HOME": self.location.store}

    def status(self) -> Status:
        return status_of(self.context, self.location, transcripts.load(self.location))

    def read(self, seat: str | None = None, after: int | None = None) -> Reading:
        transcript = self._load(seat)
        turns = transcript.unread(seat, after) if seat else tuple(transcript.turns(after or 0))
        return Reading(state_of(self.context, self.location, transcript), turns)

    def join(self, seat: str, identity: Identity, expect_subject: str | None = None) -> Joined:
        transcript = self._load(seat)
        if expect_subject is not None:
            transcript.header.require_subject(expect_subject)
        before = transcript.header.identity(seat)
        written = self._record_identity(transcript, seat, identity)
        transcript, warnings = written.transcript, written.warnings
        after = transcript.header.identity(seat)
        verdict = verdict_for(self.context, self.location, transcript, seat)
        if recorder := self.context.recorder(self.location):
            recorder.joined(seat, verdict.decision, verdict.state.header.identity(seat).model)
        bells = doorbells(self.context, self.location, verdict.state, transcript.header.others(seat))
        return Joined(verdict, bells, before if after.updated(before) != after else None, warnings)

    def ping(self, seat: str) -> None:
        self._load(seat).header.require_open()
        try:
            doorbell.heartbeat(self.location, seat, self.context.clock())
        except OSError as error:
            raise write_refusal(error, self.location.store) from None

    def post(self, draft: Draft) -> Receipt:
        from .writing import post

        return post(self.context, self.location, draft)

    def arm(self, seat: str) -> LocalWatch:
        # The header is enough to find the seat; only a doubt is worth reading a long transcript for.
        if seat not in transcripts.peek(self.location.path).get("AGENTS", "").split():
            self._load(seat)
        return LocalWatch(self.context, self.location, seat)

    def _load(self, seat: str | None) -> Transcript:
        transcript = transcripts.load(self.location)
        if seat:
            transcript.header.require_seat(seat)
        return transcript

    def _record_identity(self, transcript: Transcript, seat: str, identity: Identity) -> transcripts.Written:
        if transcript.with_identity(seat, identity) is transcript:
            return transcripts.Written(transcript)
        try:
            return transcripts.update(self.location, lambda current: current.with_identity(seat, identity))
        except Refusal as refusal:
            if refusal.kind not in ("unwritable", "io"):
                raise
            return transcripts.Written(transcript, (f"your identity was not recorded: {refusal}",))


def post_and_wait(
    relay: Relay,
    draft: Draft,
    arming: AbstractContextManager[Armed],
    wait: Callable[[Receipt, Armed], Waited],
    again: str = "",
) -> tuple[Receipt, Waited]:
    """The seat is armed first, so that a peer who answers at once already sees it listening.

    If the wait fails, the error says that the turn was sent, and names `again`, the command that waits again.
    """
    advice = again and f"\nTo wait again: {again}"
    with arming as armed:
        receipt = relay.post(draft)
        sent, number = receipt.sent_notice, receipt.turn.number
        try:
            return receipt, wait(receipt, armed)
        except Refusal as refusal:
            cause = f"{sent}. Then the wait failed: {refusal.cause}"
            raise Refusal(refusal.kind, cause, refusal.remedy + advice, sent=True, turn=number) from None
        except KeyboardInterrupt:
            raise Interruption(f"Your {sent}.{advice}", sent=True, turn=number) from None


def changes(
    location: Location,
    bell: Listener,
    timeout: float | None,
    interval: float = BACKSTOP_SECONDS,
    interrupt: int | None = None,
) -> Iterator[Transcript]:
    """The transcript now, and after each change, until `timeout` passes or the descriptor `interrupt` is readable.

    `bell` is listening before the first look, so a write that lands between a look and the sleep still wakes it.
    """
    deadline = float("inf") if timeout is None else time.monotonic() + timeout
    known = None
    while True:
        current = fingerprint(location.path)
        if current is None or current != known:
            known = current
            yield transcripts.load(location)
        remaining = deadline - time.monotonic()
        if remaining <= 0 or not bell.wait(min(remaining, interval, BACKSTOP_SECONDS), interrupt):
            return


class LocalWatch:
    """An armed seat."""

    def __init__(self, context: Context, location: Location, seat: str) -> None:
        self._context, self._location, self._seat = context, location, seat
        self._presence = Presence(location, seat, context.clock())

    def wait(
        self,
        timeout: float | None,
        *,
        interval: float = BACKSTOP_SECONDS,
        on_change: Callable[[Header], None] | None = None,
        interrupt: int | None = None,
    ) -> Verdict:
        """As `Watch.wait`. A readable `interrupt` ends it early, as a timeout."""
        verdict = self.poll(timeout, interval=interval, on_change=on_change, interrupt=interrupt)
        self.record(verdict)
        return verdict

    def poll(
        self,
        timeout: float | None,
        *,
        known_turn: int | None = None,
        interval: float = BACKSTOP_SECONDS,
        on_change: Callable[[Header], None] | None = None,
        interrupt: int | None = None,
    ) -> Verdict:
        """One part of a wait. It also ends, with the decision `wait`, once the last turn is not `known_turn`."""
        reported = None
        for transcript in changes(self._location, self._presence, timeout, interval, interrupt):
            header = transcript.header
            if on_change and reported != (header.turn, header.next):
                reported = (header.turn, header.next)
                on_change(header)
            if header.closed or header.next == self._seat or known_turn not in (None, header.turn):
                return verdict_for(self._context, self._location, transcript, self._seat)
        return verdict_for(self._context, self._location, transcript, self._seat).replace(decision="timeout")

    def record(self, verdict: Verdict) -> None:
        """Tell telemetry how a whole wait ended."""
        if recorder := self._context.recorder(self._location):
            recorder.watched(verdict.seat, verdict.decision)

    def close(self) -> None:
        self._presence.close()

    def __enter__(self) -> LocalWatch:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def fingerprint(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None  # loading it will say what is wrong
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
