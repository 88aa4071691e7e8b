"""Throwaway copies of a tree, for seats, gates and proofs.

Each copy is a repository of its own, with no remote: a linked worktree would share the user's refs. That repository is
for whoever works in the copy. Our own git uses the snapshot's, with an index that is kept outside the copy.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial

from ..errors import Refusal
from ..store.files import read_bytes, remove_tree, replace_file
from ..store.places import first_line
from ..value import Value
from .contents import LOADED, SETTINGS, files_for_seat, parents, unfetched, whole_files
from .scratch import PREFIX, scratch_folder, scratch_parents
from .snapshot import MAX_UNTRACKED_BYTES, SUBMODULE, Files, Snapshot, as_lines, shown

LENT_COMMITS = 1000  # of a copy's head, and as many of all the refs, so that a long history costs no more
_CACHES = ("__pycache__", "*.pyc", "*.egg-info", ".coverage", ".hypothesis", ".gradle", "node_modules")
_CACHE_MARKS = (b"/CACHEDIR.TAG", b"/pyvenv.cfg")
_DELETED = "ignored by git, and deleted as too large to keep"


class _Plan(Value):
    tree: str
    head: str
    stored: Files  # as the tree has them
    held: Files  # as the copy has them
    hidden: frozenset[bytes]  # the paths at which a seat is not shown the tree's file


class _History:
    """The refs of the copies, and the folder from which they borrow objects.

    The user's own objects include every stash, and whatever was once staged by mistake. So code in the sandbox is lent
    a pack of its own, with only what recent commits hold.
    """

    def __init__(self, snapshot: Snapshot, *, is_packed: bool) -> None:
        self._snapshot, self.is_packed = snapshot, is_packed
        self.objects = tempfile.mkdtemp(prefix="history-", dir=snapshot.folder) if is_packed else snapshot.objects
        kinds = ("refs/heads", "refs/remotes", "refs/tags")
        listed = snapshot.read("for-each-ref", "--format=%(refname) %(objectname)", *kinds)
        self._refs = [line.split() for line in listed.splitlines()]
        self._commits: dict[bytes, bytes] = {}  # of each ref's object, unless it is missing or leads to none
        self._parents: dict[bytes, list[bytes]] = {}  # of each commit that is lent
        self._packed: set[bytes] = set()
        self._heads = {""}  # which is that of a repository with no commit
        if is_packed:
            asked = as_lines(b"%s^{commit} %s" % (oid, oid) for _, oid in self._refs)
            found = snapshot.isolated("cat-file", "--batch-check=%(rest) %(objectname)", stdin=asked).splitlines()
            self._commits = {oid: commit for oid, commit in map(bytes.split, found) if commit != b"missing"}
            with suppress(Refusal):  # a stale branch may have lost its parents. The head's history is lent all the same
                self._walk(self._commits.values())

    def add(self, head: str, tree: str) -> None:
        if not self.is_packed:
            return
        if head not in self._heads:
            self._heads.add(head)
            self._walk([head.encode()])
        tags = (ref[1] for ref in self._lent_refs())
        # The tree is always listed, since a partial clone may have fetched more of it by now.
        wanted = {*self._parents, *tags} - self._packed | {tree.encode()}
        listing = ("rev-list", "--objects", "--no-walk", "--no-object-names", "--missing=allow-any", "--stdin")
        if new := set(self._snapshot.isolated(*listing, stdin=as_lines(wanted)).split()) - self._packed:
            os.makedirs(f"{self.objects}/pack", exist_ok=True)
            self._snapshot.isolated(
                "pack-objects", "-q", "--window=0", f"{self.objects}/pack/pack", stdin=as_lines(new)
            )
            self._packed |= new

    def write(self, git_folder: str, head: str) -> None:
        self._snapshot.write_git_folder(git_folder, self.objects, head)
        with open(f"{git_folder}/packed-refs", "wb") as file:
            file.write(as_lines(b"%s %s" % (ref[1], ref[0]) for ref in self._lent_refs()))
        if oldest := [commit for commit, earlier in self._parents.items() if not self._parents.keys() >= set(earlier)]:
            with open(f"{git_folder}/shallow", "ab") as file:
                file.write(as_lines(oldest))

    def _walk(self, tips: Iterable[bytes]) -> None:
        """With the boundary, or a recent merge of an old branch would hide all that came before it."""
        walk = ("rev-list", "--parents", "--boundary", f"--max-count={LENT_COMMITS}", "--stdin")
        for line in self._snapshot.isolated(*walk, stdin=as_lines(tips)).splitlines():
            commit, *earlier = line.lstrip(b"-").split()
            self._parents[commit] = earlier

    def _lent_refs(self) -> list[list[bytes]]:
        return [ref for ref in self._refs if self._commits.get(ref[1]) in self._parents or not self.is_packed]


class Copies:
    """Outside a repository there is no snapshot, and each seat gets an empty folder."""

    def __init__(self, parent: str, snapshot: Snapshot | None, *, for_sandbox: bool = False) -> None:
        self.left_out: dict[str, str] = {}  # why the last `take` did not take each of these changed paths
        self.aside = os.path.join(parent, "not-committed")
        self._parent, self._given = parent, snapshot
        self._plans: dict[tuple[str, str, bool], _Plan] = {}
        self._planning = threading.Lock()
        self._for_sandbox = for_sandbox

    def folder(self, label: str) -> str:
        return os.path.join(self._parent, label, os.path.basename(self._given.top) if self._given else "empty")

    def make(self, labels: Sequence[str], tree: str | None = None, *, base: str = "") -> None:
        """A new copy for each seat, of `tree` or else the snapshot's. With a `base`, it is one for a review."""
        if self._given is None:
            for label in labels:
                self._empty(label)
            return
        plan = self._plan(tree or self._given.tree, base, is_exact=False)
        with ThreadPoolExecutor() as workers:
            list(workers.map(lambda label: self._write(label, plan), labels))

    def make_exact(self, label: str, tree: str) -> str:
        """A new folder with every file of a tree or a commit, for a check and not for an agent. Any thread may call."""
        self._write(label, self._plan(tree, "", is_exact=True))
        return self.folder(label)

    def take(self, label: str, given: str) -> str:
        """The tree that a copy of `given` now holds, with what its seat was not shown as it was.

        The user's repository gets it. The process that made the copy may since have been killed.
        """
        snapshot, folder = self._snapshot, self.folder(label)
        if not os.path.isdir(folder) or os.path.realpath(folder) != folder:
            self.left_out = {"*": "lost when someone removed the copy"}
            return snapshot.tree_of(given)
        plan = self._plan(given, "", is_exact=False)
        if not os.path.exists(self._index(label)):
            self._write_index(label, plan)
        now = self._read(label)
        changed = {path for path in plan.held.keys() | now.keys() if plan.held.get(path) != now.get(path)}
        for path in sorted(changed):
            is_hidden = path in SETTINGS or not plan.hidden.isdisjoint((path, *parents(path)))
            if is_hidden or now.get(path, (b"",))[0] == SUBMODULE:
                changed.remove(path)
                self.left_out[os.fsdecode(path)] = "an agent's setting, a link or in a submodule"
        if patch := _other_commits(snapshot, f"{folder}/.git", plan.head):
            name = f".git/{hashlib.sha256(patch).hexdigest()[:8]}.patch"  # where no copy is given it back
            os.makedirs(f"{self.aside}/.git", exist_ok=True)
            replace_file(f"{self.aside}/{name}", [patch])
            self.left_out[name] = "in a stash or on another branch"
        tree = self.mixed(plan.tree, now, changed)
        if hidden := plan.hidden & plan.stored.keys():  # a new file may have displaced their folder
            tree = self.mixed(tree, plan.stored, hidden)
        snapshot.keep(tree)
        return tree

    def set_aside(self, label: str) -> None:
        """Move what `take` left out of a copy to the folder `aside`."""
        for path, why in self.left_out.items():
            if why != _DELETED:
                _move(f"{self.folder(label)}/{path}", f"{self.aside}/{path}")

    def put_back(self, label: str, paths: Iterable[str]) -> None:
        """Return those that are plain files to a new copy, unless they would replace one or instruct its agent."""
        for path in paths:
            source, place = f"{self.aside}/{path}", f"{self.folder(label)}/{path}"
            if os.path.isfile(source) and not os.path.lexists(place) and os.fsencode(path) not in LOADED:
                _move(source, place)

    def mixed(self, tree: str, files: Files, paths: Iterable[bytes]) -> str:
        """`tree`, with these paths as `files` has them or lacks them."""
        snapshot, index = self._snapshot, self._index("mixed")
        snapshot.isolated("read-tree", tree, index=index)
        self._set(index, paths, files)
        return snapshot.isolated("write-tree", "--missing-ok", index=index).decode().strip()

    def remove(self, label: str) -> None:
        remove_tree(os.path.join(self._parent, label))

    @property
    def _snapshot(self) -> Snapshot:
        assert self._given
        return self._given

    @cached_property
    def _history(self) -> _History:
        return _History(self._snapshot, is_packed=self._for_sandbox)

    def _index(self, label: str) -> str:
        return f"{self._snapshot.folder}/index-{os.path.basename(self._parent)}-{label}"

    def _empty(self, label: str) -> str:
        self.remove(label)
        os.mkdir(os.path.join(self._parent, label))  # fails if anything is left, so nothing is written through a link
        os.mkdir(self.folder(label))
        return self.folder(label)

    def _plan(self, tree: str, base: str, *, is_exact: bool) -> _Plan:
        snapshot = self._snapshot
        with self._planning:
            oid, kind, _ = snapshot.read("cat-file", "--batch-check", stdin=f"{tree}\n".encode()).decode().split()
            if plan := self._plans.get((oid, base, is_exact)):
                return plan
            if is_exact and unfetched(snapshot, oid):
                # A gate could pass for lack of the tests. To count lines, git fetches all that it lacks at once.
                empty = snapshot.isolated("mktree").decode().strip()
                snapshot.read("diff-tree", "-r", "--shortstat", empty, oid)
            stored = snapshot.entries if oid == snapshot.tree else snapshot.files_of(oid)
            whole = whole_files(snapshot, oid, stored)
            held = whole if is_exact else files_for_seat(snapshot, whole, oid, base)
            hidden = {path for path in stored if path not in held}
            hidden.update(path for path, entry in held.items() if whole.get(path) != entry)
            plan = _Plan(oid, oid if kind == "commit" else snapshot.head, stored, held, frozenset(hidden))
            self._history.add(plan.head, plan.tree)
            self._plans[oid, base, is_exact] = plan
            return plan

    def _write_index(self, label: str, plan: _Plan) -> set[bytes]:
        """Our own index of what the copy holds. Returns the paths at which that is not what the tree has."""
        stored, held, index = plan.stored, plan.held, self._index(label)
        different = {path for path in stored.keys() | held.keys() if stored.get(path) != held.get(path)}
        remove_tree(index)
        self._snapshot.isolated("read-tree", plan.tree, index=index)
        self._set(index, different, held)
        return different

    def _write(self, label: str, plan: _Plan) -> None:
        snapshot, folder, index = self._snapshot, self._empty(label), self._index(label)
        stored, different = plan.stored, self._write_index(label, plan)
        snapshot.isolated("checkout-index", "--all", "--force", "--index", work_tree=folder, index=index)

        # The copy's own index has the true tree, so that `git diff BASE` there shows the change and only that.
        own = f"{folder}/.git"
        with self._planning:
            self._history.write(own, plan.head)
        shutil.copy2(index, f"{own}/index")
        self._set(f"{own}/index", different, stored)
        if overlooked := b"".join(path + b"\0" for path in different & stored.keys()):
            snapshot.isolated(
                "update-index", "--skip-worktree", "-z", "--stdin", stdin=overlooked, index=f"{own}/index"
            )
        os.mkdir(f"{own}/info")
        files = {
            f"{own}/info/attributes": b"* !diff !filter\n",  # or the branch could hide a diff, or pick a program to run
            f"{own}/info/exclude": b"".join(b"/%s\n" % path for path in plan.hidden - stored.keys()),
            objects_note(folder): os.fsencode(self._history.objects if self._for_sandbox else ""),
        }
        for path, content in files.items():
            with open(path, "wb") as file:
                file.write(content)

    def _read(self, label: str) -> Files:
        """The files that are in a copy now. The index has no submodule, in whose `.git` git would run."""
        snapshot, folder, index = self._snapshot, self.folder(label), f"{self._index(label)}-now"
        shutil.copy2(self._index(label), index)
        lfs = ["-c", "filter.lfs.clean=git-lfs clean -- %f", "-c", f"lfs.storage={snapshot.common_folder}/lfs"]
        filters = lfs if shutil.which("git-lfs") else []
        snapshot.isolated(*filters, "add", "--update", work_tree=folder, index=index)
        untracked, withheld, unusable = snapshot.untracked(folder, index)
        new = b"".join(path + b"\0" for path in untracked if b"/__pycache__/" not in b"/" + path)
        add = ("update-index", "--add", "--remove", "-z", "--stdin")
        snapshot.isolated(*filters, *add, stdin=new, work_tree=folder, index=index)
        reasons = dict.fromkeys(withheld, "like a credential")
        reasons.update(dict.fromkeys(unusable, "a repository, unreadable or too large"))
        self.left_out = _left_over(snapshot, folder, index, reasons)
        return snapshot.files_of(snapshot.isolated("write-tree", index=index).decode().strip())

    def _set(self, index: str, paths: Iterable[bytes], files: Files) -> None:
        """Give each path the entry that it has in `files`, or none. Removals go first, to make room for the others."""
        absent = (b"0", b"0" * len(self._snapshot.head or self._snapshot.tree))
        lines = sorted(b"%s %s\t%s\0" % (*files.get(path, absent), path) for path in paths)
        if lines:
            self._snapshot.isolated("update-index", "-z", "--index-info", stdin=b"".join(lines), index=index)


