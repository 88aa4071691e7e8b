"""One setting in a harness's config: finding it, adding it and taking it out again.

Every edit is parsed again, and counts only if the data differ by exactly that setting.
"""

from __future__ import annotations

import copy
from typing import Any

from ..value import Value
from .brackets import Keys, Uncertain, nested
from .json_text import JsonText
from .toml_text import TomlText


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
            text = emptied if _comment_marks(emptied) == _comment_marks(text) else text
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
