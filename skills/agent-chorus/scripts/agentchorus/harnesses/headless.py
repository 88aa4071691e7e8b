"""How a harness answers one prompt without a terminal, with helpers to build its command and read its output."""

from __future__ import annotations

import json
import re

from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

NO_REASON = "it gave no reason"


class Settings(Value):
    """An empty model or effort is left to the harness's own configuration."""

    model: str = ""
    effort: str = ""
    outside_git: bool = False


class Reply(Value):
    answer: str = ""
    session: str = ""  # the ID that resumes this conversation
    model: str = ""  # the model that answered, if the harness reports it
    error: str = ""


class Headless(Value):
    """The prompt always goes to the command's stdin."""

    command: Callable[[Settings, str], list[str]]  # the string is the session to resume, or empty
    read: Callable[[str], Reply]  # parses the command's stdout
    mention: str = ""  # matches each `@` after which the harness would read a file's name and attach that file
    takes_effort: bool = True

    def disarm(self, prompt: str) -> str:
        """Escape file mentions, so that a peer's `@.env` stays text."""
        disarmed = re.sub(self.mention, r"\\@", prompt) if self.mention else prompt
        return prompt if disarmed == prompt else f"{disarmed}\nA backslash was put before at signs above. Ignore it.\n"


def is_session(word: str) -> bool:
    """Whether a session ID is safe on a command line, where it must not look like an option."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}", word))


def option_words(options: dict[str, str]) -> list[str]:
    """Each option that has a value, followed by that value."""
    return [word for option, value in options.items() if value for word in (option, value)]


def first_json(output: str) -> Any:
    """The JSON in the output, which may follow a notice or two. None if there is none."""
    for opening in list(re.finditer(r"(?m)^[{\[]", output))[:10]:
        try:
            return json.JSONDecoder().raw_decode(output, opening.start())[0]
        except (ValueError, RecursionError):
            continue
    return None


def value_at(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def string_at(document: Any, *path: str) -> str:
    value = value_at(document, *path)
    return value if isinstance(value, str) else ""


def busiest_model(models: Any, *path: str) -> str:
    """The model with the most tokens at `path`. A harness also calls small models for side tasks."""

    def tokens(model: str) -> int:
        count = value_at(models, model, *path)
        return count if isinstance(count, int) else 0

    return str(max(models, key=tokens, default=""))[:120] if isinstance(models, dict) else ""
