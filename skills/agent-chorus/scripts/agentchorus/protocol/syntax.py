"""A protocol's syntax tree. Every node has its line number."""

from __future__ import annotations

from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .table import Message


class Name(Value):
    text: str
    line: int


class Statement(Value):
    line: int


class Branch(Value):
    label: Name
    body: tuple[Statement, ...] = ()


class Choice(Statement):
    """A plain message is a choice with one empty branch."""

    sender: Name
    receivers: tuple[Name, ...]
    branches: tuple[Branch, ...]


class Loop(Statement):
    name: str
    body: tuple[Statement, ...]


class Continue(Statement):
    name: str


class End(Statement):
    pass


class Declaration(Value):
    line: int
    message: Message


class Protocol(Value):
    name: str = ""
    strict: bool = False
    roles: tuple[Name, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    body: tuple[Statement, ...] = ()
