"""The pages of one discussion. What marks a turn as special comes from its record; its body only fills its own box."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from html import escape

from ...discussion.fields import turn_remarks
from ...discussion.seats import NOBODY, OPERATOR
from ...discussion.transcript import Turn
from ...errors import Refusal
from ...relay.report import Account
from ...text import one_line, visible
from ..phrases import (
    DOCTOR_ADVICE,
    Position,
    describe_move,
    describe_seat,
    facts,
    labelled_dates,
    later_news,
    lead,
    positions,
    seat_stamp,
    seats_of,
    sections,
    spending,
    still_stands,
    titled_answers,
    verification,
    writer,
)
from . import Page, fault, prose, remedies, seat_class, tag, time_tag
from .timeline import run_notes, timeline


def discussion_page(account: Account, *, live: bool, after: int = 0, store: str | None = None) -> Page:
    """`after` leaves out the turns that a live page already has. `store` is for the commands that it offers."""
    header = account.header
    faults = [f"The transcript is damaged: {account.damage.fault}.\n{DOCTOR_ADVICE}"] if account.damage else []
    faults += account.warnings if live else ()  # they name paths of this machine
    nudge = remedies(account.status, store) if live and not account.damage else ""
    regions = {
        "head": _head(account, live),
        "damaged": "".join(map(fault, faults)),
        "stalled": nudge and f'<section class="card"><h2>{header.next} needs a nudge</h2>{nudge}</section>',
        "outcome": outcome_card(account, live=live),
        "lanes": timeline(account, live),
    }
    turns = "\n".join(map(_turn, account.turns[after:]))
    title = f"#{header.id} {header.subject}"
    return Page(title, regions, turns, after, header.turn, digest_of(account.turns), is_final=account.has_ended)


def digest_of(turns: Iterable[Turn]) -> str:
    shown = ((turn.author, turn.timestamp, turn.stamp, turn.body, turn_remarks(turn)) for turn in turns)
    return hashlib.sha256(json.dumps(list(shown)).encode()).hexdigest()[:32]


def decision_page(account: Account) -> Page:
    header = account.header
    asked = "".join(
        (f'<p class="note">Extended in turn {question.turn}</p>' if question.turn > 1 else "") + prose(question.text)
        for question in account.questions()
    )
    seats = "".join(
        f'<li class="{seat_class(seat)}"><b class="seat">{seat}</b> {escape(describe_seat(account, seat))}</li>'
        for seat in seats_of(header)
    )
    answers = (part("card", title, text) for title, text in titled_answers(account))
    regions = {
        "head": _head(account, live=False),
        "outcome": outcome_card(account, live=False, is_whole=True),
        "question": f'<section class="card"><h2>Question</h2>{asked}</section>',
        "seats": f'<section class="card"><h2>Seats</h2><ul class="seats">{seats}</ul>{run_notes(account)}</section>',
        "answers": "".join(answers),
    }
    return Page(f"#{header.id} {header.subject}", regions, is_final=True)


def refusal_page(refusal: Refusal) -> Page:
    head = '<header><p class="crumbs"><a href="./">All discussions</a></p><h1>This cannot be shown</h1></header>'
    return Page("AgentChorus", {"head": head, "refusal": fault(explain(refusal))})


def explain(refusal: Refusal) -> str:
    """The reader of a page is the operator, whom the usual remedy for damage says to tell."""
    return f"{refusal.cause}\n{DOCTOR_ADVICE}" if refusal.kind == "damaged" else str(refusal)


def _head(account: Account, live: bool) -> str:
    header = account.header
    linked = {f"#{other}": other for other in (header.supersedes, header.superseded_by) if live and other}
    status = "Damaged" if account.damage else header.status
    items = [tag(status.lower(), status), *(f"{label} {time_tag(date)}" for label, date in labelled_dates(account))]
    for fact in facts(header):
        other = linked.get(fact.rpartition(" ")[2], "")
        items.append(f'<a href="./{other}">{escape(fact)}</a>' if other.isdecimal() else escape(fact))
    home = '<a href="./">All discussions</a>' if live else "AgentChorus"
    return (
        f'<header><p class="crumbs">{home} / #{escape(header.id)}</p><h1>{escape(header.subject)}</h1>'
        f'<p class="facts">{"".join(f"<span>{item}</span>" for item in items if item)}</p></header>'
    )


def _turn(turn: Turn) -> str:
    record, author = turn.record, writer(turn)
    tags = [tag("remark", remark) for remark in turn_remarks(turn)]
    if verified := verification(turn):
        tags.append(tag("verified", verified))
    is_routed = record.next not in ("", NOBODY, turn.author) and turn.author != OPERATOR and not record.independent
    stamp = " · ".join(filter(None, (seat_stamp(turn).removeprefix(f"{author} · "), spending(turn))))
    # A browser drops a line break that directly follows <pre>.
    source = turn.body and f"<details><summary>Source</summary><pre>\n{escape(visible(turn.body))}</pre></details>"
    return (
        f'<article id="turn-{turn.number}" class="turn {seat_class(author)}"><header>'
        f'<h3><a href="#turn-{turn.number}">{turn.number}</a> <b class="seat">{author}</b>'
        f"<span>{escape(one_line(f'→ {record.next}')) if is_routed else ''}</span></h3>"
        f'<span class="stamp">{escape(stamp)}</span>{"".join(tags)}'
        f'<span class="when">{time_tag(turn.timestamp)}</span></header>{source}{prose(turn.body)}</article>'
    )


_COLUMN_CHARS = 400  # a consensus whose sections are this short is set in columns
_MARKS = {"agree": "✓", "dissent": "!", "absent": "–", "unasked": "?"}


def outcome_card(account: Account, *, live: bool, is_whole: bool = False) -> str:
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
    warnings = "".join(f'<p class="warning"><b>Warning:</b> {words(text)}</p>' for text in account.close_warnings)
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


def part(kind: str, title: str, text: str) -> str:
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
    parts = [part("wide", describe_move(move), move.body) for move in account.last_moves()]
    for name, title, text in sections(consensus) if consensus else ():
        parts.append(part(name, title if account.has_ended or name != "decision" else "Proposal", text))
        parts += map(_objection, positions(account)) if name == "decision" else ()
    if not consensus and (is_whole or last.record.kind == "report"):
        parts.append(part("wide", "Report" if last.record.kind == "report" else "The closing turn", last.body))
    return f'<div class="parts">{"".join(parts)}</div>' if parts else ""


def _objection(position: Position) -> str:
    kind = "wide" if position.position == "agree" else "objection"
    return position.words and part(kind, position.heading, position.words)
