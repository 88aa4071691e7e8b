"""Gemini CLI. No setting lets its sandbox write to a folder, and nothing can wake it while it is idle."""

from __future__ import annotations

import json
import sys

from .config import SKILL
from .harness import ConfigKey, Harness, Hook, LaneFlags, Mcp
from .headless import (
    NO_REASON,
    Headless,
    Job,
    Reply,
    Startup,
    busiest_model,
    count_at,
    option_words,
    string_at,
    table_at,
    tokens_in,
    value_at,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .config import Config, Installation, Obstacle
    from .harness import LaneRun

_HOME = "${GEMINI_CLI_HOME:-~}"
_SETTINGS = f"{_HOME}/.gemini/settings.json"
_SYSTEM = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
_TRUST = "GEMINI_CLI_TRUST_WORKSPACE"
_EDIT_TOOLS = ["write_file", "replace"]
_OTHER_TOOLS = ["run_shell_command", "web_fetch", "google_web_search", "activate_skill", "invoke_agent"]


def _startup(job: Job) -> Startup:
    command = ["gemini", "-o", "json", *option_words({"--model": job.model, "--resume": job.session})]
    # It ignores `--admin-policy` where the system has a policy, so `--policy` is given too. That replaces the
    # user's own policies, unless they are named.
    ours = f"{job.private}/policy.toml"
    theirs = [job.config.locate(f"{_HOME}/.gemini/policies"), *(str(it) for _, it in job.config.items("policyPaths"))]
    command += ["--admin-policy", ours, *(f"--policy={path}" for path in (ours, *theirs))]
    # Headless, it approves its own way into plan mode and out again, and is then in YOLO mode.
    policy = _denial(["enter_plan_mode", "exit_plan_mode"])
    if job.in_copy:
        # Without `--skip-trust` it exits in a folder that it has never seen. No server has the name that is allowed.
        command += ["--skip-trust", "--extensions=none", "--allowed-mcp-server-names=no-server"]
        policy += _denial(_OTHER_TOOLS)
        if job.may_edit:
            command.append("--approval-mode=auto_edit")
            policy += _denial(_EDIT_TOOLS, r'(?i)"file_path":"([^"]*/)?\.(git|gemini|env)["/]')
        else:
            command.append("--approval-mode=default")
            policy += _denial(_EDIT_TOOLS)
    return Startup(command, files={"policy.toml": policy})


def _denial(tools: list[str], arguments: str = "") -> str:
    pattern = f"argsPattern = {json.dumps(arguments)}\n" if arguments else ""
    return f'[[rule]]\ntoolName = {json.dumps(tools)}\n{pattern}decision = "deny"\npriority = 999\n'


def _read_event(reply: Reply, result: Any) -> Reply:
    """It prints one object at the end, perhaps among notices. An error goes to stderr."""
    if reply.is_finished:
        return reply
    if not isinstance(result.get("response"), str) and not ("session_id" in result and result.get("error")):
        if table_at(result, "error"):  # a result may still follow
            return reply.replace(error=_error(result), status=count_at(result, "error", "code"))
        return reply
    models = table_at(result, "stats", "models")
    counts = (value_at(model, "tokens") for model in models.values())
    return Reply(
        string_at(result, "response"),
        _error(result) if result.get("error") else "",
        status=count_at(result, "error", "code"),
        is_finished=True,
        session=string_at(result, "session_id"),
        model=busiest_model(models, "tokens", "candidates"),
        spent=tokens_in(counts, ["prompt", "tool"], ["candidates", "thoughts"]),
    )


def _error(result: Any) -> str:
    message, code = string_at(result, "error", "message") or NO_REASON, count_at(result, "error", "code") or 0
    return f"{message} (HTTP {code})" if 400 <= code < 600 else message


def _obstacles(config: Config, ours: Installation) -> Iterator[Obstacle]:
    yield from config.switch("skill", "skills.enabled", False)
    yield from config.listing("skill", "skills.disabled", SKILL)
    if not ours.has_server:
        yield from config.listing("skill", "tools.exclude", "run_shell_command", "run_shell_command(python3)")
    yield from config.switch("hook", "hooksConfig.enabled", False)
    yield from config.listing("hook", "hooksConfig.disabled", *ours.hook_commands)
    yield from config.closed_sandbox("tools.sandbox", "security.toolSandboxing")
    yield from config.variable("sandbox", "GEMINI_SANDBOX")


def _lane_command(run: LaneRun) -> list[str]:
    """With `--skip-trust` alone it runs, but does not load the folder's settings, where the lane's server is."""
    trust = ["env", f"{_TRUST}=true"] if run.has_option("--skip-trust") else []
    return [*trust, *run.with_options("--include-directories")]


def _lane_warning(run: LaneRun) -> str:
    """A lane is beside the checkout, so trust in the checkout does not reach it."""
    config = run.config
    is_skipped = run.has_option("--skip-trust") or config.env.get(_TRUST) == "true"
    if is_skipped or config.get("security", "folderTrust", "enabled") is False:
        return ""
    file = config.env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or f"{_HOME}/.gemini/trustedFolders.json"
    rules = config.read(file) if isinstance(config.read(file), dict) else {}
    applying = [
        path
        for path, rule in rules.items()
        if config.covers(f"{path}/.." if rule == "TRUST_PARENT" else path, run.worktree)
    ]
    if applying and rules[max(applying, key=len)] != "DO_NOT_TRUST":
        return ""
    entry = f'"{run.worktree.rpartition("/")[0]}": "TRUST_FOLDER"'
    return (
        "Gemini CLI does not trust the lane's folder, so it loads no tools there, and a headless run exits. "
        f'Choose "Trust parent folder" when it asks, or add {entry} to {config.locate(file)}'
    )


GEMINI = Harness(
    name="gemini",
    title="Gemini CLI",
    lab="Google",
    folder=f"{_HOME}/.gemini",
    skills=f"{_HOME}/.agents/skills",
    hook=Hook(ConfigKey(_SETTINGS, "jsonc", ("hooks", "AfterAgent")), units_per_second=1000),
    mcp=Mcp(ConfigKey(_SETTINGS, "jsonc", ("mcpServers",))),
    headless=Headless(
        _startup,
        _read_event,
        retry=r"^(Attempt \d+ failed.{0,200}?Retrying)",
        mention=r"(?<!\\)@",
        takes_effort=False,
        # It takes a server only from the settings of a folder that it trusts, where `run` could plant a hook.
        takes_run_tool=False,
    ),
    project_settings=(".gemini", ".env"),
    project_skills=(".agents", ".gemini/skills", ".gemini/commands", ".gemini/agents"),
    instructions=("GEMINI.md",),
    lane=LaneFlags(_lane_command, _lane_warning, settings_file=".gemini/settings.json"),
    profile_variable="GEMINI_CLI_HOME",
    config_files=(
        f"${{GEMINI_CLI_SYSTEM_SETTINGS_PATH:-{_SYSTEM}/settings.json}}",
        ".gemini/settings.json",
        _SETTINGS,
        f"${{GEMINI_CLI_SYSTEM_DEFAULTS_PATH:-{_SYSTEM}/system-defaults.json}}",
    ),
    obstacles=_obstacles,
    install_todo="leave its sandbox off: no setting lets that write the store",
)
