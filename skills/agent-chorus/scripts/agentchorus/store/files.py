"""Private folders, and files that are replaced whole or not at all."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import stat
from collections.abc import Iterable

from ..errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600
_DEEPEST_CHARS = 200
_SMALL_BYTES = 1 << 16
# Linux sandboxes answer EROFS, macOS ones EPERM, and plain permissions EACCES.
DENIED = (errno.EROFS, errno.EPERM, errno.EACCES)


def make_folders(path: str) -> None:
    """Like `os.makedirs`, which would set the private mode on the last folder only."""
    if os.path.isdir(path):
        return
    make_folders(os.path.dirname(path))
    try:
        os.mkdir(path, PRIVATE_FOLDER)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path) from None


def list_folder(path: str) -> list[str]:
    """The names in a folder; none if it is missing, is no folder, or cannot be read."""
    try:
        return os.listdir(path)
    except OSError:
        return []


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`. It follows no link, which a sandboxed peer could plant to make us write elsewhere."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, PRIVATE_FILE)


def read_bytes(path: str, limit: int = -1) -> bytes:
    # O_NONBLOCK: opening a FIFO that stands where a file should would otherwise hang.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", path)
        # A list reads thousands of small files, and a file object costs more than one of them.
        start = os.read(descriptor, _SMALL_BYTES if limit < 0 else min(limit, _SMALL_BYTES))
        if 0 < len(start) == found.st_size or len(start) == limit:
            return start
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(0)
            return file.read(limit)
    finally:
        os.close(descriptor)


def read_json(path: str, limit: int = -1) -> dict[str, Any]:
    """The object in a state file that can be done without. It is empty if the file is missing or holds no object."""
    try:
        fields = json.loads(read_bytes(path, limit))
    except (OSError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def replace_file(path: str, parts: Iterable[bytes | memoryview], *, durable: bool = True, locked: bool = False) -> None:
    """Write beside `path`, then rename over it. If this raises an OSError, `path` is as it was.

    A caller that holds the file's lock says `locked`. Its temporary file then has a fixed name, so the next
    writer clears away what a killed one left.
    """
    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name}.tmp" if locked else f".{name}.{os.urandom(6).hex()}.tmp")
    remove(temporary)
    try:
        with open(temporary, "xb", opener=open_private) as file:
            file.writelines(parts)
            file.flush()
            if os.path.exists(path):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            if durable:
                _sync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        remove(temporary)
        raise


def save_output(path: str, content: str) -> None:
    """Write a file that the user named. An earlier one keeps its mode and its links, and is never left cut."""
    target, data = os.path.realpath(path), content.encode(errors="replace")
    is_new = not os.path.exists(path)
    is_stream = path.startswith(("/dev/std", "/dev/fd/")) or not (is_new or os.path.isfile(path))
    try:
        # Opening it checks the permission to write it, which a rename would not, and gives a new file the usual mode.
        with open(path, "ab") as file:
            file.write(data if is_stream else b"")
        if not is_stream:
            replace_file(target, [data])
    except BaseException as error:
        if is_new:
            remove(target)
        if not isinstance(error, OSError):
            raise
        remedy = "Name a file in a folder that exists, that you may write, and whose disk has room."
        raise Refusal("io", f"cannot write {path}: {error.strerror}", remedy) from None


def sync_folder(path: str) -> None:
    """Make a rename in this folder survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: str) -> bool:
    """Remove a file if that is possible, and say whether it was."""
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def remove_tree(path: str) -> bool:
    """Remove whatever is there, without following a link, and say whether it has gone."""
    from contextlib import suppress
    from shutil import rmtree

    if remove(path) or not os.path.lexists(path):
        return True
    with suppress(RecursionError):
        rmtree(path, ignore_errors=True)
    # Go leaves read-only folders in its cache, and a check can nest folders more deeply than `rmtree` can follow.
    unvisited = [path]
    while unvisited:
        with suppress(OSError):
            if stat.S_ISDIR(os.lstat(folder := unvisited.pop()).st_mode):
                os.chmod(folder, PRIVATE_FOLDER)
                if len(folder) > len(path) + _DEEPEST_CHARS:
                    os.rename(folder, folder := f"{path}/{os.urandom(8).hex()}")
                unvisited += (f"{folder}/{name}" for name in os.listdir(folder))
    rmtree(path, ignore_errors=True)
    return not os.path.lexists(path)


def write_refusal(error: OSError, folder: str, *, is_turn: bool = False) -> Refusal:
    """Explain a failed write under `folder`, which is what a sandbox would have to be granted."""
    reason = f"{error.strerror}; nothing was sent" if is_turn else error.strerror
    if error.errno not in DENIED:
        return Refusal(
            "io",
            f"cannot write {error.filename or folder}: {reason}",
            "Check the folder and the free space on its disk, then repeat the command.",
        )
    from ..harnesses.registry import HARNESSES

    grants = "".join(f"  {harness.title}: {harness.grant.advice}\n" for harness in HARNESSES.values() if harness.grant)
    return Refusal(
        "unwritable",
        f"cannot write to {folder}: {reason}",
        "If this is a sandbox, ask the operator to run `agent-chorus install` outside it, or to grant that folder:\n"
        f"{grants}"
        "If that was done, another setting overrides it: `agent-chorus doctor`, run outside the sandbox, names it.\n"
        "Otherwise check the folder's owner and permissions.",
    )


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS fsync stops at the drive's cache. Some file systems there cannot do more.
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
