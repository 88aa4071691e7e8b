"""A TOML settings file. A table can be written in three ways, and an addition follows the way that is there."""

from __future__ import annotations

import json
import re

from .brackets import Keys, Node, Uncertain, descend, newline_of, with_entry, without_entry
from .toml_parser import BARE_KEY, parse


class TomlText:
    def __init__(self, text: str) -> None:
        self._text = text
        self.data: object
        self.data, self._statements = parse(text)

    def with_value(self, keys: Keys, value: object) -> str:
        if inline := self._inline(keys):
            return with_entry(self._text, inline[0], _assignment(inline[1], value))
        if isinstance(value, dict):
            return self._with_table(keys, value)
        for statement in self._statements:
            is_header = statement.node is None and statement.table == keys[:-1]
            is_dotted_sibling = len(statement.table) < len(keys[:-1]) and statement.keys[: len(keys) - 1] == keys[:-1]
            if is_header or is_dotted_sibling:
                return self._with_lines(statement.end, [_assignment(keys[len(statement.table) :], value)])
        return self._with_table(keys[:-1], {keys[-1]: value})

    def with_item(self, keys: Keys, item: object) -> str:
        return with_entry(self._text, self._node(keys), _written(item))

    def without_value(self, keys: Keys) -> str:
        if inline := self._inline(keys[:-1]):
            return without_entry(self._text, inline[0], self._node(keys))
        text, newline = self._text, newline_of(self._text)
        for statement in reversed(self._statements):
            if statement.keys[: len(keys)] == keys:
                before = text[: statement.start]
                if statement.node is None and before.endswith(2 * newline):
                    before = before.removesuffix(newline)
                text = before + text[statement.end :]
        return text

    def without_item(self, keys: Keys, index: int) -> str:
        parent = self._node(keys)
        return without_entry(self._text, parent, parent.children[index])

    def _inline(self, keys: Keys) -> tuple[Node, Keys] | None:
        """If the way to `keys` leads into a value: the deepest node on it, and the keys that remain."""
        for statement in self._statements:
            if statement.node and keys[: len(statement.keys)] == statement.keys:
                return descend(statement.node, keys[len(statement.keys) :])
        return None

    def _node(self, keys: Keys) -> Node:
        inline = self._inline(keys)
        if inline is None or inline[1]:
            raise Uncertain(f"{'.'.join(keys)} is not written as one value")
        return inline[0]

    def _with_table(self, keys: Keys, members: dict[str, object]) -> str:
        lines = [f"[{_dotted(keys)}]", *(_assignment((key,), value) for key, value in members.items())]
        return self._with_lines(len(self._text), ["", *lines] if self._text else lines)

    def _with_lines(self, position: int, lines: list[str]) -> str:
        before, newline = self._text[:position], newline_of(self._text)
        if before and not before.endswith("\n"):
            before += newline
        return before + "".join(line + newline for line in lines) + self._text[position:]


def _assignment(keys: Keys, value: object) -> str:
    return f"{_dotted(keys)} = {_written(value)}"


def _dotted(keys: Keys) -> str:
    return ".".join(key if re.fullmatch(BARE_KEY, key) else _written(key) for key in keys)


def _written(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_assignment((key,), inner) for key, inner in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_written, value)) + "]"
    # TOML has JSON's escapes, but no surrogate pairs and no bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
