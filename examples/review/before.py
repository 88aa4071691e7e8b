"""The cache as the demo's `main` has it."""

import os


def store(path: str, thumbnail: bytes) -> None:
    with open(path, "wb") as entry:
        entry.write(thumbnail)


def evict(folder: str, keep: int) -> None:
    """Keep the newest entries."""
    entries = sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime)
    while len(entries) > keep:
        os.remove(entries.pop().path)
