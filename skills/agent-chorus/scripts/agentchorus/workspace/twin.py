"""The folder in which an agent's commands run, in place of its copy.

An agent's harness works in the copy with the user's rights. A command that could write there could leave it a link to a
private file, a hook or new instructions. So a command gets a twin, and only its changes to plain files come back.
"""

from __future__ import annotations

import os
import shutil
import stat
import time
from contextlib import suppress
from typing import NamedTuple

from ..store.files import remove_tree
from .contents import LOADED, parents
from .copies import objects_note

MAX_RETURNED_BYTES = 256 << 20  # for one command, whose bound does not see a sparse file or a hard link grow in a copy
_LEAST_BYTES = 4096


class _File(NamedTuple):
    mode: int
    size: int = 0
    version: tuple[int, ...] = ()


State = dict[str, _File]


class Twin:
    def __init__(self, copy: str, parent: str) -> None:
        self.folder, self._copy = f"{parent}/twin", os.path.realpath(copy)
        self._copy_state: State = {}
        self._own_state: State = {}
        with suppress(FileNotFoundError):
            shutil.copyfile(objects_note(self._copy), objects_note(self.folder))

    def update(self) -> None:
        """Before a command, bring over what the agent has changed."""
        os.makedirs(self.folder, exist_ok=True)
        before, self._copy_state = self._copy_state, _state(self._copy)
        carried = [_carry(path, self._copy, self.folder) for path in _changed(before, self._copy_state)]
        if before and not all(carried):  # a command has put a link in place of a folder
            self.discard()
            self.update()
        self._own_state = _state(self.folder)

    def give_back(self) -> list[str]:
        """After a command, carry its changes to the copy. Return the paths of those that may not go there."""
        now, stayed, room = _state(self.folder), [], MAX_RETURNED_BYTES
        # Tools mark their build folders so, and an agent has no use for a second one.
        marked = (path.removesuffix("/CACHEDIR.TAG") for path in now if path.endswith("/CACHEDIR.TAG"))
        caches = tuple(f"{folder}/" for folder in marked if folder not in self._copy_state)
        loaded = [path for path in self._copy_state if os.fsencode(path) in LOADED]
        guarded = {os.fsdecode(parent) for path in loaded for parent in parents(os.fsencode(path))}
        for path in _changed(self._own_state, now):
            if f"{path}/".startswith(caches):
                continue
            file = now.get(path, _File(stat.S_IFREG))
            is_plain = stat.S_ISREG(file.mode) or stat.S_ISDIR(file.mode)
            cost = max(file.size, _LEAST_BYTES)
            is_guarded = path in guarded or os.fsencode(path) in LOADED
            if not is_plain or cost > room or is_guarded or not _carry(path, self.folder, self._copy):
                stayed.append(path)
            elif path in now:
                room -= cost
                self._copy_state[path] = _described(os.lstat(f"{self._copy}/{path}"))
            else:
                self._copy_state.pop(path, None)
        return stayed

    def discard(self) -> None:
        """Drop all that commands have left. The next `update` makes the twin anew."""
        remove_tree(self.folder)
        self._copy_state = {}


def _state(folder: str) -> State:
    state, unvisited = {}, [folder]
    while unvisited:
        with suppress(OSError), os.scandir(unvisited.pop()) as entries:
            for entry in entries:
                state[entry.path[len(folder) + 1 :]] = _described(entry.stat(follow_symlinks=False))
                if entry.is_dir(follow_symlinks=False):
                    unvisited.append(entry.path)
    return state


def _described(file: os.stat_result) -> _File:
    if stat.S_ISDIR(file.st_mode):
        return _File(stat.S_IFDIR)
    return _File(file.st_mode, file.st_size, (file.st_ino, file.st_mtime_ns, file.st_ctime_ns))


def _changed(before: State, after: State) -> list[str]:
    """A folder comes before what is in it."""
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def _carry(path: str, source: str, destination: str) -> bool:
    """Make one path the same as in `source`, if that can be done without going through a link."""
    old, new = f"{destination}/{path}", f"{source}/{path}"
    if any(os.path.realpath(parent) != parent for parent in map(os.path.dirname, (old, new))):
        return False
    try:
        with suppress(FileNotFoundError, NotADirectoryError):  # what cannot be read must not pass for deleted
            if stat.S_ISREG(os.lstat(new).st_mode) and not os.access(new, os.R_OK):
                return False
        if os.path.isdir(new) and not os.path.islink(new):
            if os.path.islink(old) or not os.path.isdir(old):
                remove_tree(old)
                os.makedirs(old)
            return True
        remove_tree(old)
        if os.path.islink(new):
            os.symlink(os.readlink(new), old)
        elif os.path.isfile(new):
            shutil.copyfile(new, old)
            os.chmod(old, 0o755 if os.access(new, os.X_OK) else 0o644)
            os.utime(old, ns=(time.time_ns(), os.stat(new).st_mtime_ns))  # by which `make` knows what to build
    except OSError:
        return False
    return True
