"""Advice on what to work on. Nothing here changes anything, and no claim is refused because of it."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from functools import lru_cache
from itertools import islice

from ...errors import Refusal
from ...text import clean, count
from ..ledger.operations import reads
from ..reservations import holdings
from ..reservations.keys import KeyIndex
from . import headline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from sqlite3 import Row

    from .. import results
    from ..ledger import Transaction

_MOST_FOR_UNBLOCKING = 5
_COMMON_WORDS = """a about add all an and are as at be bug but by can change do does fix for from has have how if
    implement in into is issue it its make new no not of on or our py should so src that the their then this to up
    update use we when will with"""
_COMMON = frozenset(_COMMON_WORDS.split())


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
    ranker = _Ranker(ledger)
    ranked = sorted(ranker.unblocked(), key=lambda issue: -sum(weight for weight, _ in ranker.weigh(issue)))
    best: list[results.RankedIssue] = [
        {
            "number": issue["number"],
            "title": issue["title"],
            "reasons": [reason for _, reason in ranker.weigh(issue, in_full=True)],
        }
        for issue in ranked[:limit]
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


class _Ranker:
    def __init__(self, ledger: Transaction) -> None:
        self._issues, lane = _open_issues(ledger), ledger.caller.lane
        self._provider = lane.provider if lane else None
        self._earlier, self._later = _edges(self._issues)
        self._under_way = {row["group"]: row["owner"] for row in self._issues.values() if row["owner"] and row["group"]}
        taken = _taken_paths(ledger, self._issues)
        self._holders, self._taken = list(taken.values()), KeyIndex(ledger.team, list(taken))

    def unblocked(self) -> list[Row]:
        return [issue for number, issue in self._issues.items() if issue["owner"] is None and not self._earlier[number]]

    def weigh(self, issue: Row, *, in_full: bool = False) -> Iterator[tuple[int, str]]:
        """Each weight with its reason. Unless `in_full`, it stops looking once the weight is known."""
        if issue["group"] in self._under_way:
            yield 6, f"group {issue['group']!r} is under way ({self._under_way[issue['group']]})"
        if followers := sorted(islice(self._followers(issue["number"]), None if in_full else _MOST_FOR_UNBLOCKING)):
            named = ", ".join(f"#{number}" for number in followers[:3]) + ", ..." * (len(followers) > 3)
            yield min(len(followers), _MOST_FOR_UNBLOCKING), f"unblocks {count(len(followers), 'issue')} ({named})"
        places = (
            place for pattern in json.loads(issue["paths"]).values() for place in self._taken.overlapping(pattern)
        )
        if collisions := sorted(set(islice(places, None if in_full else 1))):
            yield -12, f"likely collides with {', '.join(self._holders[place] for place in collisions[:3])}"
        if issue["provider"]:
            weight = 0 if self._provider is None else 3 if self._provider == issue["provider"] else -8
            yield weight, f"meant for {issue['provider']}"

    def _followers(self, number: int) -> Iterator[int]:
        """The issues that come after it, directly or not."""
        seen, reached = {number}, [number]
        for earlier in reached:  # which grows
            for follower in self._later.get(earlier, ()):
                if follower not in seen:
                    seen.add(follower)
                    reached.append(follower)
                    yield follower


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
    columns = 'number, title, owner, "group", provider, labels, after, paths'  # not the text, which may be long
    query = f"SELECT {columns} FROM issues WHERE state = 'open' ORDER BY number"
    return {row["number"]: row for row in ledger.rows(query)}


def _edges(issues: dict[int, Row]) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    earlier = {number: [n for n in json.loads(issue["after"]) if n in issues] for number, issue in issues.items()}
    later = defaultdict(list)
    for number, before in earlier.items():
        for other in before:
            later[other].append(number)
    return earlier, later


def _subject_words(text: str) -> dict[str, str]:
    """Words by their stems, so that `cache` meets `caching`, and `parse_config` meets `ConfigParser`."""
    words = re.findall(r"[^\W_]{2,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return {_stem(word): word for word in words if word not in _COMMON}


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return re.sub(r"(?<=...)(ies|ied|ing|ers|er|ed|es|e|(?<!s)s|y)$", "", word)