@contextmanager
def open_copies(
    snapshot: Snapshot | None, name: str, env: Mapping[str, str], *, for_sandbox: bool = False
) -> Iterator[Copies]:
    """The same `name` gives the same paths: a harness finds a conversation again only in the folder where it began."""
    with scratch_folder(env, name) as parent:
        yield Copies(parent, snapshot, for_sandbox=for_sandbox)


def is_copy(path: str, env: Mapping[str, str]) -> bool:
    """Whether `path` is a copy, or is in one."""
    return os.path.realpath(path).startswith(tuple(os.path.join(parent, PREFIX) for parent in scratch_parents(env)))


def lent_objects(folder: str) -> str:
    """The object folder that a sandbox may show, if any. This does not come from `.git`, which a seat can edit."""
    try:
        return os.fsdecode(read_bytes(objects_note(folder)))
    except FileNotFoundError:
        return ""


def objects_note(folder: str) -> str:
    return f"{folder}.objects"


def _left_over(snapshot: Snapshot, folder: str, index: str, reasons: Mapping[str, str]) -> dict[str, str]:
    """Each path that the index lacks, and why. Caches and installed packages are nobody's work, and do not count."""
    listing = ("ls-files", "-z", "--others", *(f"--exclude={name}" for name in _CACHES))
    paths = [it.rstrip(b"/") for it in snapshot.isolated(*listing, work_tree=folder, index=index).split(b"\0")[:-1]]
    caches = tuple(posixpath.dirname(path) + b"/" for path in paths if path.endswith(_CACHE_MARKS))
    left = {os.fsdecode(path): reasons.get(shown(path), "") for path in paths if not path.startswith(caches)}
    room = MAX_UNTRACKED_BYTES  # no model writes as much, so what does not fit was made by a program
    for size, path in sorted((_size(f"{folder}/{path}"), path) for path, why in left.items() if not why):
        room -= size
        left[path] = "ignored by git" if room >= 0 else _DELETED
    return left


