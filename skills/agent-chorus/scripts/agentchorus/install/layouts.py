"""A harness's folders on this machine, the settings that `install` puts in its files, and its record of them."""

from __future__ import annotations

import filecmp
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .. import config
from ..config import Setting, load_config
from ..config.syntax import Uncertain
from ..errors import Refusal
from ..harnesses.config import SKILL, Config, Installation, Obstacle
from ..harnesses.harness import ConfigKey, Harness, expand
from ..harnesses.headless import list_at, string_at
from ..harnesses.registry import HARNESSES
from ..store.files import make_folders, read_bytes, remove, replace_file
from ..value import Value

_SEND_BACK_SECONDS = 10
_WAKE_SECONDS = 7 * 24 * 3600  # a hook that waits expires in silence

_VERSION = 1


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

    def config(self, project: str | None = None) -> Config:
        return load_config(self.harness, self._env, project)

    def read(self, at: ConfigKey) -> Any:
        file = self.path(at.file)
        try:
            return config.read(config.load(file), at.syntax, at.keys)
        except Uncertain as why:
            raise Uncertain(f"{file}: {why}") from None

    def our_hooks(self) -> dict[tuple[int, int], str]:
        """The command of each hook that runs our script, by its group's position and its own in the group."""
        if not (hook := self.harness.hook):
            return {}
        try:
            return {
                (group_index, index): entry["command"]
                for group_index, group in enumerate(self.read(hook.at) or ())
                for index, entry in enumerate(group.get("hooks", ()))
                if shlex.quote(self.script) + " hook" in entry.get("command", "")
            }
        except (AttributeError, TypeError):
            raise Uncertain(f"{self.path(hook.at.file)}: {'.'.join(hook.at.keys)} is not a list of hooks") from None

    def our_server(self) -> list[str]:
        """The words of the MCP server's command, or none if it is not registered."""
        mcp = self.harness.mcp
        server = mcp and self.read(mcp.at.replace(keys=(*mcp.at.keys, SKILL)))
        return [string_at(server, "command"), *map(str, list_at(server, "args"))] if server else []

    def is_for_another_python(self, command: str, python: str) -> bool:
        """Whether `install` wrote this hook command when it was run with another Python."""
        start, end = map(re.escape, self._hook_command("@PYTHON@").split("@PYTHON@"))
        written = re.fullmatch(rf"{start}(/\S+|'/[^']+'){end}( --wake)?", command)
        return bool(written and written[1] != shlex.quote(python))

    def trust_records(self) -> dict[str, object]:
        """The harness's record for each command in `our_hooks`, or None. Empty if it keeps no such records."""
        if not (trust := self.harness.hook and self.harness.hook.trust):
            return {}
        table, folder = self.read(trust.at), os.path.realpath(self.folder)
        known = table if isinstance(table, dict) else {}
        names = [name for name in known if os.path.realpath(os.path.dirname(name)) == folder]
        records = {}
        for (group, index), command in self.our_hooks().items():
            ending = trust.record.format(group=group, hook=index)
            records[command] = next((known[name] for name in names if name.endswith(ending)), None)
        return records

    def grant(self, store: str) -> list[Setting]:
        if not (grant := self.harness.grant):
            return []
        # The list is written in any case, since a flag can switch the harness back to it for one run.
        found = [self._setting("grant", grant.at, store, is_item=True)]
        if table := grant.table and grant.table(self.config()):
            found.append(self._setting("grant", table.replace(keys=(*table.keys, store)), "write", is_item=False))
        return found

    def hook(self, python: str) -> list[Setting]:
        if not (hook := self.harness.hook):
            return []
        command = self._hook_command(python)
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

    def _hook_command(self, python: str) -> str:
        # Python exits 2 when its script has gone, which a harness takes for "block". With `exec`, the hook is the
        # harness's own child.
        return f"test ! -r {shlex.quote(self.script)} || exec {shlex.join([python, '-S', self.script, 'hook'])}"

    def _setting(self, purpose: str, at: ConfigKey, value: object, *, is_item: bool) -> Setting:
        return Setting(purpose, self.path(at.file), at.syntax, at.keys, value, is_item)


def found_harnesses(env: Mapping[str, str]) -> list[Harness]:
    """Those that are on PATH or have their settings folder."""
    return [
        harness
        for harness in HARNESSES.values()
        if os.path.isdir(expand(harness.folder, env)) or shutil.which(harness.name, path=env.get("PATH", ""))
    ]


