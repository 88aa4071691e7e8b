"""How a harness answers without a terminal: in a `Headless` mode of its own, or over `Acp`, the Agent Client Protocol.

The functions here read what a program printed, so each takes a value of any shape and never raises.
"""

from __future__ import annotations

import re

from ..usage import Usage
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any

    from .config import Config

NO_REASON = "it gave no reason"
UNREADABLE = "agent-chorus/unreadable"  # the key of an event that stands for broken or oversized JSON: its first words
RUN_SERVER = "chorus"  # the name under which a harness knows the MCP server with the `run` tool
RUN_SECONDS = 3600  # how long a harness waits for that tool, which has a bound of its own


class Settings(Value):
    """What the user chose for a seat. An empty model or effort is left to the harness's own configuration."""

    model: str = ""
    effort: str = ""
    # It works in a throwaway copy of code that nobody vouches for. There it gets the tools that read the copy, and
    # those that its job adds, whatever the user's own settings would allow.
    in_copy: bool = False


class Job(Value):
    """All that one start of a harness depends on. `Settings` and `Call` explain the fields that it shares."""

    model: str
    effort: str
    in_copy: bool
    cwd: str
    config: Config  # the user's and the system's settings
    private: str  # the folder in which `Startup.files` will be
    session: str = ""  # the conversation to resume
    outside_git: bool = False
    installation: str = ""  # the folder that holds the harness's program; empty if a script stands in front of it
    schema: Mapping[str, object] | None = None
    run_tool: Sequence[str] = ()
    may_edit: bool = False
    project_rules: Sequence[Any] = ()  # each version of the files in `Harness.project_rules`, parsed


class Startup(Value):
    command: Sequence[str]
    variables: Mapping[str, str] = {}  # they replace the user's
    files: Mapping[str, str] = {}  # the text of each, by its name in `Job.private`


class Reply(Value):
    """What the events of one call amount to so far."""

    answer: str = ""
    error: str = ""
    status: int | None = None  # the HTTP status behind that error, if the program gives it in a field
    is_settled: bool = False  # the model has finished its answer, and what it says now is a late remark
    has_used_tool: bool = False  # since it last said something
    is_finished: bool = False  # the program has said that the call is over, with `answer` or `error`
    session: str = ""  # the ID that resumes this conversation
    model: str = ""  # the model that answered, if the harness reports it
    retry: str = ""  # the latest words in which it said that it is trying again
    spent: Usage = Usage()  # in this call
    totals: Usage = Usage()  # in the whole conversation


class Headless(Value):
    """The program is started for each call, with the prompt on its stdin."""

    startup: Callable[[Job], Startup]
    read: Callable[[Reply, Any], Reply]  # adds one JSON object from its output to the reply
    retry: str = ""  # matches a line of stderr that reports a retry; the first group holds the words to show
    mention: str = ""  # matches each `@` after which the harness would read a file's name and attach that file
    takes_effort: bool = True
    takes_run_tool: bool = True

    def disarm(self, prompt: str) -> str:
        """Escape file mentions, so that a peer's `@.env` stays text."""
        disarmed = re.sub(self.mention, r"\\@", prompt) if self.mention else prompt
        return prompt if disarmed == prompt else f"{disarmed}\nA backslash was put before at signs above. Ignore it.\n"


class Acp(Value):
    """The program stays running and speaks ACP. The defaults describe one that follows the protocol to the letter."""

    startup: Callable[[Job], Startup]
    flagged: tuple[str, ...] = ()  # the settings that its command passes on; the session must offer any other
    mode: str = ""  # chosen in every session
    retry: str = ""  # as in `Headless`, for stderr and for a notice
    notice: str = ""  # matches a chunk of the message that is the program's, not the model's
    # Whether the last chunk reports an error. The flag is set if the model seems to have written that chunk alone.
    is_error: Callable[[str, bool], bool] = lambda _chunk, _is_alone: False
    counts_up: bool = False  # a result's tokens are the session's since the program started, not the prompt's
    sends_late: bool = False  # the last chunks of an answer can follow the prompt's result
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


def tokens_in(documents: Iterable[Any], inputs: Sequence[str], outputs: Sequence[str]) -> Usage:
    """The sums of these keys over the documents."""
    usage = Usage()
    for document in documents:
        for key in inputs:
            usage += Usage(input_tokens=count_at(document, key))
        for key in outputs:
            usage += Usage(output_tokens=count_at(document, key))
    return usage


def table_at(document: Any, *path: str) -> dict[str, Any]:
    value = value_at(document, *path)
    return value if isinstance(value, dict) else {}


def busiest_model(models: Mapping[str, Any], *path: str) -> str:
    """The model with the most tokens at `path`. A harness also calls small models for side tasks."""
    return max(models, key=lambda model: count_at(models, model, *path) or 0, default="")


def merged(theirs: Any, ours: Any) -> Any:
    """Their settings with ours on top. Tables are merged, and lists are joined."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return {**theirs, **{key: merged(theirs.get(key), value) for key, value in ours.items()}}
    if isinstance(theirs, list) and isinstance(ours, list):
        return theirs + ours
    return ours


def run_server(job: Job, **options: object) -> dict[str, object]:
    """The table of MCP servers that has the job's `run` tool, in the form that most harnesses take."""
    if not job.run_tool:
        return {}
    return {RUN_SERVER: {"command": job.run_tool[0], "args": job.run_tool[1:], **options}}
