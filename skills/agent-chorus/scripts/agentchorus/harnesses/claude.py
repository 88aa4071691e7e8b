"""Claude Code."""

from __future__ import annotations

from .config import SKILL, Obstacle
from .harness import ConfigKey, Grant, Harness, Hook, LaneFlags, Marks, Mcp, Wake
from .headless import NO_REASON, Headless, Reply, Settings, busiest_model, first_json, option_words, string_at, value_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .config import Config, Installation
    from .harness import LaneRun

_FOLDER = "${CLAUDE_CONFIG_DIR:-~/.claude}"
_SETTINGS = f"{_FOLDER}/settings.json"
_MANAGED = ("/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json")
_HEADLESS_LANE_FLAGS = "--permission-mode=acceptEdits --allowedTools=mcp__agent-chorus,Bash"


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


def _obstacles(config: Config, ours: Installation) -> Iterator[Obstacle]:
    yield from config.switch("skill", f"skillOverrides.{SKILL}", "off", "user-invocable-only")
    yield from config.listing("skill", "permissions.deny", "Skill", f"Skill({SKILL})", f"Skill({SKILL} *)")
    yield from config.switch("hook", "disableAllHooks", True)
    yield from config.variable("hook", "CLAUDE_CODE_SIMPLE")
    managed = config.replace(files=_MANAGED)
    yield from managed.switch("hook", "allowManagedHooksOnly", True)
    for part in ("skill", "hook"):
        yield from managed.switch(part, "strictPluginOnlyCustomization", True)
        yield from managed.listing(part, "strictPluginOnlyCustomization", f"{part}s")
    if config.get("sandbox", "enabled"):
        denied = [(file, path, path) for file, path in config.items("sandbox", "filesystem", "denyWrite")]
        for file, rule in config.items("permissions", "deny"):
            if str(rule).startswith(("Edit(~/", "Edit(//")):  # its sandbox obeys these rules too
                denied.append((file, rule, rule.removeprefix("Edit(").rstrip(")*")))
        for file, rule, folder in denied:
            if config.covers(folder, ours.store):
                yield Obstacle(
                    "sandbox", file, f"{rule} is denied, which overrides the store's grant; narrow that rule"
                )


def _lane_command(run: LaneRun) -> list[str]:
    options = [*(f"--add-dir={folder}" for folder in run.folders), f"--mcp-config={run.server.as_json()}"]
    return [run.given[0], *options, *run.given[1:]]


def _lane_warning(run: LaneRun) -> str:
    is_headless = {"-p", "--print"} & set(run.given)
    by_flag = run.has_option("--allowed", "--permission-", "--dangerously-skip", "--settings")
    if (
        not is_headless
        or by_flag
        or run.config.get("permissions", "allow")
        or run.config.get("permissions", "defaultMode")
    ):
        return ""
    return f"headless, Claude Code is denied the lane's tools, and exits 0 all the same; add {_HEADLESS_LANE_FLAGS}"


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
        sandbox_variable="SANDBOX_RUNTIME",
        call_key="claudecode/toolUseId",
    ),
    headless=Headless(_headless_command, _read_output, mention=r"(?<![\w\\])@"),
    lane=LaneFlags(_lane_command, _lane_warning),
    profile_variable="CLAUDE_CONFIG_DIR",
    config_files=(*_MANAGED, ".claude/settings.local.json", ".claude/settings.json", _SETTINGS),
    obstacles=_obstacles,
)
