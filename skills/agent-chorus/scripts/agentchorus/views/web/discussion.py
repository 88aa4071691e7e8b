"""The pages of one discussion. What marks a turn as special comes from its record; its body only fills its own box."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from html import escape

from ...discussion import NOBODY, OPERATOR, Identity, stamp
from ...discussion.fields import turn_remarks
from ...discussion.header import Header
from ...discussion.transcript import Turn
from ...errors import Refusal
from ...relay.report import Account
from ...text import one_line, visible
from ..phrases import (
    DOCTOR_ADVICE,
    Stance,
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
from ..screen import HELPER
from ..stored import Stored
from . import Page, fault, prose, remedies, result_tag, runs, seat_class, seat_tag, tag, time_tag, warning
from .timeline import run_notes, timeline

_COLUMN_CHARS = 400  # a consensus whose sections are this short is set in columns
_MARKS = {"agree": "✓", "dissent": "!", "absent": "–", "unasked": "?"}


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
