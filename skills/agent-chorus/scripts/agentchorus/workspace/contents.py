"""What a copy of a tree holds. That is decided on Git's objects, so no folder is repaired after it was written."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ..harnesses.registry import instruction_paths, project_settings, project_skills
from ..store.files import list_folder
from .snapshot import LINK, PLAIN, SUBMODULE, Files, Snapshot, as_lines

DISABLED = ".disabled"  # added to the name of a harness's settings, which a seat can then read but does not load
MAX_LFS_BYTES = 1 << 30  # for one copy; the largest files stay pointers
_POINTER_BYTES = range(120, 200)
_IMPORT = re.compile(r"(?<![\w`])@((?!/)[\w./+-]*\w)")
_PATH_SIGN = re.compile(rb"(?<![\w`])@(?=[^\s/~]\S*[./]\S*\w)")
_IMPORT_DEPTH = 5  # as deep as any harness follows them


class _Names:
    """Files or folders, at any depth and in any letter case: macOS finds `agents.MD` when asked for `AGENTS.md`."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._names = "|".join(re.escape(path.casefold()) for path in paths)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(f"/(?:{self._names})(?=/|\\Z)")

    def __contains__(self, path: bytes) -> bool:
        return bool(self.pattern.search(f"/{os.fsdecode(path).casefold()}"))


SETTINGS, _SKILLS, _INSTRUCTIONS = _Names(project_settings()), _Names(project_skills()), _Names(instruction_paths())
_LOADED_PATHS = (*project_settings(), *project_skills(), *instruction_paths())
LOADED = _Names((*_LOADED_PATHS, ".git"))  # all that an agent, or its git, acts on without being asked
_LOADED_PARENTS = {path.casefold().split("/")[0] for path in _LOADED_PATHS if "/" in path}


def whole_files(snapshot: Snapshot, tree: str, stored: Files) -> Files:
    """The files of a checkout of `tree`, with those of submodules and LFS, as far as this machine has them."""
    missing = unfetched(snapshot, tree)
    files = _with_submodules(snapshot, {path: entry for path, entry in stored.items() if entry[1] not in missing})
    if snapshot.has_lfs:
        files.update(_lfs_files(snapshot, files))
    return files


def files_for_seat(snapshot: Snapshot, files: Files, tree: str, base: str) -> Files:
    """Those of `files` that an agent may have in its folder. With a `base`, none of the branch's can instruct it."""
    held = {path: entry for path, entry in files.items() if path not in SETTINGS}
    if base:
        held = {path: entry for path, entry in held.items() if path not in _SKILLS and path not in _INSTRUCTIONS}
        held.update(_instructions(snapshot, base, tree, held))
    elif len(held) < len(files):
        held.update(_disabled_settings(files))
    links = [path for path, (mode, _) in held.items() if mode == LINK]
    for path, target in zip(links, snapshot.blobs([held[path][1] for path in links])):
        if target is None or not _is_harmless_link(path, target):
            held[path] = (PLAIN, held[path][1])
    return held


def unfetched(snapshot: Snapshot, tree: str) -> set[bytes]:
    """The objects of `tree` that a partial clone does not hold."""
    if not any(name.endswith(".promisor") for name in list_folder(f"{snapshot.common_folder}/objects/pack")):
        return set()
    listed = snapshot.read("rev-list", "--objects", "--missing=print", "--no-object-names", f"{tree}^{{tree}}").split()
    return {line[1:] for line in listed if line.startswith(b"?")}


def parents(path: bytes) -> list[bytes]:
    return [path[: slash.start()] for slash in re.finditer(b"/", path)]


def _is_harmless_link(path: bytes, target: bytes) -> bool:
    """Whether it climbs only through its own real folders, and then descends. No chain of such links can lead out."""
    steps = [step for step in os.fsdecode(target).casefold().split("/") if step not in ("", ".")]
    climbs = steps.count("..")
    if not target or target.startswith(b"/") or ".git" in steps or ".." in steps[climbs:]:
        return False
    # A link named `.github` would make `tucked/hooks` the hooks of the project.
    return climbs <= path.count(b"/") and os.fsdecode(posixpath.basename(path)).casefold() not in _LOADED_PARENTS


def _disabled_settings(files: Files) -> Files:
    renamed = {}
    taken = {name for path in files if DISABLED.encode() in path for name in (path, *parents(path))}
    for path, entry in files.items():
        new = os.fsencode(SETTINGS.pattern.sub(rf"\g<0>{DISABLED}", f"/{os.fsdecode(path)}")[1:])
        if new != path and new not in SETTINGS and new not in taken and not any(it in files for it in parents(new)):
            renamed[new] = entry
    return renamed


