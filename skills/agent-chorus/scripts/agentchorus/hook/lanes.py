"""Whether an agent works in a team's lane. Outside a lane, nothing of `team` is loaded."""

from __future__ import annotations

import os

from ..errors import Refusal
from ..relay.context import DRIVEN_VARIABLE
from ..store import places
from .sessions import hook_harness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..team.identity import Lane
    from ..team.place import Team
    from .mailbox import Mailbox


def find_lane(env: Mapping[str, str], cwd: str, store: str | None = None) -> tuple[Team, Lane] | None:
    """The team and the lane that works in this folder, if one does."""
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


def find_mailbox(session: str, env: Mapping[str, str], cwd: str) -> Mailbox | None:
    if env.get(DRIVEN_VARIABLE) or not (found := find_lane(env, cwd)):
        return None
    from .mailbox import Mailbox

    team, lane = found
    return Mailbox(team, session, hook_harness(session, env) or lane.provider)
