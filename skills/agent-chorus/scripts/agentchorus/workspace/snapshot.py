"""The user's work as a Git tree, taken without writing to the repository.

Git runs in the user's repository, so that its ignore rules and clean filters apply as they do for `git add`, but with a
private index and a private object folder. That folder borrows the repository's objects, and is itself part of a small
Git directory, from which the copies are checked out.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property

from .. import git
from ..errors import Refusal
from ..store.files import list_folder
from ..store.places import is_within
from .scratch import scratch_folder

MAX_UNTRACKED_BYTES = 64 << 20
# Writing an index runs a hook, which `core.hooksPath` may take from the branch under review.
_QUIET = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false")
# Either setting can have git call a text file binary, and leave it out of a diff.
_AS_TEXT = ("-c", "core.attributesFile=/dev/null", "-c", "core.bigFileThreshold=512m")


class Snapshot:
    """One of the `take_` methods sets `tree`."""

    def __init__(self, top: str, folder: str, env: Mapping[str, str]) -> None:
        self.top, self.folder, self.objects = top, folder, f"{folder}/objects"
        self.head = git.ask(top, "rev-parse", "--quiet", "--verify", "HEAD^{commit}") or ""  # empty before any commit
        self.tree = ""
        self.left_out: list[str] = []  # a sentence for each piece of work that the tree lacks
        asked = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
        self._git_folder, common, self._object_format = git.run(top, "rev-parse", *asked).split("\n")
        self.common_folder = os.path.realpath(os.path.join(top, common))
        # In a hook of `git commit -a`, what is about to be committed is in an index of its own.
        given = os.path.realpath(os.path.join(top, env.get("GIT_INDEX_FILE", "")))
        self._index = given if is_within(given, os.path.realpath(self._git_folder)) else f"{self._git_folder}/index"
        self.write_git_folder(folder, f"{self.common_folder}/objects")

    def take_commit(self, commit: str) -> None:
        self.head, self.tree = commit, self.read("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def take_index(self) -> None:
        self._copy_index()
        self.tree = self._in_work_tree("write-tree").decode().strip()

    def take_work_tree(self) -> None:
        """With uncommitted and untracked files, and no ignored ones."""
        self._copy_index()
        self._in_work_tree("add", "--update")
        untracked = self._in_work_tree("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
        if wanted := [path for path in untracked if self._admit(path)]:
            self._in_work_tree("update-index", "--add", "--remove", "-z", "--stdin", stdin=b"\0".join(wanted) + b"\0")
        if os.path.exists(f"{self.top}/.gitmodules"):
            for line in self._in_work_tree("diff-files", "-z", "--ignore-submodules=none").split(b"\0:"):
                if line.lstrip(b":").startswith(b"160000 "):
                    path = shown(line.split(b"\0")[1])
                    self.left_out.append(f"the uncommitted work in the submodule {path} is left out")
        self.tree = self._in_work_tree("write-tree").decode().strip()

    @cached_property
    def entries(self) -> dict[bytes, tuple[bytes, bytes]]:
        """The mode and the object of each path in the tree."""
        listed = (line.split(b"\t", 1) for line in self.read("ls-tree", "-r", "-z", self.tree).split(b"\0")[:-1])
        return {path: (fields[:6], fields.rpartition(b" ")[2]) for fields, path in listed}

    def unfetched(self) -> list[bytes]:
        """The paths whose content a partial clone does not hold. Fetching all of them could take hours."""
        if not any(name.endswith(".promisor") for name in list_folder(f"{self.common_folder}/objects/pack")):
            return []
        listed = self.read("rev-list", "--objects", "--missing=print", "--no-object-names", self.tree).split()
        missing = {line[1:] for line in listed if line.startswith(b"?")}
        return [path for path, (_, oid) in self.entries.items() if oid in missing]

    def read(self, *arguments: str, stdin: bytes = b"", more_objects: str = "") -> bytes:
        """Run git away from the work tree and the index, where a branch's `.gitattributes` could hide a file's diff."""
        env = {
            "GIT_DIR": self._git_folder,
            "GIT_WORK_TREE": self.folder,
            "GIT_INDEX_FILE": f"{self.folder}/no-index",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": more_objects and json.dumps(more_objects, ensure_ascii=False),
            "GIT_DIFF_OPTS": "",
        }
        return self._git(self.folder, (*_AS_TEXT, *arguments), stdin, env)

    def write_git_folder(self, folder: str, borrowed_objects: str) -> None:
        """The least that git takes for a repository. `git init` would add the user's templates, hooks included."""
        os.makedirs(f"{folder}/objects/info")
        os.mkdir(f"{folder}/refs")
        extension = "" if self._object_format == "sha1" else f"[extensions]\nobjectFormat = {self._object_format}\n"
        files = {
            "HEAD": f"{self.head or 'ref: refs/heads/main'}\n",
            "config": f"[core]\nrepositoryFormatVersion = {1 if extension else 0}\n{extension}",
            "objects/info/alternates": f"{borrowed_objects}\n",
        }
        for name, content in files.items():
            with open(f"{folder}/{name}", "wb") as file:
                file.write(os.fsencode(content))
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{self.common_folder}/shallow", f"{folder}/shallow")

    def _copy_index(self) -> None:
        # With its time, by which git knows the files that may have changed in the second when it was written.
        with suppress(FileNotFoundError):
            shutil.copy2(self._index, f"{self.folder}/index")

    def _admit(self, untracked: bytes) -> bool:
        path = os.path.join(self.top, os.fsdecode(untracked))
        if is_within(path, self.folder):  # TMPDIR is in the work tree
            return False
        if untracked.endswith(b"/"):
            self.left_out.append(f"{shown(untracked)} is a repository of its own, and is left out")
            return False
        with suppress(FileNotFoundError):
            if os.lstat(path).st_size > MAX_UNTRACKED_BYTES:
                self.left_out.append(f"{shown(untracked)} is untracked and larger than 64 MiB, and is left out")
                return False
        return True

    def _in_work_tree(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return self._git(self.top, arguments, stdin, {"GIT_INDEX_FILE": f"{self.folder}/index"})

    def _git(self, folder: str, arguments: tuple[str, ...], stdin: bytes, env: dict[str, str]) -> bytes:
        options = [word for setting in (*_QUIET, "core.quotePath=false") for word in ("-c", setting)]
        env = {**env, "GIT_OBJECT_DIRECTORY": self.objects, "GIT_NO_REPLACE_OBJECTS": "1"}
        try:
            return git.run_bytes(folder, *options, *arguments, stdin=stdin, extra_env=env)
        except Refusal as refusal:
            raise Refusal(refusal.kind, refusal.cause.replace(self.folder, self.top), refusal.remedy) from None


@contextmanager
def open_snapshot(top: str, env: Mapping[str, str]) -> Iterator[Snapshot]:
    """In the temporary folder, so that a refusal or a dry run leaves nothing in the store."""
    with scratch_folder(os.path.realpath(env.get("TMPDIR") or "/tmp")) as folder:
        yield Snapshot(top, folder, env)


def shown(path: bytes) -> str:
    return path.decode(errors="replace")
