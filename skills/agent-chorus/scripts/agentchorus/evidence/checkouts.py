"""Finding a cited path in a repository's work trees, without ever opening anything outside them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from ..store.places import is_within
from ..text import UTF16_MARKS

_NOT_SEARCHED = (".git", "node_modules", "__pycache__")
# These mark a virtual environment and a cache, whose files would lend their names to citations of our own.
_FOREIGN_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")


class Checkouts:
    def __init__(self, tops: Sequence[str]) -> None:
        self.tops = tops
        self._line_counts: dict[str, int] = {}

    def leads_outside(self, path: str) -> bool:
        """By `..`, by a link, or by being absolute."""
        return path.startswith("~") or not any(self._within(os.path.join(top, path)) for top in self.tops)

    def find(self, path: str) -> Iterator[str]:
        """What `path` may mean: itself from the top of a work tree, or else any path there that ends with it."""
        exact = [found for top in self.tops if (found := self._existing(os.path.join(top, path)))]
        yield from exact
        if not exact and not os.path.isabs(path):
            ending = "/" + os.path.normpath(path)
            deeper = (other for other in self._by_name.get(os.path.basename(ending), ()) if other.endswith(ending))
            yield from filter(None, map(self._existing, deeper))

    def relative(self, found: str) -> str:
        return os.path.relpath(found, next(top for top in self.tops if is_within(found, top)))

    def line_count(self, found: str) -> int:
        """Of something that `find` returned. A folder or a FIFO has none."""
        if found not in self._line_counts:
            self._line_counts[found] = _count_lines(found) if os.path.isfile(found) else 0
        return self._line_counts[found]

    def _within(self, path: str) -> str | None:
        real = os.path.realpath(path)
        return real if any(is_within(real, top) for top in self.tops) else None

    def _existing(self, path: str) -> str | None:
        return self._within(path) if os.path.exists(path) else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for top in self.tops:
            for folder, folders, files in os.walk(top):  # it follows no link
                if folder != top and any(mark in files for mark in _FOREIGN_MARKS):
                    folders.clear()
                    continue
                folders[:] = sorted(name for name in folders if name not in _NOT_SEARCHED)
                for name in (*files, *folders):
                    paths.setdefault(name, []).append(os.path.join(folder, name))
        return paths


def _count_lines(path: str) -> int:
    with open(path, "rb") as start:
        encoding = "utf-16" if start.read(2) in UTF16_MARKS else "latin-1"
    lines, last = 0, "\n"
    with open(path, encoding=encoding, errors="replace") as file:
        while chunk := file.read(1 << 20):
            lines, last = lines + chunk.count("\n"), chunk[-1]
    return lines + (last != "\n")
