"""Codex CLI."""

from __future__ import annotations

import json
import re

from .config import SKILL, Obstacle
from .harness import ConfigKey, Grant, Harness, Hook, LaneFlags, Mcp, Trust, Wake
from .headless import (
    NO_REASON,
    RUN_SECONDS,
    UNREADABLE,
    Headless,
    Job,
    Reply,
    Startup,
    list_at,
    option_words,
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

_FOLDER = "${CODEX_HOME:-~/.codex}"
_CONFIG = f"{_FOLDER}/config.toml"
_MANAGED = ("/etc/codex/requirements.toml", "/etc/codex/managed_config.toml")
_ROOTS = ("sandbox_workspace_write", "writable_roots")
_PROFILE = "agent-chorus-seat"
_DENIALS = ("deny", "none")
_MAX_COMMENTARY_CHARS = 200
_SANDBOX_KEYS = ("default_permissions", "sandbox_mode", "allowed_permission_profiles", "allowed_sandbox_modes")
_SANDBOX_FLAGS = ("-s", "--sandbox", "--approve-for-me", "--full-auto", "--yolo", "--dangerously-bypass-approvals")


def _startup(job: Job) -> Startup:
    effort = job.effort and f"model_reasoning_effort={job.effort}"
    command = ["codex", "exec", "--json", *(["--skip-git-repo-check"] if job.outside_git else [])]
    command += option_words({"--model": job.model, "-c": effort})
    files = {}
    if job.schema and _is_strict(job.schema):
        command.append(f"--output-schema={job.private}/schema.json")
        files["schema.json"] = json.dumps(job.schema)
    if job.in_copy:
        command.append("--ignore-rules")  # a command that a rule allows runs outside the sandbox
        command += (f"--config={key}={_toml(value)}" for key, value in _settings_in_copy(job).items())
    elif stops := [name for name in job.config.names("hooks", "state") if ":stop:" in name]:
        # Such a hook can draw a remark after the answer, and nothing in the output tells the two apart.
        command.append(f"--config=hooks.state={_toml({name: {'enabled': False} for name in stops})}")
    return Startup([*command, *option_words({"resume": job.session}), "-"], files=files)


def _settings_in_copy(job: Job) -> dict[str, object]:
    """It has no tool that reads a file. Without `run` it keeps its shell for that, in a sandbox that sees the copy."""
    features = dict.fromkeys(("hooks", "apps", "plugins", "multi_agent", "view_image", "shell_snapshot"), False)
    if job.run_tool:
        features["shell_tool"] = False
    servers: dict[str, object] = {name: {"enabled": False} for name in job.config.names("mcp_servers")}
    servers.update(run_server(job, default_tools_approval_mode="approve", tool_timeout_sec=RUN_SECONDS, required=True))
    return {
        "approval_policy": "never",
        "sandbox_mode": "read-only",  # for a version that would put the user's `sandbox_mode` before our profile
        "default_permissions": _PROFILE,
        f"permissions.{_PROFILE}.filesystem": _access_in_copy(job),
        "shell_environment_policy.include_only": ["PATH", "HOME", "LANG"],
        "project_doc_fallback_filenames": [],  # a copy may have the branch's version of such a file
        "web_search": "disabled",
        "features": features,
        "mcp_servers": servers,
    }


def _access_in_copy(job: Job) -> dict[str, object]:
    """Its sandbox starts its own program again, so it must be able to read that, wherever it is."""
    copy = {".": "write", ".git": "read", ".codex": "read"} if job.may_edit else {".": "read"}
    access: dict[str, object] = {":minimal": "read", job.installation or ":root": "read", ":workspace_roots": copy}
    profiles = _with_its_bases(job.config, str(job.config.get("default_permissions")))
    for _, rules in (table for name in profiles for table in job.config.every("permissions", name, "filesystem")):
        access.update({path: rule for path, rule in table_at(rules).items() if rule in _DENIALS})
        copy.update({path: rule for path, rule in table_at(rules, ":workspace_roots").items() if rule in _DENIALS})
    return access


def _is_strict(schema: Any) -> bool:
    """OpenAI refuses a schema unless each object in it requires all of its keys, and allows no other."""
    if isinstance(schema, (list, tuple)):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if keys := table_at(schema, "properties"):
        is_closed = schema.get("additionalProperties") is False and set(list_at(schema, "required")) == set(keys)
        return is_closed and _is_strict(list(keys.values()))
    return _is_strict(list(schema.values()))


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)  # which is valid TOML, as long as it writes no surrogate pair


