"""Choose the old runs that nothing needs, and remove them. Git, and the history of reviews, are never touched.

A run leaves the store in one rename, so a kill leaves it whole or gone. An empty file stays in the store's `pruned/`
under its ID. That ID is not drawn again, since the history of reviews still names it.
"""

from __future__ import annotations

import os
from collections import defaultdict

from ..errors import Refusal
from ..store import locks
from ..store.files import list_folder, make_folders, remove_tree, write_refusal
from ..store.places import Location, Places
from ..store.transcripts import TRANSCRIPT_NAME, pruned_mark
from ..text import parse_time
from . import Context
from .listing import Entry, Listing, locations, survey

_KINDS = ("ask", "review", "build")
_OUR_FILES = {TRANSCRIPT_NAME, "metadata.json", "runtime", "telemetry.jsonl", ".DS_Store"}
_LEAVING = ".leaving"


def prunable(context: Context, everywhere: bool, before: float) -> Listing:
    """Every repository is read, since a run may continue one of another."""
    stored = survey(context, everywhere=True)
    in_scope = set(locations(context.places, everywhere))
    needs: dict[str, set[str]] = defaultdict(set)
    kept = [item.id for item in stored.unreadable if item.id]
    for entry in stored.entries:
        header, summary = entry.status.state.header, entry.summary
        needs[header.id].update(filter(None, (summary.continues, summary.parent, header.supersedes)))
        if summary.parent:  # a build and its reviews stay or go together
            needs[summary.parent].add(header.id)
        if entry.location not in in_scope or not _is_spent(entry, before):
            kept.append(header.id)

    needed: set[str] = set()
    while kept:
        if (discussion_id := kept.pop()) not in needed:
            needed.add(discussion_id)
            kept += needs[discussion_id]
    return stored.replace(entries=tuple(entry for entry in stored.entries if entry.location.id not in needed))


def remove_run(location: Location) -> None:
    mark = pruned_mark(location.store, location.id)
    if os.path.islink(marks := os.path.dirname(mark)):
        raise Refusal("invalid", f"{marks} is a symbolic link", "Remove that link, and prune again.")
    try:
        make_folders(marks)
        locks.create(mark)
        os.rename(os.path.dirname(location.path), f"{mark}.{os.urandom(4).hex()}{_LEAVING}")
    except FileNotFoundError:  # another `prune` has just taken it
        return
    except OSError as error:
        raise write_refusal(error, location.store) from None


def empty_bins(places: Places) -> list[str]:
    """Delete what `remove_run` has set aside, now or before a kill. It gives the folders that would not go."""
    bins = [os.path.dirname(pruned_mark(store, "")) for store in places.stores()]
    left = [f"{it}/{name}" for it in bins if not os.path.islink(it) for name in list_folder(it)]
    return [path for path in left if path.endswith(_LEAVING) and not remove_tree(path)]


def _is_spent(entry: Entry, before: float) -> bool:
    location, state = entry.location, entry.status.state
    changed = parse_time(state.header.updated)
    if entry.summary.kind not in _KINDS or not state.header.closed or changed is None or changed >= before:
        return False
    if state.signatures or entry.outcome:  # it came to hold a decision, or the user recorded what came of it
        return False
    if location.in_repository or locks.is_held(f"{location.runtime}/run.lock"):
        return False
    # A link, or a file that is not ours, was put there by someone who wants it.
    inside = os.path.relpath(location.path, location.store)
    is_linked = os.path.realpath(location.path) != os.path.join(os.path.realpath(location.store), inside)
    return not is_linked and _OUR_FILES.issuperset(list_folder(os.path.dirname(location.path)))
