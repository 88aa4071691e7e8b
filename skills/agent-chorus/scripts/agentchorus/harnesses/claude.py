"""Claude Code."""

from __future__ import annotations

import json
import re

from .config import SKILL, Obstacle
from .harness import ConfigKey, Grant, Harness, Hook, LaneFlags, Mcp, Wake
from .headless import (
    NO_REASON,
    RUN_SERVER,
    Headless,
    Job,
    Reply,
    Startup,
    busiest_model,
    count_at,
    list_at,
    option_words,
    price_at,
    run_server,
    string_at,
    table_at,
    tokens_in,
    value_at,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .config import Config, Installation
    from .harness import LaneRun

_FOLDER = "${CLAUDE_CONFIG_DIR:-~/.claude}"
_SETTINGS = f"{_FOLDER}/settings.json"
_MANAGED = ("/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json")
_FILE_RULE = r"(Read|Edit|Write|Grep|Glob)(\([^!\n\r]+\))?"
_HEADLESS_LANE_FLAGS = "--permission-mode=acceptEdits --allowedTools=mcp__agent-chorus,Bash"


def _startup(job: Job) -> Startup:
    schema = json.dumps(job.schema, separators=(",", ":")) if job.schema else ""
    options = {"--model": job.model, "--effort": job.effort, "--json-schema": schema, "--resume": job.session}
    command = ["claude", "-p", "--output-format", "stream-json", "--verbose", *option_words(options)]
    if not job.in_copy:
        return Startup(command)
    # `--restricted` keeps its file tools inside the folder, and makes it ignore every settings file but ours.
    command += ["--restricted", "--strict-mcp-config", f"--settings={job.private}/settings.json"]
    if job.may_edit:
        command += ["--tools=Read,Grep,Glob,Edit,Write", "--permission-mode=acceptEdits"]
    else:
        command += ["--tools=Read,Grep,Glob", "--permission-mode=dontAsk"]
    files = {"settings.json": json.dumps(_settings_in_copy(job))}
    if job.run_tool:
        command += [f"--mcp-config={job.private}/servers.json", f"--allowedTools=mcp__{RUN_SERVER}__run"]
        files["servers.json"] = json.dumps({"mcpServers": run_server(job)})
    command.append(f"--add-dir={job.cwd}")  # with the variable, it loads CLAUDE.md in spite of `--restricted`
    return Startup(command, {"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}, files)


def _settings_in_copy(job: Job) -> dict[str, Any]:
    """The user's settings, which may hold the login and the model, without all that allows or runs something."""
    own = table_at(job.config.read(_SETTINGS))
    rules: dict[str, list[str]] = {"deny": [], "ask": []}
    for kind, kept in rules.items():
        # In a rule, `/PATH` starts from the file's own folder, or for a project's file from the project.
        kept += (_rooted(rule, job.config.locate(_FOLDER)) for rule in list_at(own, "permissions", kind))
        for project in job.project_rules:
            # With `!`, a branch's rule would lift those before it.
            plain = (rule for rule in list_at(project, "permissions", kind) if re.fullmatch(_FILE_RULE, str(rule)))
            kept += (_rooted(rule, job.cwd) for rule in plain)
    guards = list_at(own, "hooks", "PreToolUse")  # a later hook, such as a formatter, would run the copy's code
    return {
        **own,
        "permissions": rules,
        "hooks": {"PreToolUse": guards},
        "enabledPlugins": {},
        "autoMemoryEnabled": False,
    }


def _rooted(rule: object, folder: str) -> str:
    return re.sub(r"^(Read|Edit|Write)\(/(?!/)", lambda found: f"{found[1]}(/{folder}/", str(rule))


def _read_event(reply: Reply, event: Any) -> Reply:
    """The `result` may be a late remark: a Stop hook, or the end of a background command, gives the model a turn."""
    kind = string_at(event, "type")
    if value_at(event, "parent_tool_use_id"):  # a subagent's
        return reply
    if kind == "result" or (not kind and event.keys() >= {"result", "session_id"}):
        return _read_result(reply, event)
    if string_at(event, "subtype") == "api_retry":
        words = (string_at(event, "error"), count_at(event, "error_status"))
        return reply.replace(retry=f"{' '.join(map(str, filter(None, words)))}, attempt {count_at(event, 'attempt')}")
    if reply.is_settled or reply.is_finished:
        return reply
    blocks = list_at(event, "message", "content")
    text = string_at(event, "message", "content") or "".join(string_at(block, "text") for block in blocks)
    if kind == "assistant" and not value_at(event, "error"):  # each block of a message is an event
        return reply.replace(answer=f"{reply.answer}\n\n{text}".strip("\n"))
    if kind == "user" and value_at(event, "isSynthetic") and text.startswith(("Stop hook", "[structured-output")):
        return reply.replace(is_settled=bool(reply.answer), session=string_at(event, "session_id"))
    is_restarted = kind == "user" or string_at(event, "subtype") == "init"
    return reply.replace(answer="") if is_restarted else reply  # words before a tool's result were commentary


def _read_result(reply: Reply, result: Any) -> Reply:
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    spent = tokens_in([value_at(result, "usage")], inputs, ["output_tokens"])
    # On a resumed session, `modelUsage` and the price go on from where they were. They include subagents.
    models, price = table_at(result, "modelUsage"), price_at(result, "total_cost_usd")
    inputs = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    totals = tokens_in(models.values(), inputs, ["outputTokens"])
    if totals.output_tokens is None:
        spent = spent.replace(cost_usd=price)
    else:
        reply = reply.replace(totals=totals.replace(cost_usd=price))
    reply = reply.replace(spent=reply.spent + spent, session=string_at(result, "session_id") or reply.session)
    if reply.is_finished:
        return reply
    text, subtype = string_at(result, "result"), string_at(result, "subtype")
    is_error = value_at(result, "is_error") or subtype.startswith("error")
    is_idle = count_at(result, "num_turns") == 0 and not text
    if not is_error and (is_idle or string_at(result, "origin", "kind") == "task-notification"):
        # A resumed session first reports the background commands that its last call left. The prompt comes next.
        return reply.replace(is_settled=False)
    reply = reply.replace(is_finished=True, model=busiest_model(models, "outputTokens"))
    if structured := table_at(result, "structured_output"):
        return reply.replace(answer=json.dumps(structured, ensure_ascii=False))
    if reply.is_settled:
        return reply
    if is_error:
        error = text or "\n".join(map(str, list_at(result, "errors"))) or subtype or NO_REASON
        return reply.replace(error=error, status=count_at(result, "api_error_status"))
    return reply.replace(answer=text)


def _obstacles(config: Config, ours: Installation) -> Iterator[Obstacle]:
    yield from config.switch("skill", f"skillOverrides.{SKILL}", "off", "user-invocable-only")
    yield from config.listing(
        "skill", "permissions.deny", "Skill", *(f"Skill({SKILL}{end})" for end in ("", " *", ":*"))
    )
    if not ours.has_server:
        rules = (f"Bash({start}*)" for start in ("", "python", "python3", "python3 ", "python3:"))
        yield from config.listing("skill", "permissions.deny", "Bash", *rules)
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
    headless=Headless(_startup, _read_event, mention=r"(?<![\w\\])@"),
    project_settings=(".claude", ".mcp.json"),
    project_skills=(".claude/skills", ".claude/commands", ".claude/agents"),
    instructions=("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/rules"),
    project_rules=(".claude/settings.json", ".claude/settings.local.json"),
    lane=LaneFlags(lambda run: run.with_options("--add-dir", "--mcp-config"), _lane_warning),
    profile_variable="CLAUDE_CONFIG_DIR",
    config_files=(*_MANAGED, ".claude/settings.local.json", ".claude/settings.json", _SETTINGS),
    obstacles=_obstacles,
)
