"""Bring issues in from outside: the forge's issues, and the next actions of a discussion's decision.

An action is a numbered heading, an entry of the outermost list or a table's row, with what follows up to the next one.
A section with no item is one item. Nothing here knows what "Do not:" means, in any language. So every item is kept,
and its title begins with its labels: the headings over it, and the words that introduce it.
"""

from __future__ import annotations

import hashlib
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import groupby, islice, zip_longest

from ... import forge
from ...discussion.forms import decision_of
from ...errors import Refusal
from ...fences import fenced_lines, find_fences
from ...store import transcripts
from ...text import count, one_line
from ...value import Value
from .. import issues
from ..ledger import Change, Result, Transaction, actor_of, notices
from ..ledger.notices import notify
from ..ledger.place import Team
from ..lines import standing
from ..operations import Option, prepares, prints
from . import claims

MAX_ACTIONS = 200
MAX_ISSUES = 10_000

_TITLE_CHARS = 120  # for what an item says, and again for its labels
_COLUMNS = 20  # of a table, among which its actions are looked for
_SHARED_CHARS = 2000  # of a lead-in, for each item after the first that it introduces
# The kinds of marker. Even at the same indent, an item holds those of a later kind.
_HEADING, _NUMBER, _BULLET, _ROW = range(4)
# A label holds until the next one of its level or a lower one. A heading's level is its number of #.
_OPENING, _BOLD, _PROSE = 0, 7, 8
_NUMBERED = re.compile(r"(#+\s+)?(\*\*|__)?(?:step\s+)?\(?([0-9]{1,9})(?:[.):](?![0-9])|\s+[-–—]\s)(.*)", re.I)
_BULLETED = re.compile(r"[-*+•–—]\s(?![-*\s]+$)(.*)")  # but not a rule, such as `* * *`
_OWNER = re.compile(r"\W*(agent ?[0-9]+(?: \([^()]*\))?)\W*", re.I)  # and nothing of what it is to do
_NOTHING = re.compile(r"\W*(none|nothing|n/a|no (further |next )?actions?)( (is |are )?(needed|required))?\W*", re.I)


@prepares("issue import", discussion=Option("discussion", "the six digits of a closed discussion", required=True))
def import_actions(team: Team, *, discussion: str) -> Change:
    """It is safe to repeat: an action that has its issue already is left as it is, even if that has ended."""
    actor_of(team).member()
    source, actions = issues.find_discussion(team, discussion), _actions(team, discussion)

    def change(ledger: Transaction) -> Result:
        ledger.actor.member()
        numbers, added = _imported_before(ledger, source), []
        for position, action in enumerate(() if numbers else actions, 1):
            # With the text's digest, because a removed discussion's ID can be given to a new one.
            key = f"{source['id']}/{position}/{hashlib.sha256(action.text.encode()).hexdigest()[:16]}"
            number = ledger.value("SELECT number FROM issues WHERE action = ?", key)
            if number is None:
                number = issues.next_local_number(ledger)
                ledger.insert(
                    "issues", number=number, title=action.title, body=action.text, discussion=source, action=key
                )
                ledger.log("issue_added", issue=number, discussion=source["id"])
                added.append(number)
            numbers.append(number)
        described = [issues.describe(ledger, issues.get(ledger, number)) for number in numbers]
        return {"discussion": source, "issues": described, "added": added, "warnings": _doubts(source)}

    return change


@prints(import_actions)
def _imported(result: Result) -> Iterator[str]:
    source, new, known = f"discussion #{result['discussion']['id']}", len(result["added"]), len(result["issues"])
    if not known:
        yield f"Nothing to import: {source} recommends no next action"
        return
    earlier = f"; {known - new} had been imported before" if known > new else ""
    yield f"Imported {count(new, 'issue')} from {source}{earlier}"
    yield from standing(result["discussion"])
    yield from map(issues.issue_line, result["issues"])


def _imported_before(ledger: Transaction, source: Result) -> list[int]:
    """Not by each action's key alone, since another version may have split the same decision in another way."""
    rows = ledger.rows("SELECT number, discussion FROM issues WHERE action LIKE ? ORDER BY 1", f"{source['id']}/%")
    recorded = {number: json.loads(discussion) for number, discussion in rows}
    return [n for n, then in recorded.items() if all(then[key] == source[key] for key in ("subject", "decision"))]


