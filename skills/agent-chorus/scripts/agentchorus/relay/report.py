"""One discussion whole, for a person to read: what was asked, what was said and what was decided."""

from __future__ import annotations

from ..discussion.forms import PACKET, Consensus, decision_of
from ..discussion.header import Damage, Header
from ..discussion.sections import find_sections
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..store import transcripts
from ..store.catalog import Location
from ..value import Value
from .context import Context
from .listing import status_of
from .results import Status

_ASKING = ("Goal", "Questions for participants")
_EXTENDING = ("New Question", "Updated Done Condition")


class Question(Value):
    turn: int
    text: str


class Account(Value):
    status: Status
    turns: tuple[Turn, ...]
    consensus: Consensus | None

    @property
    def header(self) -> Header:
        return self.status.state.header

    def questions(self) -> list[Question]:
        """The packet's, then each extension's. The oldest transcripts have no packet, and ask only their subject."""
        packet = find_sections(self.turns[0].body, PACKET.titles()).content
        asked = [Question(1, "\n\n".join(packet[title] for title in _ASKING if title in packet) or self.header.subject)]
        for turn in self.turns:
            if turn.record.kind == "extension":
                sections = find_sections(turn.body, _EXTENDING).content
                asked.append(Question(turn.number, sections.get(_EXTENDING[0]) or turn.body))
        return asked

    def last_moves(self) -> list[Turn]:
        """Each seat's last word in a protocol that reached its end, in order. They stand whatever the closer wrote."""
        moves = [turn for turn in self.turns if turn.record.label]
        if not moves or moves[-1].record.label != self.turns[-1].record.outcome:
            return []
        latest = {turn.author: turn.number for turn in moves if turn.record.kind != "signal"}
        return [turn for turn in moves if turn.number in (latest.get(turn.author), moves[-1].number)]

    def require_closed(self) -> None:
        if not self.header.closed:
            cause = f"discussion #{self.header.id} is still open, so it has no decision yet"
            raise Refusal("invalid", cause, "Export it without --decision, or wait until it is closed.")


def account_of(context: Context, location: Location) -> Account:
    transcript = transcripts.load(location)
    try:
        return Account(status_of(context, location, transcript), tuple(transcript.turns()), decision_of(transcript))
    except Damage as damage:
        raise Damage(damage.fault, location.path) from None