def _instructions(snapshot: Snapshot, base: str, tree: str, held: Files) -> Files:
    """The base's instruction files, as plain files that lead to nothing which the branch could have changed."""
    stored = snapshot.files_of(base)
    paths = [path for path in stored if path in _INSTRUCTIONS and path not in SETTINGS and path not in _SKILLS]
    paths = [path for path in paths if not any(parent in held for parent in parents(path))]
    files = {}
    for path, text in zip(paths, _read_paths(snapshot, base, paths)):
        if text is None:
            continue
        complete = _with_imports(snapshot, base, tree, (path,), text)
        if complete == text and stored[path][0] != LINK:
            files[path] = stored[path]
        else:
            files[path] = snapshot.plain_file(complete)
    return files


def _with_imports(snapshot: Snapshot, base: str, tree: str, chain: tuple[bytes, ...], text: bytes) -> bytes:
    """Put the base's text in place of each `@path`, which a harness would read from the branch's files."""
    words = sorted(set(map(os.fsencode, _IMPORT.findall(os.fsdecode(text)))))
    paths = [posixpath.normpath(posixpath.join(posixpath.dirname(chain[-1]), word)) for word in words]
    replacements = {}
    for word, path, old, new in zip(words, paths, *(_read_paths(snapshot, it, paths) for it in (base, tree))):
        if old is not None and path not in chain and len(chain) <= _IMPORT_DEPTH:
            replacements[word] = b"%s:\n%s\n" % (word, _with_imports(snapshot, base, tree, (*chain, path), old))
        elif new is not None:
            replacements[word] = word
    texts = {os.fsdecode(word): os.fsdecode(new) for word, new in replacements.items()}
    inlined = _IMPORT.sub(lambda found: texts.get(found[1], found[0]), os.fsdecode(text))
    # What is left may still name a file, as one in a submodule. A full-width sign reads the same, and imports nothing.
    return _PATH_SIGN.sub("\uff20".encode(), os.fsencode(inlined))


def _with_submodules(snapshot: Snapshot, files: Files) -> Files:
    found = {}
    for path, (mode, oid) in files.items():
        if mode != SUBMODULE:
            found[path] = (mode, oid)
            continue
        snapshot.borrow_submodule(os.fsdecode(path))
        if snapshot.isolated("cat-file", "--batch-check=%(objecttype)", stdin=oid + b"\n") == b"commit\n":
            inner = {b"%s/%s" % (path, name): entry for name, entry in snapshot.files_of(oid.decode()).items()}
            sizes = _sizes(snapshot, inner)  # a submodule may be a partial clone too
            inner = {name: entry for name, entry in inner.items() if entry[0] == SUBMODULE or entry[1] in sizes}
            found.update(_with_submodules(snapshot, inner))
    return found


def _lfs_files(snapshot: Snapshot, files: Files) -> Files:
    small = [oid for oid, size in _sizes(snapshot, files).items() if size in _POINTER_BYTES]
    pointers = zip(small, snapshot.blobs(small))
    sources = {oid: source for oid, text in pointers if (source := snapshot.lfs_file(text or b""))}
    chosen, room = [], MAX_LFS_BYTES
    for oid in sorted(sources, key=lambda oid: os.path.getsize(sources[oid])):
        room -= os.path.getsize(sources[oid])
        if room >= 0:
            chosen.append(oid)
    listed = os.fsencode("".join(f"{sources[oid]}\n" for oid in chosen))
    store = ("-c", "core.compression=0", "hash-object", "-w", "--no-filters", "--stdin-paths")
    contents = dict(zip(chosen, snapshot.isolated(*store, stdin=listed).split()))
    return {path: (mode, contents[oid]) for path, (mode, oid) in files.items() if oid in contents and mode != LINK}


def _sizes(snapshot: Snapshot, files: Files) -> dict[bytes, int]:
    names = as_lines(oid for _, oid in files.values())
    listed = snapshot.isolated("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=names)
    return {oid: int(size) for oid, size in map(bytes.split, listed.splitlines()) if size.isdigit()}


def _read_paths(snapshot: Snapshot, tree: str, paths: Sequence[bytes]) -> list[bytes | None]:
    """The text at each path, through any links that stay in the tree."""
    inside = [path for path in paths if b"\n" not in path and path.split(b"/")[0] not in (b".", b"..")]
    texts = dict(zip(inside, snapshot.blobs([b"%s:%s" % (tree.encode(), path) for path in inside])))
    return [texts.get(path) for path in paths]
