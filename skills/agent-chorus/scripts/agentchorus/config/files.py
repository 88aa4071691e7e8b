"""Reading and replacing a harness's config file."""

from __future__ import annotations

import itertools
import os

from ..store.files import make_folders, read_bytes, replace_file
from .brackets import Uncertain


def load(path: str) -> str:
    """Empty if there is no such file."""
    try:
        return read_bytes(path).decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Uncertain(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Uncertain(f"it is not UTF-8 at offset {error.start}") from None


def require_writable(path: str) -> None:
    """A rename could replace a read-only file, but someone has locked it, or generates it."""
    if os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise Uncertain("it is read-only")


def save(path: str, before: str, after: str) -> str | None:
    """Returns the backup, if there was anything to back up."""
    try:
        content = after.encode()
        backup = _back_up(path, before.encode()) if before else None
        target = os.path.realpath(path)  # a link into a dotfiles repository stays a link
        make_folders(os.path.dirname(target))
        if load(path) != before:  # a running harness writes its own settings
            raise Uncertain("another program changed it meanwhile")
        replace_file(target, [content])
    except OSError as error:
        raise Uncertain(f"it cannot be written: {error.strerror}") from None
    except UnicodeEncodeError:
        raise Uncertain("a path to add is not UTF-8") from None
    return backup


def _back_up(path: str, content: bytes) -> str:
    names = (f"{path}.agent-chorus-{number}.bak" for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name) or read_bytes(name) == content)
    replace_file(backup, [content])
    return backup
