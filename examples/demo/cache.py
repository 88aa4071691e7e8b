"""The code that the demo's seats discuss."""


def store(path: str, thumbnail: bytes) -> None:
    with open(path, "wb") as entry:
        entry.write(thumbnail)
