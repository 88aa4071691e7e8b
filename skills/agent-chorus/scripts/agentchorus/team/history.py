"""Which files tend to change together, from the repository's recent commits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from .. import git
from .keys import any_overlap

_COMMITS = 300
_SWEEPING = 40  # a commit of more files is a rename or a reformat, and says nothing about any two of them
_OFTEN_TIMES, _OFTEN_SHARE = 2, 0.3


def companions(worktree: str, patterns: Collection[str]) -> dict[str, int]:
    """Other files that often change with those that match, the likeliest first, and in how many commits."""
    log = git.ask(worktree, "log", f"-{_COMMITS}", "--no-merges", "--no-renames", "--name-only", "-z", "--format=%x01")
    commits = [{path.strip("\n") for path in entry.split("\0")} - {""} for entry in (log or "").split("\x01")]
    commits = [paths for paths in commits if len(paths) <= _SWEEPING]
    matching = {path for path in set().union(*commits) if any_overlap(path, patterns)}
    relevant = [paths for paths in commits if paths & matching]
    together = Counter(path for paths in relevant for path in sorted(paths - matching) if path.isprintable())
    often = max(_OFTEN_TIMES, _OFTEN_SHARE * len(relevant))
    return {path: times for path, times in together.most_common(50) if times >= often}