def _read_event(reply: Reply, event: Any) -> Reply:
    kind, item = string_at(event, "type"), string_at(event, "item", "type")
    if reply.is_finished:
        return reply
    if kind == "thread.started":
        return reply.replace(session=string_at(event, "thread_id"))
    if kind == "item.completed" and item == "agent_message":
        # Messages before the last are commentary. But a Stop hook of the system's can still draw a remark after the
        # answer, so a long message that led to no tool is kept too.
        earlier = "" if reply.has_used_tool or len(reply.answer) <= _MAX_COMMENTARY_CHARS else f"{reply.answer}\n\n"
        return reply.replace(answer=earlier + string_at(event, "item", "text"), has_used_tool=False)
    if item not in ("", "agent_message", "reasoning", "error"):
        return reply.replace(has_used_tool=True)
    if "agent_message" in string_at(event, UNREADABLE):
        return reply.replace(answer="")
    if kind == "error":  # a connection that it goes on to retry, or else `turn.failed` follows
        return reply.replace(retry=string_at(event, "message"))
    if kind == "turn.failed":
        return reply.replace(is_finished=True, error=string_at(event, "error", "message") or NO_REASON)
    if kind == "turn.completed":
        totals = tokens_in([value_at(event, "usage")], ["input_tokens"], ["output_tokens"])
        return reply.replace(is_finished=True, totals=totals)
    return reply


def is_adapter_failure(update: Any) -> bool:
    """The ACP adapter for Codex gives a provider's error as the model's text, and marks it only in this way."""
    return string_at(update, "_meta", "codex", "threadStatus", "type") == "systemError"


def _wake_command(session: str, text: str) -> list[str]:
    return ["codex", "queue", "--thread", session, "--message", text]


def _sandbox(config: Config) -> tuple[str, str, object]:
    """The file, key and value that choose its sandbox. In one file, a permission profile overrides `sandbox_mode`."""
    for file in config.files:
        for key in _SANDBOX_KEYS[:2]:
            if value := value_at(config.read(file), key):
                return config.locate(file), key, value
    return "", "", None


def _profile_table(config: Config) -> ConfigKey | None:
    """Under a permission profile, it ignores `writable_roots`. A built-in one, such as `:workspace`, has no table."""
    _, key, name = _sandbox(config)
    is_custom = key == "default_permissions" and isinstance(name, str) and config.get("permissions", name) is not None
    return ConfigKey(_CONFIG, "toml", ("permissions", str(name), "filesystem")) if is_custom else None


def _with_its_bases(config: Config, profile: str) -> list[str]:
    chain = [profile]
    while isinstance(base := config.get("permissions", chain[-1], "extends"), str) and base not in chain:
        chain.append(base)
    return chain


def _profile_access(config: Config, name: str, store: str) -> object:
    """What the profile's most specific rule for the store says. A profile overrides the one that it extends."""
    chain = _with_its_bases(config, name)
    rules = [
        (len(config.locate(path)), "write" if access is True and ":workspace" in chain else access)
        for profile in chain
        for key in ("filesystem", "workspace_roots")
        for _, table in config.every("permissions", profile, key)
        for path, access in (table.items() if isinstance(table, dict) else ())
        if access and config.covers(path, store)
    ]
    return max(rules, key=lambda rule: rule[0], default=(0, None))[1]


def _sandbox_obstacles(config: Config, store: str) -> Iterator[Obstacle]:
    file, key, value = _sandbox(config)
    rule = f'{_toml(store)} = "write"'
    if value in ("danger-full-access", ":danger-full-access"):
        return
    if value in (None, "workspace-write"):
        file, roots = config.replace(files=config.files[: config.files.index(_CONFIG)]).find(*_ROOTS)
        if (
            isinstance(roots, list)
            and file != config.locate(_CONFIG)
            and not any(config.covers(it, store) for it in roots)
        ):
            yield Obstacle("sandbox", file, f"its writable_roots replaces yours; add {store} to that list")
    elif value in ("read-only", ":read-only", ":workspace"):
        base = ":workspace" if value == ":workspace" else ":read-only"
        problem = f'with {key} = "{value}", Codex cannot write the store'
        remedy = f'replace that line with default_permissions = "{SKILL}", and add these lines at the end'
        profile = (f"[permissions.{SKILL}]", f'extends = "{base}"', f"[permissions.{SKILL}.filesystem]", rule)
        yield Obstacle("sandbox", file, f"{problem}; {remedy}", profile)
    elif not _profile_table(config):
        yield Obstacle("sandbox", file, f"{key} names no known mode or profile; correct it")
    elif _profile_access(config, str(value), store) != "write":
        problem = f"the profile {value} does not let Codex write the store; merge in these lines"
        header = f"[permissions.{_toml(value)}.filesystem]"
        yield Obstacle("sandbox", file, problem, (header, rule))