def missing_program(command: str) -> str | None:
    """A file that a hook's command names and that is gone. Another Python than this one may have installed it."""
    with suppress(ValueError):
        return next((word for word in shlex.split(command) if word[:1] == "/" and not os.path.exists(word)), None)
    return None


def lasting_python() -> str:
    """This interpreter, or the one under its virtual environment, which `pipx run` and `uvx` throw away.

    Following the environment's link would end, under Homebrew, in a folder that the next `brew upgrade` removes.
    `home` in pyvenv.cfg is the folder by which the interpreter was called, and that one stays.
    """
    if sys.prefix == sys.base_prefix:
        return sys.executable
    home = re.search(r"(?m)^home\s*=\s*(/.*?)\s*$", os.fsdecode(read_bytes(f"{sys.prefix}/pyvenv.cfg")))
    names = ("python3", f"python3.{sys.version_info.minor}", "python")
    paths = (os.path.join(home[1], name) for name in names if home)
    same = (path for path in paths if os.path.isfile(path) and filecmp.cmp(path, sys.executable))
    return next(same, os.path.realpath(sys.executable))


def obstacles(layout: Layout, config: Config, store: str) -> list[Obstacle]:
    """The harness's settings that keep the skill, the grant or the hook from working."""
    commands, server = [], []
    with suppress(Uncertain):
        commands, server = list(layout.our_hooks().values()), layout.our_server()
    ours = Installation(store, os.path.realpath(f"{layout.skills}/{SKILL}"), commands, bool(server))
    return list(layout.harness.obstacles(config, ours)) if layout.harness.obstacles else []


class Placement(Value):
    harness: str
    setting: Setting
    keys_found: int  # how many of the setting's keys the file already had


def manifest_path(config_file: str) -> str:
    return os.path.join(os.path.dirname(config_file), "agent-chorus-install.json")


class Manifest:
    """What `install` has added, so that `--uninstall` takes out that and nothing that was there before."""

    def __init__(self, config_file: str) -> None:
        self.path = manifest_path(config_file)
        self.shelves: dict[str, list[str]] = {}  # each installed harness's skill folders
        self.entries: list[Placement] = []
        self.created: list[str] = []  # files and folders, to remove once they are empty again
        self.trusted: dict[str, str] = {}  # for a digest that a harness recorded, the hook command that it was made for
        try:
            self._load(read_bytes(self.path))
        except FileNotFoundError:
            return
        except (ValueError, KeyError, TypeError, RecursionError):
            cause = f"the record of what was installed, {self.path}, is damaged or from a later version"
            remedy = "Use that version, or move the file away; `--uninstall` will then leave earlier settings in place."
            raise Refusal("damaged", cause, remedy) from None

    def has(self, harness: str, purpose: str) -> bool:
        return any(it.harness == harness and it.setting.purpose == purpose for it in self.entries)

    def note_missing(self, path: str) -> None:
        """Call this before making `path`."""
        while not os.path.lexists(path):
            if path not in self.created:
                self.created.append(path)
            path = os.path.dirname(path)

    def save(self) -> None:
        if not (self.shelves or self.entries):
            remove(self.path)
            return
        settings = [{"harness": it.harness, "keys_found": it.keys_found, **it.setting.as_json()} for it in self.entries]
        stored = {"version": _VERSION, "shelves": self.shelves, "settings": settings, "created": self.created}
        if self.trusted:
            stored["trusted"] = self.trusted
        make_folders(os.path.dirname(self.path))
        replace_file(self.path, [json.dumps(stored, indent=2).encode() + b"\n"])

    def _load(self, content: bytes) -> None:
        stored = json.loads(content)
        if stored["version"] != _VERSION:
            raise ValueError
        self.shelves = {name: list(map(str, folders)) for name, folders in dict(stored["shelves"]).items()}
        self.created = list(map(str, stored["created"]))
        self.trusted = dict(stored.get("trusted", {}))
        for it in stored["settings"]:
            keys = tuple(map(str, it["keys"]))
            setting = Setting(it["purpose"], str(it["file"]), it["syntax"], keys, it["value"], it["is_item"])
            self.entries.append(Placement(it["harness"], setting, int(it["keys_found"])))
