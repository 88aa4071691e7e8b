"""What the operator can copy to get a stalled discussion going again."""

from __future__ import annotations

import shlex
from html import escape

from ...discussion.opening import invitation
from ...discussion.seats import seat_number
from ...relay.results import Status


def remedies(status: Status, store: str | None) -> str:
    """Empty unless a seat needs a nudge. `store` is the one that `view` was told to use, if any."""
    header = status.state.header
    if not any(bell.needs_nudge for bell in status.doorbells):
        return ""
    steer = f"agent-chorus steer --id {header.id}" + (f" --store {shlex.quote(store)}" if store else "")
    signatures = status.state.signatures
    # To give the turn to a seat that has signed would void the proposal.
    others = [seat for seat in header.following(header.next) if signatures.get(seat, "unasked") == "unasked"]
    if others and not header.protocol:
        other_way = _copy(f"Or pass the turn to {others[0]}:", f"{steer} --next-agent {seat_number(others[0])}")
    elif signatures:
        other_way = _copy("Or go on without its signature:", f"{steer} --drop {seat_number(header.next)}")
    else:
        other_way = _copy("Or, since no other seat can take this turn, end the discussion:", f"{steer} --close")
    again = _copy(f"Paste this to {header.next}:", invitation(header, header.next))
    return f'<div class="remedies">{again}{other_way}</div>'


def _copy(advice: str, text: str) -> str:
    return f'<small>{advice}</small><p class="copy"><code>{escape(text)}</code><button type="button">Copy</button></p>'
