"""The user's work as a Git tree, taken without writing to the repository.

Git runs in the user's repository, so that its ignore rules and clean filters apply as they do for `git add`, but with a
private index and a private object folder. That folder borrows the repository's objects, and is itself part of a small
Git directory, from which the copies are checked out.
"""

from __future__ import annotations

import io
import json
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from .. import git
from ..errors import Refusal
from ..store.files import read_bytes
from ..store.places import find_work_tree, is_within
from .scratch import PREFIX, scratch_folder

Entry = tuple[bytes, bytes]  # a mode and an object's name
Files = dict[bytes, Entry]  # by path

PLAIN, LINK, SUBMODULE = b"100644", b"120000", b"160000"
MAX_UNTRACKED_BYTES = 64 << 20
# Writing an index runs a hook, which `core.hooksPath` may take from the branch under review.
_QUIET = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false")
# Either setting can have git call a text file binary, and leave it out of a diff.
_AS_TEXT = ("-c", "core.attributesFile=/dev/null", "-c", "core.bigFileThreshold=512m")
_NO_CONFIG = {
    "HOME": "/dev/null",
    "XDG_CONFIG_HOME": "",
    "GIT_CONFIG_GLOBAL": "/dev/null",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\n")

_CREDENTIAL_NAME = re.compile(
    r"""(
        \.env([._-].+)? | .+\.env | \.envrc | \.dev\.vars | env\.(local|dev(elopment)?|prod(uction)?|staging)
      | id_(rsa|dsa|ecdsa|ed25519)(_\w+)? | .+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)
      | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|s3cfg|dockercfg|vault-token) | kubeconfig
      | \.?(access[_-]|api[_-])?token(\.txt)? | \.?api[_-]?key(\.txt)? | auth\.json
      | \.?credentials | \.secrets | (.+[._-])?\.?(credentials?|secrets?)\.(json|ya?ml|toml|ini|txt)
      | (client_secret|service[_-]?account).*\.json
    )(~|\.(bak|backup|old|orig|save|local|sw[op]))?""",
    re.VERBOSE | re.IGNORECASE,
)
_COPY_MARKS = re.compile(r"^#|#$|( -)? copy| ?\((\d+|copy)\)| \d+", re.IGNORECASE)  # as editors and file managers add
_SAMPLE_NAME = re.compile(r"(^|[._-])(example|sample|template|dist)($|[._-])", re.IGNORECASE)
# Code that handles keys has the header too, but no key after it. In JSON, the line break is an escape.
_PRIVATE_KEY = re.compile(
    rb"-----BEGIN.{1,20}PRIVATE.{1,2}KEY( BLOCK)?-----(\s|\\[rn])*[\w+/]|PuTTY-User-Key-File-\d: "
)


class Snapshot:
    """One of the `take_` methods sets `tree`."""

    def __init__(self, top: str, folder: str, env: Mapping[str, str]) -> None:
        self.top, self.folder, self.objects = top, folder, f"{folder}/objects"
        self.head = git.ask(top, "rev-parse", "--quiet", "--verify", "HEAD^{commit}") or ""  # empty before any commit
        self.tree = ""
        self.withheld: list[str] = []  # the untracked credentials, which the tree lacks
        self.left_out: dict[str, str] = {}  # a sentence for each other path whose work the tree lacks
        asked = ("--absolute-git-dir", "--git-common-dir", "--show-object-format")
        self._git_folder, common, self._object_format = git.run(top, "rev-parse", *asked).split("\n")
        self.common_folder = os.path.realpath(os.path.join(top, common))
        # In a hook of `git commit -a`, what is about to be committed is in an index of its own.
        given = os.path.realpath(os.path.join(top, env.get("GIT_INDEX_FILE", "")))
        self._index = given if is_within(given, os.path.realpath(self._git_folder)) else f"{self._git_folder}/index"
        self._lenders = [self.common_folder]  # the Git folders whose objects are borrowed
        self.write_git_folder(folder, f"{self.common_folder}/objects", self.head)

    def take_commit(self, commit: str) -> None:
        """Any commit will do: the work tree and the index are not read."""
        self.head, self.tree = self.read("rev-parse", f"{commit}^{{commit}}", f"{commit}^{{tree}}").decode().split()

    def take_index(self) -> None:
        self._copy_index()
        self.tree = self._in_work_tree("write-tree").decode().strip()

    def take_work_tree(self) -> None:
        """With uncommitted and untracked files, and no ignored ones."""
        self._copy_index()
        self._in_work_tree("add", "--update")
        wanted, self.withheld, self.left_out = self.untracked(self.top, f"{self.folder}/index")
        if wanted:
            self._in_work_tree("update-index", "--add", "--remove", "-z", "--stdin", stdin=b"\0".join(wanted) + b"\0")
        if os.path.exists(f"{self.top}/.gitmodules"):
            for line in self._in_work_tree("diff-files", "-z", "--ignore-submodules=none").split(b"\0:"):
                if line.lstrip(b":").startswith(SUBMODULE):
                    path = shown(line.split(b"\0")[1])
                    self.left_out[path] = f"the uncommitted work in the submodule {path} is left out"
        self.tree = self._in_work_tree("write-tree").decode().strip()

    def untracked(self, work_tree: str, index: str) -> tuple[list[bytes], list[str], dict[str, str]]:
        """Sort what the user's rules do not ignore: paths to add, credentials, and what is left out."""
        env = {"GIT_DIR": self._git_folder, "GIT_WORK_TREE": work_tree, "GIT_INDEX_FILE": index}
        listed = self._git(work_tree, ("ls-files", "-z", "--others", "--exclude-standard"), b"", env)
        wanted, withheld, left_out = [], [], {}
        for path in listed.split(b"\0")[:-1]:
            name, full = shown(path), os.path.join(work_tree, os.fsdecode(path))
            try:
                if PREFIX in name:  # the cache is in the work tree, as when that is the home folder
                    continue
                if name.endswith("/"):
                    left_out[name[:-1]] = f"{name} is a repository of its own, and is left out"
                elif os.lstat(full).st_size > MAX_UNTRACKED_BYTES:
                    left_out[name] = f"{name} is untracked and larger than 64 MiB, and is left out"
                elif is_credential(full):
                    withheld.append(name)
                else:
                    wanted.append(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                left_out[name] = f"{name} cannot be read ({error.strerror}), and is left out"
        return wanted, withheld, left_out

    @cached_property
    def entries(self) -> Files:
        return self.files_of(self.tree)

    def tree_of(self, commit: str) -> str:
        return self.read("rev-parse", f"{commit}^{{tree}}").decode().strip()

    def files_of(self, tree: str) -> Files:
        listed = (line.split(b"\t", 1) for line in self.read("ls-tree", "-r", "-z", tree).split(b"\0")[:-1])
        return {path: (fields[:6], fields.rpartition(b" ")[2]) for fields, path in listed}

    def blobs(self, names: Sequence[bytes]) -> list[bytes | None]:
        """The content of each object, or of each `TREE:PATH` through any links in that tree. None if it is no file."""
        if not names:
            return []
        output = io.BytesIO(self.read("cat-file", "--batch", "--follow-symlinks", stdin=as_lines(names)))
        blobs: list[bytes | None] = []
        for _ in names:
            *kind, size = output.readline().split()
            content = output.read(int(size) + 1)[:-1] if size.isdigit() else None
            blobs.append(content if kind[-1] == b"blob" else None)
        return blobs

    def plain_file(self, content: bytes) -> Entry:
        """An entry for a new file, whose object only the snapshot has."""
        return PLAIN, self.isolated("hash-object", "-w", "--stdin", stdin=content).strip()

    def borrow_submodule(self, path: str) -> None:
        """Make the objects of the submodule at `path` readable here, if this machine has them."""
        folder = os.path.join(self.top, path)
        checked_out = find_work_tree(folder)
        if checked_out and checked_out.top == folder:
            lender = checked_out.git_folder
        else:
            lender = os.path.realpath(f"{self.common_folder}/modules/{path}")
        is_ours = is_within(lender, self.top) or is_within(lender, self.common_folder)
        if is_ours and lender not in self._lenders and os.path.isdir(f"{lender}/objects"):
            self._lenders.append(lender)
            with open(f"{self.objects}/info/alternates", "ab") as file:
                file.write(os.fsencode(f"{lender}/objects\n"))

    @property
    def has_lfs(self) -> bool:
        return any(os.path.isdir(f"{lender}/lfs/objects") for lender in self._lenders)

    def lfs_file(self, pointer: bytes) -> str | None:
        """Where this machine keeps the content that an LFS pointer stands for, if it does."""
        if not (found := _LFS_POINTER.match(pointer)):
            return None
        oid = found[1].decode()
        paths = (f"{lender}/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}" for lender in self._lenders)
        return next(filter(os.path.isfile, paths), None)

    def keep(self, tree: str) -> None:
        """Write a tree's objects to the user's repository, so that a commit there can name it."""
        wanted = f"{tree}\n^{self.head}^{{tree}}\n" if self.head else f"{tree}\n"
        pack = self.isolated("pack-objects", "-q", "--revs", "--stdout", "--missing=allow-any", stdin=wanted.encode())
        git.run_bytes(self.top, "unpack-objects", "-q", stdin=pack)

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

    def isolated(self, *arguments: str, stdin: bytes = b"", work_tree: str = "", index: str = "") -> bytes:
        """Run git in the snapshot's own Git directory. No filter, hook or remote of the user's or a copy's applies."""
        work_tree, index = work_tree or self.folder, index or f"{self.folder}/no-index"
        env = {**_NO_CONFIG, "GIT_DIR": self.folder, "GIT_WORK_TREE": work_tree, "GIT_INDEX_FILE": index}
        return self._git(work_tree, arguments, stdin, env)

    def write_git_folder(self, folder: str, borrowed_objects: str, head: str) -> None:
        """The least that git takes for a repository. `git init` would add the user's templates, hooks included."""
        os.makedirs(f"{folder}/objects/info")
        os.mkdir(f"{folder}/refs")
        extension = "" if self._object_format == "sha1" else f"[extensions]\nobjectFormat = {self._object_format}\n"
        files = {
            "HEAD": f"{head or 'ref: refs/heads/main'}\n",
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
    with scratch_folder(env) as folder:
        yield Snapshot(top, folder, env)


def is_credential(path: str) -> bool:
    """Whether a file has a credential's name, or holds a private key."""
    name = _COPY_MARKS.sub("", os.path.basename(path))
    if path.endswith(("/.docker/config.json", "/.kube/config", "/.aws/config", "/gh/hosts.yml")):
        return True
    if _CREDENTIAL_NAME.fullmatch(name) and not _SAMPLE_NAME.search(name):
        return True
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return False
    return bool(_PRIVATE_KEY.search(read_bytes(path).replace(b"\0", b"")))  # without NULs, UTF-16 reads as ASCII


def as_lines(words: Iterable[bytes]) -> bytes:
    return b"".join(word + b"\n" for word in words)


def shown(path: bytes) -> str:
    return path.decode(errors="replace")
