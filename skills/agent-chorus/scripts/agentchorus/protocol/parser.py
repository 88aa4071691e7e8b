"""Read a protocol's text. After a mistake, reading goes on with the next statement, so that all are reported."""

from __future__ import annotations

import re

from ..text import one_line
from . import SCALARS, Message, Payload
from .syntax import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_NAME_CHARS,
    MAX_ROLES,
    MAX_STATES,
    TOO_LARGE,
    Branch,
    Choice,
    Continue,
    Declaration,
    End,
    Loop,
    Name,
    Problem,
    Protocol,
    Statement,
)

_PROTOCOL = "protocol NAME"
_ROLES = "roles First, Second"
_MESSAGE = 'message Label: type "what it is for"'
_SEND = "Sender -> Addressee: Label"
_CHOICE = "choice Sender -> Addressee { Label { ... } Other { ... } }"
_LOOP = "loop NAME { ... }"
_TEXT, _LIST, _RECORD = "text(max_words=20)", "list(type)", "record(name: type, other: type)"
_PLACES = {
    "protocol": "Keep one `protocol` line, at the top.",
    "strict": "Put it straight after `protocol NAME`.",
    "roles": "Name all the roles in one list, outside every block.",
    "message": "Declare messages outside every block.",
}
_UNKNOWN = Payload("text")  # stands in for a type that could not be read

KEYWORDS = frozenset(("protocol", "strict", "roles", "message", "choice", "loop", "continue", "end"))
# A comment, a string (which may lack its closing quote), a word, an arrow, or any other single character.
_TOKEN = re.compile(r'#.*|"(?:[^"\\]|\\.)*"?|\w+(?:-\w+)*|->|\S')


