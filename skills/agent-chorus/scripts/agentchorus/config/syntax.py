"""Parse JSON and TOML, keeping the position of every value, so that an entry can be put in or taken out of the text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..value import Value

Keys = tuple[str, ...]

_SPACE = r"[ \t\r\n]*"
_SPACE_OR_COMMENT = r"(?:[ \t\r\n]+|//[^\n]*|/\*[\s\S]*?\*/)*"
_JSON_STRING = r'"[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*)*"'
_JSON_SCALAR = _JSON_STRING + r"|true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"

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


class Uncertain(Exception):
    """The file cannot be edited with certainty. The message says why."""


class ConfigNode:
    """A value, and where it stands in the text."""

    def __init__(self, value: object, start: int, end: int, children: Sequence[ConfigNode] = ()) -> None:
        self.value = value
        self.start, self.end = start, end
        self.children = children
        self.keys: Keys = ()  # as an entry of a table; several if dotted
        self.entry_start = start  # of its key, if it has one
        self.comma: int | None = None  # after it


class Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 1 if text.startswith("\ufeff") else 0

    def take(self, pattern: str) -> str | None:
        found = re.compile(pattern).match(self.text, self.position)
        if found is None:
            return None
        self.position = found.end()
        return found[0]

    def expect(self, pattern: str, what: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise self.fault(f"expected {what}")
        return found

    def fault(self, what: str) -> Uncertain:
        line = self.text.count("\n", 0, self.position) + 1
        return Uncertain(f"line {line}: {what}")

    def entries(
        self, entry: Callable[[], ConfigNode], gap: str, closer: str, *, trailing_comma: bool
    ) -> list[ConfigNode]:
        """From just after an opening bracket to just after its `closer`. `gap` matches what may stand between."""
        nodes: list[ConfigNode] = []
        self.take(gap)
        while True:
            if (trailing_comma or not nodes) and self.take(re.escape(closer)):
                return nodes
            nodes.append(entry())
            self.take(gap)
            if not self.take(","):
                self.expect(re.escape(closer), f"a comma or {closer}")
                return nodes
            nodes[-1].comma = self.position - 1
            self.take(gap)


def descend(node: ConfigNode, keys: Keys) -> tuple[ConfigNode, Keys]:
    """The deepest node on the way to `keys`, and the keys that remain from there."""
    for child in node.children:
        if child.keys and keys[: len(child.keys)] == child.keys:
            return descend(child, keys[len(child.keys) :])
    return node, keys


def nested(keys: Keys, value: object) -> object:
    return {keys[0]: nested(keys[1:], value)} if keys else value


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def with_entry(text: str, parent: ConfigNode, entry: str, step: str = "  ") -> str:
    """Add a last entry. One of several lines, or one among others on lines of their own, gets a line of its own."""
    closer, last = parent.end - 1, parent.children[-1] if parent.children else None
    inner_end = len(text[:closer].rstrip())  # past any comment
    closes_its_line = "\n" in text[inner_end:closer]
    if closes_its_line or "\n" in entry:
        outer = _indent_at(text, parent.start)
        on_own_line = last and "\n" in text[parent.start : last.entry_start]
        indent = _indent_at(text, last.entry_start) if last and on_own_line else outer + step
        entry = f"\n{entry}".replace("\n", newline_of(text) + indent)
        closing = newline_of(text) + outer if closer == parent.start + 1 else ""
    else:
        entry, closing = (" " if last else "") + entry, ""
    if last and last.comma is None:
        return f"{text[: last.end]},{text[last.end : inner_end]}{entry}{text[inner_end:]}"
    return f"{text[:inner_end]}{entry}{',' if last else ''}{closing}{text[inner_end:]}"


def without_entry(text: str, parent: ConfigNode, child: ConfigNode) -> str:
    before, after = text[: child.entry_start], text[child.end :]
    index = parent.children.index(child)
    if child.comma is not None:
        after = text[child.end : child.comma] + text[child.comma + 1 :]
    elif index and (comma := parent.children[index - 1].comma):
        before = before[:comma] + before[comma + 1 :]
    kept = before.rstrip()
    if len(kept) == parent.start + 1 and after.lstrip().startswith(("]", "}")):
        return kept + after.lstrip()
    # The line break before the entry may be what ends a comment.
    gap = kept[parent.children[index - 1].end if index else parent.start :]
    ends_a_comment = re.search("#|//", gap.rpartition("\n")[2])
    if after.startswith(("\n", "\r")) or ((index or child.comma is None) and not ends_a_comment):
        return kept + after
    return before + after.lstrip(" ")


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


class JsonText(Scanner):
    def __init__(self, text: str, *, comments: bool, loose: bool) -> None:
        """A `loose` text may have trailing commas and repeated keys, and is only for reading."""
        super().__init__(text if text.strip("\ufeff \t\r\n") else "{}\n")
        self._gap, self._loose = _SPACE_OR_COMMENT if comments else _SPACE, loose
        self.take(self._gap)
        self._root = self._value()
        self.take(self._gap)
        self.expect(r"\Z", "the end of the file")
        self.data = self._root.value

    def with_value(self, keys: Keys, value: object) -> str:
        parent, missing = descend(self._root, keys)
        return self._with(parent, f"{json.dumps(missing[0])}: ", nested(missing[1:], value))

    def with_item(self, keys: Keys, item: object) -> str:
        return self._with(descend(self._root, keys)[0], "", item)

    def without_value(self, keys: Keys) -> str:
        return without_entry(self.text, descend(self._root, keys[:-1])[0], descend(self._root, keys)[0])

    def without_item(self, keys: Keys, index: int) -> str:
        parent = descend(self._root, keys)[0]
        return without_entry(self.text, parent, parent.children[index])

    def _with(self, parent: ConfigNode, label: str, value: object) -> str:
        first_indent = re.search(r'\n([ \t]+)"', self.text)
        step = first_indent[1] if first_indent else "  "
        return with_entry(self.text, parent, label + json.dumps(value, indent=step), step)

    def _value(self) -> ConfigNode:
        start = self.position
        if self.take(r"\["):
            items = self.entries(self._value, self._gap, "]", trailing_comma=self._loose)
            return ConfigNode([item.value for item in items], start, self.position, items)
        if self.take(r"\{"):
            members = self.entries(self._member, self._gap, "}", trailing_comma=self._loose)
            table = {member.keys[0]: member.value for member in members}
            if len(table) < len(members) and not self._loose:
                raise self.fault("this object has the same key twice")
            return ConfigNode(table, start, self.position, members)
        return ConfigNode(json.loads(self.expect(_JSON_SCALAR, "a value")), start, self.position)

    def _member(self) -> ConfigNode:
        start, key = self.position, json.loads(self.expect(_JSON_STRING, "a key in double quotes"))
        self.take(self._gap)
        self.expect(":", "a colon")
        self.take(self._gap)
        node = self._value()
        node.keys, node.entry_start = (key,), start
        return node


class Literal(Value):
    """A number or a date, as written. No edit depends on what it means."""

    text: str


class TomlStatement(Value):
    """A table's header, or a key and its value, with the whole of its lines."""

    table: Keys
    node: ConfigNode | None  # None for a header
    start: int
    end: int

    @property
    def keys(self) -> Keys:
        return self.table + (self.node.keys if self.node else ())


