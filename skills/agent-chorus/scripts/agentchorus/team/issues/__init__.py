"""The record of issues: adding to it, and reading it.

`claims` says who owns one, `reports` how its work stands, and `planning` what to take next. `importing` brings issues
in from the forge, or from a decision.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from sqlite3 import Row

from ...errors import Refusal
from ...text import clean, clean_line, count, format_time, one_line, quote
from ..ledger import Change, Result, Transaction, actor_of
from ..ledger.place import Team
from ..lines import excerpt, inline, numbers, quoted, some, standing
from ..operations import Option, consult, looks, prepares, prints, reads
from ..reservations.keys import parse_keys, reachable

NUMBER = Option("number", "the issue", required=True, word="N")
DISCUSSION = Option("discussion", "the six digits of the discussion behind the work")
NO_ISSUES = "No open issues. `team issue add` records one."
# Above every number that a forge can have: see `is_local`.
_LOCAL_NUMBERS = range(9_000_000_001, 10_000_000_000)


@prepares(
    "issue add",
    number=Option("number", "the issue; leave it out for a new one, unless the forge has numbered it", word="N"),
    title=Option("text", "what it is about; a new issue needs one"),
    body=Option("long", "its text"),
    discussion=DISCUSSION,
    labels=Option("text", "its labels", repeats=True, flag="label"),
    after=Option("number", "issues to do first", repeats=True),
    paths=Option("text", "paths, folders or globs that it will touch", repeats=True, flag="path"),
    provider=Option("provider", "the harness that suits it"),
    group=Option("text", "a name for issues that belong together"),
)
def add(
    team: Team,
    *,
    title: str | None = None,
    number: int | None = None,
    body: str | None = None,
    discussion: str | None = None,
    labels: Sequence[str] = (),
    after: Sequence[int] = (),
    paths: Sequence[str] = (),
    provider: str | None = None,
    group: str | None = None,
) -> Change:
    """For a known one, it replaces what is given, keeps the rest, and reopens it."""
    actor_of(team).member()
    given = {
        "title": None if title is None else clean_line(title, "--title"),
        "state": "open",
        "body": None if body is None else clean(body, "--body"),
        "discussion": discussion and json.dumps(find_discussion(team, discussion)),
        "labels": labels and json.dumps([clean_line(label, "--label", 100) for label in labels]),
        "after": after and json.dumps(sorted(set(after))),
        "paths": paths and json.dumps(parse_keys(team, paths)),
        "provider": provider,
        "group": group and clean_line(group, "--group", 100),
    }

    def change(ledger: Transaction) -> Result:
        ledger.actor.member()
        for earlier in after:
            record(ledger, earlier)
        chosen = next_local_number(ledger) if number is None else number
        _refuse_circle(ledger, chosen, after)
        is_new, before = record(ledger, chosen), get(ledger, chosen)
        if is_new and title is None:
            raise Refusal("usage", "a new issue needs --title", "Add it, or give the number of a recorded issue.")
        _refuse_rewriting_a_peers(ledger, before, given)
        for column, value in given.items():
            if value:
                ledger.execute(f'UPDATE issues SET "{column}" = ? WHERE number = ?', value, chosen)
        ledger.log("issue_added" if is_new else "issue_updated", issue=chosen)
        return {"new": is_new, "reopened": before["state"] != "open", **describe(ledger, get(ledger, chosen))}

    return change


@prints(add)
def _added(result: Result) -> Iterator[str]:
    verb = "Reopened" if result["reopened"] else "Updated"
    yield f"{'Added' if result['new'] else verb} {issue_line(result)}"


@reads(include_ended=Option("switch", "also those that are merged or closed", flag="all"))
def listing(ledger: Transaction, *, include_ended: bool = False) -> Result:
    rows = ledger.rows("SELECT * FROM issues WHERE ? OR state = 'open' OR owner IS NOT NULL", include_ended)
    return {"issues": [describe(ledger, row) for row in rows]}


@prints(listing)
def _listed(result: Result) -> list[str]:
    return [issue_line(issue) for issue in result["issues"]] or [NO_ISSUES]


@looks(number=NUMBER, full=Option("switch", "long texts whole, and the diff of a hand-off"))
def show(team: Team, *, number: int, full: bool = False) -> Result:
    def look(ledger: Transaction) -> Result:
        issue = get(ledger, number)
        handoff = issue["handoff"] and describe_offer(ledger, issue["handoff"], full)
        return {**describe(ledger, issue, full), "handoff": handoff, "full": full, "warnings": []}

    shown = consult(team, look)
    if recorded := shown["discussion"]:
        try:
            shown["discussion"] = find_discussion(team, recorded["id"])
        except Refusal as refusal:
            shown["warnings"].append(f"discussion #{recorded['id']} is shown as it was recorded: {refusal.cause}")
    return shown


@prints(show)
def _shown(result: Result) -> Iterator[str]:
    yield issue_line(result)
    for name, words in (("LABELS", result["labels"]), ("PATHS", result["paths"])):
        if words:
            yield f"{name}: {some(map(inline, words), 50)}"
    if result["body"]:
        yield from quoted(result, "body", f"issue show {result['number']}")
    yield from _discussion_lines(result["discussion"])
    if handed := result["offer"] or result["handoff"]:
        kind = "OFFER" if result["offer"] else "HAND-OFF"
        yield f"{kind}: {handed['offer_id']}, from {handed['from']} to {handed['to']} at {handed['ts']}"
        yield from handoff_lines(handed, result["full"])
    yield from report_lines(result["report"])


def find_discussion(team: Team, discussion_id: str) -> Result:
    from ..mail import decisions  # which loads the transcript's parser, and few commands need that

    return decisions.find_discussion(team, discussion_id)


def latest_report(ledger: Transaction, number: int) -> Result | None:
    """Who last said how far the issue has come, where that work is, and what reviewers made of it."""
    row = ledger.row(
        """SELECT id, lane, state, head, branch FROM reports JOIN lanes ON name = lane
        WHERE id = (SELECT max(report) FROM issue_reports WHERE issue = ?)""",
        number,
    )
    if row is None:
        return None
    return {**row, "verdicts": ledger.pairs("SELECT reviewer, verdict FROM reviews WHERE report = ?", row["id"])}


def is_local(number: int) -> bool:
    """Whether the number is too large to be a forge's, whose API numbers issues with signed 32-bit integers."""
    return number >= 2**31