def _obstacles(config: Config, ours: Installation) -> Iterator[Obstacle]:
    yield from _sandbox_obstacles(config, ours.store)
    for file, entry in config.items("skills", "config"):
        is_ours = string_at(entry, "name") == SKILL or config.covers(string_at(entry, "path"), f"{ours.skill}/SKILL.md")
        if is_ours and value_at(entry, "enabled") is False:
            yield Obstacle("skill", file, "an entry in skills.config switches the skill off; remove that entry")
    yield from config.switch("skill", "skills.include_instructions", False)
    feature = "hooks" if config.get("features", "hooks") is not None else "codex_hooks"  # its earlier name
    yield from config.switch("hook", f"features.{feature}", False)
    yield from config.replace(files=_MANAGED).switch("hook", "allow_managed_hooks_only", True)


def _lane_config(run: LaneRun) -> Config:
    """With the file that `--profile NAME` adds."""
    names = re.findall(r"\0(?:-p|--profile)[=\0]?([^\0]+)", "\0".join(run.given))
    return run.config.replace(files=[*(f"{_FOLDER}/{name}.config.toml" for name in names), *run.config.files])


def _has_sandbox_option(run: LaneRun) -> bool:
    return run.has_option(*_SANDBOX_FLAGS) or any(
        f"{key}=" in word.replace(" ", "") for word in run.given for key in _SANDBOX_KEYS
    )


def _lane_warning(run: LaneRun) -> str:
    file, key, value = _sandbox(_lane_config(run))
    if value not in ("read-only", ":read-only") or _has_sandbox_option(run):
        return ""
    return (
        f"{key} in {file} keeps Codex from writing in the lane; to allow that, end with `-- --sandbox=workspace-write`"
    )


def _lane_command(run: LaneRun) -> list[str]:
    config, given, server = _lane_config(run), run.given, run.server
    options = [] if _lane_warning(run) else [f"--add-dir={folder}" for folder in run.folders]
    # With no setting, its sandbox is read-only until the project is trusted. But this flag replaces the user's own
    # choice, even a profile that denies files, so it is left out if there is one, or a file that cannot be parsed.
    may_be_set = any(map(config.get, _SANDBOX_KEYS)) or None in map(config.read, config.files)
    if not (may_be_set or _has_sandbox_option(run)):
        options.append("--sandbox=workspace-write")
    table = {"command": server.command, "args": server.args, **{f"env.{k}": v for k, v in server.env.items()}}
    options += [f"--config=mcp_servers.{server.name}.{k}={_toml(v)}" for k, v in table.items()]
    at = 2 if len(given) > 1 and given[1] in ("exec", "resume") else 1
    return [*given[:at], *options, *given[at:]]


CODEX = Harness(
    name="codex",
    title="Codex",
    lab="OpenAI",
    folder=_FOLDER,
    skills="~/.agents/skills",
    grant=Grant(
        ConfigKey(_CONFIG, "toml", _ROOTS),
        advice="writable_roots under [sandbox_workspace_write] in ~/.codex/config.toml, or --add-dir",
        table=_profile_table,
    ),
    hook=Hook(
        ConfigKey(f"{_FOLDER}/hooks.json", "json", ("hooks", "Stop")),
        wake=Wake({"async": True}, _wake_command),
        trust=Trust(
            ConfigKey(_CONFIG, "toml", ("hooks", "state")),
            record="/hooks.json:stop:{group}:{hook}",
            digest_key="trusted_hash",
            enabled_key="enabled",
            todo="trust the two hooks when Codex asks, or under /hooks; until then it skips them",
        ),
    ),
    # Without this option, `codex exec` cancels every call to a tool.
    mcp=Mcp(ConfigKey(_CONFIG, "toml", ("mcp_servers",)), {"default_tools_approval_mode": "approve"}),
    headless=Headless(_startup, _read_event),
    project_settings=(".codex",),
    project_skills=(".agents", ".codex/skills"),
    instructions=("AGENTS.md", "AGENTS.override.md"),
    offline_variable="CODEX_SANDBOX_NETWORK_DISABLED",
    lane=LaneFlags(_lane_command, _lane_warning),
    profile_variable="CODEX_HOME",
    config_files=(*_MANAGED, ".codex/config.toml", _CONFIG, "/etc/codex/config.toml"),
    obstacles=_obstacles,
)
