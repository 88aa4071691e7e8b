"""Advice on what to work on. Nothing here changes anything, and no claim is refused because of it."""

from __future__ import annotations

import json
import re
from collections import defaultdict

from ..errors import Refusal
from ..text import clean, count
from . import holdings
from .issues import headline
from .keys import any_overlap
from .operations import reads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sqlite3 import Row

    from . import results
    from .ledger import Transaction

_COMMON = """a about add all an and are as at be bug but by can change do does fix for from has have how if implement in
    into is issue it its make new no not of on or our py should so src that the their then this to up update use we when
    will with"""


@reads
def match(ledger: Transaction, *, goal: str) -> results.Matches:
    """Open issues and reservations that share subject words with the goal, the closest first."""
    wanted = _subject_words(clean(goal, "the goal"))
    if not wanted:
        raise Refusal("invalid", "the goal has no subject words", 'Say what the work is about: "retry failed uploads".')

    def shared(*texts: str | None) -> list[str]:
        present = _subject_words(" ".join(filter(None, texts)))
        return [word for stem, word in wanted.items() if stem in present]

    found: list[results.MatchedIssue] = [
        {**headline(issue), "words": words}
        for issue in _open_issues(ledger).values()
        if (words := shared(issue["title"], issue["group"], *json.loads(issue["labels"]), *json.loads(issue["paths"])))
    ]
    touched: list[results.MatchedReservation] = [
        {"key": row["key"], "owner": row["lane"], "issue": row["issue"], "reason": row["reason"], "words": words}
        for row in holdings.held(ledger)
        if (words := shared(row["key"], row["reason"]))
    ]
    return {"issues": sorted(found, key=lambda issue: -len(issue["words"])), "reservations": touched}


@reads
def next_issues(ledger: Transaction, *, limit: int = 5) -> results.Ranking:
    """Unclaimed issues that wait for nothing, the best first, each with the reasons for its rank."""
    issues, lane = _open_issues(ledger), ledger.caller.lane
    earlier, later = _edges(issues)
    under_way = {issue["group"]: issue["owner"] for issue in issues.values() if issue["owner"] and issue["group"]}
    taken = _taken_paths(ledger, issues)
    ranked = []
    for number, issue in issues.items():
        if issue["owner"] is None and not earlier[number]:
            weighed = _weigh(issue, under_way, _descendants(later, number), taken, lane.provider if lane else None)
            ranked.append((-sum(weight for weight, _ in weighed), number, [reason for _, reason in weighed]))
    best: list[results.RankedIssue] = [
        {"number": n, "title": issues[n]["title"], "reasons": why} for _, n, why in sorted(ranked)[:limit]
    ]
    return {"issues": best, "left_out": len(ranked) - len(best)}


@reads
def plan(ledger: Transaction) -> results.Plan:
    """Open issues in the order of a tree: each stands once, below the last of those that it comes after."""
    issues = _open_issues(ledger)
    earlier, later = _edges(issues)
    unplaced = {number: len(before) for number, before in earlier.items()}
    stack = [(number, 0) for number in reversed(issues) if not earlier[number]]
    steps: list[results.PlanStep] = []
    while stack:
        number, depth = stack.pop()
        steps.append(
            {**headline(issues[number]), "group": issues[number]["group"], "depth": depth, "after": earlier[number]}
        )
        for follower in reversed(later[number]):
            unplaced[follower] -= 1
            if not unplaced[follower]:
                stack.append((follower, depth + 1))
    return {"issues": steps}


def _weigh(
    issue: Row, under_way: dict[str, str], unblocked: set[int], taken: dict[str, str], provider: str | None
) -> list[tuple[int, str]]:
    weighed = []
    if issue["group"] in under_way:
        weighed.append((6, f"group {issue['group']!r} is under way ({under_way[issue['group']]})"))
    if unblocked:
        named = ", ".join(f"#{number}" for number in sorted(unblocked)[:3]) + ", ..." * (len(unblocked) > 3)
        weighed.append((min(len(unblocked), 5), f"unblocks {count(len(unblocked), 'issue')} ({named})"))
    patterns = json.loads(issue["paths"]).values()
    if collisions := [holder for pattern, holder in taken.items() if any_overlap(pattern, patterns)]:
        weighed.append((-12, f"likely collides with {', '.join(collisions[:3])}"))
    if issue["provider"]:
        weight = 0 if provider is None else 3 if provider == issue["provider"] else -8
        weighed.append((weight, f"meant for {issue['provider']}"))
    return weighed


def _taken_paths(ledger: Transaction, issues: dict[int, Row]) -> dict[str, str]:
    """The patterns that peers have reserved or that their issues name, each with whose it is."""
    me = ledger.caller.name
    taken = {
        pattern: f"{issue['owner']}'s #{number} ({key})"
        for number, issue in issues.items()
        if issue["owner"] not in (None, me)
        for key, pattern in json.loads(issue["paths"]).items()
    }
    taken.update(
        {row["pattern"]: f"{row['lane']}'s {row['key']}" for row in holdings.held(ledger) if row["lane"] != me}
    )
    return taken


def _open_issues(ledger: Transaction) -> dict[int, Row]:
    return {row["number"]: row for row in ledger.rows("SELECT * FROM issues WHERE state = 'open' ORDER BY number")}


def _edges(issues: dict[int, Row]) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    earlier = {number: [n for n in json.loads(issue["after"]) if n in issues] for number, issue in issues.items()}
    later = defaultdict(list)
    for number, before in earlier.items():
        for other in before:
            later[other].append(number)
    return earlier, later


def _descendants(later: dict[int, list[int]], number: int) -> set[int]:
    found: set[int] = set()
    frontier = {number}
    while frontier:
        frontier = {follower for reached in frontier for follower in later[reached]} - found
        found |= frontier
    return found


def _subject_words(text: str) -> dict[str, str]:
    """Words by their stems, so that `cache` meets `caching`, and `parse_config` meets `ConfigParser`."""
    words = re.findall(r"[^\W_]{2,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    common = _COMMON.split()
    return {
        re.sub(r"(?<=...)(ies|ied|ing|ers|er|ed|es|e|(?<!s)s|y)$", "", word): word
        for word in words
        if word not in common
    }
