"""The checks of each harness's installation. They change nothing."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..config import files, settings
from ..config.brackets import Uncertain
from ..config.layers import read_whole
from ..errors import Refusal
from ..harnesses.config import SKILL, Config, Installation, Obstacle
from ..harnesses.harness import Trust
from ..harnesses.headless import string_at, value_at
from ..hook.notes import usual_store
from ..store import places
from ..value import Value
from . import skills
from .layouts import Layout, found_harnesses, missing_program
from .manifest import Manifest, manifest_path


class Finding(Value):
    subject: str
    ok: bool
    detail: str
    fix: str | None = None  # the one command that fixes it, or that opens the file to edit
    lines: tuple[str, ...] = ()  # to add to that file


def faults(env: Mapping[str, str], project: str | None = None) -> Iterator[Finding]:
    """The skills, the store's grant and the hook of each harness that is found, whether in order or not."""
    try:
        manifest = Manifest(places.config_file(env, os.curdir))
    except Refusal as refusal:  # which stops `install` too
        manifest, path = None, manifest_path(places.config_file(env, os.curdir))
        yield Finding("install", False, refusal.cause, shlex.join(["mv", path, f"{path}.damaged"]))
    for harness in found_harnesses(env):
        if harness.skills:
            yield from _Checks(Layout(harness, env), env, project, manifest).findings()
        else:
            yield Finding(harness.name, True, "it has no skill folder, so there is nothing to install")


def obstacles(layout: Layout, config: Config, store: str) -> list[Obstacle]:
    """The harness's settings that keep the skill, the grant or the hook from working."""
    commands, server = [], []
    with suppress(Uncertain):
        commands, server = list(layout.our_hooks().values()), layout.our_server()
    ours = Installation(store, os.path.realpath(f"{layout.skills}/{SKILL}"), commands, bool(server))
    return list(layout.harness.obstacles(config, ours)) if layout.harness.obstacles else []


class _Checks:
    def __init__(self, layout: Layout, env: Mapping[str, str], project: str | None, manifest: Manifest | None) -> None:
        self._layout, self._env, self._config, self._manifest = layout, env, layout.config(project), manifest
        store = env.get("AGENT2AGENT_HOME") or usual_store(places.config_file(env, os.curdir), env)
        self._store = places.absolute(store, env, os.curdir) if store else ""
        self._obstacles = obstacles(layout, self._config, self._store)

    def findings(self) -> Iterator[Finding]:
        """What `install` can fix comes first. A part is ok only if no setting is in its way either."""
        layout = self._layout
        install = shlex.join([sys.executable, places.SCRIPT, "install", "--harness", layout.name])
        yield from self._unreadable_files()
        for part, check in (("skill", self._skill), ("sandbox", self._grant), ("hook", self._hook)):
            subject, in_the_way = f"{layout.name} {part}", [it for it in self._obstacles if it.part == part]
            try:
                ok, detail = check()
            except (Uncertain, Refusal, OSError) as why:
                ok, detail = False, f"cannot be checked: {why}"
            if not ok:
                yield Finding(subject, False, detail, install)
            elif in_the_way:
                yield from (
                    Finding(subject, False, f"{it.source}: {it.problem}", _way_to_change(it.source), it.lines)
                    for it in in_the_way
                )
            elif detail:
                yield Finding(subject, True, detail)
        if ok and layout.harness.hook and layout.harness.hook.trust:
            with suppress(Uncertain):  # reported as an unreadable file
                yield from self._trust(layout.harness.hook.trust)
        with suppress(Uncertain):
            yield from self._server(install)

    def _unreadable_files(self) -> Iterator[Finding]:
        """The harness may refuse to start with one, and any setting in it may be in the way."""
        for file in self._config.files:
            path = self._config.locate(file)
            try:
                read_whole(path, is_toml=file.endswith(".toml"))
            except Uncertain as why:
                yield Finding(f"{self._layout.name} settings", False, f"{path}: {why}", _way_to_change(path))

    def _server(self, install: str) -> Iterator[Finding]:
        layout = self._layout
        if layout.harness.mcp and (gone := missing_program(shlex.join(layout.our_server()))):
            file, entries = layout.path(layout.harness.mcp.at.file), self._manifest.entries if self._manifest else ()
            recorded = (it.setting for it in entries if it.setting.purpose == "mcp" and it.setting.file == file)
            fix = install if any(settings.is_present(files.load(file), it) for it in recorded) else _way_to_change(file)
            yield Finding(f"{layout.name} MCP server", False, f"it runs {gone}, which is missing", fix)

    def _skill(self) -> tuple[bool, str]:
        shelf = self._layout.skills
        try:
            found = {skill.name: skills.condition(f"{shelf}/{skill.name}", skill) for skill in skills.available()}
        except Refusal:  # this copy has no skill text to compare with
            found = {SKILL: "current" if os.path.isfile(self._layout.script) else "missing"}
        name = next((name for name in found if found[name] != "current"), SKILL)
        state = {"current": "is in place", "missing": "is missing"}.get(found[name], "differs from this program's")
        return found[name] == "current", f"{shelf}/{name} {state}"

    def _grant(self) -> tuple[bool, str]:
        layout, store = self._layout, self._store
        if not (grant := layout.harness.grant):
            return True, ""
        if not os.path.isdir(store):
            return False, "there is no user-level store to grant"
        file, listed = layout.path(grant.at.file), layout.read(grant.at)
        if grant.table and grant.table(self._config):  # the obstacles judge it; `install` helps if it would add a rule
            is_obstructed = any(it.part == "sandbox" for it in self._obstacles)
            rules = layout.grant(store)[1:]
            is_granted = not is_obstructed or all(
                settings.read(files.load(it.file), it.syntax, it.keys) for it in rules
            )
        else:
            roots = [root for root in listed if isinstance(root, str)] if isinstance(listed, list) else []
            is_granted = any(places.is_within(store, places.absolute(root, self._env, layout.folder)) for root in roots)
        return is_granted, f"{file} {'grants' if is_granted else 'does not grant'} {store}"

    def _hook(self) -> tuple[bool, str]:
        if not (hook := self._layout.harness.hook):
            return True, ""
        commands, file = self._layout.our_hooks().values(), self._layout.path(hook.at.file)
        if not commands:
            return False, f"{file} does not have it"
        if gone := next(filter(None, map(missing_program, commands)), None):
            return False, f"it runs {gone}, which is missing"
        if all(command.endswith("--wake") for command in commands):
            return False, f"{file} lacks the hook that sends an agent back to its turn"
        if hook.wake and not any(command.endswith("--wake") for command in commands):
            return False, f"{file} lacks the hook that wakes an idle agent"
        return True, f"{file} has it"

    def _trust(self, trust: Trust) -> Iterator[Finding]:
        """Only the harness can compute a hook's digest, but `install` notes those of the hooks that it replaces."""
        layout, earlier = self._layout, self._manifest.trusted if self._manifest else {}
        records, subject, title = layout.trust_records(), f"{layout.name} hook trust", layout.harness.title
        digests = {command: string_at(record, trust.digest_key) for command, record in records.items()}
        if not all(digest and earlier.get(digest, command) == command for command, digest in digests.items()):
            yield Finding(subject, False, f"{title} skips the hooks until you trust them as it starts", layout.name)
        elif any(value_at(record, trust.enabled_key) is False for record in records.values()):
            yield Finding(subject, False, f"a hook is switched off in {title}; switch it on under /hooks", layout.name)


def _way_to_change(source: str) -> str:
    return f"${{EDITOR:-vi}} {shlex.quote(source)}" if os.path.isabs(source) else f"unset {source}"
