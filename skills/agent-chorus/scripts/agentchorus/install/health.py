"""The checks of each harness's installation. They change nothing."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..errors import Refusal
from ..harnesses.harness import ConfigKey, Hook
from ..hook.notes import usual_store
from ..store import places
from ..value import Value
from . import skills
from .config import files, settings
from .config.brackets import Uncertain
from .layouts import SKILL, Layout, found_harnesses


class Finding(Value):
    subject: str
    ok: bool
    detail: str
    fix: str | None = None  # the one command that fixes it


def faults(env: Mapping[str, str]) -> list[Finding]:
    """The skill, the store's grant and the hook of each harness that is found, whether in order or not."""
    findings = []
    for harness in found_harnesses(env):
        if not harness.skills:
            findings.append(Finding(harness.name, True, "it has no skill folder, so there is nothing to install"))
            continue
        layout = Layout(harness, env)
        install = shlex.join([sys.executable, places.SCRIPT, "install", "--harness", layout.name])
        for part, check in (("skill", _skill), ("sandbox", _grant), ("hook", _hook)):
            try:
                verdicts = list(check(layout, env))
            except (Uncertain, Refusal, OSError) as why:
                verdicts = [(False, f"cannot be checked: {why}")]
            findings += [Finding(f"{layout.name} {part}", ok, text, None if ok else install) for ok, text in verdicts]
        if harness.hook and findings[-1].ok and (untrusted := _untrusted(layout, harness.hook)):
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
    if grant := layout.harness.grant:
        if not store or not os.path.isdir(store := places.absolute(store, env, os.curdir)):
            yield False, "there is no user-level store to grant"
            return
        listed = _read(layout, grant.at)
        roots = [root for root in listed if isinstance(root, str)] if isinstance(listed, list) else []
        is_granted = any(places.is_within(store, places.absolute(root, env, layout.folder)) for root in roots)
        yield is_granted, f"{layout.path(grant.at.file)} {'grants' if is_granted else 'does not grant'} {store}"


def _hook(layout: Layout, _env: Mapping[str, str]) -> Iterator[tuple[bool, str]]:
    if not (hook := layout.harness.hook):
        return
    hooks, file = _our_hooks(layout, hook), layout.path(hook.at.file)
    if not hooks:
        yield False, f"{file} does not have it"
    # Another Python than this one may have installed it.
    elif gone := [path for words in hooks.values() for path in words if path[:1] == "/" and not os.path.exists(path)]:
        yield False, f"it runs {gone[0]}, which is missing"
    else:
        yield True, f"{file} has it"


def _untrusted(layout: Layout, hook: Hook) -> Finding | None:
    """Only the harness can say whether a recorded trust still fits the hook, but a hook without one is skipped."""
    if trust := hook.trust:
        with suppress(Uncertain):
            records = _read(layout, trust.at)
            names = list(records) if isinstance(records, dict) else []
            endings = [trust.record.format(group=group, hook=index) for group, index in _our_hooks(layout, hook)]
            if not all(any(name.endswith(ending) for name in names) for ending in endings):
                detail = f"{layout.harness.title} skips the hooks until you trust them as it starts"
                return Finding(f"{layout.name} hook trust", False, detail, layout.name)
    return None


def _our_hooks(layout: Layout, hook: Hook) -> dict[tuple[int, int], list[str]]:
    """The words of each one's command, by its group's position in the file and its own in the group."""
    found = {}
    try:
        for group_index, group in enumerate(_read(layout, hook.at) or ()):
            for index, entry in enumerate(group.get("hooks", ())):
                if shlex.quote(layout.script) + " hook" in entry.get("command", ""):
                    found[group_index, index] = shlex.split(entry["command"])
    except (AttributeError, TypeError, ValueError):
        raise Uncertain(f"{layout.path(hook.at.file)}: {'.'.join(hook.at.keys)} is not a list of hooks") from None
    return found


def _read(layout: Layout, at: ConfigKey) -> Any:
    file = layout.path(at.file)
    try:
        return settings.read(files.load(file), at.syntax, at.keys)
    except Uncertain as why:
        raise Uncertain(f"{file}: {why}") from None
