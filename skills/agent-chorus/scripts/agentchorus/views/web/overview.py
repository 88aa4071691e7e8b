"""The list: discussions that need a nudge, stopped runs, the other open ones, the team's lanes, and the closed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

from ...relay.listing import Entry, Listing
from ...team.ledger import Result
from ...team.lines import some
from ...text import count, one_line
from ..cost import price
from ..phrases import DOCTOR_ADVICE, aftermath, facts, lapse, liveness, seats_of, signed
from . import Page, copy_box, fault, remedies, result_tag, seat_class, seat_tag, store_option, tag, time_tag, warning

_TITLES = {"stalled": "Needs a nudge", "open": "Open", "team": "Lanes", "stopped": "Stopped", "closed": "Closed"}


def list_page(
    listing: Listing, addresses: Sequence[str], lanes: Sequence[str], scope: str | None, store: str | None
) -> Page:
    """`addresses` has one for each entry. `lanes` are rows. `scope` is the repository's name, or None for all."""
    title = f"Runs and discussions in {scope or 'all repositories'}"
    groups: dict[str, list[str]] = {name: [] for name in _TITLES}
    groups["team"] += lanes
    listed = {(entry.location.store, entry.location.id) for entry in listing.entries}
    for entry, address in zip(listing.entries, addresses):
        if (entry.location.store, entry.summary.parent) in listed:  # a build's reviews are on its page
            continue
        row = _row(entry, address, with_repository=scope is None)
        if entry.summary.is_stopped:
            groups["stopped"].append(row)
        elif entry.needs_nudge:
            groups["stalled"].append(row + remedies(entry.status, store))
        else:
            groups[entry.status.state.header.status.lower()].append(row)
    sections = dict.fromkeys(groups, "")
    for name, rows in groups.items():
        if rows:
            sections[name] = f'<h2>{_TITLES[name]} <span>{len(rows)}</span></h2><div class="rows">{"".join(rows)}</div>'
    if not any(groups.values()):
        sections["open"] = '<p class="card">None yet. Each discussion, question, review and build will be here.</p>'
    damage = "".join(fault(f"{item.cause}\n{DOCTOR_ADVICE}") for item in listing.unreadable)
    head = f'<header><p class="crumbs">AgentChorus</p><h1>{escape(title)}</h1></header>'
    return Page(title, {"head": head, "damaged": damage, **sections})


def lane_rows(
    lanes: Sequence[Result], titles: Mapping[int, str], ready: Sequence[Result], store: str | None
) -> list[str]:
    """`ready` is what a merge of the ready lanes would try. Only that merge can find a conflict or a failing gate."""
    refusals, rows = {turn["lane"]: turn["refusal"] for turn in ready}, []
    for lane in lanes:
        name, report = lane["name"], lane["report"]
        details = (
            lane["provider"],
            lane["activity"],
            lane["stalled"] and f"quiet for {lapse(lane['quiet_seconds'])}",
            lane["branch"],
            lane["reservations"] and f"holds {some(held['key'] for held in lane['reservations'])}",
        )
        lines = [f"<div>#{number} {escape(one_line(titles.get(number, '')))}</div>" for number in lane["issues"]]
        lines.append(f"<small>{escape(' · '.join(filter(None, details)))}</small>")
        standing = ""
        if refusal := refusals.get(name):
            standing = tag("result warn", "Held back")
            lines.append(warning("Why", escape(refusal["message"])))
        elif name in refusals:
            standing = tag("result good", "Ready to merge")
        elif report and report["state"] != "ready":
            standing = tag("result", f"Reported {report['state']}")
        rows.append(
            f'<div id="lane-{escape(name)}" class="row"><div><strong>{escape(name)}</strong>{"".join(lines)}</div>'
            f'<span class="ending">{standing}</span></div>'
        )
    if not all(refusals.values()):
        advice = "To merge each ready lane that has no conflict and passes the gate, run this in the main checkout:"
        command = f"agent-chorus team participant merge --ready{store_option(store)}"
        rows[-1] += f'<div class="remedies merge">{copy_box(advice, command)}</div>'
    return rows


def _row(entry: Entry, address: str, with_repository: bool) -> str:
    header, kind = entry.status.state.header, entry.summary.kind
    details = [f"#{header.id}", *([entry.repository] if with_repository else [])]
    if kind == "discussion":
        details += (count(len(seats_of(header)), "seat"), *facts(header))
    else:
        details += (kind, ", ".join(map(header.name, seats_of(header))))
    details += [price(entry.cost)] if entry.cost.calls else []
    return (
        f'<a class="row" href="./{escape(address)}"><span><strong>{escape(header.subject)}</strong>'
        f"<small>{escape(' · '.join(details))} · {time_tag(header.updated)}</small></span>{_standing(entry)}</a>"
    )


def _standing(entry: Entry) -> str:
    state, result = entry.status.state, entry.summary.result
    holder = next((bell for bell in entry.status.doorbells if bell.state == "active"), None)
    if holder and (result == "open" or (entry.needs_nudge and not entry.summary.is_stopped)):
        kinds = f"pulse {seat_class(holder.seat)} {'late' if holder.needs_nudge else 'active'}"
        return f'<span class="{kinds}">{seat_tag(state.header, holder.seat)} {liveness(holder, state)}</span>'
    positions = {state.header.name(seat): position for seat, position in state.signatures.items()}
    notes = (
        "cancelled" if state.cancelled and result != "cancelled" else "",
        state.outcome and f"ended with {one_line(state.outcome)}",
        signed(positions) if state.header.closed else "",
        aftermath(state.header.superseded_by, entry.outcome),
    )
    return f'<span class="ending">{result_tag(result)} {escape(", ".join(filter(None, notes)))}</span>'
