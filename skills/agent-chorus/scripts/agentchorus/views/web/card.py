"""The card at the top of a page: how the discussion ended, who signed, and the text that they signed."""

from __future__ import annotations

import re
from html import escape

from ...relay.report import Account
from ..phrases import Position, describe_move, later_news, lead, positions, sections, still_stands
from .frame import prose, seat_class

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
