"""The pages of one discussion. What marks a turn as special comes from its record; its body only fills its own box."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from html import escape

from ...discussion import NOBODY, OPERATOR, Identity, stamp
from ...discussion.fields import turn_remarks
from ...discussion.header import Header
from ...discussion.transcript import Turn
from ...errors import Refusal
from ...relay.report import Account, Summary
from ...runs.run import has_debate
from ...text import one_line, parse_time, visible
from ...usage import Usage
from ...value import Value
from ..cost import describe_spending
from ..phrases import (
    DOCTOR_ADVICE,
    Stance,
    cost,
    describe_move,
    describe_seat,
    facts,
    labelled_dates,
    lapse,
    later_news,
    lead,
    liveness,
    positions,
    seat_stamp,
    seats_of,
    sections,
    sitter,
    spending,
    still_stands,
    titled_answers,
    verification,
    writer,
)
from ..screen import HELPER
from ..stored import Stored
from . import Page, fault, prose, remedies, result_tag, runs, seat_class, seat_tag, tag, time_tag, warning

_COLUMN_CHARS = 400  # a consensus whose sections are this short is set in columns
_MARKS = {"agree": "✓", "dissent": "!", "absent": "–", "unasked": "?"}
_NO_SEATS = (OPERATOR, HELPER)
_CHARACTER = 2.0  # per cent of a lane that one character in a bar needs
_TICK_GAP = 7.0  # per cent of a lane that one number of the ruler needs, on a phone too
_LANE_HEIGHT = 22


def discussion_page(stored: Stored, *, live: bool, after: int = 0, store: str | None = None) -> Page:
    """`after` leaves out the turns that a live page already has. `store` is for the commands that it offers."""
    account, summary, header = stored.account, stored.summary, stored.account.header
    faults = [f"The transcript is damaged: {account.damage.fault}.\n{DOCTOR_ADVICE}"] if account.damage else []
    faults += account.warnings if live else ()  # they name paths of this machine
    nudge = remedies(account.status, store) if live and not (account.damage or summary.is_stopped) else ""
    silent = escape(header.name(header.next))
    is_asked = summary.kind in ("ask", "decide", "build")
    is_cut = is_asked and account.questions()[0].text.rstrip(".") != header.subject.rstrip(".")
    regions = {
        "head": _head(stored, live),
        "damaged": "".join(map(fault, faults)),
        "stalled": nudge and f'<section class="card"><h2>{silent} needs a nudge</h2>{nudge}</section>',
        **_results(stored, live=live),
        "question": _question(stored) if is_cut else "",
        "lanes": "" if stored.build else timeline(account, summary, live),  # which would lack its reviewers
    }
    turns = "\n".join(_turn(turn, header, summary.kind) for turn in account.turns[after:])
    digest = digest_of(account.turns)
    return Page(_title(stored), regions, turns, after, header.turn, digest, is_final=account.has_ended)


def digest_of(turns: Iterable[Turn]) -> str:
    shown = ((turn.author, turn.timestamp, turn.stamp, turn.body, turn_remarks(turn)) for turn in turns)
    return hashlib.sha256(json.dumps(list(shown)).encode()).hexdigest()[:32]


def decision_page(stored: Stored) -> Page:
    account, header = stored.account, stored.account.header
    seats = "".join(
        f'<li class="{seat_class(seat)}">{seat_tag(header, seat)} {escape(describe_seat(account, seat))}</li>'
        for seat in seats_of(header)
    )
    answers = [] if stored.review or stored.build else titled_answers(account)
    notes = "" if stored.build else run_notes(account)
    regions = {
        "head": _head(stored, live=False),
        **_results(stored, live=False, is_whole=True),
        "question": _question(stored),
        "seats": f'<section class="card"><h2>Seats</h2><ul class="seats">{seats}</ul>{notes}</section>',
        "answers": "".join(_part("card", title, text) for title, text in answers),
    }
    return Page(_title(stored), regions, is_final=True)


def refusal_page(refusal: Refusal) -> Page:
    head = '<header><p class="crumbs"><a href="./">All discussions</a></p><h1>This cannot be shown</h1></header>'
    return Page("AgentChorus", {"head": head, "refusal": fault(explain(refusal))})


def explain(refusal: Refusal) -> str:
    """The reader of a page is the operator, whom the usual remedy for damage says to tell."""
    return f"{refusal.cause}\n{DOCTOR_ADVICE}" if refusal.kind == "damaged" else str(refusal)


def _verdict(stored: Stored) -> str:
    """Empty unless it is a review or a build, which is opened for this one word."""
    return stored.summary.result if stored.summary.kind in ("review", "build") and not stored.account.damage else ""


def _title(stored: Stored) -> str:
    header, verdict = stored.account.header, _verdict(stored)
    return (verdict and f"{verdict.capitalize()} · ") + f"#{header.id} {header.subject}"


def _head(stored: Stored, live: bool) -> str:
    account, summary, header = stored.account, stored.summary, stored.account.header
    linked = {f"#{other}": other for other in (header.supersedes, header.superseded_by) if live and other}
    verdict = _verdict(stored) and f"{result_tag(summary.result)} "
    if account.damage:
        status = tag("damaged", "Damaged")
    elif summary.kind == "discussion" and not summary.is_stopped:
        status = tag(header.status.lower(), header.status)
    else:
        status = "" if verdict else result_tag(summary.result)
    items = [status, *(f"{label} {time_tag(date)}" for label, date in labelled_dates(account))]
    if live and summary.parent.isdecimal():
        items.append(f'<a href="./{summary.parent}">part of build #{summary.parent}</a>')
    takes_turns = summary.kind in ("discussion", "decide")
    for fact in facts(header)[0 if takes_turns else 1 :]:  # the first is the count of turns
        other = linked.get(fact.rpartition(" ")[2], "")
        items.append(f'<a href="./{other}">{escape(fact)}</a>' if other.isdecimal() else escape(fact))
    home = '<a href="./">All discussions</a>' if live else "AgentChorus"
    return (
        f'<header><p class="crumbs">{home} / #{escape(header.id)}</p><h1>{verdict}{escape(header.subject)}</h1>'
        f'<p class="facts">{"".join(f"<span>{item}</span>" for item in items if item)}</p></header>'
    )


def _results(stored: Stored, *, live: bool, is_whole: bool = False) -> dict[str, str]:
    account, summary, review = stored.account, stored.summary, stored.review
    progress, findings = "", ""
    if stored.build:
        outcome, findings = runs.build_card(summary, stored.build, live), runs.rounds(summary, stored.build, live)
    elif review:
        outcome, findings = runs.review_card(account, summary, review, live), runs.findings(review)
    elif summary.result == "answered" and not is_whole and not later_news(account):
        outcome = ""  # the answers are the result, and its report only names their authors
    else:
        progress, outcome = runs.progress(account, summary, live), _outcome_card(account, live=live, is_whole=is_whole)
    return {"progress": progress, "outcome": outcome, "findings": findings}


def _question(stored: Stored) -> str:
    asked = "".join(
        (f'<p class="note">Extended in turn {question.turn}</p>' if question.turn > 1 else "") + prose(question.text)
        for question in stored.account.questions()
    )
    return f'<section class="card"><h2>{"Task" if stored.build else "Question"}</h2>{asked}</section>'


def _turn(turn: Turn, header: Header, kind: str) -> str:
    record, author = turn.record, writer(turn)
    remarks = turn_remarks(turn)
    if kind in ("review", "build") and record.round:
        remarks = [f"{record.round}, part {record.part}" if record.part else record.round]
    tags = [tag("remark", remark) for remark in remarks]
    if verified := verification(turn):
        tags.append(tag("verified", verified))
    is_routed = record.next not in ("", NOBODY, turn.author) and turn.author != OPERATOR and not record.independent
    route = one_line(f"→ {header.name(record.next)}") if is_routed and kind in ("discussion", "decide") else ""
    who = "" if turn.stamp == stamp(author, Identity()) else seat_stamp(turn).removeprefix(f"{author} · ")
    # The top of a run's page says better what its packet, our own turns and the answers in JSON say.
    is_folded = kind != "discussion" and (record.kind == "packet" or author == HELPER)
    is_folded |= kind in ("review", "build") and author == turn.author != OPERATOR
    # A browser drops a line break that directly follows <pre>.
    source = f"<summary>{'Show' if is_folded else 'Source'}</summary><pre>\n{escape(visible(turn.body))}</pre>"
    return (
        f'<article id="turn-{turn.number}" class="turn {seat_class(author)}{" folded" if is_folded else ""}"><header>'
        f'<h3><a href="#turn-{turn.number}">{turn.number}</a> {seat_tag(header, author)}<span>{escape(route)}</span>'
        f'</h3><span class="stamp">{escape(" · ".join(filter(None, (who, spending(turn)))))}</span>{"".join(tags)}'
        f'<span class="when">{time_tag(turn.timestamp)}</span></header>'
        f"{turn.body and f'<details>{source}</details>'}{'' if is_folded else prose(turn.body)}</article>"
    )


def _outcome_card(account: Account, *, live: bool, is_whole: bool = False) -> str:
    """`is_whole` is for a page without the turns, where none can be looked up or linked."""
    if not (leading := lead(account)):
        return ""

    def words(text: str) -> str:
        """The helper's own, with each turn as a link."""
        return escape(text) if is_whole else re.sub(r"\bturn (\d+)", r'<a href="#turn-\1">\g<0></a>', escape(text))

    signers = "".join(
        f'<li class="{seat_class(each.seat)} is-{each.position}"><i aria-hidden="true">{_MARKS[each.position]}</i> '
        f'<b class="seat">{escape(each.name)}</b> {words(each.phrase)}</li>'
        for each in positions(account)
    )
    warnings = "".join(warning("Warning", words(text)) for text in account.close_warnings)
    head = (
        f'<div class="lead"><h2>{escape(leading.title)}</h2><p class="note">{words(leading.detail)}</p>'
        + (signers and f'<ul class="signers">{signers}</ul>')
        + f"{warnings}</div>"
    )
    consensus = account.consensus or account.proposed
    is_brief = consensus and not is_whole and all(len(text) <= _COLUMN_CHARS for *_, text in sections(consensus))
    kinds = ["card outcome", f"is-{leading.mood}" if still_stands(account) else "is-ended", "brief" if is_brief else ""]
    body = _body(account, is_whole)
    return f'<section class="{" ".join(kinds)}">{_news(account, live)}{head}{body}</section>'