def _doubts(source: Result) -> list[str]:
    """A decision that no longer stands is still imported, since its actions may, but never silently."""
    name, outcome = f"discussion #{source['id']}", source["outcome"]
    if source["superseded_by"]:
        return [f"{name} is superseded by #{source['superseded_by']}, so check that these issues still stand"]
    if outcome:
        return [f"the outcome of {name} is recorded as {outcome['result']}, so check that these issues still stand"]
    return []


def _actions(team: Team, discussion: str) -> list[Action]:
    transcript = transcripts.load(transcripts.find(team.places, discussion))
    name, one_by_one = f"discussion #{transcript.header.id}", f"`team issue add --title T --discussion {discussion}`"
    if not transcript.header.closed:
        remedy = f"Import it after it closes, or record one issue now: {one_by_one}."
        raise Refusal("conflict", f"{name} is still open, so it has no decision", remedy)
    consensus = decision_of(transcript)
    if consensus is None:
        cause = f"{name} ended without a decision: it was cancelled, superseded or closed without the form"
        raise Refusal("invalid", cause, f"See `read --id {discussion}`, and record its work with {one_by_one}.")
    actions = list(islice(split_actions(consensus.next_actions), MAX_ACTIONS + 1))
    if len(actions) > MAX_ACTIONS:
        cause = f"{name} has more than {MAX_ACTIONS} next actions, which is the limit"
        raise Refusal("too-large", cause, f"Record those that you need with {one_by_one}.")
    return actions


@prepares("issue sync")
def sync(team: Team) -> Change:
    """It also ends the known issues that the forge has closed."""
    actor_of(team).member()
    found = forge.list_issues(team.checkout, team.env, MAX_ISSUES)

    def change(ledger: Transaction) -> Result:
        added, closed = [], []
        for item in sorted(found, key=lambda item: item["number"]):
            is_open = item.get("state") != "CLOSED"
            if is_open and issues.record(ledger, item["number"]):
                added.append(item["number"])
            _update(ledger, item, is_open)
            if not is_open and _close(ledger, item["number"]):
                closed.append(item["number"])
        ledger.log("issues_synced", added=added, closed=closed)
        return {"seen": len(found), "added": added, "closed": closed, "complete": len(found) < MAX_ISSUES}

    return change


@prints(sync)
def _synced(result: Result) -> Iterator[str]:
    seen = count(result["seen"], "issue") + ("" if result["complete"] else " (the newest only)")
    yield f"Synced {seen}: {len(result['added'])} added, {len(result['closed'])} closed"


def _update(ledger: Transaction, item: Result, is_open: bool) -> None:
    """An issue that was merged here stays so: the forge has yet to hear of it."""
    ledger.execute(
        """UPDATE issues SET title = ?, labels = ?, "group" = coalesce("group", ?),
        state = CASE WHEN ? AND state = 'closed' THEN 'open' ELSE state END WHERE number = ?""",
        one_line(item.get("title") or ""),
        json.dumps([one_line(label["name"]) for label in item.get("labels") or ()]),
        one_line((item.get("milestone") or {}).get("title", "")) or None,
        is_open,
        item["number"],
    )


def _close(ledger: Transaction, number: int) -> bool:
    """Ready work has arrived where it was going. Any other claim stays its owner's to release."""
    issue = ledger.row("SELECT * FROM issues WHERE number = ?", number)
    if issue and issue["outcome"] == "ready":
        claims.disown(ledger, issue, "closed")
    elif not ledger.execute("UPDATE issues SET state = 'closed' WHERE number = ? AND state = 'open'", number):
        return False
    else:
        notices.issue_ended(ledger, number, "closed")
    if issue and issue["owner"]:
        notify(ledger, issue["owner"], f"Issue {number} was closed on the forge.")
    return True


class Action(Value):
    title: str
    text: str


class _Marker(Value):
    kind: int
    indent: int
    rest: str  # the line without it
    number: int = 0


class _Item(Value):
    marker: _Marker
    lead_in: str
    labels: dict[int, str]  # by level
    lines: list[str]


