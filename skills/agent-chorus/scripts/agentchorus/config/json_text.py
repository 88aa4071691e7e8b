"""A JSON settings file, with comments where its harness allows them."""

from __future__ import annotations

import json
import re

from .brackets import Keys, Node, Scanner, descend, nested, with_entry, without_entry

_SPACE = r"[ \t\r\n]*"
_SPACE_OR_COMMENT = r"(?:[ \t\r\n]+|//[^\n]*|/\*[\s\S]*?\*/)*"
_STRING = r'"[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*)*"'
_SCALAR = _STRING + r"|true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"


class JsonText:
    def __init__(self, text: str, *, comments: bool, loose: bool = False) -> None:
        """A `loose` text may have trailing commas and repeated keys, and is only for reading."""
        self._text = text if text.strip("\ufeff \t\r\n") else "{}\n"
        self._root = _Parser(self._text, _SPACE_OR_COMMENT if comments else _SPACE, loose).document()
        self.data = self._root.value

    def with_value(self, keys: Keys, value: object) -> str:
        parent, missing = descend(self._root, keys)
        return self._with(parent, f"{json.dumps(missing[0])}: ", nested(missing[1:], value))

    def with_item(self, keys: Keys, item: object) -> str:
        return self._with(descend(self._root, keys)[0], "", item)

    def without_value(self, keys: Keys) -> str:
        return without_entry(self._text, descend(self._root, keys[:-1])[0], descend(self._root, keys)[0])

    def without_item(self, keys: Keys, index: int) -> str:
        parent = descend(self._root, keys)[0]
        return without_entry(self._text, parent, parent.children[index])

    def _with(self, parent: Node, label: str, value: object) -> str:
        first_indent = re.search(r'\n([ \t]+)"', self._text)
        step = first_indent[1] if first_indent else "  "
        return with_entry(self._text, parent, label + json.dumps(value, indent=step), step)


class _Parser(Scanner):
    def __init__(self, text: str, gap: str, loose: bool) -> None:
        super().__init__(text)
        self._gap, self._loose = gap, loose

    def document(self) -> Node:
        self.take(self._gap)
        root = self._value()
        self.take(self._gap)
        self.expect(r"\Z", "the end of the file")
        return root

    def _value(self) -> Node:
        start = self.position
        if self.take(r"\["):
            items = self.entries(self._value, self._gap, "]", trailing_comma=self._loose)
            return Node([item.value for item in items], start, self.position, items)
        if self.take(r"\{"):
            members = self.entries(self._member, self._gap, "}", trailing_comma=self._loose)
            table = {member.keys[0]: member.value for member in members}
            if len(table) < len(members) and not self._loose:
                raise self.fault("this object has the same key twice")
            return Node(table, start, self.position, members)
        return Node(json.loads(self.expect(_SCALAR, "a value")), start, self.position)

    def _member(self) -> Node:
        start, key = self.position, json.loads(self.expect(_STRING, "a key in double quotes"))
        self.take(self._gap)
        self.expect(":", "a colon")
        self.take(self._gap)
        node = self._value()
        node.keys, node.entry_start = (key,), start
        return node