def _part(kind: str, title: str, text: str) -> str:
    return f'<div class="{kind}"><h2>{escape(title)}</h2>{prose(text)}</div>'


def _news(account: Account, live: bool) -> str:
    news = escape(" · ".join(later_news(account)))
    if live:
        news = re.sub(r"(?<!&)#(\d{6})", r'<a href="./\1">\g<0></a>', news)
    note = f" <span>{escape(account.outcome.note)}</span>" if account.outcome and account.outcome.note else ""
    return news and f'<p class="later{"" if still_stands(account) else " replaced"}"><b>{news}</b>{note}</p>'


def _body(account: Account, is_whole: bool) -> str:
    """An objection stands directly under the decision that it objects to."""
    last, consensus = account.turns[-1], account.consensus or account.proposed
    parts = [_part("wide", describe_move(move), move.body) for move in account.last_moves()]
    for name, title, text in sections(consensus) if consensus else ():
        parts.append(_part(name, title if account.has_ended or name != "decision" else "Proposal", text))
        parts += map(_objection, positions(account)) if name == "decision" else ()
    if not consensus and (is_whole or last.record.kind == "report"):
        parts.append(_part("wide", "Report" if last.record.kind == "report" else "The closing turn", last.body))
    return f'<div class="parts">{"".join(parts)}</div>' if parts else ""


