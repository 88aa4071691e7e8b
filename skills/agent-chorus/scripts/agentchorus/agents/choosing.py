"""From what the user wrote, such as `codex:gpt-5` or `cmd:./reviewer`, to an agent; and the seats if they wrote none.

`agent-chorus-seats`, beside the user's config file, is a stored format: one seat on each line, as `--seat` takes it.
It decides which programs run, so it is never read from a store or a repository, where agents write.

`agent-chorus-commands`, beside it, has a digest of each `cmd:` or `acp:` seat that the user has named, with its
project. Only those are taken from the record of an earlier run.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import shutil
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..discussion import identity
from ..errors import Refusal
from ..harnesses.harness import Harness
from ..harnesses.headless import Settings
from ..harnesses.registry import HARNESSES, names
from ..store.files import make_folders, read_bytes, replace_file, write_refusal
from ..store.places import Places, absolute, is_within
from ..text import decode
from .agent import Agent
from .command import CommandAgent

_MOST_FOUND = 3
_MAX_FILE_BYTES = 1 << 16


def known_agents() -> list[str]:
    return [name for name, harness in HARNESSES.items() if harness.headless or harness.acp]


def agent_names() -> str:
    return names(lambda harness: harness.name in known_agents())


def seat_forms() -> str:
    return f"A seat is {agent_names()}, one of those with :MODEL, acp:COMMAND or cmd:COMMAND."


def parse_agent(word: str, *, in_copy: bool = False, effort: str = "") -> Agent:
    """`in_copy` is for a seat that will work in a throwaway copy. One that cannot take an `effort` goes without."""
    if word.startswith("cmd:"):
        return CommandAgent(_command(word))
    return _agent(word, None, Settings("", effort, in_copy), needs_effort=False)


def harness_agent(word: str, lab: str | None, model: str | None, effort: str | None) -> Agent:
    """A harness's name, perhaps with :MODEL, or acp:COMMAND. It must take the model and the effort."""
    return _agent(word, lab, Settings(model or "", effort or ""), needs_effort=True)


def _agent(word: str, lab: str | None, settings: Settings, *, needs_effort: bool) -> Agent:
    name, colon, rest = word.partition(":")
    command = _command(word) if name == "acp" else []
    if command:
        name = os.path.basename(command[0])
        harness = HARNESSES.get(name) or Harness(name, name, "", "")  # a known one's quirks hold however it is started
        model = settings.model
    else:
        if name not in HARNESSES or (colon and not rest):
            raise _not_a_seat(word)
        if rest and settings.model not in ("", rest):
            raise Refusal("usage", f"{word[:200]!r} and --model name two models", "Give one of them.")
        harness, settings = HARNESSES[name], settings.replace(model=settings.model or rest)
        if harness.headless and not (harness.headless.takes_effort or needs_effort):
            settings = settings.replace(effort="")
        harness.require_settings(settings)
        lab, model = lab or harness.lab, settings.model or f"{name} default"
    who = identity(lab, model or None, settings.effort or None)
    if harness.headless and not command:
        from .harness_agent import HeadlessAgent  # a run loads only the kinds of agent that it seats

        return HeadlessAgent(harness, settings, who)
    from .acp import AcpAgent

    agent = AcpAgent(harness, settings, who, command, needs_effort=needs_effort)
    if command:
        agent.conversation_key = f"acp:{zlib.crc32(os.fsencode(rest)):08x}"
    return agent


def _command(word: str) -> list[str]:
    try:
        command = shlex.split(word.partition(":")[2])
    except ValueError as error:
        cause = f"--seat {word[:200]!r} cannot be split into words: {str(error).lower()}"
        raise Refusal("usage", cause, "Quote the command as you would for a shell.") from None
    if not command:
        raise _not_a_seat(word)
    return command


def _not_a_seat(word: str) -> Refusal:
    return Refusal("usage", f"{word[:200]!r} is not a seat", seat_forms())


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