def _other_commits(snapshot: Snapshot, git_folder: str, head: str) -> bytes:
    """What a seat has stashed, or left on a branch that is not checked out. The refs that it was given are packed."""
    refs = {f"{parent}/{name}" for parent, _, names in os.walk(f"{git_folder}/refs") for name in names}
    files = filter(os.path.isfile, (*refs, f"{git_folder}/logs/refs/stash"))
    current = f"{git_folder}/{(first_line(f'{git_folder}/HEAD') or '').removeprefix('ref: ')}" if refs else ""
    tips = {tip for path in files if path != current for tip in re.findall(rb"\b[0-9a-f]{40,64}\b", read_bytes(path))}
    if not tips:
        return b""
    read = partial(snapshot.read, more_objects=f"{git_folder}/objects")
    walk = ("rev-list", "--reverse", "--parents", "--ignore-missing", "--stdin", f"^{head}")
    commits = [line.split() for line in read(*walk, stdin=as_lines(sorted(tips))).splitlines()]
    # A stash is a merge, whose difference from its first parent includes the second: what was staged.
    included = {second for commit in commits for second in commit[2:3]}
    pairs = (b" ".join(commit[:2]) for commit in commits if commit[0] not in included)
    return read("diff-tree", "--stdin", "--root", "--patch", "--binary", "--pretty", stdin=as_lines(pairs))


def _size(path: str) -> int:
    """Of a file, or of a repository's files."""
    inside = (f"{parent}/{name}" for parent, _, names in os.walk(path) for name in names)
    return sum(os.lstat(each).st_size for each in (path, *(() if os.path.islink(path) else inside)))


def _move(source: str, place: str) -> None:
    """Never through a link or `..`, since an agent has chosen the path."""
    if os.path.exists(source) and all(os.path.realpath(path) == path for path in (source, place)):
        with suppress(OSError):
            remove_tree(place)
            os.renames(source, place)
