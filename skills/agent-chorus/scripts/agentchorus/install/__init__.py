"""`install`, which sets each harness up to use AgentChorus, and `doctor`, which checks the result.

`layouts` turns a harness's facts into folders on this machine and the settings that it needs: a grant that lets its
sandbox write the store, the stop hook, and the MCP server. `Installer` copies the skills with `skills`, and adds the
settings with `config`. It records each addition in a `Manifest`, so that an upgrade can replace it and `--uninstall`
can remove it and nothing else. `doctor` reads the same layouts.

`scaffold` is `init`, which sets up one repository.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from .. import config
from ..config import Setting
from ..config.syntax import Uncertain
from ..errors import Refusal
from ..harnesses import registry
from ..harnesses.config import SKILL
from ..harnesses.headless import string_at
from ..store import places
from ..store.files import make_folders
from ..value import Value
from . import layouts, skills
from .layouts import Layout, Manifest, Placement, found_harnesses, lasting_python, missing_program

PURPOSES = {"grant": "the store's grant", "hook": "the hook", "mcp": "the MCP server"}


class InstallStep(Value):
    harness: str | None  # None: it is for all of them
    outcome: str  # changed, unchanged, failed, or todo for the user
    detail: str
    path: str | None = None
    backup: str | None = None
    lines: tuple[str, ...] = ()  # to add, or to remove, by hand


class Installer:
    """With `dry_run`, it returns the same steps and writes nothing."""

    def __init__(self, env: Mapping[str, str], cwd: str, *, dry_run: bool) -> None:
        self._env, self._cwd, self._dry_run = env, cwd, dry_run
        self._manifest = Manifest(places.config_file(env, cwd))
        self._python = lasting_python()

    def install(self, names: Sequence[str], here: places.Places, *, mcp: bool) -> Iterator[InstallStep]:
        chosen = self._layouts(names or self._found())
        for layout in chosen if mcp and names else ():
            layout.harness.require(layout.harness.mcp, "setting for an MCP server", "Leave --mcp out.")
        available = skills.available()
        stores, step = self._settle_store(here)
        yield step
        served: dict[str, list[InstallStep]] = {}  # what was done in each skill folder; harnesses may share one
        for layout in chosen:
            if layout.skills not in (shelves := self._manifest.shelves.setdefault(layout.name, [])):
                shelves.append(layout.skills)
            if layout.skills not in served:
                served[layout.skills] = [self._place(layout, skill) for skill in available]
                yield from served[layout.skills]
            wanted = [*(grant for store in stores for grant in layout.grant(store)), *layout.hook(self._python)]
            if mcp or self._manifest.has(layout.name, "mcp"):
                wanted += layout.mcp(self._python)
            self._note_earlier_hooks(layout)
            steps = self._edit_files(layout, wanted)
            if not self._dry_run:
                self._manifest.save()  # it may have changed no file, and must still count as a user of its skill folder
            yield from steps
            yield from self._obstacles(layout, stores, steps)
            yield from _left_to_the_user(layout, [*served[layout.skills], *steps])
            if mcp and not layout.harness.mcp:
                yield InstallStep(layout.name, "todo", "register the MCP server by hand, if you want it there")

    def uninstall(self, names: Sequence[str]) -> Iterator[InstallStep]:
        leaving = self._layouts(names or [name for name, harness in registry.HARNESSES.items() if harness.skills])
        # A variable may have moved a harness's folders when it was installed, and be unset now.
        shelves = {layout.name: [layout.skills, *self._manifest.shelves.pop(layout.name, ())] for layout in leaving}
        # Several harnesses read one skill folder, and some people link another's to it.
        spared = {os.path.realpath(shelf) for staying in self._manifest.shelves.values() for shelf in staying}
        for layout in leaving:
            yield from self._edit_files(layout, [])
            for shelf in shelves[layout.name]:
                for folder in [] if os.path.realpath(shelf) in spared else skills.placed(shelf):
                    backup = None if self._dry_run else skills.take_away(folder)
                    put_back = ", and put back yours" if os.path.lexists(folder) and not self._dry_run else ""
                    yield InstallStep(layout.name, "changed", f"remove the skill{put_back}", folder, backup)
                spared.add(os.path.realpath(shelf))
        if not self._dry_run:
            for folder in sorted(self._manifest.created, reverse=True):
                with suppress(OSError):
                    os.rmdir(folder)
            self._manifest.created = list(filter(os.path.lexists, self._manifest.created))
            self._manifest.save()

    def _layouts(self, names: Sequence[str]) -> list[Layout]:
        return [Layout(registry.HARNESSES[name], self._env) for name in dict.fromkeys(names)]

    def _found(self) -> list[str]:
        if found := [harness.name for harness in found_harnesses(self._env) if harness.skills]:
            return found
        cause = f"no harness was found: no {registry.names(lambda it: it.skills)} on PATH, and none of their folders"
        raise Refusal("not-found", cause, f"Install one first, or name it: `install --harness {registry.DEFAULT}`.")

    def _settle_store(self, here: places.Places) -> tuple[list[str], InstallStep]:
        """The stores to grant: the user's, and another if --store or AGENT2AGENT_HOME names one."""
        configured = places.configured_store(here.config_file, self._env)
        pinned = [here.store] if here.store_is_pinned else []
        data = self._env.get("XDG_DATA_HOME", "")
        default = places.absolute(f"{data if data.startswith('/') else '~/.local/share'}/{SKILL}", self._env, "/")
        store = configured or next(iter(pinned), default)
        places.check_store(store, here.repository)
        stores = list(dict.fromkeys([store, *pinned]))
        missing = [folder for folder in stores if not os.path.isdir(folder)]
        if not self._dry_run:
            if not configured:
                places.configure_store(store, self._env, self._cwd, here.root)
            for folder in stores:
                make_folders(folder)  # a sandbox grants only a folder that exists
            if os.path.isdir(earlier := places.default_store(here.checkout)):
                places.remember_store(here.config_file, earlier)
        if not configured:
            return stores, InstallStep(None, "changed", "create and save the store", store)
        if missing:
            return stores, InstallStep(None, "changed", "create the store", missing[-1])
        return stores, InstallStep(None, "unchanged", "the store", stores[-1])

    def _place(self, layout: Layout, skill: skills.Skill) -> InstallStep:
        folder = f"{layout.skills}/{skill.name}"
        try:
            found = skills.condition(folder, skill)
            verb = {"missing": "place", "ours": "update"}.get(found, "back up what is there, and place")
            step = InstallStep(layout.name, "changed", f"{verb} the skill", folder)
            if found == "current":
                step = InstallStep(layout.name, "unchanged", "the skill", folder)
            if self._dry_run:
                return step
            self._manifest.note_missing(layout.skills)
            self._manifest.save()
            backup = None if found == "current" else skills.place(skill, folder)
        except OSError as error:
            return InstallStep(layout.name, "failed", f"cannot place the skill ({error.strerror or error})", folder)
        if skill.name == SKILL:  # its text has agents run `python3`, which may be another version
            on_path = shutil.which("python3", path=self._env.get("PATH", ""))
            skills.compile_code(folder, [self._python, on_path or self._python])
        return step.replace(backup=backup)

    def _note_earlier_hooks(self, layout: Layout) -> None:
        """Record what is needed to replace our hooks, and to tell later that the harness trusts only the old ones."""
        if not (hook := layout.harness.hook):
            return
        with suppress(Uncertain):  # editing the file will report it
            earlier = [
                {"command": command}
                for command in layout.our_hooks().values()
                if missing_program(command) or layout.is_for_another_python(command, self._python)
            ]
            if earlier and not self._manifest.has(layout.name, "hook"):  # the settings came from another machine
                setting = layout.hook(self._python)[0].replace(value={"hooks": earlier})
                self._manifest.entries.append(Placement(layout.name, setting, len(setting.keys)))
            for command, record in layout.trust_records().items():
                if hook.trust and (digest := string_at(record, hook.trust.digest_key)):
                    self._manifest.trusted.setdefault(digest, command)

    def _obstacles(self, layout: Layout, stores: Sequence[str], steps: Sequence[InstallStep]) -> Iterator[InstallStep]:
        """The user chose these settings, so they are reported and left as they are."""
        # A grant that a dry run would add, or that has been reported as failed, is no further obstacle.
        is_pending = self._dry_run or any(step.outcome == "failed" for step in steps)
        found = (it for store in stores for it in layouts.obstacles(layout, layout.config(), store))
        for it in dict.fromkeys(found):
            if not (is_pending and it.part == "sandbox" and len(layout.grant(stores[0])) > 1):
                yield InstallStep(layout.name, "failed", it.problem, it.source, lines=it.lines)

    def _edit_files(self, layout: Layout, wanted: list[Setting]) -> list[InstallStep]:
        """Have the harness's files hold the wanted settings, and none of our earlier ones that those replace."""
        recorded = [entry for entry in self._manifest.entries if entry.harness == layout.name]
        unwanted = [entry for entry in recorded if entry.setting not in wanted]
        if wanted:  # An earlier store stays granted for as long as anything is: discussions may be open in it.
            unwanted = [entry for entry in unwanted if entry.setting.purpose != "grant"]
        steps = []
        for file in dict.fromkeys(setting.file for setting in (*wanted, *(entry.setting for entry in unwanted))):
            adding = [it for it in wanted if it.file == file]
            dropping = [it for it in unwanted if it.setting.file == file]
            try:
                steps.append(self._edit(layout.name, file, adding, dropping))
            except Uncertain as why:
                by_hand = adding or [entry.setting for entry in dropping]
                detail = f"left as it is ({why}); {'merge in' if adding else 'remove'} these lines yourself"
                steps.append(InstallStep(layout.name, "failed", detail, file, lines=_lines(by_hand)))
        return steps

    def _edit(self, harness: str, file: str, adding: list[Setting], dropping: list[Placement]) -> InstallStep:
        before = text = config.load(file)
        removed, entries = [], []
        for entry in reversed(dropping):
            while config.is_present(text, entry.setting, in_part=True):
                text = config.removed(text, entry.setting, entry.keys_found)
                removed.append(entry.setting)
                if entry.setting.purpose != "hook":  # a folder that is listed twice was once listed by the user
                    break
        for setting in adding:
            if not (config.is_present(text, setting) or _is_registered_by_hand(text, setting)):
                while config.is_present(text, setting, in_part=True):
                    text = config.removed(text, setting, len(setting.keys))
                text, keys_found = config.added(text, setting)
                entries.append(Placement(harness, setting, keys_found))
        if text != before:
            config.require_writable(file)
        backup = None if self._dry_run else self._commit(file, before, text, entries, dropping)
        added = [entry.setting for entry in entries]
        renewed = {it.purpose for it in removed} & {it.purpose for it in added}
        changes = (
            ("remove", [it for it in removed if it.purpose not in renewed]),
            ("update", [it for it in added if it.purpose in renewed]),
            ("add", [it for it in added if it.purpose not in renewed]),
        )
        if detail := "; ".join(f"{verb} {_named(changed)}" for verb, changed in changes if changed):
            return InstallStep(harness, "changed", detail, file, backup)
        return InstallStep(harness, "unchanged", _named(adding) or "nothing of ours is left", file)

    def _commit(
        self, file: str, before: str, after: str, entries: list[Placement], dropped: list[Placement]
    ) -> str | None:
        manifest, backup = self._manifest, None
        # The manifest is saved first. An entry without its setting does no harm, but the reverse could not be undone.
        renewed = [entry.setting for entry in entries]
        manifest.entries = [entry for entry in manifest.entries if entry.setting not in renewed] + entries
        manifest.note_missing(file)
        manifest.save()
        if file in manifest.created and after.strip() in ("", "{}") and not os.path.islink(file):
            is_only_ours = tuple(before.splitlines()) == _lines([entry.setting for entry in dropped])
            backup = None if is_only_ours else config.save(file, before, after)
            with suppress(FileNotFoundError):
                os.unlink(file)
        elif after != before:
            backup = config.save(file, before, after)
        manifest.entries = [entry for entry in manifest.entries if entry not in dropped]
        manifest.save()
        return backup


def _is_registered_by_hand(text: str, setting: Setting) -> bool:
    server = config.read(text, setting.syntax, setting.keys) if setting.purpose == "mcp" else None
    return isinstance(server, dict) and isinstance(server.get("args"), list) and "mcp" in server["args"]


def _named(changed: Sequence[Setting]) -> str:
    return " and ".join(dict.fromkeys(PURPOSES.get(setting.purpose, setting.purpose) for setting in changed))


def _lines(by_hand: Sequence[Setting]) -> tuple[str, ...]:
    text = ""
    for setting in by_hand:
        if not config.is_present(text, setting):
            text = config.added(text, setting)[0]
    return tuple(text.splitlines())


def _left_to_the_user(layout: Layout, steps: Sequence[InstallStep]) -> Iterator[InstallStep]:
    harness, changed = layout.harness, {step.path for step in steps if step.outcome == "changed"}
    if changed:
        yield InstallStep(layout.name, "todo", f"restart {harness.title} if it is running")
    if harness.hook and harness.hook.trust and layout.path(harness.hook.at.file) in changed:
        yield InstallStep(layout.name, "todo", harness.hook.trust.todo)
    if changed and harness.install_todo:
        yield InstallStep(layout.name, "todo", harness.install_todo)
