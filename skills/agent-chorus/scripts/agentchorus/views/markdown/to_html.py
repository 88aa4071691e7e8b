"""Render Markdown as HTML. No tag or attribute comes from the input."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from . import spans
from .blocks import Block, Code, Heading, Items, Paragraph, Quote, Table, parse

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


def to_html(text: str) -> str:
    return _blocks(parse(text))


def _blocks(blocks: Sequence[Block]) -> str:
    return "".join(map(_block, blocks))


def _block(block: Block) -> str:
    if isinstance(block, Paragraph):
        box = _TASKS.get(block.text[:4])
        return f"<p>{_inline(box + block.text[4:] if box else block.text)}</p>"
    if isinstance(block, Heading):
        level = min(max(block.level + 2, 4), 6)  # the first three are the page's own
        return f"<h{level}>{_inline(block.text)}</h{level}>"
    if isinstance(block, Code):
        code = "\n".join(block.lines)
        return f"<pre>{block.info and f'<small>{escape(block.info)}</small>'}<code>{escape(code)}</code></pre>"
    if isinstance(block, Quote):
        return f"<blockquote>{_blocks(block.blocks)}</blockquote>"
    if isinstance(block, Items):
        return _items(block)
    return _table(block) if isinstance(block, Table) else "<hr>"


def _items(block: Items) -> str:
    if not block.numbers:
        kind = ' class="signed"' if block.is_signed else ""
        return f"<ul{kind}>{''.join(f'<li>{_blocks(item)}</li>' for item in block.items)}</ul>"
    values = ("" if follows else f' value="{number}"' for number, follows in block.numbering())
    items = "".join(f"<li{value}>{_blocks(item)}</li>" for value, item in zip(values, block.items))
    return f'<ol start="{block.numbers[0]}">{items}</ol>'


def _table(table: Table) -> str:
    def cell(text: str, alignment: str, tag: str) -> str:
        kinds = f"{alignment} {'long' if len(text) > _SHORT_CELL_CHARS else ''}".strip()
        attribute = kinds and f' class="{kinds}"'
        return f"<{tag}{attribute}>{_inline(text)}</{tag}>"

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(cell(text, alignment, tag) for text, alignment in zip(cells, table.alignments))}</tr>"

    body = "".join(row(cells, "td") for cells in table.rows[1:])
    return f"<table><thead>{row(table.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _inline(text: str) -> str:
    return "".join(_SPANS[kind].format(escape(content)) for kind, content in spans.parse(text))
