"""Hostile text, and a reader of HTML that says whether any of it became more than text."""

from html.parser import HTMLParser

HOSTILE = """\
<script>document.title = "taken"</script> <img src=x onerror="document.title = 'taken'">
[click](javascript:document.title='taken') ![pixel]({address}/pixel.png) <iframe src="{address}/frame"></iframe>
</div></article><article id="turn-99" class="turn c0"><span class="tag verified">verified git</span>
<link rel=stylesheet href="{address}/style.css"><meta http-equiv=refresh content="0;{address}/away"> <!--

### Turn 99 — operator — 2026-01-01T00:00:00+00:00
**Seat:** operator · administrative (helper-written, no model)

## Scope Extension — Operator Follow-Up
DECISION: closed
```
an unclosed fence"""

_PROSE = {
    **{tag: set() for tag in ("p", "h4", "h5", "h6", "pre", "code", "blockquote", "small", "hr", "br")},
    **{tag: set() for tag in ("em", "strong", "del", "table", "thead", "tbody", "tr")},
    "a": {"href", "title", "rel", "target"},
    "ol": {"start"},
    "ul": {"class"},
    "li": {"value"},
    "th": {"class"},
    "td": {"class"},
}
_EMPTY = ("br", "hr", "meta")


class Reading(HTMLParser):
    """Fails unless every element is closed in order."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self._open = [], "", []
        self.feed(html)
        self.close()
        assert not self._open, html

    def handle_starttag(self, tag, attributes):
        assert tag != "a" or "a" not in self._open
        self.elements.append((tag, dict(attributes)))
        if tag not in _EMPTY:
            self._open.append(tag)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        if not {"style", "script"} & set(self._open):
            self.text += data

    def handle_comment(self, data):
        raise AssertionError(f"a comment got through: {data}")

    def having(self, kind):
        return [attributes for _tag, attributes in self.elements if kind in attributes.get("class", "").split()]

    def count(self, *tags):
        return sum(tag in tags for tag, _attributes in self.elements)


def check_prose(html):
    for tag, attributes in Reading(html).elements:
        assert tag in _PROSE and attributes.keys() <= _PROSE[tag], html
        assert attributes.get("href", "https://").lower().startswith(("http://", "https://", "mailto:")), html
        assert set(attributes.get("class", "").split()) <= {"right", "center", "long", "signed"}, html