def next_local_number(ledger: Transaction) -> int:
    first, end = _LOCAL_NUMBERS.start, _LOCAL_NUMBERS.stop
    highest: int | None = ledger.value("SELECT max(number) FROM issues WHERE number >= ? AND number < ?", first, end)
    number = first if highest is None else highest + 1
    while ledger.value("SELECT 1 FROM issues WHERE number = ?", number):  # only if someone typed the range's last
        number += 1
    return number


def record(ledger: Transaction, number: int) -> bool:
    """Make sure that the number is known, and say whether it is new."""
    if not 0 < number < 10**15:
        raise Refusal("invalid", f"{number} is not an issue's number", "Give a whole number, 1 or more.")
    return bool(ledger.execute("INSERT OR IGNORE INTO issues (number) VALUES (?)", number))


def get(ledger: Transaction, number: int) -> Row:
    issue = ledger.row("SELECT * FROM issues WHERE number = ?", number)
    if issue is None:
        remedy = f"See `team issue list`, or `team issue claim {number}`."
        raise Refusal("not-found", f"issue {number} is not recorded", remedy)
    return issue


def owned(ledger: Transaction, number: int) -> Row:
    """An issue that the caller owns."""
    issue = get(ledger, number)
    if (owner := issue["owner"]) is None:
        raise Refusal("forbidden", f"nobody owns issue {number}", f"Claim it first: `team issue claim {number}`.")
    if owner != ledger.actor.name:
        remedy = f"Ask: `team mail send {owner} TEXT`."
        raise Refusal("forbidden", f"issue {number} is owned by {owner}", remedy, owner=owner)
    return issue


def describe_offer(ledger: Transaction, offer_id: str, full: bool = False) -> Result:
    [offer] = ledger.rows("SELECT * FROM offers WHERE id = ?", offer_id)
    return {
        **parties(ledger, offer_id),
        "issue": offer["issue"],
        "ts": format_time(offer["at"]),
        **excerpt("summary", offer["summary"], full),
        "reservations_staying": [],  # which format 1 did not record
        **json.loads(offer["context"]),
    }


def parties(ledger: Transaction, offer_id: str) -> Result:
    [(sender, recipient)] = ledger.rows("SELECT sender, recipient FROM offers WHERE id = ?", offer_id)
    return {"offer_id": offer_id, "from": sender, "to": recipient}


def headline(issue: Row) -> Result:
    return {"number": issue["number"], "title": issue["title"], "owner": issue["owner"]}


