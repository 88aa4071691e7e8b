"""A protocol's text as a row of tokens, and a cursor over them."""

from __future__ import annotations

import re

from ..text import one_line
from .problems import MAX_NAME_CHARS, Problem
from .syntax import Name

KEYWORDS = frozenset(("protocol", "strict", "roles", "message", "choice", "loop", "continue", "end"))
# A comment, a string (which may lack its closing quote), a word, an arrow, or any other single character.
_TOKEN = re.compile(r'#.*|"(?:[^"\\]|\\.)*"?|\w+(?:-\w+)*|->|\S')


class BadStatement(Exception):
    """This statement cannot be read. The next one may be."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


class PastLimit(Exception):
    """Nothing more should be read."""

    def __init__(self, line: int, message: str, remedy: str) -> None:
        self.problem = Problem(line, "limit", message, remedy)


class Tokens:
    """The empty token stands for the end of the text."""

    def __init__(self, lines: list[str]) -> None:
        self._tokens: list[tuple[str, int]] = [
            (token, number) for number, line in enumerate(lines, 1) for token in _TOKEN.findall(line) if token[0] != "#"
        ]
        self._tokens += [("", self._tokens[-1][1] if self._tokens else 1)] * 2
        self.position = 0

    @property
    def next(self) -> str:
        return self._tokens[self.position][0]

    @property
    def after_next(self) -> str:
        return self._tokens[self.position + 1][0]

    @property
    def line(self) -> int:
        return self._tokens[self.position][1]

    @property
    def starts_line(self) -> bool:
        return not self.position or self._tokens[self.position - 1][1] < self.line

    @property
    def starts_statement(self) -> bool:
        return self.after_next == "->" or (self.next in KEYWORDS and self.after_next != ":")

    def take(self) -> str:
        token = self.next
        self.position += bool(token)
        return token

    def accept(self, token: str) -> bool:
        found = self.next == token
        self.position += found
        return found

    def expect(self, token: str, form: str) -> None:
        if not self.accept(token):
            raise self.missing(f"`{token}`", form)

    def word(self, what: str, form: str) -> Name:
        """A name, in a place where even a keyword can be one."""
        word = self.next
        if not word[:1].isidentifier():
            raise self.missing(what, form)
        if len(word) > MAX_NAME_CHARS:
            raise PastLimit(self.line, f"a name has more than {MAX_NAME_CHARS} characters", "Shorten it.")
        if not word.isascii():
            raise self.error(f"{shown(word)} is not ASCII", "Spell names with A-Z, a-z, digits, `_` and `-`.")
        return Name(line=self.line, text=self.take())

    def name(self, what: str, form: str) -> Name:
        if self.next not in KEYWORDS:
            return self.word(what, form)
        if self.starts_line:
            raise self.missing(what, form)
        raise self.error(f"`{self.next}` is a keyword, so it cannot be {what}", "Choose another name.")

    def error(self, message: str, remedy: str) -> BadStatement:
        return BadStatement(Problem(self.line, "syntax", message, remedy))

    def missing(self, what: str, form: str) -> BadStatement:
        """Part of a statement is not there. Where a line stops short, that line is at fault and not the next."""
        line = self._tokens[max(self.position - 1, 0)][1]
        return BadStatement(Problem(line, "syntax", f"expected {what}, found {shown(self.next)}", f"Write `{form}`."))


def shown(token: str) -> str:
    if not token:
        return "the end of the text"
    if len(token) == 1 and not token.isprintable():
        return f"the character U+{ord(token):04X}"
    return f"`{one_line(token[:40])}`"
