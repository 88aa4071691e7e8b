"""The lines for joining, restoring and retiring a lane."""

from __future__ import annotations

from ...text import one_line
from . import numbers
from .reservations import freed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results


def lane(result: results.Joined) -> Iterator[str]:
    yield f"LANE: {result['lane']}, on branch {one_line(result['branch'])}"
    yield f"WORKTREE: {result['worktree']}"


def retired(result: results.Retired) -> Iterator[str]:
    yield f"Retired {result['lane']}. Branch {one_line(result['branch'])} is kept."
    if result["issues_released"]:
        yield f"Released {numbers(result['issues_released'])}"
    if result["offers_declined"]:
        yield f"Declined the offer of {numbers(result['offers_declined'])}"
    yield from freed(result)
    if result["worktree_removed"]:
        yield f"REMOVED: {result['worktree']}"
    else:
        yield f"KEPT: {result['worktree']}: {'; '.join(result['kept_because'])}"
