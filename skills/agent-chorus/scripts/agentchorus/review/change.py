"""Read a change as the seats are to see it: each file's patch in pieces, packed into parts, and all that is left out.

A call reports about as many findings whatever its size, so a large change is reviewed in parts of `PART_BYTES`.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import BinaryIO

from .. import git
from ..errors import Refusal
from ..project import path_matcher
from ..store.files import read_bytes
from ..text import UTF16_MARKS, one_line, visible
from ..value import Value
from ..workspace.snapshot import Snapshot, shown
from .findings import digest
from .span import Span

PART_BYTES = 40_000
LOCK_FILES = (
    *("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "deno.lock"),
    *("uv.lock", "poetry.lock", "pdm.lock", "pixi.lock", "Pipfile.lock", "Cargo.lock", "go.sum", "flake.lock"),
    *("Gemfile.lock", "composer.lock", "mix.lock", "pubspec.lock", "Podfile.lock", "Package.resolved"),
    *("packages.lock.json", "gradle.lockfile", ".terraform.lock.hcl"),
)
_HEAD_BYTES = 8000  # as many as git reads to tell text from binary
_BATCH_BYTES = 8 << 20
_MAX_COMPARED_BYTES = 4 << 20  # of a text that git does not compare for us
_SUBMODULE = "160000"
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:[0-9a-f]{64}\r?\nsize \d+\s*")
_CODE_NAME = re.compile(
    r"(\.([cm]?[jt]sx?|py[iw]?|rb|php|pl|lua|(ba|z)?sh|ps1|bat|cmd|[ch](pp)?|cc|cs|go|rs|java|kt|swift|sql|html?|css|svg"
    r"|vue|svelte|json|xml|ya?ml|toml|ini|cfg|mk|cmake|gradle|tf|md|txt)|(^|/)(Make|Docker|Gem|Rake)file)$",
    re.IGNORECASE,
)
_TEST_NAME = re.compile(r"^tests?_|[._-](tests?|spec)$|(?<=[a-z])Tests?$")


class Scope(Value):
    paths: tuple[str, ...] = ()  # if any, only these are reviewed
    exclude: tuple[str, ...] = ()
    shows_all: bool = False  # lock files and generated ones too
    max_parts: int = 12


class Piece(Value):
    """A file's patch, or as much of it as fits in a part."""

    path: str
    index: int
    line: int  # where it begins in the file as it is now
    text: str

    @property
    def name(self) -> str:
        return f"{self.index}:{self.path}"

    def key(self, setup: str) -> str:
        """Its header names the file's blobs, so any edit of the file changes this."""
        return digest(setup, self.name, self.text)[:24]


class Change(Value):
    files: dict[str, tuple[str, str]]  # each changed path that is not excluded, with its blobs before and after
    pieces: tuple[Piece, ...] = ()
    renamed: Mapping[str, str] = {}  # the new path of each old one
    excluded: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    binary: tuple[str, ...] = ()
    unreadable: Mapping[str, str] = {}  # why each of these cannot be shown
    notes: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.files or self.excluded or self.unreadable or self.binary)


class TooLarge(Exception):
    def __init__(self, parts: int, sizes: dict[str, int]) -> None:
        self.parts, self.sizes = parts, sizes


class _Entry(Value):
    """A changed path as git lists it, with the place of its patch in git's output."""

    old_path: str
    path: str
    modes: tuple[str, str]
    blobs: tuple[str, str]  # empty where there is no file
    start: int
    size: int


def read_change(snapshot: Snapshot, span: Span, scope: Scope) -> Change:
    reader = _Reader(snapshot, span, scope)
    reader.read(span.base, snapshot.tree)
    return reader.change()


def parts_of(pieces: Iterable[Piece]) -> list[tuple[Piece, ...]]:
    parts: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        size = len(piece.text.encode())
        if not parts or size > room:
            parts.append([])
            room = PART_BYTES
        parts[-1].append(piece)
        room -= size
    return [tuple(part) for part in parts]


def read_blobs(snapshot: Snapshot, names: Sequence[str]) -> list[bytes]:
    return [content or b"" for content in snapshot.blobs([name.encode() for name in names])]


def as_text(content: bytes) -> str:
    encoding = "utf-16" if content.startswith(UTF16_MARKS) else "utf-8"
    return content.decode(encoding, "backslashreplace")


