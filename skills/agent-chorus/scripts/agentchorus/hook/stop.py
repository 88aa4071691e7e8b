"""What happens when an agent is about to stop. For one that holds nothing, this loads as little as it can."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence

from ..errors import Refusal
from ..relay import DRIVEN_VARIABLE
from ..store import places
from ..value import Value
from . import Nudge, bindings_in, find_notes, hook_harness, hook_session_id, is_session_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Union

    from ..team.ledger.place import Lane, Team
    from .mailbox import Mailbox
    from .nudges import Seat

    Source = Union[Seat, Mailbox]  # of nudges


class Stop(Value):
    session: str
    cwd: str
    background: tuple[str, ...]  # the agent's running commands whose exit will wake it; most harnesses report none


def read_stop(event: bytes, cwd: str) -> Stop:
    """From the JSON that a harness passes to its hook."""
    try:
        given = json.loads(event)
        session = hook_session_id(given)
        if not is_session_id(session):
            raise ValueError
    except (ValueError, KeyError, TypeError, AttributeError):
        cause = "stdin is not a JSON object with a session_id"
        raise Refusal("invalid", cause, "A harness runs this command; `install` sets that up.") from None
    tasks = given.get("background_tasks")
    commands = [task.get("command") for task in tasks if isinstance(task, dict)] if isinstance(tasks, list) else []
    return Stop(session, os.path.join(cwd, str(given.get("cwd") or "")), tuple(map(str, commands)))


def seats_for(stop: Stop, env: Mapping[str, str]) -> list[Seat]:
    found = [] if env.get(DRIVEN_VARIABLE) else find_notes(stop.session, env, stop.cwd)
    if not found:
        return []
    from .nudges import Seat

    return [Seat(notes, binding) for notes in found for binding in bindings_in(notes)]


def send_back(stop: Stop, seats: Sequence[Seat], env: Mapping[str, str], on_fault: Callable[[Exception], None]) -> str:
    """The reason why the agent should go on; empty if it may stop. Each occasion is given once."""
    due = due_now(seats, on_fault)
    reasons = [nudge.text for seat, nudge in due if seat.notes.claim(f"{nudge.key}.sent")]
    try:
        if mailbox := find_mailbox(stop.session, env, stop.cwd):
            reasons.append(mailbox.reminder())
    except (Refusal, OSError) as fault:
        on_fault(fault)
    return "\n".join(filter(None, reasons))


def due_now(sources: Sequence[Source], on_fault: Callable[[Exception], None]) -> list[tuple[Source, Nudge]]:
    due = []
    for source in sources:
        try:
            if nudge := source.due():
                due.append((source, nudge))
        except (Refusal, OSError) as fault:  # one damaged discussion must not deafen the agent's other seats
            on_fault(fault)
    return due


def find_lane(env: Mapping[str, str], cwd: str, store: str | None = None) -> tuple[Team, Lane] | None:
    """The team and the lane that works in this folder, if one does. It creates nothing, and never refuses."""
    tree = places.find_work_tree(cwd)
    if tree is None or tree.top == tree.checkout:
        return None
    try:
        stores = places.resolve(env, cwd, None, store).stores()
        if not any(os.path.exists(places.lane_marker(each, tree.top)) for each in stores):
            return None
        from ..team.ledger import actor_of
        from ..team.ledger.place import locate

        team = locate(env, cwd, None, store)
        lane = actor_of(team).lane
    except (Refusal, OSError):  # for the commands that need a store or a team to report
        return None
    return (team, lane) if lane and not lane.retired else None


def find_mailbox(session: str, env: Mapping[str, str], cwd: str) -> Mailbox | None:
    if env.get(DRIVEN_VARIABLE) or not (found := find_lane(env, cwd)):
        return None
    from .mailbox import Mailbox

    team, lane = found
    return Mailbox(team, session, hook_harness(session, env) or lane.provider)
