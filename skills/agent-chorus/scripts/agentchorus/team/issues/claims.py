"""Claim, release and hand over issues. An issue has one owner, and only a command changes it: a timeout never does.

An offer moves nothing until the peer accepts it, and then everything moves.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from sqlite3 import Row

from ...errors import Refusal
from ...text import clean, clean_line, count
from .. import issues, reservations, worktrees
from ..ledger import Change, Result, Transaction, notices, read
from ..ledger.notices import notify
from ..ledger.place import Team
from ..lines import numbers, some
from ..operations import Option, prepares, prints, writes
from ..reservations import freed_lines

OFFER_ID = Option("text", "from the notice, or from `team issue show`", required=True)


@writes(
    "issue claim", number=issues.NUMBER, take_orphaned=Option("switch", "take it from a lane whose process is gone")
)
def claim(ledger: Transaction, *, number: int, take_orphaned: bool = False) -> Result:
    me = ledger.actor.as_lane("issue claim").name
    is_new = issues.record(ledger, number)
    issue = issues.get(ledger, number)
    refuse_on_offer(ledger, issue)
    owner, moved = issue["owner"], []
    taken_from = None if owner == me else owner
    if taken_from:
        _refuse_unless_orphaned(ledger, issue, take_orphaned)
        moved = transfer(ledger, issue, me)
        ledger.execute("UPDATE issues SET taken_from = ? WHERE number = ?", owner, number)
        notify(ledger, owner, f"{me} took issue {number} and its reservations while you were not running.")
    elif owner is None:
        if issue["state"] != "open":
            remedy = f"Pick another with `team issue next`, or reopen it: `team issue add {number} --title TITLE`."
            raise Refusal("closed", f"issue {number} is {issue['state']}", remedy)
        ledger.execute("UPDATE issues SET owner = ? WHERE number = ?", me, number)
    ledger.log("issue_claimed", issue=number, taken_from=taken_from, reservations_moved=moved)
    return {
        "number": number,
        "owner": me,
        "new": is_new,
        "has_text": bool(issue["body"] or issue["discussion"]),
        "report": issues.latest_report(ledger, number),
        "taken_from": taken_from,
        "reservations_moved": moved,
        "waits_for": [n for n in json.loads(issue["after"]) if issues.get(ledger, n)["state"] == "open"],
    }


@prints(claim)
def _claimed(result: Result) -> Iterator[str]:
    yield f"Claimed #{result['number']}" + (f", orphaned by {result['taken_from']}" if result["taken_from"] else "")
    yield from _moved(result)
    if result["new"]:
        yield "NOTE: that number was not recorded before"
    if result.get("has_text"):
        yield f"NOTE: read its text and source with `team issue show {result['number']}`"
    if result["report"] and result["report"]["lane"] != result["owner"]:
        yield from issues.report_lines(result["report"])
    if result["waits_for"]:
        yield f"NOTE: it is meant to come after {numbers(result['waits_for'])}, still open"


@writes("issue release", number=issues.NUMBER)
def release(ledger: Transaction, *, number: int) -> Result:
    """The operator may release any issue, at any time."""
    ledger.actor.member()
    if ledger.actor.is_operator:
        issue = issues.get(ledger, number)
        if issue["owner"] is None:
            raise Refusal("not-found", f"nobody owns issue {number}", "See `team issue list`.")
        notify(ledger, issue["owner"], f"The operator released issue {number}. Stop working on it.")
    else:
        issue = issues.owned(ledger, number)
        refuse_on_offer(ledger, issue)
        _refuse_without_report(issue)
    return {"number": number, "released_from": issue["owner"], **disown(ledger, issue)}


@prints(release)
def _released(result: Result) -> Iterator[str]:
    yield f"Released #{result['number']} from {result['released_from']}"
    yield from freed_lines(result)


def transfer(ledger: Transaction, issue: Row, owner: str) -> list[str]:
    """Give the issue to a new owner, who has reported nothing on it yet. Returns the keys that went with it."""
    changes = "owner = ?, outcome = NULL, offer = NULL, taken_from = NULL"
    ledger.execute(f"UPDATE issues SET {changes} WHERE number = ?", owner, issue["number"])
    return reservations.move(ledger, issue["number"], issue["owner"], owner)


def disown(ledger: Transaction, issue: Row, ending: str | None = None) -> Result:
    """End a claim, with its offer and its reservations. An `ending`, `merged` or `closed`, also ends the issue."""
    number = issue["number"]
    if issue["offer"]:
        notify(ledger, issues.parties(ledger, issue["offer"])["to"], f"The offer of issue {number} was withdrawn.")
    changes = "owner = NULL, outcome = NULL, offer = NULL, taken_from = NULL, state = coalesce(?, state)"
    ledger.execute(f"UPDATE issues SET {changes} WHERE number = ?", ending, number)
    ledger.log(f"issue_{ending or 'released'}", issue=number, owner=issue["owner"])
    if ending and issue["state"] == "open":
        notices.issue_ended(ledger, number, ending)
    return reservations.drop(ledger, issue["owner"], number)


def refuse_on_offer(ledger: Transaction, issue: Row) -> None:
    if not issue["offer"]:
        return
    number, offer = issue["number"], issues.parties(ledger, issue["offer"])
    remedy = {
        offer["from"]: f"Wait for the answer with `team mail wait`, or run `team issue cancel {number}`.",
        offer["to"]: f"Take it with `team issue accept {number} --offer-id {offer['offer_id']}`.",
    }.get(ledger.actor.reader(), "Pick another with `team issue next`.")
    cause = f"issue {number} is owned by {offer['from']} and on offer to {offer['to']}"
    raise Refusal("conflict", cause, remedy, owner=offer["from"], offer=offer)


def _refuse_unless_orphaned(ledger: Transaction, issue: Row, take_orphaned: bool) -> None:
    number, owner = issue["number"], issue["owner"]
    orphaned = owner in ledger.stopped
    if orphaned and take_orphaned:
        return
    cause = f"issue {number} is owned by {owner}"
    if orphaned:
        cause += ", whose process is gone: the claim is orphaned"
        remedy = f"To take it over, with its reservations: `team issue claim {number} --take-orphaned`."
        if issue["outcome"] == "ready":
            remedy = f"It reported the issue ready, so leave it for the operator to merge. {remedy}"
    else:
        if take_orphaned:
            cause += ", and is not orphaned"
        remedy = f"Pick another with `team issue next`, or ask for an offer: `team mail send {owner} TEXT`."
    raise Refusal("conflict", cause, remedy, owner=owner, orphaned=orphaned)


def _refuse_without_report(issue: Row) -> None:
    number = issue["number"]
    report = f"`team report --issue {number} --state partial --summary TEXT --remaining TEXT`"
    if issue["outcome"] == "ready":
        remedy = f"Keep it until the operator merges or releases it. If work remains after all: {report}."
        raise Refusal("conflict", f"you reported issue {number} as ready", remedy)
    if issue["outcome"] is None:
        raise Refusal("conflict", f"issue {number} has no report of what remains", f"First run {report}.")


@prepares(
    "issue offer",
    number=issues.NUMBER,
    to=Option("text", "the lane that should take it", required=True),
    summary=Option("long", "where the work stands", required=True),
    remaining=Option("text", "what is left to do, an item each", repeats=True),
    discussion=issues.DISCUSSION,
)
def offer(
    team: Team, *, number: int, to: str, summary: str, remaining: Sequence[str] = (), discussion: str | None = None
) -> Change:
    """Commit first, then stop editing it."""
    read(team, lambda ledger: _recipient(ledger, number, to))
    summary = clean(summary, "--summary")
    left = [clean_line(item, "--remaining", 2000) for item in remaining]
    source = issues.find_discussion(team, discussion) if discussion else None
    snapshot = worktrees.snapshot(team)

    def change(ledger: Transaction) -> Result:
        me, recipient, offer_id = ledger.actor.member(), _recipient(ledger, number, to), os.urandom(4).hex()
        moving = reservations.of_issue(ledger, me, number)
        kept: Result = {
            "remaining": left,
            "discussion": source,
            **snapshot,
            "reservations": moving,
            "reservations_staying": sorted(set(reservations.keys_of(ledger, me)) - set(moving)),
        }
        parties = {"sender": me, "recipient": recipient}
        ledger.insert("offers", id=offer_id, issue=number, at=ledger.now, summary=summary, context=kept, **parties)
        ledger.execute("UPDATE issues SET offer = ? WHERE number = ?", offer_id, number)
        answer = f"`team issue accept {number} --offer-id {offer_id}` or `decline`"
        notify(ledger, recipient, f"{me} offers you issue {number}. Read `team issue show {number}`, then {answer}.")
        ledger.log("issue_offered", issue=number, offer_id=offer_id, to=recipient)
        return {**issues.describe_offer(ledger, offer_id), "warnings": notices.absence_warnings(ledger, [recipient])}

    return change


@prints(offer)
def _offered(result: Result) -> Iterator[str]:
    yield f"Offered #{result['issue']} to {result['to']}. Stop editing it; it stays yours until they accept."
    yield f"OFFER-ID: {result['offer_id']}"
    if staying := result.get("reservations_staying"):
        yield f"NOTE: these reservations stay with you, since they were not made for this issue: {some(staying)}"
    if result["uncommitted"]:
        yield f"NOTE: your {count(result['uncommitted'], 'uncommitted change')} cannot be merged from your branch"


@writes("issue accept", number=issues.NUMBER, offer_id=OFFER_ID)
def accept(ledger: Transaction, *, number: int, offer_id: str) -> Result:
    """Then merge the branch that the offer names."""
    issue, me = _offered_to_actor(ledger, number, offer_id, "issue accept"), ledger.actor.member()
    moved = transfer(ledger, issue, me)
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


@prints(accept)
def _accepted(result: Result) -> Iterator[str]:
    yield f"Accepted #{result['number']} from {result['handoff']['from']}"
    yield from _moved(result)
    yield from issues.handoff_lines({**result["handoff"], "reservations": []}, with_diff=False)
    if (head := result["handoff"]["head"]) and head != result["handoff"]["base"]:
        yield f"Its commits have not moved. Take them with `git merge {head[:12]}`."


@writes("issue decline", number=issues.NUMBER, offer_id=OFFER_ID)
def decline(ledger: Transaction, *, number: int, offer_id: str) -> Result:
    return withdraw(ledger, _offered_to_actor(ledger, number, offer_id, "issue decline"), "declined")


@writes("issue cancel", number=issues.NUMBER)
def cancel(ledger: Transaction, *, number: int) -> Result:
    ledger.actor.member()
    issue = issues.get(ledger, number) if ledger.actor.is_operator else issues.owned(ledger, number)
    _current_offer(ledger, issue)
    return withdraw(ledger, issue, "cancelled")


@prints(decline, cancel)
def _withdrawn(result: Result) -> Iterator[str]:
    yield f"The offer of #{result['number']} is {result['ended']}. {result['owner']} still owns it."


def withdraw(ledger: Transaction, issue: Row, how: str) -> Result:
    """End the offer, `declined` or `cancelled`, and leave the issue where it is."""
    number, ended = issue["number"], issues.parties(ledger, issue["offer"])
    ledger.execute("UPDATE issues SET offer = NULL WHERE number = ?", number)
    for party in (ended["from"], ended["to"]):
        notify(ledger, party, f"The offer of issue {number} to {ended['to']} was {how}. {ended['from']} still owns it.")
    ledger.log(f"offer_{how}", issue=number, offer_id=ended["offer_id"])
    return {"number": number, "owner": issue["owner"], "offer_id": ended["offer_id"], "ended": how}


def _recipient(ledger: Transaction, number: int, to: str) -> str:
    me = ledger.actor.as_lane("issue offer").name
    refuse_on_offer(ledger, issues.owned(ledger, number))
    recipient = ledger.lane(to).name
    if recipient == me:
        raise Refusal("invalid", f"issue {number} is yours already", "Name a peer with --to. `team status` lists them.")
    return recipient


def _current_offer(ledger: Transaction, issue: Row) -> Result:
    if not issue["offer"]:
        holder = "you own" if issue["owner"] == ledger.actor.name else f"{issue['owner'] or 'nobody'} owns"
        cause = f"issue {issue['number']} is not on offer; {holder} it"
        raise Refusal("stale", cause, f"See `team issue show {issue['number']}`.", owner=issue["owner"])
    return issues.parties(ledger, issue["offer"])


def _offered_to_actor(ledger: Transaction, number: int, offer_id: str, command: str) -> Row:
    me, issue = ledger.actor.as_lane(command).name, issues.get(ledger, number)
    current = _current_offer(ledger, issue)
    if current["to"] != me:
        cause = f"{current['from']} offered issue {number} to {current['to']}, not to you"
        raise Refusal("forbidden", cause, "Pick another with `team issue next`.")
    if current["offer_id"] != offer_id:
        cause = f"{offer_id[:40]!r} is not the current offer of issue {number}"
        raise Refusal("stale", cause, f"Read the current one, which has its id: `team issue show {number}`.")
    return issue


def _moved(result: Result) -> Iterator[str]:
    if result["reservations_moved"]:
        yield f"RESERVATIONS: {some(result['reservations_moved'], 50)}"
