"""Read other programs' config files, and add one setting or take it out again.

`syntax` makes each edit in the text, so that every comment and all spacing stay. The result is parsed again, and counts
only if the data differ by exactly that setting.
"""

from __future__ import annotations

import copy
import functools
import itertools
import os
from collections.abc import Mapping
from typing import Any

from ..harnesses.config import Config
from ..harnesses.harness import Harness, expand
from ..store.files import make_folders, read_bytes, replace_file
from ..store.places import absolute
from ..value import Value
from .syntax import JsonText, Keys, TomlText, Uncertain, nested


class Setting(Value):
    purpose: str  # grant, hook or mcp
    file: str
    syntax: str  # json, jsonc or toml
    keys: Keys
    value: object
    is_item: bool  # an item of the list at `keys`, not the whole value there


def read(text: str, syntax: str, keys: Keys) -> Any:
    """The value at `keys`, or None."""
    value, missing = _follow(_parsed(text, syntax).data, keys)
    return None if missing else value


def is_present(text: str, setting: Setting, *, in_part: bool = False) -> bool:
    """With `in_part`, a group counts if it has any of the setting's hooks."""
    found = read(text, setting.syntax, setting.keys)
    if setting.is_item:
        return _index(found, setting, in_part) is not None
    return bool(_essence(found) == _essence(setting.value))


def added(text: str, setting: Setting) -> tuple[str, int]:
    """The new text, and how many of the setting's keys were there already."""
    document = _parsed(text, setting.syntax)
    expected = copy.deepcopy(document.data)
    parent, missing = _follow(expected, setting.keys)
    if missing:
        value = [setting.value] if setting.is_item else setting.value
        parent[missing[0]] = nested(missing[1:], value)
        edited = document.with_value(setting.keys, value)
    elif setting.is_item and isinstance(parent, list):
        parent.append(setting.value)
        edited = document.with_item(setting.keys, setting.value)
    else:
        raise Uncertain(f"{'.'.join(setting.keys)} already holds something else")
    return _checked(edited, setting.syntax, expected), len(setting.keys) - len(missing)


def removed(text: str, setting: Setting, keys_to_keep: int) -> str:
    """Without a setting that is present, and without the lists and tables that were made only to hold it."""
    if setting.is_item:
        document = _parsed(text, setting.syntax)
        expected = copy.deepcopy(document.data)
        items = _follow(expected, setting.keys)[0]
        index = _index(items, setting, in_part=True) or 0
        item = items.pop(index)
        text = _checked(document.without_item(setting.keys, index), setting.syntax, expected)
        if others := [hook for hook in _hooks(item) if _essence(hook) not in _essence(_hooks(setting.value))]:
            text = added(text, setting.replace(value={**item, "hooks": others}))[0]
    else:
        text = _without_value(text, setting.syntax, setting.keys)
    for depth in range(len(setting.keys), keys_to_keep, -1):
        if read(text, setting.syntax, setting.keys[:depth]) in ([], {}):
            emptied = _without_value(text, setting.syntax, setting.keys[:depth])
            if _comment_marks(emptied) == _comment_marks(text):
                text = emptied
    return text


def _without_value(text: str, syntax: str, keys: Keys) -> str:
    document = _parsed(text, syntax)
    expected = copy.deepcopy(document.data)
    del _follow(expected, keys[:-1])[0][keys[-1]]
    edited = document.without_value(keys)
    # A TOML table that only a longer header implied goes with that header.
    for depth in range(len(keys) - 1, 0, -1):
        if _follow(expected, keys[:depth])[0] == {} and read(edited, syntax, keys[:depth]) is None:
            del _follow(expected, keys[: depth - 1])[0][keys[depth - 1]]
    return _checked(edited, syntax, expected)


def _comment_marks(text: str) -> int:
    return sum(map(text.count, ("#", "//", "/*")))


def _parsed(text: str, syntax: str) -> JsonText | TomlText:
    try:
        if syntax == "toml":
            return TomlText(text)
        return JsonText(text, comments=syntax != "json", loose=syntax == "loose")
    except (RecursionError, ValueError):
        raise Uncertain("it is nested too deeply, or holds too long a number") from None


def _checked(text: str, syntax: str, expected: object) -> str:
    if _parsed(text, syntax).data != expected:
        raise Uncertain("the edit would have changed other settings")
    return text


def _follow(data: Any, keys: Keys) -> tuple[Any, Keys]:
    """The deepest value on the way to `keys`, and the keys that are missing from there."""
    for depth, key in enumerate(keys):
        if not isinstance(data, dict):
            raise Uncertain(f"{'.'.join(keys[:depth]) or 'the top level'} is not a table of settings")
        if key not in data:
            return data, keys[depth:]
        data = data[key]
    return data, ()


def _index(items: object, setting: Setting, in_part: bool) -> int | None:
    """A group of hooks is still ours after its owner has put another hook in it."""
    ours = _essence(_hooks(setting.value))
    for index, item in enumerate(items if isinstance(items, list) else []):
        has_ours = ours and (any if in_part else all)(hook in _essence(_hooks(item)) for hook in ours)
        if has_ours or _essence(item) == _essence(setting.value):
            return index
    return None


def _hooks(group: object) -> list[object]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


def _essence(value: object) -> Any:
    """What a hook or a server runs. It is still the same setting after its owner has tuned a timeout."""
    if isinstance(value, list):
        return [_essence(item) for item in value]
    if isinstance(value, dict):
        return {key: _essence(value[key]) for key in ("hooks", "command", "args") if key in value}
    return value


def load(path: str) -> str:
    """Empty if there is no such file."""
    try:
        return read_bytes(path).decode()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Uncertain(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Uncertain(f"it is not UTF-8 at offset {error.start}") from None


def require_writable(path: str) -> None:
    """A rename could replace a read-only file, but someone has locked it, or generates it."""
    if os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise Uncertain("it is read-only")


def save(path: str, before: str, after: str) -> str | None:
    """Returns the backup, if there was anything to back up."""
    try:
        content = after.encode()
        backup = _back_up(path, before.encode()) if before else None
        target = os.path.realpath(path)  # a link into a dotfiles repository stays a link
        make_folders(os.path.dirname(target))
        if load(path) != before:  # a running harness writes its own settings
            raise Uncertain("another program changed it meanwhile")
        replace_file(target, [content])
    except OSError as error:
        raise Uncertain(f"it cannot be written: {error.strerror}") from None
    except UnicodeEncodeError:
        raise Uncertain("a path to add is not UTF-8") from None
    return backup


def _back_up(path: str, content: bytes) -> str:
    names = (f"{path}.agent-chorus-{number}.bak" for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name) or read_bytes(name) == content)
    replace_file(backup, [content])
    return backup


def load_config(harness: Harness, env: Mapping[str, str], project: str | None) -> Config:
    """Without a project, only the settings that apply to every project."""

    def locate(path: str) -> str:
        return absolute(expand(path, env), env, project or "/")

    @functools.cache
    def read(file: str) -> Any:
        try:
            return read_whole(locate(file), is_toml=file.endswith(".toml"))
        except Uncertain:
            return None

    applying = [file for file in harness.config_files if project or file.startswith(("/", "~", "$"))]
    return Config(applying, locate, read, env)


def read_whole(path: str, *, is_toml: bool) -> Any:
    """JSON is read as the most tolerant harness reads it, so that a trailing comma hides no setting."""
    return read(load(path), "toml" if is_toml else "loose", ())
