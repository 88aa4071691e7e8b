"""How a harness answers without a terminal: in a `Headless` mode of its own, or over `Acp`, the Agent Client Protocol.

The functions here read what a program printed, so each takes a value of any shape and never raises.
"""

from __future__ import annotations

import re

from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

NO_REASON = "it gave no reason"
UNREADABLE = "agent-chorus/unreadable"  # the key of an event that stands for broken or oversized JSON: its first words


class Settings(Value):
    """An empty model or effort is left to the harness's own configuration."""

    model: str = ""
    effort: str = ""
    outside_git: bool = False
    in_copy: bool = False  # it works in a throwaway copy that it has never seen, whose settings it must not load


class Figures(Value):
    """What a program says that it has used. None is a figure that it did not report."""

    input_tokens: int | None = None  # cached ones included
    output_tokens: int | None = None  # thoughts included
    cost_usd: float | None = None

    def __add__(self, other: Figures) -> Figures:
        return Figures(*(total(pair) for pair in zip(vars(self).values(), vars(other).values())))


class Reply(Value):
    """What the events of one call amount to so far."""

    answer: str = ""
    error: str = ""
    is_settled: bool = False  # the model has finished its answer, and what it says now is a late remark
    has_used_tool: bool = False  # since it last said something
    is_finished: bool = False  # the program has said that the call is over, with `answer` or `error`
    session: str = ""  # the ID that resumes this conversation
    model: str = ""  # the model that answered, if the harness reports it
    retry: str = ""  # the latest words in which it said that it is trying again
    spent: Figures = Figures()  # in this call
    totals: Figures = Figures()  # in the whole conversation


class Headless(Value):
    """The program is started for each call, with the prompt on its stdin."""

    command: Callable[[Settings, str], list[str]]  # the string is the session to resume, or empty
    read: Callable[[Reply, Any], Reply]  # adds one JSON object from its output to the reply
    retry: str = ""  # matches a line of stderr that reports a retry; the first group holds the words to show
    mention: str = ""  # matches each `@` after which the harness would read a file's name and attach that file
    takes_effort: bool = True

    def disarm(self, prompt: str) -> str:
        """Escape file mentions, so that a peer's `@.env` stays text."""
        disarmed = re.sub(self.mention, r"\\@", prompt) if self.mention else prompt
        return prompt if disarmed == prompt else f"{disarmed}\nA backslash was put before at signs above. Ignore it.\n"


class Acp(Value):
    """The program stays running and speaks ACP. The defaults describe one that follows the protocol to the letter."""

    command: Callable[[Settings], list[str]]
    variables: Callable[[Settings], Mapping[str, str]] = lambda _settings: {}  # each unless the user has set it
    flagged: tuple[str, ...] = ()  # the settings that `command` passes on; the session must offer any other
    mode: str = ""  # chosen in every session
    retry: str = ""  # as in `Headless`, for stderr and for a notice
    notice: str = ""  # matches a chunk of the message that is the program's, not the model's
    # Whether the last chunk reports an error. The flag is set if the model seems to have written that chunk alone.
    is_error: Callable[[str, bool], bool] = lambda _chunk, _is_alone: False
    counts_up: bool = False  # a result's tokens are the session's since the program started, not the prompt's
    usage_path: tuple[str, ...] = ()  # where an update holds the tokens of one request to the model
    subagent_path: tuple[str, ...] = ()  # what an update has if it comes from a subagent


def is_session(word: str) -> bool:
    """Whether a session ID is safe on a command line, where it must not look like an option or a path."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_:-]{0,127}", word))


def option_words(options: dict[str, str]) -> list[str]:
    """Each option that has a value, followed by that value."""
    return [word for option, value in options.items() if value for word in (option, value)]


def value_at(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def string_at(document: Any, *path: str) -> str:
    value = value_at(document, *path)
    return value if isinstance(value, str) else ""


def list_at(document: Any, *path: str) -> list[Any]:
    value = value_at(document, *path)
    return value if isinstance(value, list) else []


def count_at(document: Any, *path: str) -> int | None:
    value = value_at(document, *path)
    return value if type(value) is int and 0 <= value < 10**12 else None


def price_at(document: Any, *path: str) -> float | None:
    value = value_at(document, *path)
    return float(value) if type(value) in (int, float) and 0 <= value < 10**9 else None


def total(figures: Iterable[Any]) -> Any:
    """The sum of those that were reported, or None if none was."""
    reported = [figure for figure in figures if figure is not None]
    return sum(reported) if reported else None


def tokens_in(documents: Iterable[Any], inputs: Iterable[str], outputs: Iterable[str]) -> Figures:
    """The sums of these keys over the documents."""
    documents = list(documents)
    return Figures(*(total(count_at(it, key) for it in documents for key in keys) for keys in (inputs, outputs)))


def table_at(document: Any, *path: str) -> dict[str, Any]:
    value = value_at(document, *path)
    return value if isinstance(value, dict) else {}


def busiest_model(models: Mapping[str, Any], *path: str) -> str:
    """The model with the most tokens at `path`. A harness also calls small models for side tasks."""
    return max(models, key=lambda model: count_at(models, model, *path) or 0, default="")
