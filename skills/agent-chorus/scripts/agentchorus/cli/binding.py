"""Tell the hook which agent has taken a seat."""

from __future__ import annotations

from ..hook.sessions import calling_session, is_agents_shell
from ..store.places import Places
from .invocation import Invocation


def bind_seat(call: Invocation, places: Places, discussion_id: str, seat: str) -> None:
    """`places.store` is the store that holds the discussion."""
    if session := calling_session(call.env):
        from ..hook.notes import bind

        call.console.warn(*bind(session, discussion_id, seat, places, call.env))
    elif is_agents_shell(call.env):
        call.console.warn("no hook will wake you for your turn: cannot tell which agent you are. Wait with `watch`")
