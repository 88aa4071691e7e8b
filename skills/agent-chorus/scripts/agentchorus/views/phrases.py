"""Words for people, shared by the list, the pages and the exports. None of them comes from a turn's body."""

from __future__ import annotations

import time

from ..discussion.header import Header
from ..discussion.records import describe_git
from ..discussion.seats import OPERATOR, Identity, seat_number
from ..discussion.transcript import Turn
from ..relay.results import Doorbell, State
from ..text import count, one_line
from ..timestamps import parse_time
from .data import consensus_data

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..discussion.forms import Consensus
    from ..relay.outcomes import Outcome
    from ..relay.report import Account

SEAT_COLOURS = 6
DOCTOR_ADVICE = "`agent-chorus doctor` says what to do about it."
_SECTION_TITLES = {
    "preface": "Preface",
    "decision": "Decision",
    "rationale": "Rationale",
    "dissent": "Dissent and falsifiers",
    "next_actions": "Next actions",
}


def sections(consensus: Consensus) -> list[tuple[str, str, str]]:
    """The name, title and text of each part of a consensus that has any."""
    texts = consensus_data(consensus)
    return [(name, title, texts[name]) for name, title in _SECTION_TITLES.items() if texts[name]]


def lapse(seconds: float) -> str:
    whole = max(0, int(seconds))
    for unit, size, limit in (("s", 1, 100), ("m", 60, 100), ("h", 3600, 48)):
        if whole // size < limit:
            return f"{whole // size}{unit}"
    return f"{whole // 86400}d"


def moment(timestamp: str) -> str:
    seconds = parse_time(timestamp)
    return timestamp if seconds is None else time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def colour_of(author: str) -> int:
    """From 1 to SEAT_COLOURS; 0 is the operator's alone."""
    return 0 if author == OPERATOR else (seat_number(author) - 1) % SEAT_COLOURS + 1


def sitter(who: Identity) -> str:
    parts = (who.lab, who.model, who.effort and f"effort {who.effort}")
    return " · ".join(filter(None, parts)) or "identity unrecorded"


def describe_seat(account: Account, seat: str) -> str:
    """With how much it wrote, since a consensus means little for a seat that never spoke."""
    protocol, written = account.status.state.protocol, sum(turn.author == seat for turn in account.turns)
    role = f"{protocol.roles.get(seat)} · " if protocol else ""
    return f"{role}{sitter(account.header.identity(seat))} · {count(written, 'turn') if written else 'wrote no turn'}"


def describe_move(turn: Turn) -> str:
    return one_line(f"Last move of {turn.author}: {turn.record.label}, in turn {turn.number}")


def facts(header: Header) -> list[str]:
    known = (
        count(header.turn, "turn") if header.turns_left is None else f"turn {header.turn} of {header.turn_limit}",
        count(header.extensions, "extension") if header.extensions else "",
        header.protocol and f"protocol {header.protocol}",
        header.supersedes and f"supersedes #{header.supersedes}",
        header.superseded_by and f"superseded by #{header.superseded_by}",
    )
    return [fact for fact in known if fact]


def aftermath(superseded_by: str | None, outcome: Outcome | None) -> str:
    """What has become of a decision since its close; empty if nothing is known."""
    known = (
        superseded_by and f"superseded by #{superseded_by}",
        f"outcome: {result_words(outcome)}" if outcome else "",
    )
    return ", ".join(filter(None, known))


def result_words(outcome: Outcome) -> str:
    return outcome.result.replace("_", " ")


def standing(state: State, outcome: Outcome | None = None) -> str:
    header = state.header
    later = aftermath(header.superseded_by, outcome)
    if header.superseded_by:
        return f"Closed, {later}"
    if header.closed:
        how = "cancelled" if state.cancelled else state.outcome and f"ended with {one_line(state.outcome)}"
        return ", ".join(filter(None, (f"Closed {header.updated[:10]}".strip(), how, later)))
    return f"Open, with {header.next} for {lapse(state.held_for)}"


def verification(turn: Turn) -> str:
    """The git state that the helper checked, with the hash cut short; empty if it checked none."""
    git = turn.record.git
    return one_line(f"verified git: {describe_git({**git, 'head': str(git.get('head'))[:12]})}") if git else ""


def liveness(bell: Doorbell, state: State) -> str:
    if bell.state == "active":
        return f"has held the turn for {lapse(state.held_for)}" + (": needs a nudge" if bell.needs_nudge else "")
    if bell.is_live:
        return "listening"
    if bell.age is None:
        return "not listening"
    return "its watch has died" if bell.state == "dead" else f"last heard {lapse(bell.age)} ago"


def ending(account: Account) -> str:
    """How a closed discussion ended."""
    last = account.turns[-1]
    record = last.record
    if record.kind == "supersede":
        how = f"Superseded in turn {last.number}, without a consensus."
    elif account.consensus and record.outcome:
        how = f"Summed up by {last.author} in turn {last.number}. The helper enforced the moves, not that summary."
    elif account.consensus:
        how = f"Consensus recorded by {last.author} in turn {last.number}."
    elif last.author == OPERATOR or record.trivial:
        how = f"Cancelled by {'the operator' if last.author == OPERATOR else last.author} in turn {last.number}."
    else:
        how = f"Closed by {last.author} in turn {last.number}, without the consensus form."
    return one_line(f"Protocol outcome: {record.outcome}. {how}") if record.outcome else how
