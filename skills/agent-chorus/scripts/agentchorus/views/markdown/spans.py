"""Parse a block's text into a flat, well-nested run of spans, in one pass that never looks back."""

from __future__ import annotations

import html
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import groupby

# A kind and its text. `text`, `code` and `url` stand alone, and `break` has no text. `open` and `close` have
# "em", "strong" or "del", and `link` and `unlink` an address that `is_safe`.
Span = tuple[str, str]

_MAX_OPEN = 8  # unclosed markers of one kind; with older ones forgotten, nesting stays shallow
_WRAPPED_FROM = 60  # a line this long was probably ended by a margin, and a shorter one on purpose
_NOTHING: Span = ("text", "")
# With no space after it, such punctuation is all that ends a URL in Chinese, Japanese or Korean.
_WIDE_PUNCTUATION = (
    "\u2014\u2018-\u201f\u2026\u3001-\u3003\u3008-\u301f\u30fb\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65"
)
# In a word with one of these, a backslash escapes nothing: it is a Windows path, or a regular expression.
_LITERAL_BACKSLASH = re.compile(r"\\[^\W_]|\b[A-Za-z]:\\|(?<!\d)(?<!www)\\\.")

_TOKEN = re.compile(
    r"(?P<escape>\\[!-/:-@\[-`{-~])"
    r"|(?P<newline>\\?\n|<br ?/?>)"
    r"|(?P<code>`+)"
    r"|(?P<autolink><(?:https?://|mailto:)[^\s<>]+>)"
    rf"|(?P<url>(?<![A-Za-z0-9_])https?://[^\s<>\[\]`\"{_WIDE_PUNCTUATION}]+)"
    r"|(?P<entity>&#?\w{2,10};)"
    r"|(?P<dunder>(?<!\w)__[a-z]\w{0,40}__(?!\w))"
    r"|(?P<emphasis>\*+|_+|~+)"
    r"|(?P<bracket>!?\[)"
    r"|(?P<target>\])"
)
_TARGET = re.compile(r"\((?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\))+))(?: (\"[^\"\n]*\"))?\)")


def parse(text: str) -> list[Span]:
    return list(_merged(_Scanner(text).spans()))


def is_safe(address: str) -> bool:
    return address.lower().startswith(("http://", "https://", "mailto:")) and address.isprintable()


