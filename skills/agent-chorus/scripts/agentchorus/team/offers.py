"""Hand an issue to a peer. Nothing moves until the peer accepts, and then everything does."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..errors import Refusal
from ..text import clean, clean_line
from . import claims, holdings, issues, lanes, worktrees
from .delivery import notify
from .ledger import read
from .operations import prepares, writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team


@prepares("issue offer")
def offer(
    team: Team, *, number: int, to: str, summary: str, remaining: Sequence[str] = (), discussion: str | None = None
) -> Change[results.Offered]:
    read(team, lambda ledger: _recipient(ledger, number, to))
    summary = clean(summary, "--summary")
    left = [clean_line(item, "--remaining", 2000) for item in remaining]
    source = issues.find_discussion(team, discussion) if discussion else None
    snapshot = worktrees.snapshot(team)

    def change(ledger: Transaction) -> results.Offered:
        me, recipient, offer_id = ledger.caller.member(), _recipient(ledger, number, to), os.urandom(4).hex()
        moving = holdings.of_issue(ledger, me, number)
        kept: results.OfferContext = {
            "remaining": left,
            "discussion": source,
            **snapshot,
            "reservations": moving,
            "reservations_staying": sorted(set(holdings.keys_of(ledger, me)) - set(moving)),
        }
        ledger.insert(
            "offers",
            id=offer_id,
            issue=number,
            sender=me,
            recipient=recipient,
            at=ledger.now,
            summary=summary,
            context=kept,
        )
        ledger.execute("UPDATE issues SET offer = ? WHERE number = ?", offer_id, number)
        notify(
            ledger,
            recipient,
            f"{me} offers you issue {number}. Read `team issue show {number}`, "
            f"then `team issue accept {number} --offer-id {offer_id}` or `decline`.",
        )
        ledger.log("issue_offered", issue=number, offer_id=offer_id, to=recipient)
        return {**issues.describe_offer(ledger, offer_id), "warnings": lanes.stopped_warnings(ledger, [recipient])}

    return change


@writes("issue accept")
def accept(ledger: Transaction, *, number: int, offer_id: str) -> results.Accepted:
    issue, me = _offered_to_caller(ledger, number, offer_id, "issue accept"), ledger.caller.member()
    moved = claims.transfer(ledger, issue, me)
    ledger.execute("UPDATE issues SET handoff = ? WHERE number = ?", offer_id, number)
    keys = f" These reservations went with it: {', '.join(moved)}" if moved else ""
    notify(ledger, issue["owner"], f"{me} accepted issue {number}.{keys}")
    ledger.log("offer_accepted", issue=number, offer_id=offer_id, previous=issue["owner"], reservations_moved=moved)
    return {
        "number": number,
        "owner": me,
        "reservations_moved": moved,
        "handoff": issues.describe_offer(ledger, offer_id),
    }


@writes("issue decline")
def decline(ledger: Transaction, *, number: int, offer_id: str) -> results.Withdrawn:
    return withdraw(ledger, _offered_to_caller(ledger, number, offer_id, "issue decline"), "declined")


@writes("issue cancel")
def cancel(ledger: Transaction, *, number: int) -> results.Withdrawn:
    ledger.caller.member()
    issue = issues.get(ledger, number) if ledger.caller.is_operator else issues.owned(ledger, number)
    _current_offer(ledger, issue)
    return withdraw(ledger, issue, "cancelled")


def withdraw(ledger: Transaction, issue: Row, how: str) -> results.Withdrawn:
    """End the offer, `declined` or `cancelled`, and leave the issue where it is."""
    number, ended = issue["number"], issues.parties(ledger, issue["offer"])
    ledger.execute("UPDATE issues SET offer = NULL WHERE number = ?", number)
    for party in (ended["from"], ended["to"]):
        notify(ledger, party, f"The offer of issue {number} to {ended['to']} was {how}. {ended['from']} still owns it.")
    ledger.log(f"offer_{how}", issue=number, offer_id=ended["offer_id"])
    return {"number": number, "owner": issue["owner"], "offer_id": ended["offer_id"], "ended": how}


def _recipient(ledger: Transaction, number: int, to: str) -> str:
    me = ledger.caller.as_lane("issue offer").name
    claims.refuse_on_offer(ledger, issues.owned(ledger, number))
    recipient = lanes.named(ledger, to).name
    if recipient == me:
        raise Refusal("invalid", f"issue {number} is yours already", "Name a peer with --to. `team status` lists them.")
    return recipient


def _current_offer(ledger: Transaction, issue: Row) -> results.Parties:
    if not issue["offer"]:
        holder = "you own" if issue["owner"] == ledger.caller.name else f"{issue['owner'] or 'nobody'} owns"
        cause = f"issue {issue['number']} is not on offer; {holder} it"
        raise Refusal("stale", cause, f"See `team issue show {issue['number']}`.", owner=issue["owner"])
    return issues.parties(ledger, issue["offer"])


def _offered_to_caller(ledger: Transaction, number: int, offer_id: str, command: str) -> Row:
    me, issue = ledger.caller.as_lane(command).name, issues.get(ledger, number)
    current = _current_offer(ledger, issue)
    if current["to"] != me:
        cause = f"{current['from']} offered issue {number} to {current['to']}, not to you"
        raise Refusal("forbidden", cause, "Pick another with `team issue next`.")
    if current["offer_id"] != offer_id:
        cause = f"{offer_id[:40]!r} is not the current offer of issue {number}"
        raise Refusal("stale", cause, f"Read the current one, which has its id: `team issue show {number}`.")
    return issue
