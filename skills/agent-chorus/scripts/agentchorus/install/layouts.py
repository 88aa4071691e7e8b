"""Where each harness keeps its skills and settings, and which settings it needs."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping

from ..value import Value
from .config.settings import Setting

TITLES = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI"}
SKILL = "agent-chorus"
_SEND_BACK_SECONDS = 10
_WAKE_SECONDS = 7 * 24 * 3600  # a hook that waits expires in silence


class Layout(Value):
    name: str
    folder: str
    skills: str
    hook_file: str
    grant_file: str | None  # Gemini's sandbox has no setting that opens a folder
    mcp_file: str

    @property
    def script(self) -> str:
        return f"{self.skills}/{SKILL}/scripts/agent_chorus.py"

    def is_found(self, env: Mapping[str, str]) -> bool:
        return os.path.isdir(self.folder) or shutil.which(self.name, path=env.get("PATH", "")) is not None

    def grant(self, store: str) -> list[Setting]:
        if self.grant_file is None:
            return []
        is_codex = self.name == "codex"
        keys = ("sandbox_workspace_write", "writable_roots") if is_codex else ("permissions", "additionalDirectories")
        return [Setting("grant", self.grant_file, self._syntax(self.grant_file), keys, store, is_item=True)]

    def hook(self, python: str) -> Setting:
        # Python exits 2 when its script has gone, which a harness takes for "block". With `exec`, the hook is the
        # harness's own child.
        command = f"test ! -r {shlex.quote(self.script)} || exec {shlex.join([python, '-S', self.script, 'hook'])}"
        send_back = {"type": "command", "command": command, "timeout": _SEND_BACK_SECONDS}
        wake = {"type": "command", "command": f"{command} --wake", "timeout": _WAKE_SECONDS, "async": True}
        event, hooks = {
            "claude": ("Stop", [send_back, {**wake, "asyncRewake": True}]),
            "codex": ("Stop", [send_back, wake]),
            "gemini": ("AfterAgent", [{**send_back, "timeout": 1000 * _SEND_BACK_SECONDS}]),
        }[self.name]
        syntax = self._syntax(self.hook_file)
        return Setting("hook", self.hook_file, syntax, ("hooks", event), {"hooks": hooks}, is_item=True)

    def mcp(self, python: str) -> Setting:
        server = {"command": python, "args": [self.script, "mcp"]}
        table, value = {
            "claude": ("mcpServers", {"type": "stdio", **server}),
            "codex": ("mcp_servers", {**server, "default_tools_approval_mode": "approve"}),
            "gemini": ("mcpServers", server),
        }[self.name]
        return Setting("mcp", self.mcp_file, self._syntax(self.mcp_file), (table, SKILL), value, is_item=False)

    def _syntax(self, file: str) -> str:
        return "toml" if file.endswith(".toml") else "jsonc" if self.name == "gemini" else "json"


def layouts(env: Mapping[str, str]) -> dict[str, Layout]:
    def folder(variable: str, default: str) -> str:
        return os.path.abspath(env.get(variable) or default)

    home = folder("HOME", os.path.expanduser("~"))
    claude, codex = folder("CLAUDE_CONFIG_DIR", f"{home}/.claude"), folder("CODEX_HOME", f"{home}/.codex")
    claude_settings, claude_state = f"{claude}/settings.json", f"{folder('CLAUDE_CONFIG_DIR', home)}/.claude.json"
    gemini_home, codex_config = folder("GEMINI_CLI_HOME", home), f"{codex}/config.toml"
    gemini, gemini_settings = f"{gemini_home}/.gemini", f"{gemini_home}/.gemini/settings.json"
    return {
        "claude": Layout("claude", claude, f"{claude}/skills", claude_settings, claude_settings, claude_state),
        "codex": Layout("codex", codex, f"{home}/.agents/skills", f"{codex}/hooks.json", codex_config, codex_config),
        "gemini": Layout("gemini", gemini, f"{gemini_home}/.agents/skills", gemini_settings, None, gemini_settings),
    }


def lasting_python() -> str:
    """This interpreter, or the one under its virtual environment, which `pipx run` and `uvx` throw away."""
    return sys.executable if sys.prefix == sys.base_prefix else os.path.realpath(sys.executable)