def _objection(position: Stance) -> str:
    kind = "wide" if position.position == "agree" else "objection"
    return position.words and _part(f"of-{position.seat} {kind}", position.heading, position.words)


class Bar(Value):
    turn: Turn
    seconds: float
    start: float = 0  # in per cent of a lane, as is the width
    width: float = 0
    row: int = 0  # among the calls that its seat made at once
    rows: int = 1

    @property
    def middle(self) -> float:
        return self.start + self.width / 2


def timeline(account: Account, summary: Summary, live: bool) -> str:
    """A run's calls are drawn to scale. A discussion's turns are not, since one may take seconds and one a night."""
    header, is_run = account.header, summary.kind != "discussion"
    is_awaited = not (header.closed or is_run or summary.is_stopped)
    bars = _bars(account.turns, is_run, is_awaited)
    drawn = defaultdict(list)
    for bar in bars:
        drawn[writer(bar.turn)].append(_drawn(account, bar, is_run))
    if is_awaited:
        end = max(bar.start + bar.width for bar in bars)
        title = f"<title>{escape(header.name(header.next))} is next</title>"
        drawn[header.next].append(f'<g class="awaited">{title}{_rectangle(end, 100 - end)}</g>')
    rows = "".join(
        f'<div class="lane {seat_class(author)}"><div class="who">{_label(account, summary, author, live)}</div>'
        f'<svg role="group" aria-label="Turns of {escape(header.name(author))}">{"".join(drawn[author])}</svg></div>'
        for author in dict.fromkeys((*seats_of(header), *sorted(drawn, reverse=True)))
    )
    if not is_run:
        first = f"first turn {time_tag(account.turns[0].timestamp)}"
        last = f"last turn {time_tag(account.turns[-1].timestamp)}" if header.closed else "still open"
        axis = f"<span>{first}</span><span>wider bars took longer</span><span>{last}</span>"
        rows += f'{_ruler(bars)}<div class="axis">{axis}</div>'
    return f'<section class="lanes" aria-label="Who spoke when">{rows}{run_notes(account)}</section>'


