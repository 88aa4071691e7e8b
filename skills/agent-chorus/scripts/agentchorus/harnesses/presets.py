"""How each harness answers one prompt without a terminal, and how to read what it prints.

No flag here skips an approval or widens a sandbox. The prompt always goes to stdin.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from ..errors import Refusal
from ..value import Value


class Reply(Value):
    answer: str = ""
    session: str = ""  # by which its conversation can be resumed
    model: str = ""  # that answered, if the harness says
    error: str = ""


class Settings(Value):
    """An empty one is left to the harness's own configuration."""

    model: str = ""
    effort: str = ""
    outside_git: bool = False


class Preset(Value):
    name: str
    lab: str
    command: Callable[[Settings, str], list[str]]  # given the session to resume, or an empty one
    read: Callable[[str], Reply]  # its stdout
    mention: str = ""  # matches each `@` after which the harness would read a file's name, and attach that file
    takes_effort: bool = True

    def check(self, settings: Settings) -> None:
        if settings.effort and not self.takes_effort:
            raise Refusal("usage", f"{self.name} has no option for the effort", "Leave --effort out.")
        for what, value in (("model", settings.model), ("effort", settings.effort)):
            if value and not re.fullmatch(r"\w[\w.:/@\[\]+-]{0,119}", value):
                raise Refusal("invalid", f"{value[:130]!r} cannot be a {what}", f"Give it as {self.name} spells it.")

    def disarm(self, prompt: str) -> str:
        """So that a peer's `@.env` stays text."""
        disarmed = re.sub(self.mention, r"\\@", prompt) if self.mention else prompt
        return prompt if disarmed == prompt else f"{disarmed}\nA backslash was put before at signs above. Ignore it.\n"


def is_session(word: str) -> bool:
    """It goes on a command line, where it must not pass for an option."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}", word))


def _claude_command(settings: Settings, session: str) -> list[str]:
    options = {"--model": settings.model, "--effort": settings.effort, "--resume": session}
    return ["claude", "-p", "--output-format", "json", *_given(options)]


def _read_claude(output: str) -> Reply:
    result = _document(output)
    if isinstance(result, list) and result:  # with `verbose` set, every message of the run
        result = result[-1]
    answer, session = _string(result, "result"), _string(result, "session_id")
    if _field(result, "is_error"):
        return Reply(error=answer or _string(result, "subtype") or "it gave no reason")
    return Reply(answer, session, _busiest(_field(result, "modelUsage"), "outputTokens"))


def _codex_command(settings: Settings, session: str) -> list[str]:
    effort = settings.effort and f"model_reasoning_effort={settings.effort}"
    options = _given({"--model": settings.model, "-c": effort, "resume": session})
    return ["codex", "exec", "--json", *(["--skip-git-repo-check"] if settings.outside_git else []), *options, "-"]


def _read_codex(output: str) -> Reply:
    reply = Reply()
    for event in map(_document, output.split("\n")):
        kind = _string(event, "type")
        if kind == "thread.started":
            reply = reply.replace(session=_string(event, "thread_id"))
        elif kind == "item.completed" and _string(event, "item", "type") == "agent_message":
            reply = reply.replace(answer=_string(event, "item", "text"))  # those before the last are commentary
        elif kind == "turn.failed":  # an `error` event alone may be a connection that it goes on to retry
            reply = reply.replace(error=_string(event, "error", "message") or "it gave no reason")
    return reply


def _gemini_command(settings: Settings, session: str) -> list[str]:
    return ["gemini", "-o", "json", *_given({"--model": settings.model, "--resume": session})]


def _read_gemini(output: str) -> Reply:
    result = _document(output)
    if _field(result, "error"):
        return Reply(error=_string(result, "error", "message") or "it gave no reason")
    model = _busiest(_field(result, "stats", "models"), "tokens", "candidates")
    return Reply(_string(result, "response"), _string(result, "session_id"), model)


PRESETS = {
    "claude": Preset("claude", "Anthropic", _claude_command, _read_claude, mention=r"(?<![\w\\])@"),
    "codex": Preset("codex", "OpenAI", _codex_command, _read_codex),
    "gemini": Preset("gemini", "Google", _gemini_command, _read_gemini, mention=r"(?<!\\)@", takes_effort=False),
}


def _given(options: dict[str, str]) -> list[str]:
    return [word for option, value in options.items() if value for word in (option, value)]


def _document(output: str) -> Any:
    """The JSON in the output, which may follow a notice or two. None if there is none."""
    for opening in list(re.finditer(r"(?m)^[{\[]", output))[:10]:
        try:
            return json.JSONDecoder().raw_decode(output, opening.start())[0]
        except (ValueError, RecursionError):
            continue
    return None


def _field(document: Any, *path: str) -> Any:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _string(document: Any, *path: str) -> str:
    value = _field(document, *path)
    return value if isinstance(value, str) else ""


def _busiest(models: Any, *path: str) -> str:
    """The model that wrote the most: a harness also calls small ones for chores."""

    def tokens(model: str) -> int:
        count = _field(models, model, *path)
        return count if isinstance(count, int) else 0

    return str(max(models, key=tokens, default=""))[:120] if isinstance(models, dict) else ""
