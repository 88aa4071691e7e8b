"""Whether each harness on this machine is fitted out. It changes nothing."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..errors import Refusal
from ..hook.notes import usual_store
from ..store import places
from ..value import Value
from . import skills
from .config import files, settings
from .config.brackets import Uncertain
from .layouts import SKILL, Layout, lasting_python, layouts


class Finding(Value):
    subject: str
    ok: bool
    detail: str
    fix: str | None = None  # the one command that mends it


def faults(env: Mapping[str, str]) -> list[Finding]:
    """The skill, the store's grant and the hook of each harness that is found, whether in order or not."""
    findings = []
    for layout in layouts(env).values():
        if not layout.is_found(env):
            continue
        install = shlex.join([sys.executable, places.SCRIPT, "install", "--harness", layout.name])
        for part, check in (("skill", _skill), ("sandbox", _grant), ("hook", _hook)):
            try:
                verdicts = list(check(layout, env))
            except (Uncertain, Refusal, OSError) as why:
                verdicts = [(False, f"cannot be checked: {why}")]
            findings += [Finding(f"{layout.name} {part}", ok, text, None if ok else install) for ok, text in verdicts]
        if layout.name == "codex" and findings[-1].ok and (untrusted := _untrusted(layout)):
            findings.append(untrusted)
    return findings


def _skill(layout: Layout, _env: Mapping[str, str]) -> Iterator[tuple[bool, str]]:
    folder = f"{layout.skills}/{SKILL}"
    try:
        found = skills.condition(folder, skills.available()[0])
    except Refusal:  # this copy has no skill text to compare with
        found = "current" if os.path.isfile(layout.script) else "missing"
    state = {"current": "is in place", "missing": "is missing"}.get(found, "differs from this program's")
    yield found == "current", f"{folder} {state}"


def _grant(layout: Layout, env: Mapping[str, str]) -> Iterator[tuple[bool, str]]:
    store = env.get("AGENT2AGENT_HOME") or usual_store(places.config_file(env, os.curdir), env)
    for setting in layout.grant(store or ""):
        if not store or not os.path.isdir(store := places.absolute(store, env, os.curdir)):
            yield False, "there is no user-level store to grant"
            return
        listed = _read(setting.file, setting.syntax, setting.keys)
        roots = [root for root in listed if isinstance(root, str)] if isinstance(listed, list) else []
        is_granted = any(places.is_within(store, places.absolute(root, env, layout.folder)) for root in roots)
        yield is_granted, f"{setting.file} {'grants' if is_granted else 'does not grant'} {store}"


def _hook(layout: Layout, _env: Mapping[str, str]) -> Iterator[tuple[bool, str]]:
    hooks = _our_hooks(layout)
    if not hooks:
        yield False, f"{layout.hook_file} does not have it"
    # Another Python than this one may have installed it.
    elif gone := [path for words in hooks.values() for path in words if path[:1] == "/" and not os.path.exists(path)]:
        yield False, f"it runs {gone[0]}, which is missing"
    else:
        yield True, f"{layout.hook_file} has it"


def _untrusted(layout: Layout) -> Finding | None:
    """Only Codex can say whether a recorded trust still fits the hook, but a hook without one is surely skipped."""
    with suppress(Uncertain):
        trusted = _read(layout.mcp_file, "toml", ("hooks", "state"))
        names = list(trusted) if isinstance(trusted, dict) else []
        if not all(any(name.endswith(f"/hooks.json:stop:{place}") for name in names) for place in _our_hooks(layout)):
            return Finding(
                "codex hook trust", False, "Codex skips the hooks until you trust them as it starts", "codex"
            )
    return None


def _our_hooks(layout: Layout) -> dict[str, list[str]]:
    """The words of each one's command, by its place in the file: `GROUP:HOOK`."""
    setting = layout.hook(lasting_python())
    found = {}
    try:
        for group_index, group in enumerate(_read(setting.file, setting.syntax, setting.keys) or ()):
            for index, hook in enumerate(group.get("hooks", ())):
                if shlex.quote(layout.script) + " hook" in hook.get("command", ""):
                    found[f"{group_index}:{index}"] = shlex.split(hook["command"])
    except (AttributeError, TypeError, ValueError):
        raise Uncertain(f"{setting.file}: {'.'.join(setting.keys)} is not a list of hooks") from None
    return found


def _read(file: str, syntax: str, keys: tuple[str, ...]) -> Any:
    try:
        return settings.read(files.load(file), syntax, keys)
    except Uncertain as why:
        raise Uncertain(f"{file}: {why}") from None
