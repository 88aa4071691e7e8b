"""Claude Code."""

from __future__ import annotations

from .harness import ConfigKey, Grant, Harness, Hook, LaneFlags, Marks, Mcp, Wake
from .headless import NO_REASON, Headless, Reply, Settings, busiest_model, first_json, option_words, string_at, value_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .harness import Server

_FOLDER = "${CLAUDE_CONFIG_DIR:-~/.claude}"
_SETTINGS = f"{_FOLDER}/settings.json"


def _headless_command(settings: Settings, session: str) -> list[str]:
    options = {"--model": settings.model, "--effort": settings.effort, "--resume": session}
    return ["claude", "-p", "--output-format", "json", *option_words(options)]


def _read_output(output: str) -> Reply:
    result = first_json(output)
    if isinstance(result, list) and result:  # with `verbose` set, it prints every message of the run
        result = result[-1]
    answer, session = string_at(result, "result"), string_at(result, "session_id")
    if value_at(result, "is_error"):
        return Reply(error=answer or string_at(result, "subtype") or NO_REASON)
    return Reply(answer, session, busiest_model(value_at(result, "modelUsage"), "outputTokens"))


def _lane_command(given: Sequence[str], folders: Sequence[str], server: Server) -> list[str]:
    return [given[0], *(f"--add-dir={folder}" for folder in folders), f"--mcp-config={server.as_json()}", *given[1:]]


CLAUDE = Harness(
    name="claude",
    title="Claude Code",
    lab="Anthropic",
    folder=_FOLDER,
    skills=f"{_FOLDER}/skills",
    grant=Grant(
        ConfigKey(_SETTINGS, "json", ("permissions", "additionalDirectories")),
        advice="permissions.additionalDirectories in ~/.claude/settings.json, or --add-dir",
    ),
    hook=Hook(
        ConfigKey(_SETTINGS, "json", ("hooks", "Stop")),
        wake=Wake(
            {"async": True, "asyncRewake": True},
            # A headless run would not exit until the waiting hook did.
            unless={"CLAUDE_CODE_SESSION_ATTENDED": "0", "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"},
        ),
    ),
    mcp=Mcp(ConfigKey("${CLAUDE_CONFIG_DIR:-~}/.claude.json", "json", ("mcpServers",)), {"type": "stdio"}),
    marks=Marks(
        "CLAUDE_CODE_SESSION_ID",
        others=("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_EFFORT"),
        process="claude|bwrap",  # bwrap is its sandbox
        pid_variable="CLAUDE_PID",
        call_key="claudecode/toolUseId",
    ),
    headless=Headless(_headless_command, _read_output, mention=r"(?<![\w\\])@"),
    lane=LaneFlags(_lane_command),
    profile_variable="CLAUDE_CONFIG_DIR",
)
