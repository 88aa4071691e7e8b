"""Codex CLI."""

from __future__ import annotations

import json

from .harness import ConfigKey, Grant, Harness, Hook, LaneFlags, Marks, Mcp, Trust, Wake
from .headless import NO_REASON, Headless, Reply, Settings, first_json, option_words, string_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from .harness import Server

_FOLDER = "${CODEX_HOME:-~/.codex}"
_CONFIG = f"{_FOLDER}/config.toml"


def _headless_command(settings: Settings, session: str) -> list[str]:
    effort = settings.effort and f"model_reasoning_effort={settings.effort}"
    options = option_words({"--model": settings.model, "-c": effort, "resume": session})
    return ["codex", "exec", "--json", *(["--skip-git-repo-check"] if settings.outside_git else []), *options, "-"]


def _read_output(output: str) -> Reply:
    reply = Reply()
    for event in map(first_json, output.split("\n")):
        kind = string_at(event, "type")
        if kind == "thread.started":
            reply = reply.replace(session=string_at(event, "thread_id"))
        elif kind == "item.completed" and string_at(event, "item", "type") == "agent_message":
            reply = reply.replace(answer=string_at(event, "item", "text"))  # messages before the last are commentary
        elif kind == "turn.failed":  # an `error` event alone may be a connection that it goes on to retry
            reply = reply.replace(error=string_at(event, "error", "message") or NO_REASON)
    return reply


def _wake_command(session: str, text: str) -> list[str]:
    return ["codex", "queue", "--thread", session, "--message", text]


def _lane_command(given: Sequence[str], folders: Sequence[str], server: Server) -> list[str]:
    options = [f"--add-dir={folder}" for folder in folders]
    if not any(word.startswith(("-s", "--sandbox")) for word in given[1:]):
        options.append("--sandbox=workspace-write")  # its read-only sandbox ignores --add-dir
    table = {"command": server.command, "args": server.args, **{f"env.{k}": v for k, v in server.env.items()}}
    # A JSON string or list is valid TOML, as long as no character is written as a surrogate pair.
    options += [f"--config=mcp_servers.{server.name}.{k}={json.dumps(v, ensure_ascii=False)}" for k, v in table.items()]
    at = 2 if len(given) > 1 and given[1] in ("exec", "resume") else 1
    return [*given[:at], *options, *given[at:]]


CODEX = Harness(
    name="codex",
    title="Codex",
    lab="OpenAI",
    folder=_FOLDER,
    skills="~/.agents/skills",
    grant=Grant(
        ConfigKey(_CONFIG, "toml", ("sandbox_workspace_write", "writable_roots")),
        advice="writable_roots under [sandbox_workspace_write] in ~/.codex/config.toml, or --add-dir",
    ),
    hook=Hook(
        ConfigKey(f"{_FOLDER}/hooks.json", "json", ("hooks", "Stop")),
        wake=Wake({"async": True}, _wake_command),
        trust=Trust(
            ConfigKey(_CONFIG, "toml", ("hooks", "state")),
            record="/hooks.json:stop:{group}:{hook}",
            todo="trust the two hooks when Codex asks, or under /hooks; until then it skips them",
        ),
    ),
    # Without this option, `codex exec` cancels every call to a tool.
    mcp=Mcp(ConfigKey(_CONFIG, "toml", ("mcp_servers",)), {"default_tools_approval_mode": "approve"}),
    marks=Marks("CODEX_THREAD_ID", process="codex.*", call_key="threadId", call_key_is_id=True),
    headless=Headless(_headless_command, _read_output),
    lane=LaneFlags(_lane_command),
    profile_variable="CODEX_HOME",
)
