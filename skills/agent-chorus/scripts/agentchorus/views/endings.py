"""How a discussion ended and who signed, in the words that the exports, the page and `follow` lead with."""

from __future__ import annotations

from ..discussion.seats import OPERATOR
from ..discussion.signatures import last_words
from ..relay.report import Account
from ..text import one_line
from ..value import Value
from .phrases import result_words

_SIGNED = {
    "all": "Signed by all seats",
    "dissent": "Signed with dissent",
    "present": "Signed by the seats present",
    "alone": "Written by one seat alone",
}
# The helper cannot tell which outcomes of a protocol are good, so none is shown as good. These two are known to be bad.
_FAILURES = ("aborted", "Withdraw")


class Lead(Value):
    mood: str  # a summary of the signatures; or protocol, failed, proposed, report or ended
    title: str
    detail: str


_PROPOSED = Lead("proposed", "A proposal is waiting to be signed", "The last signature closes the discussion.")


class Position(Value):
    seat: str
    position: str  # as in JSON
    phrase: str
    words: str  # the seat's own: its dissent, its remark beside an agreement, or the last that it said unsigned

    @property
    def heading(self) -> str:
        title = {"agree": "Remark", "dissent": "Dissent"}.get(self.position, "Last words")
        return f"{title} of {self.seat}"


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


def positions(account: Account) -> list[Position]:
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
        found.append(Position(seat, signature.position, phrase, words))
    return found


def titled_answers(account: Account) -> list[tuple[str, str]]:
    """The first answers, for a reader. Those of a review are JSON, which its report has put into words."""
    if account.command == "review" and account.turns[-1].record.kind == "report":
        return []
    title = "Answer" if account.command == "ask" else "First answer"
    return [(f"{title} of {answer.author}", answer.body) for answer in account.first_answers()]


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
