"""Write a peer's Markdown anew, as Markdown or HTML in which nothing is active.

Both start from the parsed form, which has no place for raw HTML or images. Escaping the original in place would not
do: where two parsers differ on what is code, HTML gets through.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from html import escape
from urllib.parse import quote

from ..text import fence_for
from .markdown import Block, Code, Grid, Heading, Items, Paragraph, Quote, parse_blocks, parse_spans

# GitHub links `www.` and `://` up to the next space, which could swallow the backtick that opens some code.
_ACTIVE = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|[!#]$|(?<=www)\.|:(?=//)", re.IGNORECASE)
_LINE_MARKER = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+#>=:])")
_LIST_BREAK = ("", "[//]: #", "")  # shows nothing, and ends a list, so that the next number is not replaced
_MARKS = {"em": "*", "strong": "**", "del": "~~"}
_RULERS = {"": "---", "center": ":-:", "right": "--:"}

_SHORT_CELL_CHARS = 14  # a cell this short stays on one line, and a longer one has a least width
_TASKS = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
# The title shows where a link goes, whatever its words claim.
_LINK = '<a href="{0}" title="{0}" rel="noopener noreferrer nofollow" target="_blank">'
_SPANS = {
    "text": "{0}",
    "code": "<code>{0}</code>",
    "url": _LINK + "{0}</a>",
    "break": "<br>",
    "open": "<{0}>",
    "close": "</{0}>",
    "link": _LINK,
    "unlink": "</a>",
}


def quoted(text: str) -> str:
    """A peer's text as one block quote, with no heading in it."""
    return "\n".join(_prefixed(_blocks(parse_blocks(text)), "> ", "> "))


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
    return list(_table(block)) if isinstance(block, Grid) else ["___"]


def _items(block: Items) -> Iterator[str]:
    markers = [(f"{number}. ", follows) for number, follows in block.numbering()] or [("- ", True)] * len(block.items)
    for (marker, follows), item in zip(markers, block.items):
        if not follows:
            yield from _LIST_BREAK
        yield from _prefixed(_blocks(item), marker, " " * len(marker))


def _table(table: Grid) -> Iterator[str]:
    rows = [[_inline(cell, in_cell=True) for cell in row] for row in table.rows]
    rows.insert(1, [_RULERS[alignment] for alignment in table.alignments])
    return (f"| {' | '.join(row)} |" for row in rows)


def _prefixed(lines: list[str], first: str, rest: str) -> Iterator[str]:
    # An item that began with two blank lines would end there, and leave the rest of itself outside.
    start = next((index for index, line in enumerate(lines) if line), 0)
    for index, line in enumerate(lines[start:] or [""]):
        prefix = rest if index else first
        yield prefix + line if line else prefix.rstrip()


def _inline(text: str, in_cell: bool = False) -> str:
    parts = []
    for kind, content in parse_spans(text):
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


def to_html(text: str) -> str:
    return _html_blocks(parse_blocks(text))


def _html_blocks(blocks: Sequence[Block]) -> str:
    return "".join(map(_html_block, blocks))


def _html_block(block: Block) -> str:
    if isinstance(block, Paragraph):
        box = _TASKS.get(block.text[:4])
        return f"<p>{_html_inline(box + block.text[4:] if box else block.text)}</p>"
    if isinstance(block, Heading):
        level = min(max(block.level + 2, 4), 6)  # the first three are the page's own
        return f"<h{level}>{_html_inline(block.text)}</h{level}>"
    if isinstance(block, Code):
        code = "\n".join(block.lines)
        return f"<pre>{block.info and f'<small>{escape(block.info)}</small>'}<code>{escape(code)}</code></pre>"
    if isinstance(block, Quote):
        return f"<blockquote>{_html_blocks(block.blocks)}</blockquote>"
    if isinstance(block, Items):
        return _html_items(block)
    return _html_table(block) if isinstance(block, Grid) else "<hr>"


def _html_items(block: Items) -> str:
    if not block.numbers:
        kind = ' class="signed"' if block.is_signed else ""
        return f"<ul{kind}>{''.join(f'<li>{_html_blocks(item)}</li>' for item in block.items)}</ul>"
    values = ("" if follows else f' value="{number}"' for number, follows in block.numbering())
    items = "".join(f"<li{value}>{_html_blocks(item)}</li>" for value, item in zip(values, block.items))
    return f'<ol start="{block.numbers[0]}">{items}</ol>'


def _html_table(table: Grid) -> str:
    def cell(text: str, alignment: str, tag: str) -> str:
        kinds = f"{alignment} {'long' if len(text) > _SHORT_CELL_CHARS else ''}".strip()
        attribute = kinds and f' class="{kinds}"'
        return f"<{tag}{attribute}>{_html_inline(text)}</{tag}>"

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(cell(text, alignment, tag) for text, alignment in zip(cells, table.alignments))}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows[1:])
    return f"<table><thead>{row(table.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _html_inline(text: str) -> str:
    return "".join(_SPANS[kind].format(escape(content)) for kind, content in parse_spans(text))