def run_notes(account: Account) -> str:
    """Which programs failed, and what the calls cost. Only a live page has the programs' own words."""
    notes = [
        escape(f"{account.header.name(each.seat)} is absent: {each.failure}")
        + (each.message and f" <q>{escape(each.message)}</q>")
        for each in account.absences
    ]
    return "".join(f'<p class="note run">{note}</p>' for note in (*notes, escape(cost(account))) if note)


def _label(account: Account, summary: Summary, author: str, live: bool) -> str:
    state, header = account.status.state, account.header
    label = seat_tag(header, author)
    if author in _NO_SEATS:
        return label
    if state.protocol:
        label += f" {tag('role', state.protocol.roles.get(author, ''))}"
    # In a debate, the seats call each other by their numbers.
    takes_turns = summary.kind in ("discussion", "decide")
    known = [author] if takes_turns and author not in header.name(author) else []
    known += [sitter(header.identity(author))] if header.identity(author).is_known() else []
    label += f"<small>{escape(' · '.join(known))}</small>"
    bell = next((bell for bell in account.status.doorbells if bell.seat == author), None)
    if author in header.inactive:
        label += f'<small class="pulse late">{escape(header.inactive[author])}</small>'
    elif bell and live and not header.closed and _has_holder(account, summary):
        mood = "late" if bell.needs_nudge or bell.state == "dead" else "live" if bell.is_live else bell.state
        label += f'<small class="pulse {mood}">{liveness(bell, state)}</small>'
    return label


def _has_holder(account: Account, summary: Summary) -> bool:
    """Whether the seat that is next is really at work. While seats answer side by side, none holds the turn."""
    return not summary.is_stopped and (summary.kind == "discussion" or has_debate(account.turns))


