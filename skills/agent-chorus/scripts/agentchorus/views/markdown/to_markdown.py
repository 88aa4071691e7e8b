"""Render parsed Markdown as Markdown, escaped so that another renderer finds no markup that ours did not.

Escaping the original in place would not do: where two parsers differ on what is code, HTML gets through.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from ...text import fence_for
from . import spans
from .blocks import Block, Code, Heading, Items, Paragraph, Quote, Table, parse

# GitHub links `www.` and `://` up to the next space, which could swallow the backtick that opens some code.
_ACTIVE = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|[!#]$|(?<=www)\.|:(?=//)", re.IGNORECASE)
_LINE_MARKER = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+#>=:])")
_LIST_BREAK = ("", "[//]: #", "")  # shows nothing, and ends a list, so that the next number is not replaced
_MARKS = {"em": "*", "strong": "**", "del": "~~"}
_ALIGNMENTS = {"": "---", "center": ":-:", "right": "--:"}


def quoted(text: str) -> str:
    """A peer's text as one block quote, with no heading in it."""
    return "\n".join(_prefixed(_blocks(parse(text)), "> ", "> "))


def plain(line: str) -> str:
    """A one-line value, in which nothing is markup."""
    return _ACTIVE.sub(r"\\\g<0>", line).replace("<", "&lt;")


def _blocks(blocks: Sequence[Block]) -> list[str]:
    lines: list[str] = []
    for previous, block in zip([None, *blocks], blocks):
        written = _block(block)
        is_sublist = isinstance(previous, Paragraph) and written and written[0].startswith("- ")
        lines += ["", *written] if previous and not is_sublist else written
    return lines


def _block(block: Block) -> list[str]:
    if isinstance(block, Paragraph):
        lines = [_LINE_MARKER.sub(r"\1\\\2", line.strip()) for line in _inline(block.text).split("\n") if line.strip()]
        return [*(f"{line}\\" for line in lines[:-1]), *lines[-1:]]
    if isinstance(block, Heading):
        words = _inline(block.text).replace("\n", " ").strip()
        return [f"**{words}**"] if words else []
    if isinstance(block, Code):
        fence = fence_for("\n".join(block.lines), 3)
        if re.fullmatch(r"[A-Za-z0-9+#.-]{0,20}", block.info):
            return [fence + block.info, *block.lines, fence]
        return [_code(block.info, in_cell=False), "", fence, *block.lines, fence]  # a renderer would hide those words
    if isinstance(block, Quote):
        return list(_prefixed(_blocks(block.blocks), "> ", "> "))
    if isinstance(block, Items):
        return list(_items(block))
    return list(_table(block)) if isinstance(block, Table) else ["___"]


def _items(block: Items) -> Iterator[str]:
    markers = [(f"{number}. ", follows) for number, follows in block.numbering()] or [("- ", True)] * len(block.items)
    for (marker, follows), item in zip(markers, block.items):
        yield from () if follows else _LIST_BREAK
        yield from _prefixed(_blocks(item), marker, " " * len(marker))


def _table(table: Table) -> Iterator[str]:
    rows = [[_inline(cell, in_cell=True) for cell in row] for row in table.rows]
    rows.insert(1, [_ALIGNMENTS[alignment] for alignment in table.alignments])
    return (f"| {' | '.join(row)} |" for row in rows)


def _prefixed(lines: list[str], first: str, rest: str) -> Iterator[str]:
    # An item that began with two blank lines would end there, and leave the rest of itself outside.
    start = next((index for index, line in enumerate(lines) if line), 0)
    for index, line in enumerate(lines[start:] or [""]):
        prefix = rest if index else first
        yield prefix + line if line else prefix.rstrip()


def _inline(text: str, in_cell: bool = False) -> str:
    parts = []
    for kind, content in spans.parse(text):
        if kind == "text":
            parts.append(plain(content))
        elif kind == "code":
            parts.append(_code(content, in_cell))
        elif kind == "break":
            parts.append(" " if in_cell else "\n")
        elif kind in ("open", "close"):
            parts.append(_MARKS[content])
        else:
            address = quote(content, safe="%/:?#@!&+,;=~")
            parts.append({"url": f"<{address}>", "link": "[", "unlink": f"]({address})"}[kind])
    return "".join(parts)


def _code(code: str, in_cell: bool) -> str:
    if in_cell and "\\|" in code:  # renderers disagree on whether the bar in `\\|` ends a cell
        return f" {plain(code)} "
    fence, padding = fence_for(code, 1), " " if "`" in code else ""
    return fence + padding + (code.replace("|", "\\|") if in_cell else code) + padding + fence