def describe(ledger: Transaction, issue: Row, full: bool = False) -> Result:
    return {
        **headline(issue),
        "state": issue["state"],
        "taken_from": issue["taken_from"],
        "provider": issue["provider"],
        "group": issue["group"],
        "orphaned": issue["owner"] in ledger.stopped,
        "reported": issue["outcome"],
        "report": latest_report(ledger, issue["number"]),
        "labels": json.loads(issue["labels"]),
        "after": json.loads(issue["after"]),
        "paths": list(json.loads(issue["paths"])),
        **excerpt("body", issue["body"], full),
        "discussion": issue["discussion"] and json.loads(issue["discussion"]),
        "offer": issue["offer"] and describe_offer(ledger, issue["offer"], full),
        "handoff": issue["handoff"] and parties(ledger, issue["handoff"]),
    }


def _refuse_rewriting_a_peers(ledger: Transaction, issue: Row, given: Mapping[str, object]) -> None:
    """Lanes may pick their own numbers, so this is more likely a clash than a correction."""
    if issue["owner"] in (None, ledger.actor.name) or ledger.actor.is_operator:
        return
    for column in ("title", "body"):
        if issue[column] and given[column] not in (None, issue[column]):
            cause = f"issue {issue['number']} has another {column}, and is owned by {issue['owner']}"
            raise Refusal("conflict", cause, "For a new issue, leave out the number.", owner=issue["owner"])


def _refuse_circle(ledger: Transaction, number: int, after: Sequence[int]) -> None:
    for first in after:
        if first == number or number in reachable([first], lambda each: json.loads(get(ledger, each)["after"])):
            cause = f"issue {number} would come after itself" + (f", by way of {first}" if first != number else "")
            raise Refusal("invalid", cause, f"Leave out --after {first}. `team plan show` has the order.")


def issue_line(issue: Result) -> str:
    facts = [] if issue["state"] == "open" else [issue["state"]]
    if issue["owner"]:
        facts.append(f"owned by {issue['owner']}" + (" (orphaned)" if issue["orphaned"] else ""))
    elif not facts:
        facts.append("unclaimed")
    verdicts = issue["report"]["verdicts"] if issue["reported"] and issue.get("report") else {}
    optional = {
        "taken from": issue["taken_from"],
        "claimed to be": issue["reported"],
        "reviewed by": ", ".join(f"{name} ({verdict})" for name, verdict in verdicts.items()),
        "on offer to": issue["offer"] and issue["offer"]["to"],
        "after": numbers(issue["after"]),
    }
    facts += [f"{words} {value}" for words, value in optional.items() if value]
    return f"#{issue['number']} {'; '.join(facts)}" + (f": {inline(issue['title'])}" if issue["title"] else "")


def report_lines(report: Result | None) -> Iterator[str]:
    if report:
        work = f"{report['lane']} claims {report['state']}, on branch {one_line(report['branch'])}"
        yield f"REPORT: {work}; see `team report show {report['id']}`"
        yield from (f"REVIEW: {name} claims {verdict}" for name, verdict in report.get("verdicts", {}).items())


def handoff_lines(offer: Result, with_diff: bool) -> Iterator[str]:
    command = f"issue show {offer['issue']}"
    yield from quoted(offer, "summary", command)
    yield from (f"REMAINING: {inline(item)}" for item in offer["remaining"])
    if offer["reservations"]:
        yield f"RESERVATIONS: {some(offer['reservations'], 50)}"
    if staying := offer.get("reservations_staying"):
        yield f"STAYING: {offer['from']} keeps {some(staying, 50)}"
    yield from _discussion_lines(offer["discussion"])
    if offer["head"]:
        line = f"HEAD: {offer['head'][:12]} on {one_line(offer['branch'] or 'no branch')}"
        if offer["uncommitted"]:
            line += f", and {count(offer['uncommitted'], 'uncommitted change')}"
        yield line
    if offer["diff"]:
        line = f"DIFF: {offer['diff_bytes']:,} bytes"
        if offer["diff_bytes"] > 64 << 10:
            line += ", the first 64 KiB kept"
        yield f"{line}\n{quote(offer['diff'])}" if with_diff else f"{line}; see `team {command} --full`"


def _discussion_lines(discussion: Result | None) -> Iterator[str]:
    if discussion:
        yield f"DISCUSSION: #{discussion['id']} {inline(discussion['subject'])}"
        yield from standing(discussion)
        if discussion["decision"]:
            yield quote(discussion["decision"])
        yield f"(for all of it: `read --id {discussion['id']}`)"
