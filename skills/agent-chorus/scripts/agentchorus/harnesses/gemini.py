"""Gemini CLI. No setting lets its sandbox write to a folder, and nothing can wake it while it is idle."""

from __future__ import annotations

from .harness import ConfigKey, Harness, Hook, LaneFlags, Marks, Mcp
from .headless import NO_REASON, Headless, Reply, Settings, busiest_model, first_json, option_words, string_at, value_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .harness import Server

_HOME = "${GEMINI_CLI_HOME:-~}"
_SETTINGS = f"{_HOME}/.gemini/settings.json"


def _headless_command(settings: Settings, session: str) -> list[str]:
    return ["gemini", "-o", "json", *option_words({"--model": settings.model, "--resume": session})]


def _read_output(output: str) -> Reply:
    result = first_json(output)
    if value_at(result, "error"):
        return Reply(error=string_at(result, "error", "message") or NO_REASON)
    model = busiest_model(value_at(result, "stats", "models"), "tokens", "candidates")
    return Reply(string_at(result, "response"), string_at(result, "session_id"), model)


def _lane_command(given: Sequence[str], folders: Sequence[str], _server: Server) -> list[str]:
    return [given[0], *(f"--include-directories={folder}" for folder in folders), *given[1:]]


GEMINI = Harness(
    name="gemini",
    title="Gemini CLI",
    lab="Google",
    folder=f"{_HOME}/.gemini",
    skills=f"{_HOME}/.agents/skills",
    hook=Hook(ConfigKey(_SETTINGS, "jsonc", ("hooks", "AfterAgent")), units_per_second=1000),
    mcp=Mcp(ConfigKey(_SETTINGS, "jsonc", ("mcpServers",))),
    marks=Marks("GEMINI_CLI", is_id=False),  # it runs under Node, whose process name varies
    headless=Headless(_headless_command, _read_output, mention=r"(?<!\\)@", takes_effort=False),
    lane=LaneFlags(_lane_command, settings_file=".gemini/settings.json"),
    profile_variable="GEMINI_CLI_HOME",
    install_todo="leave its sandbox off: no setting lets that write the store",
)
