"""What is under review: the range, its diff, the files that the diff leaves out, and where a finding points."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from .. import git
from ..errors import Refusal
from ..text import visible
from ..value import Value
from ..workspace.snapshot import Snapshot, shown
from .findings import Claim

MAX_DIFF_BYTES = 200_000
_USUAL_BRANCHES = ("main", "master", "trunk")


class Range(Value):
    """As the user gave it. With no `head`, and not `staged`, it ends at the work tree."""

    base: str | None = None
    head: str | None = None
    staged: bool = False

    @property
    def end(self) -> str:
        return "commit" if self.head is not None else "index" if self.staged else "work-tree"


class Diff(Value):
    text: str = ""
    files: int = 0
    omitted: tuple[str, ...] = ()  # the files that did not fit
    binary: tuple[str, ...] = ()  # the text only says that these differ


def take_range(snapshot: Snapshot, given: Range) -> str:
    """Have the snapshot take the range's end, and return the commit at which the range begins."""
    top = snapshot.top
    head = head_of(snapshot, given)
    if given.staged and given.base is None:
        base = head
    else:
        name = _default_branch(top) if given.base is None else given.base
        base = _merge_base(top, name, head)
    if given.head is not None:
        snapshot.take_commit(head)
    elif given.staged:
        snapshot.take_index()
    else:
        snapshot.take_work_tree()
    return base


def head_of(snapshot: Snapshot, given: Range) -> str:
    if head := snapshot.head if given.head is None else _commit(snapshot.top, "--head", given.head):
        return head
    raise Refusal("invalid", f"{snapshot.top} has no commit yet", "Make one, then review what differs from it.")


def branch_of(snapshot: Snapshot, given: Range) -> str:
    """The branch whose earlier reviews count. A commit that is the tip of no branch stands for itself."""
    top, head = snapshot.top, head_of(snapshot, given)
    name = git.ask(top, "rev-parse", "--symbolic-full-name", given.head or "HEAD") or ""
    if given.head and not name.startswith("refs/"):  # a pre-push hook is given the tip as an object's name
        listed = git.run(top, "for-each-ref", f"--points-at={head}", "--format=%(HEAD)%(refname)", "refs/heads")
        name = min(listed.splitlines(), key=lambda line: not line.startswith("*"), default="")[1:]
    return name.removeprefix("refs/heads/") if name.startswith("refs/") else head


def check_focus(snapshot: Snapshot, given: Range, focus: str) -> None:
    """Whoever types `review other-branch` means that branch, and must not get a pass for different work."""
    if not re.fullmatch(r"[^-\s:][^\s:]*", focus):
        return
    if git.ask(snapshot.top, "rev-parse", "--revs-only", focus, "--") and focus != branch_of(snapshot, given):
        remedy = "Choose the work with --head REF and --base REF. If it is a focus, say it in more than one word."
        raise Refusal("usage", f"{focus!r} names commits in this repository, but the argument is a focus", remedy)


def diff_from(snapshot: Snapshot, start: str, more_objects: str = "") -> Diff:
    """From a commit or a tree to the snapshot. Plumbing, so the user's settings for `git diff` do not apply."""
    options = ("-r", "-z", "--raw", "--patch", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    output = snapshot.read("diff-tree", *options, start, snapshot.tree, more_objects=more_objects)
    patches = dict(_patches(output))
    size, omitted = sum(map(len, patches.values())), set()
    for path in sorted(patches, key=lambda path: -len(patches[path])):
        if size > MAX_DIFF_BYTES:
            size -= len(patches[path])
            omitted.add(path)
    text = b"".join(patch for path, patch in patches.items() if path not in omitted).decode(errors="replace")
    binary = [path for path, patch in patches.items() if b"\nBinary files " in patch]
    return Diff(
        visible(text.replace("\r\n", "\n")).rstrip("\n"),
        len(patches),
        tuple(map(shown, sorted(omitted))),
        tuple(map(shown, binary)),
    )


def locate(
    claims: Sequence[Claim], snapshot: Snapshot, folders: Sequence[str], documents: Mapping[str, str]
) -> list[Claim]:
    """Write each path from the repository's top, and say whether it and the line exist.

    This reads the snapshot and not a copy, which its seat may have edited. `folders` are those that an absolute path
    may begin with, and `documents` the texts that were given beside the repository, by name.
    """
    entries = {shown(path): entry for path, entry in snapshot.entries.items()} if claims else {}
    lengths = {name: _count_lines(text.encode()) for name, text in documents.items()}
    located = []
    for claim in claims:
        path = next((path for path in _spellings(claim.path, folders) if path in lengths or path in entries), None)
        if path is not None and path not in lengths:
            mode, oid = entries[path]
            lengths[path] = 1 if mode == b"160000" else _count_lines(snapshot.read("cat-file", "blob", oid.decode()))
        exists = path is not None and (claim.line or 0) <= lengths[path]
        located.append(claim.replace(path=claim.path if path is None else path, located=exists))
    return located


def _spellings(path: str, folders: Sequence[str]) -> Iterator[str]:
    yield path
    path = posixpath.normpath(path)
    for prefix in ("", *(f"{folder}/" for folder in folders), "a/", "b/"):
        if path.startswith(prefix):
            yield path[len(prefix) :]


def _count_lines(content: bytes) -> int:
    return content.count(b"\n") + (not content.endswith(b"\n"))


def _patches(output: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each changed path with its patch. The list of paths comes first, and the patches follow in the same order."""
    listing, _, text = output.partition(b"\0\0")
    fields, patches = iter(listing.split(b"\0") if listing else ()), iter(re.split(rb"(?m)^(?=diff --git )", text)[1:])
    for summary in fields:
        status, path = summary.rpartition(b" ")[2][:1], next(fields)
        # A rename lists two paths. A file that became a link, or the reverse, has two patches.
        yield next(fields) if status == b"R" else path, next(patches) + (next(patches) if status == b"T" else b"")


def _commit(top: str, flag: str, name: str) -> str:
    commit = None if name.startswith(("-", "^")) else git.ask(top, "rev-parse", "-q", "--verify", f"{name}^{{commit}}")
    if not commit:
        raise Refusal("not-found", f"{flag} {name!r} is not a commit in {top}", "Check the name, or fetch it first.")
    return commit


def _merge_base(top: str, name: str, head: str) -> str:
    if base := git.ask(top, "merge-base", _commit(top, "--base", name), head):
        return base
    is_shallow = git.ask(top, "rev-parse", "--is-shallow-repository") == "true"
    remedy = "This clone is shallow: run `git fetch --unshallow`." if is_shallow else "Name another with --base REF."
    raise Refusal("invalid", f"the work has no commit in common with {name.removeprefix('refs/remotes/')}", remedy)


def _default_branch(top: str) -> str:
    """The remote's comes first, so that commits on a local `main` that are not yet pushed are reviewed."""
    patterns = [f"refs/remotes/{remote}/{name}" for remote in ("origin", "*") for name in ("HEAD", *_USUAL_BRANCHES)]
    patterns += (f"refs/heads/{name}" for name in _USUAL_BRANCHES)
    present = git.run(top, "for-each-ref", "--format=%(refname)", *patterns).splitlines()
    if name := next((name for pattern in patterns for name in present if fnmatchcase(name, pattern)), None):
        return name
    cause = f"{os.path.basename(top)} has no default branch to compare with: no origin/HEAD, main, master or trunk"
    raise Refusal("not-found", cause, "Name the branch with --base REF. `--base HEAD` reviews the uncommitted work.")
