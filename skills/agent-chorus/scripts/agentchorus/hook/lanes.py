"""Whether an agent works in a team's lane, and what waits for it there. Outside a lane, nothing of `team` is loaded."""

from __future__ import annotations

import os

from ..errors import Refusal
from ..store import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..team.place import Team


def find_lane(env: Mapping[str, str], cwd: str, store: str | None = None) -> tuple[Team, str] | None:
    """The team and the name of the lane that works in this folder, if one does."""
    tree = places.find_work_tree(cwd)
    if tree is None or tree.top == tree.checkout:
        return None
    try:
        store_folder = places.resolve(env, cwd, None, store).store
    except Refusal:  # for the commands that need a store to report
        return None
    if not os.path.exists(places.lane_marker(store_folder, tree.top)):
        return None
    from ..team.waiting import lane_at

    return lane_at(env, cwd, store)


def reminder(session: str, env: Mapping[str, str], cwd: str) -> str:
    """What waits for this lane, in numbers only. Empty unless the session has yet to be told of some of it."""
    if not (found := find_lane(env, cwd)):
        return ""
    import hashlib

    from ..team.waiting import waiting_for
    from ..text import count
    from .notes import Notes

    team, lane = found
    waiting, notes = waiting_for(team), Notes(team.places.store, session)
    # Hashed, as any lane can write the database, and these become the names of files.
    occasions = [(team.folder, lane, newest) for newest in (waiting.newest_message, waiting.newest_offer) if newest]
    names = [f"lane.{hashlib.sha256(ascii(occasion).encode()).hexdigest()[:16]}.sent" for occasion in occasions]
    if not [name for name in names if notes.claim(name)]:
        return ""
    notes.sweep()
    kinds = (
        (waiting.unread, f"{count(waiting.unread, 'unread message')} (`team mail inbox --unread`)"),
        (
            waiting.unacknowledged,
            f"{count(waiting.unacknowledged, 'request')} to acknowledge (`team mail inbox --unacknowledged`)",
        ),
        (waiting.offers, f"{count(waiting.offers, 'offer')} to accept or decline (`team status`)"),
    )
    listed = ", ".join(words for number, words in kinds if number)
    return f"AgentChorus: your lane has {listed}. With the coordinate skill, see to that before you stop."
