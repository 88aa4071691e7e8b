"""Parse TOML, keeping the position of every value. `tomllib` keeps none, and Python 3.9 lacks it."""

from __future__ import annotations

import re
from typing import Any

from ..value import Value
from .brackets import Keys, Node, Scanner

BARE_KEY = r"[A-Za-z0-9_-]+"
_BLANK = r"[ \t]*"
_GAP = r"(?:[ \t]+|\r?\n|#[^\r\n]*)*"
_LINE_END = r"[ \t]*(?:#[^\r\n]*)?(?:\r?\n|\Z)"
_STRING = r'"(?:[^"\\\n]|\\.)*"' + r"|'[^'\n]*'"
_LONG_STRING = r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*"{3,5}' + r"|'''[\s\S]*?'{3,5}"
_TIME = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_DIGITS = r"\d(?:_?\d)*"
_OTHER_SCALAR = (
    rf"\d{{4}}-\d\d-\d\d(?:[Tt ]{_TIME}(?:[Zz]|[+-]\d\d:\d\d)?)?|{_TIME}|0[xob][0-9a-fA-F](?:_?[0-9a-fA-F])*"
    rf"|[+-]?(?:inf|nan|(?:0|[1-9](?:_?\d)*)(?:\.{_DIGITS})?(?:[eE][+-]?{_DIGITS})?)"
)
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "f": "\f", "r": "\r", "e": "\x1b", '"': '"', "\\": "\\"}


class Literal(Value):
    """A number or a date, as written. No edit depends on what it means."""

    text: str


class Statement(Value):
    """A table's header, or a key and its value, with the whole of its lines."""

    table: Keys
    node: Node | None  # None for a header
    start: int
    end: int

    @property
    def keys(self) -> Keys:
        return self.table + (self.node.keys if self.node else ())


def parse(text: str) -> tuple[dict[str, Any], list[Statement]]:
    return _Parser(text).document()


class _Parser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._made_by: dict[int, str] = {}  # by id: header, dots, value or array; a table only passed through has none

    def document(self) -> tuple[dict[str, Any], list[Statement]]:
        root: dict[str, Any] = {}
        statements: list[Statement] = []
        table = root
        table_keys: Keys = ()
        while self.position < len(self.text):
            start, node = self.position, None
            if self.take(_LINE_END) is not None:
                continue
            self.take(_BLANK)
            if opener := self.take(r"\[\[?"):
                table_keys = self._keys()
                self.expect(r"\]" * len(opener), "]" * len(opener))
                table = self._open(root, table_keys, is_array=opener == "[[")
            else:
                node = self._member()
                self._assign(table, node)
            self.expect(_LINE_END, "the end of the line")
            statements.append(Statement(table_keys, node, start, self.position))
        return root, statements

    def _open(self, table: dict[str, Any], keys: Keys, *, is_array: bool) -> dict[str, Any]:
        for key in keys[:-1]:
            table = self._enter(table, key, (None, "header", "dots", "array"))
        if is_array:
            if keys[-1] not in table:
                table[keys[-1]] = []
                self._made_by[id(table[keys[-1]])] = "array"
            if self._made_by.get(id(table[keys[-1]])) != "array":
                raise self.fault(f"{keys[-1]!r} is defined twice")
            table[keys[-1]].append({})
        table = self._enter(table, keys[-1], ("array",) if is_array else (None,))
        self._made_by[id(table)] = "header"
        return table

    def _assign(self, table: dict[str, Any], node: Node) -> None:
        for key in node.keys[:-1]:
            table = self._enter(table, key, (None, "dots"))
            self._made_by[id(table)] = "dots"
        if node.keys[-1] in table:
            raise self.fault(f"{node.keys[-1]!r} is defined twice")
        table[node.keys[-1]] = node.value
        self._made_by[id(node.value)] = "value"

    def _enter(self, table: dict[str, Any], key: str, may_be_made_by: tuple[str | None, ...]) -> dict[str, Any]:
        inner = table.setdefault(key, {})
        if self._made_by.get(id(inner)) not in may_be_made_by:
            raise self.fault(f"{key!r} is defined twice")
        entered: dict[str, Any] = inner[-1] if isinstance(inner, list) else inner
        return entered

    def _keys(self) -> Keys:
        keys: list[str] = []
        while not keys or self.take(r"\."):
            self.take(_BLANK)
            keys.append(self.take(BARE_KEY) or self._unquoted(self.expect(_STRING, "a key"), 1))
            self.take(_BLANK)
        return tuple(keys)

    def _member(self) -> Node:
        start, keys = self.position, self._keys()
        self.expect("=" + _BLANK, "=")
        node = self._value()
        node.keys, node.entry_start = keys, start
        return node

    def _value(self) -> Node:
        start = self.position
        if self.take(r"\["):
            items = self.entries(self._value, _GAP, "]", trailing_comma=True)
            return Node([item.value for item in items], start, self.position, items)
        if self.take(r"\{"):  # TOML 1.1 lets an inline table span lines
            table: dict[str, Any] = {}
            members = self.entries(self._member, _GAP, "}", trailing_comma=True)
            for member in members:
                self._assign(table, member)
            return Node(table, start, self.position, members)
        for pattern, quotes in ((_LONG_STRING, 3), (_STRING, 1)):
            if quoted := self.take(pattern):
                return Node(self._unquoted(quoted, quotes), start, self.position)
        if truth := self.take("true|false"):
            return Node(truth == "true", start, self.position)
        return Node(Literal(self.expect(_OTHER_SCALAR, "a value")), start, self.position)

    def _unquoted(self, quoted: str, quotes: int) -> str:
        inner = re.sub(r"\A\r?\n", "", quoted[quotes:-quotes])
        if quoted.startswith("'"):
            return inner
        return re.sub(r"\\(?:[ \t]*\r?\n\s*|(x..|u....|U........|.))", self._unescaped, inner)

    def _unescaped(self, escape: re.Match[str]) -> str:
        if escape[1] is None:  # a backslash that joins lines
            return ""
        try:
            return _ESCAPES.get(escape[1]) or chr(int(escape[1][1:], 16))
        except (ValueError, OverflowError):
            raise self.fault("a string has an unknown escape") from None
