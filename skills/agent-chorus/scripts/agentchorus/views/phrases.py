"""Words for people, shared by the list, the pages and the exports. None of them comes from a turn's body."""

from __future__ import annotations

import time
from collections.abc import Mapping

from ..discussion import CALLER, OPERATOR, Identity
from ..discussion.forms import Consensus
from ..discussion.header import Header
from ..discussion.signatures import describe, last_words, summary_of
from ..discussion.steering import Absence
from ..discussion.transcript import Turn, describe_git
from ..relay.report import Account, RecordedOutcome
from ..relay.results import Doorbell, State
from ..text import count, one_line, parse_time
from ..usage import Usage
from ..value import Value
from .cost import describe_cost, describe_spending, describe_usage
from .screen import HELPER

DOCTOR_ADVICE = "`agent-chorus doctor` says what to do about it."
_SECTION_TITLES = {
    "preface": "Preface",
    "decision": "Decision",
    "rationale": "Rationale",
    "dissent": "Dissent and falsifiers",
    "next_actions": "Next actions",
}

_SIGNED = {
    "all": "Signed by all seats",
    "dissent": "Signed with dissent",
    "present": "Signed by the seats present",
    "alone": "Written by one seat alone",
}
# The helper cannot tell which outcomes of a protocol are good, so none is shown as good. These two are known to be bad.
_FAILURES = ("aborted", "Withdraw")


def sections(consensus: Consensus) -> list[tuple[str, str, str]]:
    """The name, title and text of each part of a consensus that has any."""
    texts = consensus.as_json()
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


def sitter(who: Identity) -> str:
    parts = (who.lab, who.model, who.effort and f"effort {who.effort}")
    return " · ".join(filter(None, parts)) or "identity unrecorded"


def writer(turn: Turn) -> str:
    """Who wrote a turn. The file puts an operator's packet, and the helper's own turns, under other names."""
    record = turn.record
    if record.kind in ("report", "absence", "return") or (record.kind == "close" and record.proposal):
        return HELPER
    return OPERATOR if record.by_operator else turn.author


def seat_stamp(turn: Turn) -> str:
    """Empty if the seat whose stamp the turn bears did not write it."""
    return turn.stamp if writer(turn) == turn.author else ""


def seats_of(header: Header) -> list[str]:
    """Without a caller, which is no program and takes no turn."""
    return [seat for seat in header.agents if header.inactive.get(seat) != CALLER]


def titled(header: Header, seat: str) -> str:
    """The seat's name, with the number by which the seats call each other."""
    name = header.name(seat)
    return name if seat in name else f"{name} ({seat})"


def describe_seat(account: Account, seat: str) -> str:
    """With how much it wrote, since a consensus means little for a seat that never spoke."""
    protocol, written = account.status.state.protocol, sum(writer(turn) == seat for turn in account.turns)
    known = (
        protocol.roles.get(seat) if protocol else "",
        sitter(account.header.identity(seat)),
        count(written, "turn") if written else "wrote no turn",
        one_line(account.header.inactive.get(seat, "")),
        describe_usage(account.usage[seat]) if seat in account.usage else "",
    )
    return " · ".join(filter(None, known))


def describe_absence(absence: Absence) -> str:
    return f"{absence.seat} ({absence.name}) is absent: {absence.failure}"


def cost(account: Account) -> str:
    """Empty if no headless call is recorded."""
    return f"Cost of the headless calls: {describe_cost(account.usage, account.header.names)}" if account.usage else ""


def spending(turn: Turn) -> str:
    return describe_spending(Usage.from_json(turn.record.usage)) if turn.record.usage else ""


def describe_move(turn: Turn) -> str:
    return one_line(f"Last move of {turn.author}: {turn.record.label}, in turn {turn.number}")


def labelled_dates(account: Account) -> list[tuple[str, str]]:
    dates = {"started": account.header.created, "closed": account.turns[-1].timestamp if account.has_ended else ""}
    return [(label, date) for label, date in dates.items() if date]


def facts(header: Header) -> list[str]:
    known = (
        count(header.turn, "turn") if header.turns_left is None else f"turn {header.turn} of {header.turn_limit}",
        count(header.extensions, "extension") if header.extensions else "",
        header.protocol and f"protocol {header.protocol}",
        header.supersedes and f"supersedes #{header.supersedes}",
        header.superseded_by and f"superseded by #{header.superseded_by}",
    )
    return [fact for fact in known if fact]


def aftermath(superseded_by: str | None, outcome: RecordedOutcome | None) -> str:
    """What has become of a decision since its close; empty if nothing is known."""
    known = (
        superseded_by and f"superseded by #{superseded_by}",
        f"outcome: {result_words(outcome)}" if outcome else "",
    )
    return ", ".join(filter(None, known))


def signed(positions: Mapping[str, str]) -> str:
    """For one row of many. A decision that no second seat has signed gets no mark."""
    return "" if summary_of(positions) == "alone" else describe(positions)


