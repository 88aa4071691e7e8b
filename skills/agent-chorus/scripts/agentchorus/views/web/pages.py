"""The pages. What marks a turn as special comes from its record; its body only ever fills its own box."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from ...discussion.captions import turn_remarks
from ...discussion.seats import NOBODY
from ...discussion.transcript import Turn
from ...errors import Refusal
from ...relay.listing import Entry, Listing
from ...relay.report import Account
from ...text import count, one_line
from ..data import consensus_data
from ..markdown.to_html import to_html
from ..phrases import describe_move, describe_seat, ending, facts, liveness, sections, standing, verification
from .frame import Page, seat_class, tag, time_tag
from .timeline import timeline

_COLUMN_CHARS = 400  # a consensus whose sections are this short is set in columns


def discussion_page(account: Account, *, live: bool, after: int = 0) -> Page:
    """`after` leaves out the turns that a live page already has."""
    header = account.header
    regions = {"head": _head(account, live), "outcome": _outcome(account), "lanes": timeline(account, live)}
    turns = "\n".join(map(_turn, account.turns[after:]))
    return Page(f"#{header.id} {header.subject}", regions, turns, header.turn, is_final=header.closed)


def decision_page(account: Account) -> Page:
    header = account.header
    asked = "".join(
        (f'<p class="note">Extended in turn {question.turn}</p>' if question.turn > 1 else "") + _prose(question.text)
        for question in account.questions()
    )
    seats = "".join(
        f'<li class="{seat_class(seat)}"><b class="seat">{seat}</b> {escape(describe_seat(account, seat))}</li>'
        for seat in header.agents
    )
    regions = {
        "head": _head(account, live=False),
        "question": f'<section class="card"><h2>Question</h2>{asked}</section>',
        "seats": f'<section class="card"><h2>Seats</h2><ul class="seats">{seats}</ul></section>',
        "outcome": _outcome(account, is_whole=True),
    }
    return Page(f"#{header.id} {header.subject}", regions, is_final=True)


def list_page(listing: Listing, addresses: Sequence[str], scope: str | None) -> Page:
    """`addresses` has one for each entry. `scope` is the repository's name, or None for all of them."""
    title = f"Discussions in {scope or 'all repositories'}"
    groups: dict[str, list[str]] = {"Open": [], "Closed": []}
    for entry, address in zip(listing.entries, addresses):
        groups[entry.status.state.header.status].append(_row(entry, address, with_repository=scope is None))
    sections = {
        name.lower(): f'<h2>{name} <span>{len(rows)}</span></h2><div class="rows">{"".join(rows)}</div>' if rows else ""
        for name, rows in groups.items()
    }
    if not listing.entries:
        sections["open"] = '<p class="card">None yet. Ask an agent to start an AgentChorus discussion.</p>'
    damage = "".join(f'<p class="fault">{escape(item.cause)}</p>' for item in listing.unreadable)
    head = f'<header><p class="crumbs">AgentChorus</p><h1>{escape(title)}</h1></header>'
    return Page(title, {"head": head, "damaged": damage, **sections})


def refusal_page(refusal: Refusal) -> Page:
    head = '<header><p class="crumbs"><a href="./">All discussions</a></p><h1>This cannot be shown</h1></header>'
    return Page("AgentChorus", {"head": head, "refusal": f'<p class="fault">{escape(str(refusal))}</p>'}, is_final=True)


def _head(account: Account, live: bool) -> str:
    header = account.header
    linked = {f"#{other}": other for other in (header.supersedes, header.superseded_by) if live and other}
    items = [tag(header.status.lower(), header.status), time_tag(header.created)]
    for fact in facts(header):
        other = linked.get(fact.rpartition(" ")[2], "")
        items.append(f'<a href="./{other}">{escape(fact)}</a>' if other.isdecimal() else escape(fact))
    home = '<a href="./">All discussions</a>' if live else "AgentChorus"
    return (
        f'<header><p class="crumbs">{home} / #{escape(header.id)}</p><h1>{escape(header.subject)}</h1>'
        f'<p class="facts">{"".join(f"<span>{item}</span>" for item in items if item)}</p></header>'
    )


def _outcome(account: Account, is_whole: bool = False) -> str:
    """`is_whole` is for a page without the turns, where the closing one cannot be looked up."""
    if not account.header.closed:
        return ""
    parts = []
    if account.consensus:
        parts = [_part(*section) for section in sections(account.consensus)]
    elif is_whole:
        parts = [_part("wide", "The closing turn", account.turns[-1].body)]
    parts[:0] = [_part("wide", describe_move(move), move.body) for move in account.last_moves()]
    silent = [seat for seat in account.header.agents if all(turn.author != seat for turn in account.turns)]
    note = ending(account) + (f" No turn came from {', '.join(silent)}." if silent and account.consensus else "")
    kind = "agreed" if account.consensus else "ended"
    if (
        account.consensus
        and not is_whole
        and max(map(len, consensus_data(account.consensus).values())) <= _COLUMN_CHARS
    ):
        kind += " brief"
    return f'<section class="card outcome {kind}">{"".join(parts)}<p class="note">{escape(note)}</p></section>'


def _part(kind: str, title: str, text: str) -> str:
    return f'<div class="{kind}"><h2>{escape(title)}</h2>{_prose(text)}</div>'


def _turn(turn: Turn) -> str:
    record = turn.record
    tags = [tag("remark", remark) for remark in turn_remarks(turn)]
    if verified := verification(turn):
        tags.append(tag("verified", verified))
    route = (
        "" if record.next in ("", NOBODY, turn.author) or record.kind in ("steer", "invite") else f" → {record.next}"
    )
    return (
        f'<article id="turn-{turn.number}" class="turn {seat_class(turn.author)}"><header>'
        f'<h3><a href="#turn-{turn.number}">{turn.number}</a> <b class="seat">{turn.author}</b>'
        f"<span>{escape(one_line(route))}</span></h3>"
        f'<span class="stamp">{escape(turn.stamp.removeprefix(f"{turn.author} · "))}</span>'
        f'{"".join(tags)}<span class="when">{time_tag(turn.timestamp)}</span></header>{_prose(turn.body)}</article>'
    )


def _row(entry: Entry, address: str, with_repository: bool) -> str:
    state = entry.status.state
    header = state.header
    details = [f"#{header.id}", *([entry.repository] if with_repository else []), count(len(header.agents), "seat")]
    now = f"<span>{escape(standing(state))}</span>"
    for bell in entry.status.doorbells:
        if bell.state == "active":
            now = (
                f'<span class="pulse {seat_class(bell.seat)} {"late" if bell.needs_nudge else "active"}">'
                f'<b class="seat">{bell.seat}</b> {liveness(bell, state)}</span>'
            )
    return (
        f'<a class="row" href="./{escape(address)}"><span><strong>{escape(header.subject)}</strong>'
        f"<small>{escape(' · '.join((*details, *facts(header))))}</small></span>{now}</a>"
    )


def _prose(text: str) -> str:
    return f'<div class="prose" dir="auto">{to_html(text)}</div>' if text else ""
