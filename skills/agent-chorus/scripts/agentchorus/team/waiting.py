"""Wait for mail, and count what is unread without loading it."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, contextmanager, suppress

from ..errors import Refusal
from ..store import doorbell, locks
from ..value import Value
from . import mail
from .ledger import read
from .operations import consult
from .place import locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from . import results
    from .identity import Lane
    from .ledger import Transaction
    from .place import Team


class Waiting(Value):
    """Numbers and ids only, so that it can be put in a prompt."""

    lane: str
    unread: int
    unacknowledged: int  # requests whose senders still wait
    newest_message: int | None  # among those two
    offers: int
    newest_offer: str | None


def lane_at(env: Mapping[str, str], cwd: str, store: str | None = None) -> tuple[Team, Lane] | None:
    """The team and the lane that works in this folder, if one does. Creates nothing, never refuses."""
    try:
        team = locate(env, cwd, None, store)
        if team.here is None or team.here.top == team.here.checkout or not os.path.exists(team.database):
            return None
        lane = read(team, lambda ledger: ledger.caller.lane)
    except (Refusal, OSError):
        return None
    return (team, lane) if lane and not lane.retired else None


def waiting_for(team: Team) -> Waiting:
    return consult(team, _waiting)


def wait(
    team: Team,
    *,
    thread: str | None = None,
    after: int | None = None,
    timeout: float = 0,
    limit: int | None = None,
    interrupt: int | None = None,
) -> results.Waited:
    """Unread mail, as soon as there is some. Timeout 0 is for ever; a readable `interrupt` ends the wait too."""
    deadline = time.monotonic() + (timeout or float("inf"))
    with _listening(team, for_all_mail=thread is None) as bell:
        while True:
            found = mail.inbox(team, unread=True, after=after, thread=thread, limit=limit)
            left = deadline - time.monotonic()
            if found["messages"] or left <= 0:
                return {"decision": "mail" if found["messages"] else "timeout", **found}
            read(team, lambda ledger: ledger.caller.member())  # no mail comes to a lane that has retired meanwhile
            if not bell.wait(min(left, doorbell.BACKSTOP_SECONDS), interrupt):
                return {"decision": "interrupted", **found}


def watch(team: Team, interrupt: int) -> Iterator[Waiting]:
    """What waits, now and after every ring, until the lane retires or the descriptor `interrupt` is readable."""
    with _listening(team, for_all_mail=True) as bell:
        while True:
            try:
                if not read(team, lambda ledger: ledger.caller.lane and not ledger.caller.lane.retired):
                    return
                yield waiting_for(team)
            except Refusal as refusal:
                if refusal.kind != "locked":
                    raise
            if not bell.wait(doorbell.BACKSTOP_SECONDS, interrupt):
                return


@contextmanager
def _listening(team: Team, *, for_all_mail: bool) -> Iterator[doorbell.Listener]:
    me = read(team, lambda ledger: ledger.caller.member())
    with doorbell.Listener(team.bell(me)) as bell, ExitStack() as held:
        if for_all_mail:
            with suppress(OSError):  # in a read-only store it still waits, though `status` cannot tell
                held.enter_context(locks.shared(team.wake_lock(me)))
        yield bell


def _waiting(ledger: Transaction) -> Waiting:
    me = ledger.caller.reader()
    unread = ledger.column("SELECT message FROM deliveries WHERE recipient = ? AND read_at IS NULL", me)
    awaited = ledger.column("SELECT message FROM deliveries WHERE recipient = ? AND due IS NOT NULL", me)
    offers = ledger.column("SELECT id FROM issues JOIN offers ON id = offer WHERE recipient = ? ORDER BY at DESC", me)
    newest = max(unread + awaited, default=None)
    return Waiting(me, len(unread), len(awaited), newest, len(offers), offers[0] if offers else None)
