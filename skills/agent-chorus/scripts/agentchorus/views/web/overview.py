"""The page that lists discussions: those that need a nudge, then the other open ones, then the closed."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from ...relay.listing import Entry, Listing
from ...text import count
from ..phrases import DOCTOR_ADVICE, facts, liveness, seats_of, standing
from . import Page, fault, remedies, seat_class

_TITLES = {"stalled": "Needs a nudge", "open": "Open", "closed": "Closed"}


def list_page(listing: Listing, addresses: Sequence[str], scope: str | None, store: str | None) -> Page:
    """`addresses` has one for each entry. `scope` is the repository's name, or None for all of them."""
    title = f"Discussions in {scope or 'all repositories'}"
    groups: dict[str, list[str]] = {name: [] for name in _TITLES}
    for entry, address in zip(listing.entries, addresses):
        group = "stalled" if entry.needs_nudge else entry.status.state.header.status.lower()
        groups[group].append(_row(entry, address, with_repository=scope is None) + remedies(entry.status, store))
    sections = {
        name: f'<h2>{_TITLES[name]} <span>{len(rows)}</span></h2><div class="rows">{"".join(rows)}</div>'
        if rows
        else ""
        for name, rows in groups.items()
    }
    if not listing.entries:
        sections["open"] = '<p class="card">None yet. Ask an agent to start an AgentChorus discussion.</p>'
    damage = "".join(fault(f"{item.cause}\n{DOCTOR_ADVICE}") for item in listing.unreadable)
    head = f'<header><p class="crumbs">AgentChorus</p><h1>{escape(title)}</h1></header>'
    return Page(title, {"head": head, "damaged": damage, **sections})


def _row(entry: Entry, address: str, with_repository: bool) -> str:
    state = entry.status.state
    header = state.header
    details = [f"#{header.id}", *([entry.repository] if with_repository else []), count(len(seats_of(header)), "seat")]
    now = f"<span>{escape(standing(state, entry.outcome))}</span>"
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
