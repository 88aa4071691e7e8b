"""The seats to use when the user names none.

`agent-chorus-seats`, beside the user's config file, is a stored format: one seat on each line, as `--seat` takes it.
It decides which programs run, so it is never read from a store or a repository, where agents write.

`agent-chorus-commands`, beside it, has a digest of each `cmd:` or `acp:` seat that the user has named, with its
project. Only those are taken from the record of an earlier run.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..errors import Refusal
from ..store.files import make_folders, read_bytes, replace_file, write_refusal
from ..store.places import Places, absolute, is_within
from ..text import decode
from .kinds import agent_names, known_agents, parse_agent

_MOST_FOUND = 3
_MAX_FILE_BYTES = 1 << 16


def is_installed(word: str, env: Mapping[str, str]) -> bool:
    return bool(shutil.which(parse_agent(word).program, path=env.get("PATH", os.defpath)))


def found_seats(env: Mapping[str, str]) -> list[str]:
    return [name for name in known_agents() if is_installed(name, env)][:_MOST_FOUND]


def default_seats(places: Places, env: Mapping[str, str]) -> list[str]:
    """The saved seats, or else the first few installed agents. Refuses if there are none."""
    if seats := saved_seats(places, env) or found_seats(env):
        return seats
    remedy = "Install one and log in to it, or name a program with --seat acp:COMMAND or --seat cmd:COMMAND."
    raise Refusal("not-found", f"no agent is installed: no {agent_names()} on PATH", remedy)


def seats_file(places: Places) -> str:
    return os.path.join(os.path.dirname(places.config_file), "agent-chorus-seats")


def saved_seats(places: Places, env: Mapping[str, str]) -> list[str]:
    path = seats_file(places)
    if not os.path.exists(path):
        return []
    _require_own(path, places, env)
    try:
        if len(content := read_bytes(path, _MAX_FILE_BYTES + 1)) > _MAX_FILE_BYTES:
            raise Refusal("too-large", "it is larger than 64 KiB", "")
        lines = (line.strip() for line in decode(content, "it").splitlines())
        return _checked([line for line in lines if line and not line.startswith("#")])
    except (OSError, Refusal) as error:
        cause = error.cause if isinstance(error, Refusal) else error.strerror
        remedy = "Save them again with `seats --default SEAT...`, or drop them with `seats --reset`."
        raise Refusal("invalid", f"cannot use the default seats in {path}: {cause}", remedy) from None


def save_seats(places: Places, env: Mapping[str, str], words: Sequence[str]) -> None:
    """With no words, forget the saved seats."""
    path, content = seats_file(places), "".join(f"{word}\n" for word in _checked(words, places.root))
    try:
        if words:
            _require_own(path, places, env)
            make_folders(os.path.dirname(path))
            replace_file(os.path.realpath(path), [content.encode(errors="surrogateescape")])
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)
    except OSError as error:
        raise write_refusal(error, os.path.dirname(path)) from None


def note_commands(places: Places, env: Mapping[str, str], words: Sequence[str]) -> None:
    """Note that the user has named these seats in this project. If that fails, a follow-up must name them again."""
    path = _commands_file(places)
    with suppress(OSError, Refusal):
        if new := _unnoted(places, env, words):
            make_folders(os.path.dirname(path))
            with open(path, "a") as file:
                file.write("".join(f"{_digest(places, word)}\n" for word in new))


def require_named_before(places: Places, env: Mapping[str, str], words: Sequence[str]) -> None:
    """For seats that come from the store, where agents write."""
    if unknown := _unnoted(places, env, words):
        cause = f"the earlier run's seat {unknown[0][:200]!r} is a command that you have not named in this project"
        raise Refusal("forbidden", cause, "If it is yours, name each seat with --seat.")


def _unnoted(places: Places, env: Mapping[str, str], words: Sequence[str]) -> list[str]:
    commands, noted = [word for word in dict.fromkeys(words) if word.partition(":")[0] not in known_agents()], b""
    if commands:
        _require_own(_commands_file(places), places, env)
        with suppress(OSError):
            noted = read_bytes(_commands_file(places))
    return [word for word in commands if _digest(places, word).encode() not in noted]


def _commands_file(places: Places) -> str:
    return os.path.join(os.path.dirname(places.config_file), "agent-chorus-commands")


def _digest(places: Places, word: str) -> str:
    return hashlib.sha256(os.fsencode(f"{places.root}\0{word}")).hexdigest()


def _checked(words: Sequence[str], folder: str = "") -> list[str]:
    """An argument that names a file in `folder`, as in `cmd:python3 seat.py`, counts as a path too."""
    for word in words:
        if not word.isprintable():
            raise Refusal("invalid", f"{word[:200]!r} holds a character that cannot be printed", "Take it out.")
        seat = parse_agent(word)
        paths = [seat.program] if "/" in seat.program else []
        paths += (
            it for it in seat.arguments if it.startswith(("./", "../")) or (folder and os.path.isfile(f"{folder}/{it}"))
        )
        if relative := next((path for path in paths if not os.path.isabs(path)), None):
            cause = f"{relative[:200]!r} would be another file in every repository"
            raise Refusal("invalid", cause, "Give its full path.")
    return list(words)


def _require_own(path: str, places: Places, env: Mapping[str, str]) -> None:
    trees = {places.repository.top, places.checkout} if places.repository else set()
    # Some people keep their home folder in Git.
    for folder in {places.store, *trees} - {absolute("~", env, "/")}:
        if is_within(os.path.realpath(path), folder):
            cause = f"the default seats would come from {path}, inside {folder}, where agents write"
            raise Refusal("forbidden", cause, "Name the seats with --seat, or point AGENT2AGENT_CONFIG elsewhere.")
