"""The folder in which an agent's commands run, in place of its copy.

An agent's harness works in the copy with the user's rights. A command that could write there could leave it a link to a
private file, a hook or new instructions. So a command gets a twin, and only its changes to plain files come back.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..store.files import remove_tree
from .contents import LOADED
from .copies import objects_note

State = dict[str, tuple[int, ...]]  # the mode of each path, then what shows that its content has changed


class Twin:
    def __init__(self, copy: str, parent: str) -> None:
        self.folder, self._copy = f"{parent}/twin", os.path.realpath(copy)
        self._seen: State = {}  # the copy, when the two were last level
        os.mkdir(self.folder)
        with suppress(FileNotFoundError):
            shutil.copyfile(objects_note(self._copy), objects_note(self.folder))

    @contextmanager
    def level(self) -> Iterator[list[str]]:
        """Bring the agent's edits over, and afterwards the command's back. The list then has those that stayed."""
        seen, self._seen = self._seen, _state(self._copy)
        for path in _changed(seen, self._seen):
            _carry(path, self._copy, self.folder)
        before = _state(self.folder)
        stayed: list[str] = []
        yield stayed
        after = _state(self.folder)
        # Tools mark their build folders so, and an agent has no use for a second one.
        caches = tuple(path.removesuffix("CACHEDIR.TAG") for path in after if path.endswith("/CACHEDIR.TAG"))
        caches = tuple(cache for cache in caches if cache[:-1] not in self._seen)
        for path in _changed(before, after):
            if f"{path}/".startswith(caches):
                continue
            mode = after[path][0] if path in after else stat.S_IFREG
            is_plain = stat.S_ISREG(mode) or stat.S_ISDIR(mode)
            if not is_plain or os.fsencode(path) in LOADED or not _carry(path, self.folder, self._copy):
                stayed.append(path)
            elif path in after:
                self._seen[path] = _signature(os.lstat(f"{self._copy}/{path}"))
            else:
                self._seen.pop(path, None)


def _state(folder: str) -> State:
    state, unvisited = {}, [folder]
    while unvisited:
        with suppress(OSError), os.scandir(unvisited.pop()) as entries:
            for entry in entries:
                state[entry.path[len(folder) + 1 :]] = _signature(entry.stat(follow_symlinks=False))
                if entry.is_dir(follow_symlinks=False):
                    unvisited.append(entry.path)
    return state


def _signature(file: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(file.st_mode):
        return (stat.S_IFDIR,)
    return file.st_mode, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns


def _changed(before: State, after: State) -> list[str]:
    """A folder comes before what is in it."""
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def _carry(path: str, source: str, destination: str) -> bool:
    """Make one path the same as in `source`, if that can be done without going through a link."""
    old, new = f"{destination}/{path}", f"{source}/{path}"
    if any(os.path.realpath(parent) != parent for parent in map(os.path.dirname, (old, new))):
        return False
    try:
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
    except OSError:
        return False
    return True