def _bars(turns: tuple[Turn, ...], is_run: bool, is_awaited: bool) -> list[Bar]:
    """The answers of one round start together, and are to scale among themselves."""
    rounds: list[list[Bar]] = []
    for turn, seconds in zip(turns, _times_taken(turns)):
        if is_run and (writer(turn) in _NO_SEATS or turn.number == 1):
            continue
        if not (rounds and all(_is_beside(turn, bar.turn) for bar in rounds[-1])):
            rounds.append([])
        rounds[-1].append(Bar(turn, Usage.from_json(turn.record.usage).seconds or seconds))
    longest = [max(0.001, *(bar.seconds for bar in bars)) for bars in rounds]
    weights = longest if is_run else [max(seconds, 1) ** 0.25 for seconds in longest]
    whole = sum(weights) * (1 + 1 / len(weights) if is_awaited else 1)
    placed, start = [], 0.0
    for bars, most, weight in zip(rounds, longest, weights):
        room = 100 * weight / whole
        for bar in bars:
            own = [other for other in bars if other.turn.author == bar.turn.author]
            width = room * bar.seconds / most if bar.seconds else room
            placed.append(bar.replace(start=start, width=width, row=own.index(bar), rows=len(own)))
        start += room
    return placed


def _is_beside(turn: Turn, other: Turn) -> bool:
    one, two = turn.record, other.record
    is_repeat = (turn.author, one.part) == (other.author, two.part)
    return one.independent and two.independent and one.round == two.round and not is_repeat


def _drawn(account: Account, bar: Bar, is_run: bool) -> str:
    turn, taken = bar.turn, describe_spending(Usage(seconds=bar.seconds))
    words = taken if is_run else str(turn.number)
    title = f"Turn {turn.number}, {account.header.name(writer(turn))}"
    title += f", {taken if is_run else lapse(bar.seconds)}" if bar.seconds else ""
    fits = bar.rows == 1 and bar.width >= _CHARACTER * max(len(words), 2)
    text = f'<text x="{bar.middle:.2f}%" y="50%">{words}</text>' if fits else ""
    shape = _rectangle(bar.start, bar.width, bar.row, bar.rows)
    return f'<a href="#turn-{turn.number}"><title>{escape(title)}</title>{shape}{text}</a>'


def _rectangle(start: float, width: float, row: int = 0, rows: int = 1) -> str:
    height = _LANE_HEIGHT / rows
    place = f'x="{start:.2f}%" y="{1 + row * height:.1f}" width="{max(width, 0.4):.2f}%" height="{height:.1f}"'
    return f'<rect {place} rx="5"></rect>'


def _ruler(bars: list[Bar]) -> str:
    """Turn numbers under the lanes, if some bars are too narrow for their own: the ends, then round ones that fit."""
    if all(bar.width >= 2 * _CHARACTER for bar in bars):
        return ""
    ticks: dict[int, float] = {}
    for number in (1, len(bars), *(n for step in (100, 50, 10, 5, 1) for n in range(step, len(bars), step))):
        middle = bars[number - 1].middle
        if all(abs(middle - other) >= _TICK_GAP for other in ticks.values()):
            ticks[number] = middle
    numbers = "".join(f'<text x="{middle:.2f}%" y="50%">{number}</text>' for number, middle in sorted(ticks.items()))
    return f'<div class="ruler"><small>turn</small><svg role="img" aria-label="Turn numbers">{numbers}</svg></div>'


def _times_taken(turns: tuple[Turn, ...]) -> list[float]:
    """Since each seat was given the turn, which a mere remark of the operator's does not do anew."""
    taken, given = [], None
    for turn in turns:
        written = parse_time(turn.timestamp)
        is_timed = writer(turn) not in _NO_SEATS
        taken.append(max(0.0, written - given) if written and given and is_timed else 0.0)
        if is_timed or turn.record.taken_from or turn.number == 1:
            given = written
    return taken
