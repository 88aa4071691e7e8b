"""Pages for a browser, live from `view` or as a file from `export`. They load nothing from anywhere.

`overview` builds the list, and `discussion` the page of one, with its timeline and the results of `runs`. Here is
what they share: a `Page` of named regions, common tags, and the `Frame` that wraps a page in a document with page.css.
A live one also gets live.js, which asks the server for the page again and redraws what changed.
"""

from __future__ import annotations

import base64
import hashlib
import os
import shlex
from html import escape

from ...discussion import seat_number
from ...discussion.header import Header
from ...discussion.opening import invitation
from ...relay.results import Status
from ...store.files import read_bytes
from ...text import format_time, parse_time
from ...value import Value
from ..inert import to_html
from ..phrases import moment
from ..screen import colour_of

# By a run's result. A decision gets none: only its own card can say how far it was agreed.
MOODS = {
    **dict.fromkeys(("pass", "done", "answered"), "good"),
    **dict.fromkeys(("block", "blocked", "gave-up", "unanswered", "undecided"), "bad"),
    **dict.fromkeys(("incomplete", "stopped"), "warn"),
    "running": "busy",
}


class Page(Value):
    title: str  # text; the rest is HTML
    regions: dict[str, str]  # by element ID, from the top. A live page redraws each when it changes
    turns: str = ""  # those that follow turn `after`. A live page keeps the ones before, and adds these
    after: int = 0
    turn: int = 0  # the number of the last one
    digest: str = ""  # of all the turns, by which the server can tell that a live page's are still the file's
    is_final: bool = False  # no more turns are expected


class Frame:
    """Wraps pages. The policy admits only this style and this script, by their hashes; a file has no script."""

    def __init__(self, *, live: bool) -> None:
        self._style, self._script = _asset("page.css"), _asset("live.js") if live else ""
        scripting = f"; script-src {_hash(self._script)}; connect-src 'self'" if live else ""
        self.policy = (
            f"default-src 'none'; base-uri 'none'; form-action 'none'; style-src {_hash(self._style)}{scripting}"
        )

    def document(self, page: Page) -> str:
        regions = "\n".join(f'<div id="{name}">{content}</div>' for name, content in page.regions.items())
        script = f"<script>{self._script}</script>\n" if self._script else ""
        return (
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{self.policy}">\n'
            '<meta name="referrer" content="no-referrer">\n'
            '<meta http-equiv="x-dns-prefetch-control" content="off">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{escape(page.title)}</title>\n<style>{self._style}</style>\n</head>\n"
            f'<body data-turn="{page.turn}" data-digest="{page.digest}">\n'
            f'<main>\n{regions}\n<div id="turns">{page.turns}</div>\n</main>\n{script}</body>\n</html>\n'
        )


def tag(kind: str, text: str) -> str:
    return f'<span class="tag {kind}">{escape(text)}</span>'


def result_tag(result: str) -> str:
    return tag(f"result {MOODS.get(result, '')}", result.replace("-", " ").capitalize())


def banner(mood: str, title: str, detail: str, more: str = "") -> str:
    """`more` is HTML."""
    lead = f'<h2>{escape(title)}</h2><p class="note">{escape(detail)}</p>{more}'
    return f'<section class="card outcome is-{mood}"><div class="lead">{lead}</div></section>'


def warning(label: str, html: str) -> str:
    return f'<p class="warning"><b>{label}:</b> {html}</p>'


def fault(text: str) -> str:
    return f'<p class="fault">{escape(text)}</p>'


def prose(text: str) -> str:
    """A peer's Markdown, in a box of its own."""
    return f'<div class="prose" dir="auto">{to_html(text)}</div>' if text else ""


def seat_tag(header: Header, seat: str) -> str:
    return f'<b class="seat">{escape(header.name(seat))}</b>'


def seat_class(author: str) -> str:
    return f"c{colour_of(author)}"


def time_tag(timestamp: str) -> str:
    """In UTC, which a live page turns into the reader's time."""
    seconds = parse_time(timestamp)
    return (
        escape(timestamp) if seconds is None else f'<time datetime="{format_time(seconds)}">{moment(timestamp)}</time>'
    )


def remedies(status: Status, store: str | None) -> str:
    """Empty unless a seat needs a nudge. `store` is the one that `view` was told to use, if any."""
    header = status.state.header
    if not any(bell.needs_nudge for bell in status.doorbells):
        return ""
    steer = f"agent-chorus steer --id {header.id}{store_option(store)}"
    signatures = status.state.signatures
    # To give the turn to a seat that has signed would void the proposal.
    others = [seat for seat in header.following(header.next) if signatures.get(seat, "unasked") == "unasked"]
    if others and not header.protocol:
        command = f"{steer} --next-agent {seat_number(others[0])}"
        other_way = copy_box(f"Or pass the turn to {header.name(others[0])}:", command)
    elif signatures:
        other_way = copy_box("Or go on without its signature:", f"{steer} --drop {seat_number(header.next)}")
    else:
        other_way = copy_box("Or, since no other seat can take this turn, end the discussion:", f"{steer} --close")
    again = copy_box(f"Paste this to {header.name(header.next)}:", invitation(header, header.next))
    return f'<div class="remedies">{again}{other_way}</div>'


def store_option(store: str | None) -> str:
    return f" --store {shlex.quote(store)}" if store else ""


def copy_box(advice: str, text: str) -> str:
    box = f'<p class="copy"><code>{escape(text)}</code><button type="button">Copy</button></p>'
    return f"<small>{escape(advice)}</small>{box}"


def _asset(name: str) -> str:
    # A browser hashes the text with its line ends made LF, whatever a checkout made of them.
    return read_bytes(os.path.join(os.path.dirname(__file__), name)).decode().replace("\r\n", "\n")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
