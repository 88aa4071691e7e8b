"""GitHub Copilot CLI. Over ACP it sends its own notices and errors as chunks of the model's message."""

from __future__ import annotations

import json
import re

from .config import SKILL, Obstacle
from .harness import ConfigKey, Harness, Hook, LaneFlags, Mcp
from .headless import RUN_SECONDS, RUN_SERVER, Acp, Job, Startup, option_words, run_server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .config import Config, Installation

_FOLDER = "${COPILOT_HOME:-~/.copilot}"
_SERVERS = f"{_FOLDER}/mcp-config.json"


def _startup(job: Job) -> Startup:
    command = ["copilot", "--acp", *option_words({"--model": job.model, "--reasoning-effort": job.effort})]
    if not job.in_copy:
        return Startup(command)
    tools = ["view", "grep", "rg", "glob"]  # the names depend on the model
    if job.may_edit:
        tools += ["create", "edit", "apply_patch"]
    if job.run_tool:
        tools.append(f"{RUN_SERVER}-run")
        servers = json.dumps({"mcpServers": run_server(job, tools=["run"], timeout=RUN_SECONDS * 1000)})
        command += [f"--additional-mcp-config={servers}", f"--allow-tool={RUN_SERVER}(run)"]
    command += [f"--available-tools={','.join(tools)}", "--disallow-temp-dir", "--disable-builtin-mcps"]
    command += (f"--disable-mcp-server={name}" for name in job.config.replace(files=[_SERVERS]).names("mcpServers"))
    return Startup(command, {"COPILOT_ALLOW_ALL": "false"})


def _is_error(chunk: str, is_alone: bool) -> bool:
    return bool(re.match(r"Error: ([45]\d\d |[^\n]*(?i:failed))" if is_alone else "Error: ", chunk))


def _obstacles(config: Config, ours: Installation) -> Iterator[Obstacle]:
    yield from config.listing("skill", "disabledSkills", SKILL)
    yield from config.switch("hook", "disableAllHooks", True)
    file, is_sandboxed = config.find("sandbox", "enabled")
    writable = ("sandbox", "userPolicy", "filesystem", "readwritePaths")
    if is_sandboxed and not any(config.covers(folder, ours.store) for _, folder in config.items(*writable)):
        yield Obstacle("sandbox", file, f"its sandbox cannot write the store; add {ours.store} to {'.'.join(writable)}")


COPILOT = Harness(
    name="copilot",
    title="Copilot CLI",
    lab="GitHub",
    folder=_FOLDER,
    skills="~/.agents/skills",
    hook=Hook(ConfigKey(f"{_FOLDER}/hooks/{SKILL}.json", "json", ("hooks", "Stop"))),
    mcp=Mcp(ConfigKey(_SERVERS, "jsonc", ("mcpServers",))),
    lane=LaneFlags(lambda run: run.with_options("--add-dir", "--additional-mcp-config")),
    login=("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"),
    profile_variable="COPILOT_HOME",
    config_files=(
        *(".github/copilot/settings.local.json", ".github/copilot/settings.json"),
        *(f"{_FOLDER}/settings.json", f"{_FOLDER}/config.json"),
    ),
    obstacles=_obstacles,
    acp=Acp(
        _startup,
        flagged=("model", "effort"),
        retry=r"^Info: (.*Retrying.*)",
        notice=r"(Info|Warning): [^\n]+\n?\Z",
        is_error=_is_error,
        counts_up=True,
    ),
    project_settings=(
        *(".github/hooks", ".github/copilot", ".github/extensions", ".github/mcp.json", ".github/lsp.json"),
        *(".mcp.json", ".vscode/mcp.json"),
        ".github/agents",  # a profile may name servers, which start unasked
    ),
    project_skills=(".agents", ".github/skills", ".github/agents", ".claude/skills", ".claude/agents"),
    instructions=("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md", ".github/instructions"),
)