class _Reader:
    def __init__(self, snapshot: Snapshot, span: Span, scope: Scope) -> None:
        self._snapshot, self._span, self._scope = snapshot, span, scope
        self._files: dict[str, tuple[str, str]] = {}
        self._patches: dict[str, list[str]] = {}
        self._renamed: dict[str, str] = {}
        self._excluded: list[str] = []
        self._binary: list[str] = []
        self._unreadable: dict[str, str] = {}
        self._sizes: dict[str, int] = {}
        self._is_excluded: Callable[[str], bool] = lambda _: False

    def read(self, old: str, new: str, submodule: str = "", prefix: str = "") -> None:
        """All that is shown of a `submodule`, at any depth, counts as that one path."""
        # Plumbing, so the user's settings for `git diff` do not apply. To a file, since the output has no bound.
        output = f"{self._snapshot.folder}/patch-{digest(prefix)[:12]}"
        options = ("-r", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none", "--full-index")
        prefixes = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
        self._snapshot.read("diff-tree", *options, *prefixes, "-z", "--raw", "--patch", f"--output={output}", old, new)
        with open(output, "rb") as patches:
            entries = list(_entries(patches, prefix))
            if not submodule:
                self._is_excluded = _exclusion(self._snapshot, self._span, self._scope, entries)
            wanted = []
            for entry in entries:
                if not all(map(self._is_excluded, {entry.path, entry.old_path})):
                    wanted.append(entry)
                    self._sizes[entry.path] = entry.size
                else:
                    self._excluded.append(entry.path)
            self._check_size()
            otherwise = []
            for entry in wanted:
                patches.seek(entry.start)
                patch, path = patches.read(entry.size).decode(errors="backslashreplace"), submodule or entry.path
                if "\nBinary files " in patch or ("\n+oid sha256:" in patch and entry.blobs[1]):
                    otherwise.append((entry, patch, path))
                else:
                    self._patches.setdefault(path, []).append(patch)
                if entry.modes[1] == _SUBMODULE:
                    self._add_submodule(entry, path)
                if not submodule:
                    self._files[entry.path] = entry.blobs
                    if entry.old_path != entry.path:
                        self._renamed[entry.old_path] = entry.path
        heads = _heads(self._snapshot, [blob for entry, _, _ in otherwise for blob in entry.blobs if blob])
        for entry, patch, path in otherwise:
            self._add_stored_otherwise(entry, patch, path, heads)

    def change(self) -> Change:
        notes = []
        for path, why in self._snapshot.left_out.items():
            full = os.path.join(self._snapshot.top, path)
            if self._is_excluded(path):
                self._excluded.append(path)
            elif os.path.isdir(full) and os.fsencode(path) not in self._snapshot.entries:
                self._excluded.append(path)
                notes.append(why)  # another repository, which no commit of this one would hold
            elif (
                os.path.isfile(full) and os.access(full, os.R_OK) and not _is_text(path, read_bytes(full, _HEAD_BYTES))
            ):
                self._binary.append(path)
            else:
                self._unreadable[path] = why
        pieces = []
        for path in _related_together(self._patches):
            cuts = [cut for patch in self._patches[path] for cut in _cut(patch)]
            pieces += [Piece(path, index, line, text) for index, (line, text) in enumerate(cuts)]
        if (parts := len(parts_of(pieces))) > self._scope.max_parts:
            raise TooLarge(parts, self._sizes)
        withheld = [path for path in self._snapshot.withheld if path not in self._files]
        return Change(
            self._files,
            tuple(pieces),
            self._renamed,
            excluded=tuple(dict.fromkeys(self._excluded)),
            withheld=tuple(withheld),
            binary=tuple(self._binary),
            unreadable=self._unreadable,
            notes=tuple(notes),
        )

    def _check_size(self) -> None:
        parts = -(-sum(self._sizes.values()) // PART_BYTES)
        if parts > self._scope.max_parts:
            raise TooLarge(parts, self._sizes)

    def _add_submodule(self, entry: _Entry, path: str) -> None:
        self._snapshot.borrow_submodule(entry.path)
        old = entry.blobs[0] if entry.modes[0] == _SUBMODULE else self._snapshot.isolated("mktree").decode().strip()
        found = self._snapshot.isolated("cat-file", "--batch-check", stdin=f"{old}\n{entry.blobs[1]}\n".encode())
        if b" missing" in found:
            self._unreadable[path] = f"the commits of the submodule {entry.path} are not on this machine"
        else:
            self.read(old, entry.blobs[1], path, f"{entry.path}/")

    def _add_stored_otherwise(self, entry: _Entry, patch: str, path: str, heads: Mapping[str, bytes]) -> None:
        """A file that git takes for binary, or that Git LFS keeps."""
        old, new = (self._content(blob, heads.get(blob, b"")) for blob in entry.blobs)
        header = re.sub(r"(?m)^(?:Binary files |[-+@ \\]).*\n", "", patch)
        if new is None:
            import mimetypes

            kind = mimetypes.guess_type(entry.path)[0] or ""
            is_binary = re.match(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|zip|x-tar|octet-stream))", kind)
            why = "" if is_binary else f"Git LFS keeps {entry.path}, and its content is not on this machine"
        elif old is None and new and _is_plain(new):
            why = f"Git LFS keeps {entry.path}, and its content in the base is not on this machine"
        elif max(len(new), len(old or b"")) > _MAX_COMPARED_BYTES:
            why = f"{entry.path} is larger than 4 MiB, which is too large to compare"
        elif _is_plain(new) and (new or _is_plain(old or b"\0")):
            text = header + _diff(entry, old if old and _is_plain(old) else b"", new)
            self._patches.setdefault(path, []).append(text)
            self._sizes[entry.path] = len(text)
            self._check_size()
            return
        elif new and (_is_text(entry.path, new[:_HEAD_BYTES]) or (old and _is_plain(old))):
            why = f"{entry.path} is text with a NUL byte in it, which git takes for binary"
        else:
            why = ""
        if why:
            self._unreadable[path] = why
        else:
            self._binary.append(entry.path)

    def _content(self, blob: str, head: bytes) -> bytes | None:
        """None if Git LFS keeps it elsewhere. Unless it is text, only its beginning."""
        if not _LFS_POINTER.fullmatch(head):
            return read_blobs(self._snapshot, [blob])[0] if head and _is_plain(head) else head
        if not (kept := self._snapshot.lfs_file(head)):
            return None
        head = read_bytes(kept, _HEAD_BYTES)
        return read_bytes(kept, _MAX_COMPARED_BYTES + 1) if _is_plain(head) else head


def _heads(snapshot: Snapshot, blobs: Sequence[str]) -> dict[str, bytes]:
    """The beginning of each, read in batches: a process for each file would be slow, and one for all too large."""
    if not blobs:
        return {}
    sizes = snapshot.read("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(blobs).encode()).split()
    batches: dict[int, list[str]] = {}
    for blob, total in zip(blobs, accumulate(map(int, sizes))):
        batches.setdefault(total // _BATCH_BYTES, []).append(blob)
    pairs = (pair for batch in batches.values() for pair in zip(batch, read_blobs(snapshot, batch)))
    return {blob: content[:_HEAD_BYTES] for blob, content in pairs}


def _entries(output: BinaryIO, prefix: str) -> Iterator[_Entry]:
    """Git lists the paths first, and their patches follow in the same order."""
    head = b""
    while b"\0\0" not in head and (chunk := output.read(1 << 20)):
        head += chunk
    listing = head.partition(b"\0\0")[0]
    starts = [len(listing) + 2]
    output.seek(starts[0])
    position, tail, mark = starts[0], b"", b"\ndiff --git "
    while chunk := output.read(1 << 20):
        starts += (position - len(tail) + found.start() + 1 for found in re.finditer(mark, tail + chunk))
        position, tail = position + len(chunk), chunk[1 - len(mark) :]
    ends, start = iter([*starts[1:], position]), starts[0]
    fields = iter(listing.split(b"\0") if listing else ())
    for summary in fields:
        old_mode, mode, old_blob, blob, status = summary[1:].decode().split()
        old_path = path = prefix + shown(next(fields))
        if status.startswith("R"):
            path = prefix + shown(next(fields))
        if status == "T":  # a file that became a link, or the reverse, has two patches
            next(ends)
        end = next(ends)
        blobs = (old_blob if old_blob.strip("0") else "", blob if blob.strip("0") else "")
        yield _Entry(old_path, path, (old_mode, mode), blobs, start, end - start)
        start = end


def _exclusion(snapshot: Snapshot, span: Span, scope: Scope, entries: Sequence[_Entry]) -> Callable[[str], bool]:
    paths = [path for entry in entries for path in (entry.old_path, entry.path)]
    for glob in scope.paths:
        picks = path_matcher([glob.removeprefix("!")])
        if not any(map(picks, paths)) and not any(picks(shown(path)) for path in snapshot.entries):
            cause = f"--path {glob!r} matches no file of the repository"
            raise Refusal("not-found", cause, "Write it from the repository's top, such as 'src/**'.")
    picks_some = any(not glob.startswith("!") for glob in scope.paths)
    is_picked = path_matcher(scope.paths if picks_some else ("**", *scope.paths))
    is_left_out = path_matcher(scope.exclude)
    is_taken_back = path_matcher(glob[1:] for glob in scope.exclude if glob.startswith("!"))
    generated = set() if scope.shows_all else _generated(snapshot, span.settings, paths)

    def is_excluded(path: str) -> bool:
        if path in scope.paths:  # named by itself, it is wanted whatever else would leave it out
            return False
        if is_left_out(path) or not is_picked(path):
            return True
        is_routine = path in generated or (not scope.shows_all and path.rpartition("/")[2] in LOCK_FILES)
        return is_routine and not is_taken_back(path)

    return is_excluded


def _generated(snapshot: Snapshot, commit: str, paths: Sequence[str]) -> set[str]:
    """By the base's `.gitattributes`, so that a branch cannot mark its own files."""
    mark = "linguist-generated"
    if not commit or not paths or not git.ask(snapshot.top, "grep", "-l", "-e", mark, commit, "--", "*.gitattributes"):
        return set()
    index, tree = f"{snapshot.folder}/base-index", snapshot.read("rev-parse", f"{commit}^{{tree}}").decode().strip()
    snapshot.isolated("read-tree", tree, index=index)
    asked = git.to_bytes("\0".join(paths))
    fields = snapshot.isolated("check-attr", "--cached", "-z", "--stdin", mark, stdin=asked, index=index).split(b"\0")
    return {shown(path) for path, value in zip(fields[::3], fields[2::3]) if value in (b"set", b"true")}


def _is_plain(content: bytes) -> bool:
    return "\0" not in as_text(content[:_HEAD_BYTES])


def _is_text(path: str, head: bytes) -> bool:
    """Whether it is text but for some NUL bytes. In an archive or a database, most bytes are NUL.

    A comment can hold any bytes at all, so code goes by its name.
    """
    if head.startswith(b"#!") or _CODE_NAME.search(path):
        return True
    rest = (as_text(head) if head.startswith(UTF16_MARKS) else head.decode(errors="replace")).replace("\0", "")
    odd = sum(letter == "\ufffd" or not (letter.isprintable() or letter.isspace()) for letter in rest)
    return head.count(0) * 2 <= len(head) and odd * 20 <= len(rest)


def _diff(entry: _Entry, old: bytes, new: bytes) -> str:
    """Its header names each side's encoding, which may be all that has changed."""

    def label(path: str, content: bytes) -> str:
        return f"{one_line(path)}\t" + ("UTF-16" if content.startswith(UTF16_MARKS) else "UTF-8")

    before, after = (as_text(content).split("\n") if content else [] for content in (old, new))
    hunks = list(difflib.unified_diff(before, after, lineterm=""))[2:]
    return "\n".join((f"--- a/{label(entry.old_path, old)}", f"+++ b/{label(entry.path, new)}", *hunks, ""))


def _cut(patch: str) -> Iterator[tuple[int, str]]:
    """Pieces of at most a part, with their first lines' numbers. A cut is between hunks if that will do."""
    # A carriage return or an escape that was dropped could be the very change.
    patch = visible(patch.replace("\x1b", "\u241b"))
    if len(patch.encode()) <= PART_BYTES:
        yield 1, patch
        return
    header, *hunks = re.split(r"(?m)^(?=@@ -\d)", patch)
    room = max(PART_BYTES - len(header.encode()) - 100, PART_BYTES // 2)
    rows: list[str] = []
    size = first = 0
    for hunk in hunks:
        found = _HUNK.match(hunk)
        old, new = (int(found[1]), int(found[2])) if found else (1, 1)
        if rows and size + len(hunk.encode()) > room:
            yield first, header + "".join(rows)
            rows, size = [], 0
        if not rows:
            first = new
        for line in hunk.removesuffix("\n").split("\n"):
            for row in _rows(line, room):
                if size + len(row.encode()) > room and len(rows) > 1:
                    yield first, header + "".join(rows)
                    rows, size, first = [f"@@ -{old} +{new} @@ (continued)\n"], 0, new
                rows.append(row)
                size += len(row.encode())
            old += line.startswith(("-", " "))
            new += line.startswith(("+", " "))
    yield first, header + "".join(rows)


def _rows(line: str, room: int) -> Iterator[str]:
    """A line that no part could hold, as in minified code, goes on under its own sign."""
    width = room // 4  # in characters, of which each may take four bytes
    yield f"{line[:width]}\n"
    for start in range(width, len(line), width):
        yield f"{line[0]}…{line[start : start + width]}\n"


def _related_together(paths: Iterable[str]) -> list[str]:
    """By folder, with each test after the file that it is named for."""
    stems = {path: path.rpartition("/")[2].rpartition(".")[0] for path in sorted(paths)}
    sources = {stem: path for path, stem in stems.items() if stem and not _TEST_NAME.search(stem)}

    def place(path: str) -> tuple[str, str, bool]:
        stem = stems[path]
        source = sources.get(_TEST_NAME.sub("", stem), path) if _TEST_NAME.search(stem) else path
        return source.rpartition("/")[0], source, source != path

    return sorted(stems, key=place)