class _Scanner:
    """A marker is first kept as text. Whatever closes it later rewrites it in place."""

    def __init__(self, text: str) -> None:
        self._text, self._at, self._line_start = text, 0, 0
        self._spans: list[Span] = []
        # By character: where in `_spans` each unclosed marker begins, and how many of its characters are left;
        # or, for a bracket, where it is in the text.
        self._open: dict[str, deque[tuple[int, int]]] = {marker: deque(maxlen=_MAX_OPEN) for marker in "*_~["}
        self._backticks: dict[int, deque[int]] = defaultdict(deque)  # where the runs of each length are
        for run in re.finditer("`+", text):
            self._backticks[len(run[0])].append(run.start())
        self._literal: set[int] = set()  # where a backslash is only itself
        for word in re.finditer(r"\S+", text) if "\\" in text else ():
            if _LITERAL_BACKSLASH.search(word[0]):
                self._literal.update(word.start() + at for at, mark in enumerate(word[0]) if mark == "\\")

    def spans(self) -> list[Span]:
        readers: dict[str, Callable[[str], None]] = {
            "escape": self._escape,
            "newline": self._newline,
            "code": self._code,
            "autolink": lambda token: self._add(token[1:-1], "url" if is_safe(token[1:-1]) else "text"),
            "url": self._url,
            "entity": self._entity,
            "dunder": self._add,
            "emphasis": self._emphasis,
            "bracket": self._bracket,
            "target": self._target,
        }
        while token := _TOKEN.search(self._text, self._at):
            self._add(self._text[self._at : token.start()])
            self._at = token.end()
            readers[token.lastgroup or ""](token[0])
        self._add(self._text[self._at :])
        return self._spans

    def _add(self, text: str, kind: str = "text") -> None:
        self._spans.append((kind, text))

    def _escape(self, token: str) -> None:
        if self._at - 2 not in self._literal:
            self._add(token[1])
        elif token[1] == "`":  # which still opens code
            self._at -= 1
            self._add("\\")
        else:
            self._add(token)

    def _newline(self, token: str) -> None:
        if token == "\\\n" and self._at - 2 in self._literal:
            self._add("\\")
        is_asked_for = token != "\n" or self._text.endswith("  \n", 0, self._at)
        is_wrapped = self._at - self._line_start > _WRAPPED_FROM and not self._text.startswith("**", self._at)
        self._spans.append(("text", " ") if is_wrapped and not is_asked_for else ("break", ""))
        self._line_start = self._at

    def _code(self, token: str) -> None:
        later = self._backticks[len(token)]
        while later and later[0] < self._at:
            later.popleft()
        code = self._text[self._at : later[0]].replace("\n", " ").strip() if later else ""
        if code:
            self._at = later[0] + len(token)
        self._add(code or token, "code" if code else "text")

    def _url(self, token: str) -> None:
        """What ends the sentence around a bare address is no part of it."""
        end, unopened = len(token), token.count(")") - token.count("(")
        while token[end - 1] in ".,:;!?'*_~" or (token[end - 1] == ")" and unopened > 0):
            end, unopened = end - 1, unopened - (token[end - 1] == ")")
        self._at -= len(token) - end
        self._add(token[:end], "url" if is_safe(token[:end]) else "text")

    def _entity(self, token: str) -> None:
        character = html.unescape(token).replace("\xa0", " ")
        self._add(character if len(character) == 1 and character.isprintable() else token)

    def _emphasis(self, token: str) -> None:
        marker, left = token[0], len(token)
        before = self._text[self._at - left - 1] if self._at > left else " "
        may_open, may_close = _flanking(token, before, self._text[self._at : self._at + 1])
        opened = self._open[marker]
        if may_open and opened and opened[-1][1] + left == 3:  # as the middle of *a**b**c*
            may_close = False
        while may_close and left and opened:
            position, length = opened[-1]
            used = min(2, left, length)
            tag = "del" if marker == "~" else "strong" if used == 2 else "em"
            self._forget_from(position)
            length, left = length - used, left - used
            self._spans[position + length : position + length + used] = [("open", tag), _NOTHING][:used]
            self._add(tag, "close")
            if length:
                opened.append((position, length))
        if may_open and left:
            opened.append((len(self._spans), left))
        self._spans += [("text", marker)] * left

    def _bracket(self, token: str) -> None:
        self._open["["].append((len(self._spans), self._at - len(token)))
        self._add(token)

    def _target(self, token: str) -> None:
        brackets = self._open["["]
        opening = brackets.pop() if brackets else None
        target = _TARGET.match(self._text, self._at) if opening else None
        address = (target[1] or target[2] or "") if target else ""
        if not opening or not target or self._is_call(opening[1], address):
            self._add(token)
            return
        position, is_image = opening[0], self._text[opening[1]] == "!"
        self._forget_from(position)
        brackets.clear()  # no link holds another
        self._at = target.end()
        label = [("text" if kind == "url" else kind, text) for kind, text in self._spans[position + 1 :]]
        words = "".join(text for _kind, text in label)
        if is_image:  # never loaded
            label.insert(0, ("text", "image: "))
        if is_safe(address):
            label = [("link", address), *(label if words.strip() else [("text", address)]), ("unlink", address)]
        elif address.strip() and address != words:  # a path in the repository, as a rule: shown, and not followed
            label += [("text", " ("), ("code", address), ("text", ")")]
        self._spans[position:] = [*label, ("text", f" {target[3]}" if target[3] else "")]

    def _is_call(self, start: int, address: str) -> bool:
        """As `handlers[name](request)`: the bracket follows a name, or what it leads to is no path."""
        is_attached = re.fullmatch(r"[A-Za-z0-9_\])]", self._text[start - 1 : start])
        return not is_safe(address) and bool(is_attached or not re.search("[./#:]", address))

    def _forget_from(self, position: int) -> None:
        for opened in self._open.values():
            while opened and opened[-1][0] >= position:
                opened.pop()


def _flanking(token: str, before: str, after: str) -> tuple[bool, bool]:
    """Whether a run of markers may open emphasis, and whether it may close it."""
    if len(token) > 3 or (token[0] == "~" and len(token) != 2):
        return False, False
    may_open = bool(after.strip()) and before != "/" and after not in ",;:)"
    may_close = bool(before.strip()) and before not in "([{"
    if token[0] == "_" or token == "*":  # snake_case, 2*3*4, *.py
        is_glob = token == "*" and after in (".", "/")
        return may_open and not before.isalnum() and not is_glob, may_close and not after.isalnum()
    return may_open, may_close


def _merged(spans: list[Span]) -> Iterator[Span]:
    for kind, group in groupby((span for span in spans if span != _NOTHING), key=lambda span: span[0]):
        if kind in ("text", "code"):
            yield kind, "".join(text for _kind, text in group)
        else:
            yield from group
