"""What can be reserved, and when two keys could mean the same thing.

A key is what a lane asked for. Its pattern is what is compared: a name as it is, a path or a glob from the top of
the worktree, and a folder with `/**` after it. Paths that differ only in Unicode form are one file, and so are
paths that differ only in case, where Git's `core.ignorecase` is set.
"""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from ...errors import Refusal
from ...store.places import is_within
from ...text import clean_line
from ..ledger.place import Team

_NAME = re.compile(r"[A-Za-z][\w-]*:.")
_WILDCARD = re.compile(r"[*?\[]")
_PIECE = re.compile(r"\[!?\]?[^\]]*\]|.")  # a character class, or one character
_MAX_KEYS = 200
_FEW = 16  # candidates, which cost less to compare than to narrow down


class KeyIndex:
    """Finds which of many patterns overlap one, without comparing it with all of them.

    Two patterns can match the same path only if the text before the first wildcard of one begins that of the other,
    and likewise for the text after the last wildcard. Sorted lists find those candidates, and `overlap` decides.
    """

    def __init__(self, team: Team, patterns: Sequence[str]) -> None:
        self._team, self._patterns = team, [_composed(pattern) for pattern in patterns]
        self._folded = [pattern.casefold() for pattern in self._patterns]
        self._starts = _Prefixes([_start(pattern) for pattern in self._folded])

    def overlapping(self, pattern: str) -> Iterator[int]:
        """Their positions, in order."""
        pattern = _composed(pattern)
        folded = pattern.casefold()
        candidates = self._starts.related(_start(folded))
        if len(candidates) > _FEW:
            # A pattern that turns out to be another's folder ends differently, so whole patterns are looked up too.
            candidates = min(candidates, self._ends.related(_end(folded)) + self._wholes.related(folded), key=len)
        for place in sorted(set(candidates)):
            other = self._patterns[place]
            if overlap(pattern, other) or (
                (folded, self._folded[place]) != (pattern, other)
                and overlap(folded, self._folded[place])
                and self._ignores_case(pattern)
            ):
                yield place

    def overlaps(self, pattern: str) -> bool:
        return next(self.overlapping(pattern), None) is not None

    def same(self, one: str, other: str) -> bool:
        """Whether two keys, or two patterns, are spellings of one."""
        one, other = _composed(one).rstrip("/"), _composed(other).rstrip("/")
        return one == other or (one.casefold() == other.casefold() and self._ignores_case(one))

    def _ignores_case(self, pattern: str) -> bool:
        return not is_name(pattern) and self._git_ignores_case

    @cached_property
    def _git_ignores_case(self) -> bool:
        """Asked only when two keys differ in nothing else, since it starts a process."""
        from ... import git

        return git.ask(self._team.checkout, "config", "--bool", "core.ignorecase") == "true"

    @cached_property
    def _ends(self) -> _Prefixes:
        return _Prefixes([_end(pattern) for pattern in self._folded])

    @cached_property
    def _wholes(self) -> _Prefixes:
        return _Prefixes(self._folded)


class _Prefixes:
    def __init__(self, texts: list[str]) -> None:
        self._places = sorted(range(len(texts)), key=texts.__getitem__)
        self._sorted, self._known, self._lengths = sorted(texts), set(texts), set(map(len, texts))

    def related(self, text: str) -> list[int]:
        """The positions of the texts that begin with this one, and of those that it begins with."""
        found = self._between(text, text + "\U0010ffff")
        for length in self._lengths:
            if length < len(text) and text[:length] in self._known:
                found += self._between(text[:length], text[:length] + "\0")
        return found

    def _between(self, first: str, limit: str) -> list[int]:
        return self._places[bisect_left(self._sorted, first) : bisect_left(self._sorted, limit)]


def is_name(pattern: str) -> bool:
    """Whether it names a resource, such as `port:5432`, and not files."""
    return bool(_NAME.match(pattern))


def parse_keys(team: Team, keys: Sequence[str]) -> dict[str, str]:
    return parse(keys, team.here.top if team.here else team.checkout, team.cwd)


def parse(given: Sequence[str], top: str, cwd: str) -> dict[str, str]:
    """Each key in its usual spelling, with its pattern."""
    if len(given) > _MAX_KEYS:
        remedy = "Name their folder or a quoted glob."
        raise Refusal("too-large", f"{len(given)} keys; the limit is {_MAX_KEYS}", remedy)
    return dict(_parse(clean_line(key, "a key", 300), top, cwd) for key in given)


def overlap(one: str, other: str) -> bool:
    if one == other or is_name(one) or is_name(other):
        return one == other
    if one.startswith(other + "/") or other.startswith(one + "/"):  # what looked like a file is a folder
        return True
    if not (_WILDCARD.search(one) or _WILDCARD.search(other)):
        return False
    return _meet(one.split("/"), other.split("/"), "**", _segments_meet)


def reachable(starts: Sequence[int], neighbours: Callable[[int], Iterable[int]]) -> Iterator[int]:
    """The others that these lead to, directly or not, the nearest first."""
    seen, reached = set(starts), list(starts)
    for each in reached:  # which grows
        new = [other for other in neighbours(each) if other not in seen]
        seen.update(new)
        reached += new
        yield from new


def _composed(pattern: str) -> str:
    if pattern.isascii():
        return pattern
    import unicodedata

    return unicodedata.normalize("NFC", pattern)


def _start(pattern: str) -> str:
    return pattern.partition("*")[0].partition("?")[0].partition("[")[0]


def _end(pattern: str) -> str:
    """The text after the last wildcard, backwards."""
    return pattern.rpartition("*")[2].rpartition("?")[2].rpartition("]")[2][::-1]


def _parse(key: str, top: str, cwd: str) -> tuple[str, str]:
    if is_name(key):
        return key, key
    if re.search(r"\{[^{}]*,[^{}]*\}", key):
        raise Refusal("invalid", f"braces are not expanded in {key!r}", "Give each alternative as a key of its own.")
    path = _from_top(key, top, cwd)
    if path == ".":
        return ".", "**"
    on_disk, last = os.path.join(top, path), os.path.basename(path)
    if key.endswith("/") or os.path.isdir(on_disk) or not (os.path.isfile(on_disk) or "." in last[1:]):
        return (f"{path}/" if key.endswith("/") else path), (path if last == "**" else f"{path}/**")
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
