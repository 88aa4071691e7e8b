"""Issues, claims and offers."""

from __future__ import annotations

from ...text import count, one_line, quote
from . import inline, numbers, quoted, some, standing
from .reservations import freed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results

_MOST_MATCHES = 10
_DEEPEST_INDENT = 12
_SYNC = "NOTE: the forge's issues count only after `team issue sync` has recorded them"


def listing(result: results.IssueList) -> Iterator[str]:
    yield from map(_issue, result["issues"]) if result["issues"] else ["No open issues. `team issue add` records one."]


def shown(result: results.IssueShown, with_diff: bool = False) -> Iterator[str]:
    yield _issue(result)
    for name, words in (("LABELS", result["labels"]), ("PATHS", result["paths"])):
        if words:
            yield f"{name}: {some(map(inline, words), 50)}"
    if result["body"]:
        yield from quoted(result["body"], result["body_bytes"], f"issue show {result['number']}")
    yield from _discussion(result["discussion"])
    if handed := result["offer"] or result["handoff"]:
        kind = "OFFER" if result["offer"] else "HAND-OFF"
        yield f"{kind}: {handed['offer_id']}, from {handed['from']} to {handed['to']} at {handed['ts']}"
        yield from _handoff(handed, with_diff)
    yield from _earlier_work(result["report"])


def added(result: results.IssueAdded) -> Iterator[str]:
    yield f"{'Added' if result['new'] else 'Reopened' if result['reopened'] else 'Updated'} {_issue(result)}"


def imported(result: results.Imported) -> Iterator[str]:
    source, new, known = f"discussion #{result['discussion']['id']}", len(result["added"]), len(result["issues"])
    if not known:
        yield f"Nothing to import: {source} recommends no next action"
        return
    yield f"Imported {count(new, 'issue')} from {source}" + f"; {known - new} had been imported before" * (known > new)
    yield from standing(result["discussion"])
    yield from map(_issue, result["issues"])


def synced(result: results.Synced) -> Iterator[str]:
    seen = count(result["seen"], "issue") + " (the newest only)" * (not result["complete"])
    yield f"Synced {seen}: {len(result['added'])} added, {len(result['closed'])} closed"


def claimed(result: results.Claimed) -> Iterator[str]:
    yield f"Claimed #{result['number']}" + (f", orphaned by {result['taken_from']}" if result["taken_from"] else "")
    yield from _moved(result)
    if result["new"]:
        yield "NOTE: that number was not recorded before"
    if result.get("has_text"):
        yield f"NOTE: read its text and source with `team issue show {result['number']}`"
    if result["report"] and result["report"]["lane"] != result["owner"]:
        yield from _earlier_work(result["report"])
    if result["waits_for"]:
        yield f"NOTE: it is meant to come after {numbers(result['waits_for'])}, still open"


def released(result: results.Released) -> Iterator[str]:
    yield f"Released #{result['number']} from {result['released_from']}"
    yield from freed(result)


def offered(result: results.Offer) -> Iterator[str]:
    yield f"Offered #{result['issue']} to {result['to']}. Stop editing it; it stays yours until they accept."
    yield f"OFFER-ID: {result['offer_id']}"
    if staying := result.get("reservations_staying"):
        yield f"NOTE: these reservations stay with you, since they were not made for this issue: {some(staying)}"
    if result["uncommitted"]:
        yield f"NOTE: your {count(result['uncommitted'], 'uncommitted change')} cannot be merged from your branch"


def accepted(result: results.Accepted) -> Iterator[str]:
    yield f"Accepted #{result['number']} from {result['handoff']['from']}"
    yield from _moved(result)
    yield from _handoff({**result["handoff"], "reservations": []}, with_diff=False)
    if (head := result["handoff"]["head"]) and head != result["handoff"]["base"]:
        yield f"Its commits have not moved. Take them with `git merge {head[:12]}`."


def withdrawn(result: results.Withdrawn) -> Iterator[str]:
    yield f"The offer of #{result['number']} is {result['ended']}. {result['owner']} still owns it."


def matched(result: results.Matches) -> Iterator[str]:
    issues, reservations = result["issues"], result["reservations"]
    for issue in issues[:_MOST_MATCHES]:
        yield f"{_brief(issue)}; shares {', '.join(issue['words'])}"
    for held in reservations[:_MOST_MATCHES]:
        yield f"RESERVED: {held['owner']} holds {held['key']}; shares {', '.join(held['words'])}"
    if more := len(issues[_MOST_MATCHES:]) + len(reservations[_MOST_MATCHES:]):
        yield f"({more} more; --json has them all)"
    if not issues and not reservations:
        yield "No open issue or reservation shares a subject word with that."
        yield _SYNC


