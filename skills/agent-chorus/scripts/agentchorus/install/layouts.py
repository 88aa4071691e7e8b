"""A harness's folders on this machine, and the settings that `install` puts in its files."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping

from ..harnesses.harness import ConfigKey, Harness, expand
from ..harnesses.registry import HARNESSES
from .config.settings import Setting

SKILL = "agent-chorus"
_SEND_BACK_SECONDS = 10
_WAKE_SECONDS = 7 * 24 * 3600  # a hook that waits expires in silence


class Layout:
    """Each method returns no setting if the harness lacks that capability."""

    def __init__(self, harness: Harness, env: Mapping[str, str]) -> None:
        self.harness, self.name, self._env = harness, harness.name, env
        self.folder = self.path(harness.folder)
        remedy = "Leave it out. It can still take a seat through the command line."
        self.skills = self.path(harness.require(harness.skills, "skill folder to install into", remedy))
        self.script = f"{self.skills}/{SKILL}/scripts/agent_chorus.py"

    def path(self, written: str) -> str:
        return expand(written, self._env)

    def grant(self, store: str) -> list[Setting]:
        grant = self.harness.grant
        return [self._setting("grant", grant.at, store, is_item=True)] if grant else []

    def hook(self, python: str) -> list[Setting]:
        if not (hook := self.harness.hook):
            return []
        # Python exits 2 when its script has gone, which a harness takes for "block". With `exec`, the hook is the
        # harness's own child.
        command = f"test ! -r {shlex.quote(self.script)} || exec {shlex.join([python, '-S', self.script, 'hook'])}"
        hooks = [{"type": "command", "command": command, "timeout": _SEND_BACK_SECONDS * hook.units_per_second}]
        if hook.wake:
            timeout = _WAKE_SECONDS * hook.units_per_second
            hooks.append({"type": "command", "command": f"{command} --wake", "timeout": timeout, **hook.wake.options})
        return [self._setting("hook", hook.at, {"hooks": hooks}, is_item=True)]

    def mcp(self, python: str) -> list[Setting]:
        if not (mcp := self.harness.mcp):
            return []
        server = {"command": python, "args": [self.script, "mcp"], **mcp.options}
        return [self._setting("mcp", mcp.at.replace(keys=(*mcp.at.keys, SKILL)), server, is_item=False)]

    def _setting(self, purpose: str, at: ConfigKey, value: object, *, is_item: bool) -> Setting:
        return Setting(purpose, self.path(at.file), at.syntax, at.keys, value, is_item)


def found_harnesses(env: Mapping[str, str]) -> list[Harness]:
    """Those that are on PATH or have their settings folder."""
    return [
        harness
        for harness in HARNESSES.values()
        if os.path.isdir(expand(harness.folder, env)) or shutil.which(harness.name, path=env.get("PATH", ""))
    ]


def lasting_python() -> str:
    """This interpreter, or the one under its virtual environment, which `pipx run` and `uvx` throw away."""
    return sys.executable if sys.prefix == sys.base_prefix else os.path.realpath(sys.executable)
