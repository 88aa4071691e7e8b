"""A lane's mail and offers, and the nudge that its agent gets for them. It holds numbers only."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator

from ..team.ledger.place import Team
from ..team.mail import Waiting, waiting_for, watch
from ..text import count
from . import Notes, Nudge


class Mailbox:
    """To the waiting hook it is like a seat, which is due while the lane has mail or an offer."""

    def __init__(self, team: Team, session: str, harness: str | None = None) -> None:
        self._team, self.notes, self.harness = team, Notes(team.places.store, session), harness or ""

    def reminder(self) -> str:
        """What waits. Empty unless the session has yet to be sent back for some of it."""
        waiting = waiting_for(self._team)
        if not [key for key in self._occasions(waiting) if self.notes.claim(f"{key}.sent")]:
            return ""
        self.notes.sweep()
        return f"{_listed(waiting)} With the coordinate skill, see to that before you stop."

    def is_held(self) -> bool:
        """No other session can take it over. `listen` ends when the lane retires."""
        return True

    def is_awaited_by(self, command: str) -> bool:
        """Whether this shell command of the agent's own will end when any mail comes."""
        waits = re.search(r"agent[_-]chorus.* team mail wait\b", command)
        return bool(waits and not re.search(r"[;|&\n]|--thread", command.strip()))

    def due(self) -> Nudge | None:
        return self._nudge(waiting_for(self._team))

    def listen(self, interrupt: int) -> Iterator[Nudge]:
        """Each nudge as it falls due, until the lane retires or the descriptor `interrupt` is readable."""
        last = None
        for nudge in map(self._nudge, watch(self._team, interrupt)):
            if nudge and nudge.key != last:
                last = nudge.key
                yield nudge

    def _nudge(self, waiting: Waiting) -> Nudge | None:
        keys = self._occasions(waiting)  # a new offer comes with a new message, so the first is enough
        return Nudge(keys[0], f"{_listed(waiting)} With the coordinate skill, see to that.") if keys else None

    def _occasions(self, waiting: Waiting) -> list[str]:
        # The keys are hashed, since they become file names and any lane can write the database.
        newest = filter(None, (waiting.newest_message, waiting.newest_offer))
        occasions = (ascii((self._team.folder, waiting.lane, each)) for each in newest)
        return [f"lane.{hashlib.sha256(occasion.encode()).hexdigest()[:16]}" for occasion in occasions]


def _listed(waiting: Waiting) -> str:
    kinds = (
        (waiting.unread, "unread message", "(`team mail inbox --unread`)"),
        (waiting.unacknowledged, "request", "to acknowledge (`team mail inbox --unacknowledged`)"),
        (waiting.offers, "offer", "to accept or decline (`team status`)"),
    )
    listed = ", ".join(f"{count(number, noun)} {rest}" for number, noun, rest in kinds if number)
    return f"AgentChorus: your lane has {listed}."
