"""OpenCode. When the model uses tools, it reports the whole price but only the last request's tokens."""

from __future__ import annotations

import json

from .config import SKILL
from .harness import Harness, LaneFlags
from .headless import Acp, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .config import Config, Installation, Obstacle
    from .harness import LaneRun

_FOLDER = "${XDG_CONFIG_HOME:-~/.config}/opencode"
_CONFIG_FOLDERS = ("/etc/opencode/", "/Library/Application Support/opencode/", ".opencode/", "", f"{_FOLDER}/")


def _variables(settings: Settings) -> dict[str, str]:
    # Left alone, it edits files and runs commands without asking, in its plan mode too.
    variables = {"OPENCODE_PERMISSION": '{"edit": "deny", "bash": "deny"}'}
    return {**variables, "OPENCODE_DISABLE_PROJECT_CONFIG": "1"} if settings.in_copy else variables


def _obstacles(config: Config, _ours: Installation) -> Iterator[Obstacle]:
    yield from config.switch("skill", "tools.skill", False)
    # The most specific of these rules decides.
    rules = (f"permission.skill.{SKILL}", "permission.skill.*", "permission.skill", "permission.*", "permission")
    if rule := next((name for name in rules if isinstance(config.get(*name.split(".")), str)), None):
        yield from config.switch("skill", rule, "deny")
    yield from config.variable("skill", "OPENCODE_DISABLE_EXTERNAL_SKILLS")


def _lane_command(run: LaneRun) -> list[str]:
    """It has no sandbox to grant folders to. A variable carries the server, unless the user has set that variable."""
    server = {"type": "local", "command": [run.server.command, *run.server.args], "environment": run.server.env}
    settings = run.config.env.get("OPENCODE_CONFIG_CONTENT") or json.dumps({"mcp": {run.server.name: server}})
    return ["env", f"OPENCODE_CONFIG_CONTENT={settings}", *run.given]


OPENCODE = Harness(
    name="opencode",
    title="OpenCode",
    lab="OpenCode",
    folder=_FOLDER,
    skills="~/.agents/skills",
    lane=LaneFlags(_lane_command),
    config_files=(
        *(f"{folder}opencode.{ending}" for folder in _CONFIG_FOLDERS for ending in ("jsonc", "json")),
        f"{_FOLDER}/config.json",
    ),
    obstacles=_obstacles,
    install_todo="it has no stop hook, so its agent hears a turn only while it runs `watch`",
    acp=Acp(
        lambda _settings: ["opencode", "acp", "--print-logs", "--log-level", "ERROR"],  # only its log shows a retry
        _variables,
        retry=r'message="stream error" .* small=false .* error\.error="(.*)"',
    ),
    project_settings=(".opencode", "opencode.json", "opencode.jsonc"),
    project_skills=(".agents", ".claude/skills"),
    instructions=("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
)
