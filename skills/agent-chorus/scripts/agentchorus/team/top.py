"""The status with recent events, once or each time that it may have changed."""

from __future__ import annotations

from collections.abc import Iterator

from ..store import doorbell
from . import events, lanes
from .callers import HELPER
from .requests import reads
from .status import survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Result, Transaction
    from .place import Team

_SHOWN_EVENTS = 10


@reads
def frame(ledger: Transaction, *, provider: str | None = None, since: float = 3600) -> Result:
    """Each lane also gets `events`: how many things it did in the last `since` seconds."""
    lanes.check_provider(provider)
    found, start = survey(ledger), ledger.now - since
    counts = dict(map(tuple, ledger.rows("SELECT actor, count(*) FROM events WHERE at >= ? GROUP BY actor", start)))
    shown = [lane for lane in found["lanes"] if provider in (None, lane["provider"])]
    names = {lane["name"] for lane in shown}
    recent = ledger.rows(
        """SELECT * FROM events WHERE at >= ?1 AND (?2 IS NULL OR actor IN (SELECT name FROM lanes WHERE provider = ?2))
        ORDER BY at DESC, id DESC LIMIT ?3""",
        start,
        provider,
        _SHOWN_EVENTS,
    )
    return {
        **found,
        "lanes": [{**lane, "events": counts.get(lane["name"], 0)} for lane in shown],
        "offers": [offer for offer in found["offers"] if names & {offer["from"], offer["to"]}],
        "queue": [wish for wish in found["queue"] if wish["lane"] in names],
        "events": [events.describe(row) for row in reversed(recent)],
    }


def frames(team: Team, *, provider: str | None, since: float, interrupt: int | None = None) -> Iterator[Result]:
    with doorbell.Listener(team.bell(HELPER)) as bell:
        yield frame(team, provider=provider, since=since)
        while bell.wait(doorbell.BACKSTOP_SECONDS, interrupt):
            yield frame(team, provider=provider, since=since)
