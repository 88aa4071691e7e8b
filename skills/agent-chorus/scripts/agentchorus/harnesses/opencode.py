"""OpenCode. When the model uses tools, it reports the whole price but only the last request's tokens."""

from __future__ import annotations

import json

from ..errors import Refusal
from .config import SKILL
from .harness import Harness, LaneFlags
from .headless import RUN_SECONDS, RUN_SERVER, Acp, Job, Startup, merged, table_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from .config import Config, Installation, Obstacle
    from .harness import LaneRun

_FOLDER = "${XDG_CONFIG_HOME:-~/.config}/opencode"
_CONTENT = "OPENCODE_CONFIG_CONTENT"
_CONFIG_FOLDERS = ("/etc/opencode/", "/Library/Application Support/opencode/", ".opencode/", "", f"{_FOLDER}/")


def _startup(job: Job) -> Startup:
    """Left alone, it edits, runs and fetches unasked. Only the rules of an agent beat the user's allow rules."""
    command = ["opencode", "acp", "--print-logs", "--log-level", "ERROR"]  # only its log shows a retry
    if job.config.env.get("OPENCODE_PERMISSION") and not job.in_copy:
        return Startup(command)
    try:
        given = json.loads(job.config.env.get(_CONTENT) or "{}")
    except ValueError:
        raise Refusal("invalid", f"{_CONTENT} is not plain JSON", "Take out its comments, or unset it.") from None
    agent = {"mode": "primary", "permission": _permissions(job)}
    # A language server or a formatter may be a program of the folder's own.
    ours: dict[str, object] = {"default_agent": SKILL, "agent": {SKILL: agent}, "lsp": False, "formatter": False}
    variables = {}
    if job.in_copy:
        variables = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_DISABLE_EXTERNAL_SKILLS": "1"}
        ours["instructions"] = [f"{job.cwd}/AGENTS.md"]  # which the first of those switches off too
        servers: dict[str, object] = {name: {"enabled": False} for name in job.config.names("mcp")}
        if job.run_tool:
            servers[RUN_SERVER] = {"type": "local", "command": job.run_tool, "timeout": RUN_SECONDS * 1000}
        ours["mcp"] = servers
    return Startup(command, {**variables, _CONTENT: json.dumps(merged(given, ours))})


def _permissions(job: Job) -> Mapping[str, object]:
    """The last rule that matches decides. It would edit through a link that leaves its folder, so it must ask us."""
    unread = {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}  # its own defaults
    for _, rules in job.config.every("permission", "read"):
        patterns = table_at(rules) or {"*": rules}
        unread.update({pattern: "deny" for pattern, action in patterns.items() if action in ("deny", "ask")})
    permissions = {"*": "deny", "read": {"*": "allow", **unread}, "grep": "allow", "glob": "allow"}
    if job.may_edit:
        permissions["edit"] = "ask"
    if job.run_tool:
        permissions[f"{RUN_SERVER}_run"] = "allow"
    return permissions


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
    settings = run.config.env.get(_CONTENT) or json.dumps({"mcp": {run.server.name: server}})
    return ["env", f"{_CONTENT}={settings}", *run.given]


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
        _startup,
        mode=SKILL,  # a conversation that is resumed would go on with the agent that it had
        sends_late=True,
        retry=r'message="stream error" .* small=false .* error\.error="(.*)"',
    ),
    project_settings=(".opencode", "opencode.json", "opencode.jsonc"),
    project_skills=(".agents", ".claude/skills"),
    instructions=("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
)
