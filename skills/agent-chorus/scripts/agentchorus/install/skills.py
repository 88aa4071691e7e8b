"""Copying the skills into a harness's skill folder, and taking them out again."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Iterable, Mapping

from .. import process
from ..errors import Refusal
from ..harnesses.config import SKILL
from ..store.files import make_folders, read_bytes, read_json, remove_tree, replace_file
from ..store.places import SCRIPT
from ..value import Value

# In each copy: {"version": 1, "digest": of the other files, "displaced": where the folder before it went, or null}.
MARK = ".agent-chorus-install.json"
# A wheel has these beside the package.
_MODULES = ("agent_chorus.py", "agent_chorus_bridge.py", "agent_chorus_client.py")
_COMPANIONS = ("coordinate", "second-opinion")
_BYTE_CODE = "__pycache__"


class Skill(Value):
    name: str
    files: dict[str, str]  # each file's source, by its path in the skill


def available(script: str = SCRIPT) -> list[Skill]:
    """The skills that came with this program: from a checkout, a copied folder, or the parts in a wheel."""
    scripts = os.path.dirname(os.path.realpath(script))
    bundled = f"{scripts}/agentchorus/bundled"
    if os.path.isdir(bundled):
        shelf, files = bundled, _files(f"{bundled}/{SKILL}")
        for name in _MODULES:
            if os.path.isfile(f"{scripts}/{name}"):
                files[f"scripts/{name}"] = f"{scripts}/{name}"
        package = _files(f"{scripts}/agentchorus").items()
        files.update({f"scripts/agentchorus/{name}": path for name, path in package if not name.startswith("bundled/")})
    else:
        folder = os.path.dirname(scripts)
        if not os.path.isfile(f"{folder}/SKILL.md"):
            remedy = "Run `install` from a whole copy of the skill."
            raise Refusal("not-found", f"{folder}/SKILL.md was not found", remedy)
        shelf, files = os.path.dirname(folder), _files(folder)
    companions = [name for name in _COMPANIONS if _mentions_us(f"{shelf}/{name}/SKILL.md")]
    return [Skill(SKILL, files), *(Skill(name, _files(f"{shelf}/{name}")) for name in companions)]


def condition(folder: str, skill: Skill | None = None) -> str:
    """missing; current (the same as `skill`); ours (as install left it); edited (since then); or foreign."""
    if not os.path.lexists(folder):
        return "missing"
    mark = _mark(folder)
    if not (mark or os.path.isfile(f"{folder}/SKILL.md")):
        return "foreign"
    digest = _digest(_files(folder))
    if skill and digest == _digest(skill.files):
        return "current"
    if not mark:
        return "foreign"
    return "ours" if mark.get("digest") == digest else "edited"


def placed(shelf: str) -> list[str]:
    """The folders here that install made."""
    return [f"{shelf}/{name}" for name in (SKILL, *_COMPANIONS) if _mark(f"{shelf}/{name}")]


def place(skill: Skill, folder: str) -> str | None:
    """Returns the backup of what stood there, if that was not simply an earlier copy."""
    # The copy is built outside the skill folder, where a harness would load it half made.
    staging = f"{os.path.dirname(os.path.dirname(folder))}/.{skill.name}.{os.getpid()}.tmp"
    try:
        for name, source in skill.files.items():
            make_folders(os.path.dirname(f"{staging}/{name}"))
            shutil.copy2(source, f"{staging}/{name}")  # with its time, so that byte-code stays valid
            os.chmod(f"{staging}/{name}", os.stat(source).st_mode & 0o755 | 0o600)
        earlier = _mark(folder)
        backup = _clear(folder)
        displaced = earlier.get("displaced") if earlier else backup
        mark = {"version": 1, "digest": _digest(_files(staging)), "displaced": displaced}
        replace_file(f"{staging}/{MARK}", [json.dumps(mark).encode() + b"\n"], durable=False)
        make_folders(os.path.dirname(folder))
        shutil.move(staging, folder)
    finally:
        remove_tree(staging)
    return backup


def take_away(folder: str) -> str | None:
    """Remove one of the `placed` folders, and put back what it displaced. Returns its backup, if it had been edited."""
    displaced = _mark(folder).get("displaced")
    backup = _clear(folder)
    if isinstance(displaced, str) and os.path.lexists(displaced):
        shutil.move(displaced, folder)
    return backup


def compile_code(folder: str, pythons: Iterable[str]) -> None:
    """A sandboxed call cannot cache byte-code, so it would compile every module every time."""
    for python in {os.path.realpath(python): python for python in pythons}.values():
        command = [python, "-I", "-S", "-m", "compileall", "-qq", f"{folder}/scripts"]
        process.capture(command, timeout=120)  # only speed depends on it


def _clear(folder: str) -> str | None:
    found = condition(folder)
    if found == "ours":
        shutil.rmtree(folder)
    if found in ("ours", "missing"):
        return None
    # Inside the skill folder, a backup would be loaded as a second skill.
    backups = f"{os.path.dirname(os.path.dirname(folder))}/agent-chorus-backups"
    names = (f"{backups}/{os.path.basename(folder)}.{number}" for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    make_folders(backups)
    shutil.move(folder, backup)
    return backup


def _files(folder: str) -> dict[str, str]:
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return {path[len(folder) + 1 :]: path for path in paths if _is_content(path)}


def _is_content(path: str) -> bool:
    return os.path.isfile(path) and os.path.basename(path) not in (MARK, ".DS_Store")


def _digest(files: Mapping[str, str]) -> str:
    digest = hashlib.sha256()
    for name in sorted(name for name in files if _BYTE_CODE not in name.split("/")):
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(read_bytes(files[name])).digest())
    return digest.hexdigest()


def _mark(folder: str) -> dict[str, object]:
    return {} if os.path.islink(folder) else read_json(f"{folder}/{MARK}")


def _mentions_us(path: str) -> bool:
    """A folder of the same name beside a copied skill may be someone else's."""
    try:
        return b"agent-chorus" in read_bytes(path).replace(b"_", b"-")
    except OSError:
        return False