def result_words(outcome: RecordedOutcome) -> str:
    return outcome.result.replace("_", " ")


def standing(state: State, outcome: RecordedOutcome | None = None) -> str:
    header = state.header
    later = aftermath(header.superseded_by, outcome)
    if header.superseded_by:
        return f"Closed, {later}"
    if header.closed:
        how = "cancelled" if state.cancelled else state.outcome and f"ended with {one_line(state.outcome)}"
        return ", ".join(filter(None, (f"Closed {header.updated[:10]}".strip(), how, signed(state.signatures), later)))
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


class Lead(Value):
    mood: str  # a summary of the signatures; or protocol, failed, proposed, report or ended
    title: str
    detail: str


_PROPOSED = Lead("proposed", "A proposal is waiting to be signed", "The last signature closes the discussion.")


class Stance(Value):
    seat: str
    name: str  # as people read it
    position: str  # as in JSON
    phrase: str
    words: str  # the seat's own: its dissent, its remark beside an agreement, or the last that it said unsigned

    @property
    def heading(self) -> str:
        title = {"agree": "Remark", "dissent": "Dissent"}.get(self.position, "Last words")
        return f"{title} of {self.name}"


def lead(account: Account) -> Lead | None:
    """None while there is neither an end nor an open proposal."""
    signatures, outcome = account.signatures, one_line(account.status.state.outcome)
    if not account.has_ended:
        return _PROPOSED if signatures else None
    if signatures:
        own = Lead(signatures.summary, _SIGNED[signatures.summary], _signing(account))
    else:
        own = _without_consensus(account)
    if not outcome:
        return own
    detail = f"{own.title}. {own.detail}" if signatures else own.detail
    return Lead("failed" if outcome in _FAILURES else "protocol", f"Protocol outcome: {outcome}", detail)


def later_news(account: Account) -> list[str]:
    """What has happened since the close. The outcome's note is the operator's text, and is not in here."""
    successor, outcome = account.header.superseded_by, account.outcome
    news = (successor and f"Superseded by #{successor}", f"Outcome: {result_words(outcome)}" if outcome else "")
    return [item for item in news if item]


def still_stands(account: Account) -> bool:
    return not account.header.superseded_by and not (account.outcome and account.outcome.result == "superseded")


def positions(account: Account) -> list[Stance]:
    if not (signatures := account.signatures):
        return []
    failures = {absence.seat: absence.failure for absence in account.absences}
    found = []
    for seat, signature in signatures.seats.items():
        if seat == signatures.author:
            phrase = f"{'proposed' if signatures.text.record.proposal else 'wrote'} it in turn {signature.turn}"
        elif signature.turn:
            phrase = f"{'dissented' if signature.position == 'dissent' else 'agreed'} in turn {signature.turn}"
            phrase += ", with a remark" if signature.words and signature.position == "agree" else ""
        elif signature.position == "absent":
            phrase = f"was {account.header.inactive[seat]}" + (f" ({failures[seat]})" if seat in failures else "")
        else:
            phrase = "was not asked to sign" if account.has_ended else "has yet to sign"
        words = signature.words
        if not signature.turn and (words := last_words(account.turns, seat, signature.position)):
            phrase += "; its last words are below"
        found.append(Stance(seat, account.header.name(seat), signature.position, phrase, words))
    return found


def titled_answers(account: Account) -> list[tuple[str, str]]:
    """The first answers, for a reader. Those of a review are JSON, which its report has put into words."""
    if account.command == "review" and account.turns[-1].record.kind == "report":
        return []
    title = "Answer" if account.command == "ask" else "First answer"
    return [(f"{title} of {account.header.name(answer.author)}", answer.body) for answer in account.first_answers()]


def _signing(account: Account) -> str:
    last = account.turns[-1]
    if last.record.proposal:
        return f"The helper closed with the proposal's text, unchanged, in turn {last.number}."
    if last.record.outcome:
        return f"Summed up by {last.author} in turn {last.number}. The helper enforced the moves, not that summary."
    return f"Consensus recorded by {last.author} in turn {last.number}. No other seat signed it."


def _without_consensus(account: Account) -> Lead:
    last = account.turns[-1]
    if last.record.kind == "report" and account.command == "review":
        return Lead("report", "Review", f"Written by the helper in turn {last.number}, from the findings and checks.")
    if last.record.kind == "report":
        return Lead("report", "Report", f"Written by the helper in turn {last.number}, from the answers as they came.")
    if last.record.kind == "supersede":
        how = f"Superseded in turn {last.number}, without a consensus."
    elif last.author == OPERATOR or last.record.trivial:
        how = f"Cancelled by {'the operator' if last.author == OPERATOR else last.author} in turn {last.number}."
    else:
        return Lead("ended", "Unsigned", f"Closed by {last.author} in turn {last.number}, without the consensus form.")
    return Lead("ended", "Nothing was decided", how)
