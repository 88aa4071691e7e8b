"""Qwen Code. It reports neither its retries nor the requests that it makes for memories and suggestions."""

from __future__ import annotations

import json
import sys

from .config import SKILL
from .harness import ConfigKey, Harness, Hook, LaneFlags, Mcp
from .headless import RUN_SECONDS, RUN_SERVER, Acp, Job, Startup, merged, option_words, run_server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .config import Config, Installation, Obstacle

_FOLDER = "${QWEN_HOME:-~/.qwen}"
_SETTINGS = f"{_FOLDER}/settings.json"
_SYSTEM = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"
_SYSTEM_SETTINGS = f"${{QWEN_CODE_SYSTEM_SETTINGS_PATH:-{_SYSTEM}/settings.json}}"
# `--core-tools` does not bound these.
_OTHER_TOOLS = (
    *("Bash", "WebFetch", "agent", "list_agents", "skill", "workflow", "tool_search", "tool_call", "ask_user_question"),
    *("enter_plan_mode", "exit_plan_mode", "enter_worktree", "exit_worktree"),
    *("send_message", "task_stop", "record_artifact", "report_findings"),
)


def _startup(job: Job) -> Startup:
    """Its `auto-edit` mode also writes outside the folder, so it is made to ask, and we answer for each path."""
    command = ["qwen", "--acp", *option_words({"--model": job.model})]
    if not job.in_copy:
        return Startup(command)
    tools = ["read_file", "grep_search", "glob", "list_directory", *(["edit", "write_file"] if job.may_edit else [])]
    command += [f"--core-tools={','.join(tools)}", f"--allowed-mcp-server-names={RUN_SERVER}", "--extensions=none"]
    ours = {
        "permissions": {"allow": [f"mcp__{RUN_SERVER}__run"], "ask": ["Read", "Edit"], "deny": list(_OTHER_TOOLS)},
        "disableAllHooks": True,
        "context": {"fileName": ["QWEN.md", "AGENTS.md"]},  # under another name, a copy may have the branch's file
        # What a branch says must not become a memory or a skill of the user's.
        "memory": dict.fromkeys(("enableManagedAutoMemory", "enableManagedAutoDream", "enableAutoSkill"), False),
        "mcpServers": run_server(job, timeout=RUN_SECONDS * 1000, alwaysLoadTools=True),
    }
    # Only the system's settings override the user's, so ours are added to a copy of those.
    system = job.config.locate(_SYSTEM_SETTINGS)
    defaults = f"${{QWEN_CODE_SYSTEM_DEFAULTS_PATH:-{system.rpartition('/')[0]}/system-defaults.json}}"
    variables = {
        "QWEN_CODE_SYSTEM_SETTINGS_PATH": f"{job.private}/settings.json",
        "QWEN_CODE_SYSTEM_DEFAULTS_PATH": job.config.locate(defaults),  # it would look for this beside the copy
    }
    return Startup(command, variables, {"settings.json": json.dumps(merged(job.config.read(system), ours))})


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
    config_files=(_SYSTEM_SETTINGS, ".qwen/settings.json", _SETTINGS),
    obstacles=_obstacles,
    acp=Acp(
        _startup,
        flagged=("model",),
        mode="default",  # it starts in `auto`, where a model approves edits, and returns to that after a restart
        usage_path=("_meta", "usage"),
        subagent_path=("_meta", "parentToolCallId"),
    ),
    project_settings=(".qwen", ".mcp.json", ".env"),
    project_skills=(".agents", ".qwen/skills", ".qwen/commands", ".qwen/agents"),
    instructions=("QWEN.md", "AGENTS.md", "QWEN.local.md", ".qwen/rules"),
)
