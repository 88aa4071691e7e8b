"""What can be reserved, and when two keys could mean the same thing.

A key is what a lane asked for. Its pattern is what is compared: a name as it is, a path or a glob from the top of
the worktree, and a folder with `/**` after it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from ..errors import Refusal
from ..store.places import is_within
from ..text import clean_line
from .place import Team

_NAME = re.compile(r"[A-Za-z][\w-]*:.")
_WILDCARD = re.compile(r"[*?\[]")
_PIECE = re.compile(r"\[!?\]?[^\]]*\]|.")  # a character class, or one character
_MAX_KEYS = 200


def parse_keys(team: Team, keys: Sequence[str]) -> dict[str, str]:
    return parse(keys, team.here.top if team.here else team.checkout, team.cwd)


def parse(given: Sequence[str], top: str, cwd: str) -> dict[str, str]:
    """Each key in its usual spelling, with its pattern."""
    if len(given) > _MAX_KEYS:
        raise Refusal(
            "too-large", f"{len(given)} keys; the limit is {_MAX_KEYS}", "Name their folder or a quoted glob."
        )
    return dict(_parse(clean_line(key, "a key", 300), top, cwd) for key in given)


def overlap(one: str, other: str) -> bool:
    if one == other or _NAME.match(one) or _NAME.match(other):
        return one == other
    if one.startswith(other + "/") or other.startswith(one + "/"):  # what looked like a file is a folder
        return True
    return _meet(one.split("/"), other.split("/"), "**", _segments_meet)


def any_overlap(pattern: str, others: Iterable[str]) -> bool:
    return any(overlap(pattern, other) for other in others)


def _parse(key: str, top: str, cwd: str) -> tuple[str, str]:
    if _NAME.match(key):
        return key, key
    if re.search(r"\{[^{}]*,[^{}]*\}", key):
        raise Refusal("invalid", f"braces are not expanded in {key!r}", "Give each alternative as a key of its own.")
    path = _from_top(key, top, cwd)
    if path == ".":
        return ".", "**"
    on_disk, last = os.path.join(top, path), os.path.basename(path)
    if key.endswith("/") or os.path.isdir(on_disk) or not (os.path.isfile(on_disk) or "." in last[1:]):
        return path + "/" * key.endswith("/"), path if last == "**" else f"{path}/**"
    return path, path


def _from_top(key: str, top: str, cwd: str) -> str:
    only_here = os.path.lexists(os.path.join(cwd, key)) and not os.path.lexists(os.path.join(top, key))
    start = cwd if only_here or key.split("/")[0] in (".", "..") else top
    written = os.path.normpath(os.path.join(start, key))
    for path in (os.path.realpath(written), written):  # two names for one file are one key
        if is_within(path, top):
            return os.path.relpath(path, top)
    raise Refusal("invalid", f"{key!r} is outside your worktree", "Give a path inside it, or a name like port:5432.")


def _segments_meet(one: str, other: str) -> bool:
    if one == other or not (_WILDCARD.search(one) or _WILDCARD.search(other)):
        return one == other
    return _meet(_PIECE.findall(one), _PIECE.findall(other), "*", _pieces_meet)


def _pieces_meet(one: str, other: str) -> bool:
    if "?" in (one, other) or one == other:
        return True
    if len(one) == len(other) == 1:
        return False
    # If two classes share a character, then they share one that is written in them, or one next to such.
    nearby = {chr(min(ord(letter) + step, 0x10FFFF)) for letter in one + other for step in (-1, 0, 1)}
    return any(fnmatchcase(letter, one) and fnmatchcase(letter, other) for letter in nearby)


def _meet(one: Sequence[str], other: Sequence[str], star: str, items_meet: Callable[[str, str], bool]) -> bool:
    """Whether some sequence matches both, where `star` stands for any run of items. It walks both at once."""
    end, seen, frontier = (len(one), len(other)), set(), [(0, 0)]
    while frontier:
        i, j = place = frontier.pop()
        if place == end:
            return True
        if place in seen or i > end[0] or j > end[1]:
            continue
        seen.add(place)
        mine, theirs = one[i : i + 1], other[j : j + 1]
        if star in mine or star in theirs:  # the star ends here, or takes in the other side's item
            frontier += [(i + 1, j), (i, j + 1)]
        elif mine and theirs and items_meet(mine[0], theirs[0]):
            frontier.append((i + 1, j + 1))
    return False
