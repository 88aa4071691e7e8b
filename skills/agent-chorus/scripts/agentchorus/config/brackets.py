"""What JSON and TOML have in common: lists and tables in brackets, and how to put an entry in or take one out."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

Keys = tuple[str, ...]


class Uncertain(Exception):
    """The file cannot be edited with certainty. The message says why."""


class Node:
    """A value, and where it stands in the text."""

    def __init__(self, value: object, start: int, end: int, children: Sequence[Node] = ()) -> None:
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

    def entries(self, entry: Callable[[], Node], gap: str, closer: str, *, trailing_comma: bool) -> list[Node]:
        """From just after an opening bracket to just after its `closer`. `gap` matches what may stand between."""
        nodes: list[Node] = []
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


def descend(node: Node, keys: Keys) -> tuple[Node, Keys]:
    """The deepest node on the way to `keys`, and the keys that remain from there."""
    for child in node.children:
        if child.keys and keys[: len(child.keys)] == child.keys:
            return descend(child, keys[len(child.keys) :])
    return node, keys


def nested(keys: Keys, value: object) -> object:
    return {keys[0]: nested(keys[1:], value)} if keys else value


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def with_entry(text: str, parent: Node, entry: str, step: str = "  ") -> str:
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


def without_entry(text: str, parent: Node, child: Node) -> str:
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
