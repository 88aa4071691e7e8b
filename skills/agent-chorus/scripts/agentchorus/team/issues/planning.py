"""Advice on what to work on. Nothing here changes anything, and no claim is refused because of it."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from sqlite3 import Row

from ...errors import Refusal
from ...text import clean, count
from ..ledger import Result, Transaction
from ..lines import inline, numbers, some
from ..operations import Option, prints, reads
from ..reservations.keys import KeyIndex, reachable
from . import NO_ISSUES, headline

_MOST_FOR_UNBLOCKING = 5
_MOST_MATCHES = 10
_DEEPEST_INDENT = 12
_RESERVED = "SELECT * FROM reservations ORDER BY lane, key"
_SYNC = "NOTE: the forge's issues count only after `team issue sync` has recorded them"
_COMMON_WORDS = """a about add all an and are as at be bug but by can change do does fix for from has have how if
    implement in into is issue it its make new no not of on or our py should so src that the their then this to up
    update use we when will with"""
_COMMON = frozenset(_COMMON_WORDS.split())


@reads(goal=Option("words", "what you mean to do, in a few words", required=True, word="GOAL"))
def match(ledger: Transaction, *, goal: str) -> Result:
    """Run it before you add an issue."""
    wanted = _subject_words(clean(goal, "the goal"))
    if not wanted:
        raise Refusal("invalid", "the goal has no subject words", 'Say what the work is about: "retry failed uploads".')

    def shared(*texts: str | None) -> list[str]:
        present = _subject_words(" ".join(filter(None, texts)))
        return [word for stem, word in wanted.items() if stem in present]

    found: list[Result] = [
        {**headline(issue), "words": words}
        for issue in _open_issues(ledger).values()
        if (words := shared(issue["title"], issue["group"], *json.loads(issue["labels"]), *json.loads(issue["paths"])))
    ]
    touched: list[Result] = [
        {"key": row["key"], "owner": row["lane"], "issue": row["issue"], "reason": row["reason"], "words": words}
        for row in ledger.rows(_RESERVED)
        if (words := shared(row["key"], row["reason"]))
    ]
    return {"issues": sorted(found, key=lambda issue: -len(issue["words"])), "reservations": touched}


@prints(match)
def _matched(result: Result) -> Iterator[str]:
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


@reads(limit=Option("number", "show at most this many (default 5)", default=5))
def next_issues(ledger: Transaction, *, limit: int = 5) -> Result:
    """Each comes with the reasons for its rank."""
    ranker = _Ranker(ledger)
    ranked = sorted(ranker.unblocked(), key=lambda issue: -sum(weight for weight, _ in ranker.weigh(issue)))
    best = []
    for issue in ranked[:limit]:
        reasons = [reason for _, reason in ranker.weigh(issue, in_full=True)]
        best.append({"number": issue["number"], "title": issue["title"], "reasons": reasons})
    return {"issues": best, "left_out": len(ranked) - len(best)}


@prints(next_issues)
def _ranked(result: Result) -> Iterator[str]:
    for issue in result["issues"]:
        reasons = "; ".join(issue["reasons"]) or "nothing stands in its way"
        yield f"#{issue['number']} {inline(issue['title'])}: {reasons}"
    if result["left_out"]:
        yield f"({result['left_out']} more; --limit N shows them)"
    if not result["issues"]:
        yield "No issue is both unclaimed and unblocked. See `team plan show`."
        yield _SYNC


@reads()
def plan(ledger: Transaction) -> Result:
    """Each stands once, below the last of those that it comes after."""
    issues = _open_issues(ledger)
    earlier, later = _edges(issues)
    unplaced = {number: len(before) for number, before in earlier.items()}
    stack = [(number, 0) for number in reversed(issues) if not earlier[number]]
    steps: list[Result] = []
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


@prints(plan)
def _tree(result: Result) -> Iterator[str]:
    for issue in result["issues"]:
        line = "  " * min(issue["depth"], _DEEPEST_INDENT) + _brief(issue)
        if len(issue["after"]) > 1 or issue["depth"] > _DEEPEST_INDENT:
            line += f"; after {numbers(issue['after'])}"
        yield line
    if not result["issues"]:
        yield NO_ISSUES


def _brief(issue: Result) -> str:
    return f"#{issue['number']} {inline(issue['title'])}: {issue['owner'] or 'unclaimed'}"


class _Ranker:
    def __init__(self, ledger: Transaction) -> None:
        self._issues, lane = _open_issues(ledger), ledger.actor.lane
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
        later = reachable([issue["number"]], lambda number: self._later.get(number, ()))
        if followers := sorted(islice(later, None if in_full else _MOST_FOR_UNBLOCKING)):
            named = some((f"#{number}" for number in followers), 3)
            yield min(len(followers), _MOST_FOR_UNBLOCKING), f"unblocks {count(len(followers), 'issue')} ({named})"
        patterns = json.loads(issue["paths"]).values()
        places = (place for pattern in patterns for place in self._taken.overlapping(pattern))
        if collisions := sorted(set(islice(places, None if in_full else 1))):
            yield -12, f"likely collides with {', '.join(self._holders[place] for place in collisions[:3])}"
        if issue["provider"]:
            weight = 3 if self._provider == issue["provider"] else -8
            yield weight if self._provider else 0, f"meant for {issue['provider']}"


def _taken_paths(ledger: Transaction, issues: dict[int, Row]) -> dict[str, str]:
    """The patterns that peers have reserved or that their issues name, each with whose it is."""
    me = ledger.actor.name
    taken = {
        pattern: f"{issue['owner']}'s #{number} ({key})"
        for number, issue in issues.items()
        if issue["owner"] not in (None, me)
        for key, pattern in json.loads(issue["paths"]).items()
    }
    for row in ledger.rows(_RESERVED):
        if row["lane"] != me:
            taken[row["pattern"]] = f"{row['lane']}'s {row['key']}"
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