def parse_toml(text: str) -> tuple[dict[str, Any], list[TomlStatement]]:
    """The data, and where each statement stands. `tomllib` keeps no positions, and Python 3.9 lacks it."""
    return _TomlParser(text).document()


class _TomlParser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._made_by: dict[int, str] = {}  # by id: header, dots, value or array; a table only passed through has none

    def document(self) -> tuple[dict[str, Any], list[TomlStatement]]:
        root: dict[str, Any] = {}
        statements: list[TomlStatement] = []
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
            statements.append(TomlStatement(table_keys, node, start, self.position))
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

    def _assign(self, table: dict[str, Any], node: ConfigNode) -> None:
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

    def _member(self) -> ConfigNode:
        start, keys = self.position, self._keys()
        self.expect("=" + _BLANK, "=")
        node = self._value()
        node.keys, node.entry_start = keys, start
        return node

    def _value(self) -> ConfigNode:
        start = self.position
        if self.take(r"\["):
            items = self.entries(self._value, _GAP, "]", trailing_comma=True)
            return ConfigNode([item.value for item in items], start, self.position, items)
        if self.take(r"\{"):  # TOML 1.1 lets an inline table span lines
            table: dict[str, Any] = {}
            members = self.entries(self._member, _GAP, "}", trailing_comma=True)
            for member in members:
                self._assign(table, member)
            return ConfigNode(table, start, self.position, members)
        for pattern, quotes in ((_LONG_STRING, 3), (_STRING, 1)):
            if quoted := self.take(pattern):
                return ConfigNode(self._unquoted(quoted, quotes), start, self.position)
        if truth := self.take("true|false"):
            return ConfigNode(truth == "true", start, self.position)
        return ConfigNode(Literal(self.expect(_OTHER_SCALAR, "a value")), start, self.position)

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


class TomlText:
    """A table can be written in three ways, and an addition follows the way that is there."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.data: object
        self.data, self._statements = parse_toml(text)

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

    def _inline(self, keys: Keys) -> tuple[ConfigNode, Keys] | None:
        """If the way to `keys` leads into a value: the deepest node on it, and the keys that remain."""
        for statement in self._statements:
            if statement.node and keys[: len(statement.keys)] == statement.keys:
                return descend(statement.node, keys[len(statement.keys) :])
        return None

    def _node(self, keys: Keys) -> ConfigNode:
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