def split_actions(section: str) -> Iterator[Action]:
    """Every line is in some action's text, but for items that say that there is nothing to do."""
    lines = section.strip("\n").split("\n")
    for item in _items(lines) or [_Item(_Marker(_BULLET, 0, lines[0].lstrip("# ")), "", {}, lines)]:
        if not _NOTHING.fullmatch(one_line(" ".join([item.marker.rest, *item.lines[1:]]))):
            text = "\n\n".join(filter(None, [item.lead_in, "\n".join(item.lines).rstrip()]))
            yield Action(f"{_governing(item.labels)} {_title(item)}".strip(), text)


def _items(lines: list[str]) -> list[_Item]:
    code = {number for fence in find_fences(lines) for number in range(fence.start, fence.end)}
    markers = {number: found for number, line in enumerate(lines) if number not in code and (found := _marker(line))}
    markers.update(_rows(lines, code))
    written, marked = [number for number, line in enumerate(lines) if line.strip()], sorted(markers)
    items: list[_Item] = []
    loose: list[str] = []  # text outside the list, which introduces the next item or else ends the last
    for number, line in enumerate(lines):
        last, marker, below = items[-1] if items else None, markers.get(number), _after(written, number)
        if marker and (last is None or loose or _is_beside(marker, last.marker)):
            if _ends_in_colon(line) and below in markers and _is_beside(markers[below], marker):
                loose.append(line)  # an entry that only introduces those after it
                continue
            labels = _labels(last.labels if last else {}, loose, is_opening=last is None)
            lead_in = "\n".join(loose).strip() or (last.lead_in[-_SHARED_CHARS:] if last else "")
            items.append(_Item(marker, lead_in, labels, [line]))
            loose = []
        elif last is None or loose:
            loose.append(line)
        elif marker or number in code or not line.strip() or _indent(line) > last.marker.indent:
            last.lines.append(line)
        else:
            upcoming = markers.get(_after(marked, number))
            introduces = _ends_in_colon(line) and below not in code
            if _leaves(last, line, introduces, upcoming, is_adjacent=below in markers):
                loose.append(line)
            else:
                last.lines.append(line)
    if items:
        items[-1].lines.extend(loose)
    return items


def _leaves(item: _Item, line: str, introduces: bool, upcoming: _Marker | None, *, is_adjacent: bool) -> bool:
    """Whether this line, which has no marker and is not indented, is about what follows and not about the item."""
    if item.marker.kind == _HEADING:
        is_above_next = is_adjacent and upcoming is not None and upcoming.kind == _HEADING
        return _level(line) <= _level(item.lines[0]) or (introduces and is_above_next)
    if introduces or _level(line) < _PROSE or item.marker.kind == _ROW:
        return True
    numbers_go_on = upcoming is not None and upcoming.number > item.marker.number > 0
    return not item.lines[-1].strip() and not numbers_go_on


def _labels(earlier: dict[int, str], loose: list[str], *, is_opening: bool) -> dict[int, str]:
    """The labels that hold after these lines."""
    labels, code, prose = dict(earlier), fenced_lines(loose), ""
    for number, line in enumerate(loose):
        if number in code or "|" in line or not re.search(r"\w", line):
            continue
        level, marker = _level(line), _marker(line)
        words = _ends(marker.rest if marker else line.strip().lstrip("#"))
        if level == _PROSE:
            words = prose = _ends(f"{prose} {words}")
        elif prose:
            if is_opening or _ends_in_colon(prose):  # it introduces the headings themselves
                labels[_OPENING] = prose
            prose = ""
        labels = {**{above: label for above, label in sorted(labels.items()) if above < level}, level: words}
    return labels


def _governing(labels: dict[int, str]) -> str:
    plain = (_plain(label) for label in labels.values())
    return _ends(" ".join(label + ":" if label[-1:].isalnum() or label.endswith(")") else label for label in plain))


def _ends(label: str) -> str:
    """One that is too long loses its middle, and visibly: what it rules may be said first or last."""
    half = _TITLE_CHARS // 2
    return label if len(label) <= _TITLE_CHARS + 3 else f"{label[:half]}...{label[-half:]}"