def parse(text: str) -> tuple[Protocol, list[Problem]]:
    """As much of the protocol as could be read, and what was wrong with the rest."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if len(text.encode("utf-8", "replace")) > MAX_BYTES:
        return Protocol(), [TOO_LARGE]
    parser = _Parser(Tokens(text.split("\n")))
    try:
        return parser.protocol(), parser.problems
    except PastLimit as stop:
        return Protocol(), [*parser.problems, stop.problem]


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.problems: list[Problem] = []
        self.roles: tuple[Name, ...] | None = None
        self.declarations: list[Declaration] = []
        self.states = 0

    def protocol(self) -> Protocol:
        tokens, name, line = self.tokens, "", self.tokens.line
        try:
            tokens.expect("protocol", _PROTOCOL)
            if tokens.starts_line and tokens.starts_statement:
                raise tokens.missing("the protocol's name", _PROTOCOL)
            name = tokens.word("the protocol's name", _PROTOCOL).text
        except BadStatement as error:
            self._recover(error, depth=0)
        strict = tokens.accept("strict")
        body = self._statements(depth=0)
        while tokens.next:
            self._report(Problem(tokens.line, "syntax", "this `}` closes nothing", "Remove it, or add its `{`."))
            tokens.take()
            body += self._statements(depth=0)
        if self.roles is None:
            self._report(Problem(line, "syntax", "no roles are declared", f"Add `{_ROLES}` below the name."))
        return Protocol(name, strict, self.roles or (), tuple(self.declarations), body)

    def _statements(self, depth: int) -> tuple[Statement, ...]:
        tokens, statements = self.tokens, []
        while tokens.next not in ("", "}"):
            start, in_choice = tokens.position, tokens.next == "choice"
            try:
                if not depth and tokens.accept("message"):
                    self._declaration()
                elif not depth and self.roles is None and tokens.accept("roles"):
                    self._roles()
                else:
                    statements.append(self._statement(depth))
            except BadStatement as error:
                if tokens.position == start and tokens.next != "{":
                    tokens.take()
                self._recover(error, depth, in_choice)
        return tuple(statements)

    def _roles(self) -> None:
        line = self.tokens.line
        self.roles = ()  # a broken list is not a missing one
        roles = self._names("a role", _ROLES)
        if len(roles) > MAX_ROLES:
            raise PastLimit(line, f"there are more than {MAX_ROLES} roles", "Use fewer: each takes a seat.")
        if not self.tokens.starts_line and self.tokens.next and not self.tokens.starts_statement:
            raise self.tokens.missing("`,`", _ROLES)
        self.roles = roles

    def _declaration(self) -> None:
        tokens, payload, intent = self.tokens, _UNKNOWN, ""
        label = tokens.name("a label", _MESSAGE)
        try:
            tokens.expect(":", _MESSAGE)
            payload = self._payload(depth=0)
            if tokens.next.startswith('"'):
                intent = self._intent()
            elif tokens.next in ("'", "“", "‘"):
                raise tokens.error("an intent stands in straight double quotes", f"Write `{_MESSAGE}`.")
        finally:  # or every use of a message with a broken type would be called undeclared
            self.declarations.append(Declaration(label.line, Message(label.text, payload, intent)))

    def _intent(self) -> str:
        if not re.sub(r"\\.", "", self.tokens.next[1:]).endswith('"'):
            raise self.tokens.error("the intent lacks its closing quote", 'Add `"` on the same line.')
        return one_line(re.sub(r'\\(["\\])', r"\1", self.tokens.take()[1:-1]))

    def _payload(self, depth: int) -> Payload:
        tokens = self.tokens
        if tokens.starts_line and tokens.starts_statement:
            raise tokens.missing("a type", _MESSAGE)
        kind = tokens.word("a type", _MESSAGE)
        if kind.text == "text" and tokens.accept("("):
            return Payload("text", max_words=self._max_words())
        if kind.text in SCALARS:
            return Payload(kind.text)
        if kind.text == "list":
            tokens.expect("(", _LIST)
            item = self._payload(self._deeper(depth))
            tokens.expect(")", _LIST)
            return Payload("list", item=item)
        if kind.text == "record":
            tokens.expect("(", _RECORD)
            return Payload("record", fields=self._fields(self._deeper(depth)))
        remedy = f"Use {', '.join(SCALARS)}, {_LIST} or record(name: type, ...)."
        problem = Problem(kind.line, "undeclared", f"there is no type {kind.text}", remedy)
        if tokens.next == "(":
            raise BadStatement(problem)
        self.problems.append(problem)
        return _UNKNOWN

    def _max_words(self) -> int:
        self.tokens.expect("max_words", _TEXT)
        self.tokens.expect("=", _TEXT)
        if not re.fullmatch("[1-9][0-9]{0,8}", self.tokens.next):
            raise self.tokens.missing("a number from 1 to 999999999", _TEXT)
        words = int(self.tokens.take())
        self.tokens.expect(")", _TEXT)
        return words

    def _fields(self, depth: int) -> tuple[tuple[str, Payload], ...]:
        tokens = self.tokens
        fields: dict[str, Payload] = {}
        while tokens.next != ")":
            name = tokens.word("a field's name", _RECORD)
            if name.text in fields:
                message = f"the record has the field {name.text} twice"
                self.problems.append(Problem(name.line, "duplicate-label", message, "Rename or remove one."))
            tokens.expect(":", _RECORD)
            fields[name.text] = self._payload(depth)
            if not tokens.accept(","):
                break
        tokens.expect(")", _RECORD)
        return tuple(fields.items())

    def _statement(self, depth: int) -> Statement:
        tokens, line = self.tokens, self.tokens.line
        if tokens.accept("end"):
            return End(line)
        if tokens.accept("continue"):
            return Continue(line, tokens.name("a loop's name", "continue NAME").text)
        if tokens.accept("loop"):
            name = tokens.name("a loop's name", _LOOP)
            return Loop(line, name.text, self._block(self._deeper(depth), _LOOP))
        if tokens.accept("choice"):
            sender, receivers = self._parties(_CHOICE)
            return Choice(line, sender, receivers, self._branches(self._deeper(depth)))
        if tokens.next in _PLACES:
            raise tokens.error(f"`{tokens.next}` is out of place", _PLACES[tokens.next])
        if tokens.next == "break" and tokens.after_next == "}":
            raise tokens.error("there is no `break`", "Leave it out: without `continue`, a loop ends at its `}`.")
        if not tokens.next[0].isidentifier():
            remedy = f"Write `{_SEND}`, `choice`, `loop`, `continue` or `end`. A comment starts with `#`."
            raise tokens.error(f"expected a statement, found {shown(tokens.next)}", remedy)
        sender, receivers = self._parties(_SEND)
        tokens.expect(":", _SEND)
        return Choice(line, sender, receivers, (Branch(self._name_within_statement("a label", _SEND)),))

    def _parties(self, form: str) -> tuple[Name, tuple[Name, ...]]:
        self.states += 1
        if self.states > MAX_STATES:
            message = f"there are more than {MAX_STATES:,} states"
            raise PastLimit(self.tokens.line, message, "Each message and choice is one. Put what repeats in a loop.")
        sender = self.tokens.name("a role", form)
        self.tokens.expect("->", form)
        return sender, self._names("a role", form)

    def _names(self, what: str, form: str) -> tuple[Name, ...]:
        names = [self._name_within_statement(what, form)]
        while self.tokens.accept(","):
            names.append(self._name_within_statement(what, form))
        return tuple(names)

    def _name_within_statement(self, what: str, form: str) -> Name:
        if self.tokens.after_next == "->":  # that name is the next statement's sender
            raise self.tokens.missing(what, form)
        return self.tokens.name(what, form)

    def _block(self, depth: int, form: str) -> tuple[Statement, ...]:
        line = self.tokens.line
        self.tokens.expect("{", form)
        body = self._statements(depth)
        self._close(line)
        return body

    def _branches(self, depth: int) -> tuple[Branch, ...]:
        tokens, line, branches = self.tokens, self.tokens.line, []
        tokens.expect("{", _CHOICE)
        if tokens.next == "}":
            self._report(Problem(line, "syntax", "the choice has no branch", f"Write `{_CHOICE}`."))
        while tokens.next not in ("", "}"):
            start = tokens.position
            try:
                if not tokens.next[0].isidentifier() or (tokens.starts_statement and tokens.after_next != "{"):
                    remedy = "A choice holds only branches, each `Label { ... }`. Is a `}` missing above?"
                    raise tokens.error(f"expected a branch, found {shown(tokens.next)}", remedy)
                branches.append(Branch(tokens.name("a label", _CHOICE), self._block(depth, _CHOICE)))
            except BadStatement as error:
                if tokens.position == start and tokens.next != "{":
                    tokens.take()
                self._recover(error, depth)
        self._close(line)
        return tuple(branches)

    def _close(self, opening_line: int) -> None:
        if not self.tokens.accept("}"):
            self._report(Problem(opening_line, "syntax", "this `{` is never closed", "Add its `}`."))

    def _deeper(self, depth: int) -> int:
        if depth == MAX_DEPTH:
            raise PastLimit(self.tokens.line, f"the nesting is deeper than {MAX_DEPTH} levels", "Flatten it.")
        return depth + 1

    def _recover(self, error: BadStatement, depth: int, in_choice: bool = False) -> None:
        """Skip the rest of a broken statement. Its block is still read, for its braces and its own mistakes."""
        tokens = self.tokens
        self._report(error.problem)
        while tokens.next not in ("", "}"):
            if tokens.next == "{":
                if in_choice:
                    self._branches(self._deeper(depth))
                else:
                    self._block(self._deeper(depth), _LOOP)
                return
            if tokens.starts_line and (tokens.starts_statement or tokens.after_next == "{"):
                return
            tokens.take()

    def _report(self, problem: Problem) -> None:
        """A second mistake on one line is nearly always an echo of the first."""
        last = self.problems[-1] if self.problems else None
        if not (last and last.kind == "syntax" and last.line == problem.line):
            self.problems.append(problem)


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
