"""The change that the demo's seats review. Its faults are planted."""

import os


def store(path: str, thumbnail: bytes) -> None:
    with open(path + ".tmp", "wb") as entry:
        entry.write(thumbnail)
    os.replace(path + ".tmp", path)


def evict(folder: str, keep: int) -> None:
    """Keep the newest entries."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:keep]:
        os.remove(entry.path)
