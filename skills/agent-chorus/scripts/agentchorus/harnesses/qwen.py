"""Qwen Code. It reports neither its retries nor the requests that it makes for memories and suggestions."""

from __future__ import annotations

from .config import SKILL
from .harness import ConfigKey, Harness, Hook, LaneFlags, Mcp
from .headless import Acp, option_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .config import Config, Installation, Obstacle

_FOLDER = "${QWEN_HOME:-~/.qwen}"
_SETTINGS = f"{_FOLDER}/settings.json"


def _obstacles(config: Config, _ours: Installation) -> Iterator[Obstacle]:
    yield from config.listing("skill", "skills.disabled", SKILL)
    yield from config.listing("skill", "skills.disabledLevels", "user")
    if SKILL not in [name for _, name in config.items("skills", "enabled")]:
        yield from config.listing("skill", "skills.defaultDisabled", SKILL)
    yield from config.switch("hook", "disableAllHooks", True)
    yield from config.closed_sandbox("tools.sandbox", "tools.executionSandbox")
    yield from config.variable("sandbox", "QWEN_SANDBOX")


QWEN = Harness(
    name="qwen",
    title="Qwen Code",
    lab="Alibaba",
    folder=_FOLDER,
    skills="~/.agents/skills",
    hook=Hook(ConfigKey(_SETTINGS, "jsonc", ("hooks", "Stop"))),
    mcp=Mcp(ConfigKey(_SETTINGS, "jsonc", ("mcpServers",))),
    lane=LaneFlags(lambda run: run.with_options("--include-directories", "--mcp-config")),
    profile_variable="QWEN_HOME",
    config_files=(
        *("/etc/qwen-code/settings.json", "/Library/Application Support/QwenCode/settings.json"),
        *(".qwen/settings.json", _SETTINGS),
    ),
    obstacles=_obstacles,
    acp=Acp(
        lambda settings: ["qwen", "--acp", *option_words({"--model": settings.model})],
        flagged=("model",),
        mode="default",  # it starts in `auto`, where a model approves edits, and returns to that after a restart
        usage_path=("_meta", "usage"),
        subagent_path=("_meta", "parentToolCallId"),
    ),
    project_settings=(".qwen", ".mcp.json", ".env"),
    project_skills=(".agents", ".qwen/skills", ".qwen/commands", ".qwen/agents"),
    instructions=("QWEN.md", "AGENTS.md", "QWEN.local.md", ".qwen/rules"),
)
