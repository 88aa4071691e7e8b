"""Where a claim points in the files under review, and where its lines have gone since it was made.

This reads the snapshot and never a copy, which a seat may have edited.
"""

from __future__ import annotations

import posixpath
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ..text import visible
from ..workspace.snapshot import SUBMODULE, Snapshot, shown
from .change import Change, as_text, read_blobs
from .findings import Claim, digest

_AROUND = 3  # lines on each side, in an anchor and in an excerpt
_EMPTY = ("^", "$", "0")  # what is before a file, after it, and a blank line: any file has those
_MIDDLE_WEIGHT = 3  # so a line that is the same counts for as much as three of its neighbours


class Files:
    """The tree, and the documents that were given beside it."""

    def __init__(self, snapshot: Snapshot, change: Change, documents: Mapping[str, str]) -> None:
        self._snapshot, self._change, self._documents = snapshot, change, documents
        self._lines = {name: text.split("\n") for name, text in documents.items()}
        self._hashes: dict[str, list[str]] = {}
        self._followed: dict[Claim, Claim] = {}

    def blob(self, path: str) -> str:
        if path in self._documents:
            return digest(self._documents[path])
        return self._entries[path][1].decode() if path in self._entries else ""

    def locate(self, claim: Claim, folders: Sequence[str] = ()) -> Claim:
        """Write its path from the repository's top, and anchor it. An absolute path may begin with one of `folders`."""
        path = next(filter(self.blob, _spellings(claim.path, [*folders, self._snapshot.top])), None)
        if path is None:
            return claim.replace(located=False)
        self._read([path])
        is_there = (claim.line or 0) <= len(self._lines[path])
        anchor = self._anchor(path, claim.line) if claim.line and is_there else ()
        return claim.replace(path=path, located=is_there, blob=self.blob(path), anchor=anchor)

    def follow(self, claim: Claim) -> Claim:
        if claim not in self._followed:
            self._followed[claim] = self._moved(claim)
        return self._followed[claim]

    def excerpt(self, claim: Claim) -> tuple[tuple[int, str], ...]:
        if not (claim.located and claim.line):
            return ()
        self._read([claim.path])
        first = max(claim.line - _AROUND, 1)
        lines = self._lines[claim.path][first - 1 : claim.line + _AROUND]
        return tuple((number, visible(line.rstrip("\r")[:300])) for number, line in enumerate(lines, first))

    def _moved(self, claim: Claim) -> Claim:
        if not claim.blob:  # it was never anchored
            return self.locate(claim)
        path = claim.path if self.blob(claim.path) else self._change.renamed.get(claim.path)
        if path and (self.blob(path) == claim.blob or not claim.anchor):
            return claim.replace(path=path)
        # With no rename from the base, the file may have been added and renamed on the branch.
        paths = [path] if path else sorted({piece.path for piece in self._change.pieces if self.blob(piece.path)})
        if not path and (same := [other for other in paths if self.blob(other) == claim.blob]):
            return claim.replace(path=same[0])
        self._read(paths)
        needed = _MIDDLE_WEIGHT if path else _MIDDLE_WEIGHT + _AROUND
        matches = (match for other in paths for match in self._matches(other, claim))
        score, _, best_path, line = max(matches, default=(0, 0, "", 0))
        if score >= needed:
            return claim.replace(path=best_path, line=line)
        is_there = bool(path) and (claim.line or 0) <= len(self._lines[paths[0]])
        return claim.replace(path=path or claim.path, located=is_there, is_lost=True)

    def _matches(self, path: str, claim: Claim) -> Iterator[tuple[int, int, str, int]]:
        """How well each line of the file fits the claim's anchor, and how near it is to where the claim was."""
        scores: dict[int, int] = {}
        for position, found in enumerate(self._padded_hashes(path)):
            if found in claim.anchor and found not in _EMPTY:
                for offset in (offset for offset, wanted in enumerate(claim.anchor) if wanted == found):
                    line = position - offset + 1
                    scores[line] = scores.get(line, 0) + (_MIDDLE_WEIGHT if offset == _AROUND else 1)
        for line, score in scores.items():
            if 1 <= line <= len(self._lines[path]):
                yield score, -abs(line - (claim.line or 0)), path, line

    def _anchor(self, path: str, line: int) -> tuple[str, ...]:
        return tuple(self._padded_hashes(path)[line - 1 : line + 2 * _AROUND])

    def _padded_hashes(self, path: str) -> list[str]:
        """Hashes and not the lines, so that the history holds none of a file's text."""
        if path not in self._hashes:
            hashes = [f"{zlib.crc32(line.strip().encode(errors='replace')):x}" for line in self._lines[path]]
            self._hashes[path] = [*["^"] * _AROUND, *hashes, *["$"] * _AROUND]
        return self._hashes[path]

    def _read(self, paths: Sequence[str]) -> None:
        wanted = [path for path in paths if path not in self._lines]
        self._lines.update({path: [""] for path in wanted if self._entries[path][0] == SUBMODULE})
        if wanted := [path for path in wanted if path not in self._lines]:
            for path, content in zip(wanted, read_blobs(self._snapshot, [self.blob(path) for path in wanted])):
                self._lines[path] = as_text(content).removesuffix("\n").split("\n")

    @cached_property
    def _entries(self) -> dict[str, tuple[bytes, bytes]]:
        return {shown(path): entry for path, entry in self._snapshot.entries.items()}


def _spellings(path: str, folders: Sequence[str]) -> Iterator[str]:
    yield path
    path = posixpath.normpath(path)
    for prefix in ("", *(f"{folder}/" for folder in folders), "a/", "b/"):
        if path.startswith(prefix):
            yield path[len(prefix) :]
