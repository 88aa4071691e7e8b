"""The Markdown that models write: read in linear time, and written out again as inert HTML or inert Markdown.

`blocks` and `spans` parse it, and `to_html` and `to_markdown` write it. Nothing is ever passed through: both writers
start from the parsed form, which has no place for raw HTML or images.

Where CommonMark would surprise a model (`__init__`, `src/*.py`, a sub-list indented by two), its intent wins.
"""
