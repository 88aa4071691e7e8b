"""What `show`, `export`, `usage` and `prune` print: one result, the totals of many, and the runs that can go."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ..relay.listing import Listing
from ..relay.report import Account, Summary
from ..review.findings import STATUSES
from ..review.report import markdown
from ..review.totals import Totals
from ..text import count, one_line
from ..usage import Usage
from .build import build_data, build_lines, build_markdown
from .cost import describe_cost, price
from .documents import decision_data, decision_markdown, discussion_data, discussion_markdown
from .listings import listing_lines, summary_data, table, unreadable_data, unreadable_lines
from .phrases import standing, writer
from .review import review_data, review_lines
from .screen import COLOURS, Screen, colour_of
from .stored import Stored


def result_lines(stored: Stored, screen: Screen) -> Iterator[str]:
    """As the command printed it. A run that has not ended shows what it has so far."""
    account, summary = stored.account, stored.summary
    if stored.build:
        yield from build_lines(stored.build, screen)
    elif stored.review:
        yield from review_lines(stored.review, screen)
    elif account.header.closed and summary.kind in ("decide", "discussion"):
        yield decision_markdown(account)
    else:
        yield from _turn_lines(account, summary, screen)
    if summary.parent:
        yield f"This review is a step of a build: `show {summary.parent}` has its result."
    if summary.usage and not stored.build:  # a build's own lines count its reviews too
        yield f"COST: {describe_cost(summary.usage, account.header.names)}"
    yield f"RESULT: {summary.result}"
    if summary.is_stopped:
        yield f"RESUME: {summary.resume}"


def result_data(stored: Stored) -> dict[str, object]:
    """The keys of a row of `list`, with those of the command's own `--json`, or else of `export --decision`."""
    account, summary, header = stored.account, stored.summary, stored.account.header
    known = {"id": header.id, "subject": header.subject, **summary_data(summary)}
    if stored.build:
        return {**known, **build_data(stored.build)}
    if stored.review:
        return {**known, **review_data(stored.review)}
    if summary.kind != "ask":
        return {**decision_data(account), **known}
    answers = [{"seat": it.author, "name": header.name(it.author), "text": it.body} for it in account.first_answers()]
    return {**known, "answers": answers, "absent": [absence.as_json() for absence in account.absences]}


def exported(stored: Stored, form: str, decision: bool) -> str:
    """The content of the file. With `decision`, it is the short record."""
    account, review, build = stored.account, stored.review, stored.build
    if form == "html":
        from .web import Frame
        from .web.discussion import decision_page, discussion_page

        return Frame(live=False).document(decision_page(stored) if decision else discussion_page(stored, live=False))
    if form == "json":
        data = decision_data(account) if decision else discussion_data(account)
        data.update(review=review and review_data(review), build=build and build_data(build))
        return json.dumps(data, indent=2) + "\n"
    result = ""
    if build:
        result = build_markdown(build)
    elif review and review.is_judged:
        result = markdown(review)
    return decision_markdown(account, result) if decision else discussion_markdown(account, result)


def _turn_lines(account: Account, summary: Summary, screen: Screen) -> Iterator[str]:
    """The independent answers and the latest turn; but only the answers of an `ask`, and only the close of another."""
    header, last = account.header, account.turns[-1]
    yield screen.styled(f"#{header.id} ({summary.kind}): {header.subject}", "1")
    turns = [turn for turn in account.turns if turn.record.independent]
    if summary.kind != "ask" and header.closed:
        turns = [last]
    elif summary.kind != "ask" and last.number > 1 and not last.record.independent:
        turns.append(last)
    for turn in turns:
        colour = COLOURS[colour_of(writer(turn))]
        yield from ("", screen.styled(header.name(writer(turn)), "1", colour), *screen.quoted(turn.body, colour))
    yield ""
    yield from (one_line(f"ABSENT: {it.name}: {it.failure}: {it.message}") for it in account.absences)
    if summary.kind == "review" and header.closed:
        yield "NOTE: this is the report as it was written. Later dismissals are not marked; `review` shows them."
    if summary.result == "open":
        yield f"{standing(account.status.state)}. `read --id {header.id}` prints every turn."


def totals_lines(totals: Totals, scope: str) -> Iterator[str]:
    statuses = [status for status in STATUSES if any(found[status] for found in totals.findings.values())]

    def row(name: str, usage: Usage, findings: Sequence[str]) -> list[str]:
        tokens = ("-" if number is None else f"{number:,}" for number in (usage.input_tokens, usage.output_tokens))
        return [name, f"{usage.calls:,}", *tokens, "-" if usage.cost_usd is None else price(usage), *findings]

    rows = [["AGENT", "CALLS", "TOKENS IN", "TOKENS OUT", "COST", *map(str.upper, statuses)]]
    for agent, usage in totals.usage.items():
        rows.append(row(agent, usage, [str(totals.findings[agent][it]) for it in statuses]))
    total = sum(totals.usage.values(), Usage())
    if totals.usage:
        yield from (line.rstrip() for line in table([*rows, row("Total", total, [""] * len(statuses))]))
    unpriced = f" {count(total.unpriced_calls, 'call')} reported no price." if total.unpriced_calls else ""
    yield f"{count(totals.runs, 'run')} {scope}.{unpriced}"
    yield from unreadable_lines(totals.unreadable)


def totals_data(totals: Totals) -> dict[str, object]:
    agents = []
    for agent, usage in totals.usage.items():
        findings = {status: totals.findings[agent][status] for status in STATUSES}
        agents.append({"name": agent, **usage.as_json(), "findings": findings})
    total = sum(totals.usage.values(), Usage()).as_json()
    return {"runs": totals.runs, "total": total, "agents": agents, "damaged": unreadable_data(totals.unreadable)}


def pruning_lines(runs: Listing, everywhere: bool, *, is_removed: bool) -> Iterator[str]:
    if not runs.entries:
        yield from unreadable_lines(runs.unreadable)
        yield "Nothing to remove: no closed ask, review or build is that old and no longer needed."
        return
    yield from listing_lines(runs, everywhere)
    number = count(len(runs.entries), "run")
    yield f"Removed {number}." if is_removed else f"This would remove {number}. To do that, add --yes."