def _title(item: _Item) -> str:
    """The item's first paragraph without its emphasis, cut after a sentence or a word if it is long."""
    words = [item.marker.rest]
    code = fenced_lines(item.lines[:_TITLE_CHARS])
    for number, line in enumerate(item.lines[1:_TITLE_CHARS], 1):
        is_prose = line.strip() and number not in code and not _marker(line) and not line.lstrip().startswith("|")
        if words[0].strip() and (not is_prose or item.marker.kind in (_HEADING, _ROW)):
            break
        words = [*filter(str.strip, words), line]
    first = " ".join(words)
    nested = "; ".join(marker.rest.strip() for marker in map(_marker, item.lines[1:_TITLE_CHARS]) if marker)
    if nested and (owner := _OWNER.fullmatch(first)):
        first = f"{owner[1]}: {nested}"
    elif _ends_in_colon(first):
        first += f" {nested}"
    plain = _plain(first[: 10 * _TITLE_CHARS])
    if len(plain) <= _TITLE_CHARS:
        return plain or one_line(item.lines[0])
    sentence = re.match(r".{20,}?[.;。](?=\s)", plain[:_TITLE_CHARS])
    return sentence[0].rstrip(";") if sentence else plain[:_TITLE_CHARS].rsplit(" ", 1)[0] + "..."


def _marker(line: str) -> _Marker | None:
    words, indent = line.strip(), _indent(line)
    if found := _NUMBERED.match(words):
        kind = _HEADING if _level(line) < _PROSE else _NUMBER
        return _Marker(kind, indent, (found[2] or "") + found[4], int(found[3]))
    found = _BULLETED.match(words)
    return found and _Marker(_BULLET, indent, found[1])


def _rows(lines: list[str], code: set[int]) -> Iterator[tuple[int, _Marker]]:
    """Each row of each table, as its cell in the column of actions. Any other heading of that column is its label."""
    for is_table, run in groupby(range(len(lines)), lambda number: "|" in lines[number] and number not in code):
        numbers = list(run)
        if not is_table or len(numbers) < 3 or lines[numbers[1]].strip("|:- \t"):
            continue
        inner = (lines[number].strip().removeprefix("|") for number in numbers)
        headings, _, *rows = (re.split(r"(?<!\\)\|", line)[:_COLUMNS] for line in inner)
        columns = list(zip_longest(headings, *rows, fillvalue=""))[: len(headings)]
        heading, *cells = max(columns, key=_likeness_to_actions)
        label = "" if re.fullmatch(r"\W*((next )?actions?)?\W*", heading, re.I) else f"{_plain(heading)}: "
        for number, cell in zip(numbers[2:], cells):
            yield number, _Marker(_ROW, _indent(lines[number]), label + cell.strip() if cell.strip() else "")


def _likeness_to_actions(column: tuple[str, ...]) -> tuple[bool, ...]:
    """A column that is headed as the section is; or else the first of phrases, each different, that name no seat."""
    heading, *cells = (_plain(cell) for cell in column)
    worded = [cell for cell in cells if re.search(r"[^\W\d]{2}", cell) and not _OWNER.fullmatch(cell)]
    phrases = {cell for cell in worded if " " in cell or not cell.isascii()}
    return bool(re.search(r"\baction", heading, re.I)), 2 * len(phrases) > len(cells), bool(worded)


def _is_beside(marker: _Marker, last: _Marker) -> bool:
    # One more column is no nesting: numbers may be aligned on the right.
    return marker.kind <= last.kind and marker.indent <= last.indent + 1


def _level(line: str) -> int:
    if found := re.match(r"\s*(#{1,6})\s", line):
        return len(found[1])
    return _BOLD if re.fullmatch(r"\s*(\*\*[^*]+\*\*|__[^_]+__)[:\s]*", line) else _PROSE


def _ends_in_colon(line: str) -> bool:
    return line.rstrip("*_ \t").endswith((":", "："))


def _after(numbers: list[int], number: int) -> int:
    place = bisect_right(numbers, number)
    return numbers[place] if place < len(numbers) else -1


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def _plain(words: str) -> str:
    return re.sub(r"(`[^`]*`)|^\[[ xX]\] |(?<!\S)\*\*(?!/)([^*]*)\*\*", r"\1\2", one_line(words)).strip()