def ranked(result: results.Ranking) -> Iterator[str]:
    for issue in result["issues"]:
        reasons = "; ".join(issue["reasons"]) or "nothing stands in its way"
        yield f"#{issue['number']} {inline(issue['title'])}: {reasons}"
    if result["left_out"]:
        yield f"({result['left_out']} more; --limit N shows them)"
    if not result["issues"]:
        yield "No issue is both unclaimed and unblocked. See `team plan show`."
        yield _SYNC


def tree(result: results.Plan) -> Iterator[str]:
    for issue in result["issues"]:
        unclear = len(issue["after"]) > 1 or issue["depth"] > _DEEPEST_INDENT
        after = f"; after {numbers(issue['after'])}" * unclear
        yield f"{'  ' * min(issue['depth'], _DEEPEST_INDENT)}{_brief(issue)}{after}"
    if not result["issues"]:
        yield "No open issues. `team issue add` records one."


def _issue(issue: results.Issue | results.IssueShown) -> str:
    facts = [f"owned by {issue['owner']}" + " (orphaned)" * issue["orphaned"] if issue["owner"] else "unclaimed"]
    if issue["state"] != "open":
        facts = [issue["state"], *facts[: bool(issue["owner"])]]
    optional = {
        "taken from": issue["taken_from"],
        "claimed to be": issue["reported"],
        "reviewed by": _verdicts(issue.get("report")) if issue["reported"] else None,
        "on offer to": issue["offer"] and issue["offer"]["to"],
        "after": numbers(issue["after"]),
    }
    facts += [f"{words} {value}" for words, value in optional.items() if value]
    return f"#{issue['number']} {'; '.join(facts)}" + (f": {inline(issue['title'])}" if issue["title"] else "")


def _brief(issue: results.Headline) -> str:
    return f"#{issue['number']} {inline(issue['title'])}: {issue['owner'] or 'unclaimed'}"


def _earlier_work(report: results.IssueReport | None) -> Iterator[str]:
    if report:
        work = f"{report['lane']} claims {report['state']}, on branch {one_line(report['branch'])}"
        yield f"REPORT: {work}; see `team report show {report['id']}`"
        yield from (f"REVIEW: {name} claims {verdict}" for name, verdict in report.get("verdicts", {}).items())


def _verdicts(report: results.IssueReport | None) -> str:
    return ", ".join(f"{name} ({verdict})" for name, verdict in report["verdicts"].items()) if report else ""


def _discussion(discussion: results.Discussion | None) -> Iterator[str]:
    if discussion:
        yield f"DISCUSSION: #{discussion['id']} {inline(discussion['subject'])}"
        yield from standing(discussion)
        if discussion["decision"]:
            yield quote(discussion["decision"])
        yield f"(for all of it: `read --id {discussion['id']}`)"


def _moved(result: results.Moved) -> Iterator[str]:
    if result["reservations_moved"]:
        yield f"RESERVATIONS: {some(result['reservations_moved'], 50)}"


def _handoff(offer: results.Offer, with_diff: bool) -> Iterator[str]:
    command = f"issue show {offer['issue']}"
    yield from quoted(offer["summary"], offer["summary_bytes"], command)
    yield from (f"REMAINING: {inline(item)}" for item in offer["remaining"])
    if offer["reservations"]:
        yield f"RESERVATIONS: {some(offer['reservations'], 50)}"
    if staying := offer.get("reservations_staying"):
        yield f"STAYING: {offer['from']} keeps {some(staying, 50)}"
    yield from _discussion(offer["discussion"])
    if offer["head"]:
        left = f", and {count(offer['uncommitted'], 'uncommitted change')}" * bool(offer["uncommitted"])
        yield f"HEAD: {offer['head'][:12]} on {one_line(offer['branch'] or 'no branch')}{left}"
    if offer["diff"]:
        size = f"{offer['diff_bytes']:,} bytes" + ", the first 64 KiB kept" * (offer["diff_bytes"] > 64 << 10)
        yield f"DIFF: {size}\n{quote(offer['diff'])}" if with_diff else f"DIFF: {size}; see `team {command} --full`"
