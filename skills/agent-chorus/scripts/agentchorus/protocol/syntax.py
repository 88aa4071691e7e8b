"""A protocol as it was written: its tree, the graph that the tree makes, and the problems that either can have.

In the graph, what follows a choice or a loop is one node that all its paths share, never a copy.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import islice

from ..errors import Refusal
from ..value import Value
from . import END, Message, Step, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Kind = Literal[
        "syntax",
        "undeclared",
        "limit",
        "self-message",
        "duplicate-label",
        "unbound-loop",
        "unguarded-loop",
        "shadowed-loop",
        "unreachable",
        "endless",
        "unused-role",
        "projection",
        "unused-message",
        "unused-loop",
    ]

WARNINGS = ("unused-message", "unused-loop")

MAX_BYTES = 256 << 10
MAX_DEPTH = 64
MAX_STATES = 10_000
MAX_VIEWS = 100_000
MAX_ROLES = 99  # a discussion has no more seats
MAX_NAME_CHARS = 100


class Problem(Value):
    line: int
    kind: Kind
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.kind}: {self.message}\n  {self.remedy}"


TOO_LARGE = Problem(
    1, "limit", f"the text is larger than {MAX_BYTES >> 10} KiB", "Shorten it, or split it into several protocols."
)


def refusal(cause: str, problems: Sequence[Problem], remedy: str) -> Refusal:
    listed = "\n".join(map(str, problems))
    return Refusal("invalid", f"{cause}:\n{listed}", remedy, problems=[problem.as_json() for problem in problems])


def listing(names: Collection[str], conjunction: str = "and") -> str:
    """`A, B and C`, cut short where there are many."""
    shown = list(islice(names, 8))
    if len(names) > len(shown):
        shown.append(f"{len(names) - len(shown)} more")
    return f" {conjunction} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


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

    @property
    def parties(self) -> frozenset[str]:
        return frozenset(role.text for role in (self.sender, *self.receivers))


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


class Node(Value):
    """A statement, and the nodes that it leads to: one for each branch of a choice, and one for a loop's body."""

    statement: Statement | None  # None at the end
    children: tuple[int, ...] = ()


class Flow:
    """Children come before their parents in `nodes`, so one pass in either direction replaces deep recursion.

    Only a `continue` leads the other way. It has no children: `repeats` names its loop.
    """

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self.nodes = [Node(None)]
        self.repeats: dict[int, int] = {}
        self.start = self._add_block(protocol.body, END, {})
        # For each node, the first one from there on that is not the head of a loop.
        self.landings: list[int] = []
        for index, node in enumerate(self.nodes):
            self.landings.append(self.landings[node.children[0]] if isinstance(node.statement, Loop) else index)

    def _add_block(self, block: tuple[Statement, ...], following: int, loops: dict[str, list[int]]) -> int:
        """`loops` gathers, for each loop around this block, the nodes that continue it."""
        for statement in reversed(block):
            if isinstance(statement, Choice):
                bodies = [self._add_block(branch.body, following, loops) for branch in reversed(statement.branches)]
                following = self._add(statement, *reversed(bodies))
            elif isinstance(statement, Loop):
                continues: list[int] = []
                body = self._add_block(statement.body, following, {**loops, statement.name: continues})
                following = self._add(statement, body)
                self.repeats.update(dict.fromkeys(continues, following))
            elif isinstance(statement, Continue) and statement.name in loops:
                following = self._add(statement)
                loops[statement.name].append(following)
            else:  # `end`, or a `continue` without a loop, which is reported on its own
                following = END
        return following

    def _add(self, statement: Statement, *children: int) -> int:
        self.nodes.append(Node(statement, children))
        return len(self.nodes) - 1

    def outer_loops(self) -> list[frozenset[int]]:
        """For each node, the loops begun before it that are continued from there on."""
        continued: list[frozenset[int]] = []
        for index, node in enumerate(self.nodes):
            own = frozenset((self.repeats[index],) if index in self.repeats else ())
            continued.append(own.union(*(continued[child] for child in node.children)) - {index})
        return continued

    def table(self) -> Table:
        """Only for a protocol that has passed the checks: an unguarded loop has no state to stand for it."""
        choices = [
            (index, node.statement) for index, node in enumerate(self.nodes) if isinstance(node.statement, Choice)
        ][::-1]
        states = {END: END, **{index: number for number, (index, _) in enumerate(choices, 1)}}

        def state(index: int) -> int:
            while (index := self.landings[index]) in self.repeats:
                index = self.repeats[index]
            return states[index]

        steps = {
            states[index]: Step(
                choice.sender.text,
                tuple(receiver.text for receiver in choice.receivers),
                {branch.label.text: state(child) for branch, child in zip(choice.branches, self.nodes[index].children)},
            )
            for index, choice in choices
        }
        roles = tuple(role.text for role in self.protocol.roles)
        messages = {declared.message.label: declared.message for declared in self.protocol.declarations}
        return Table(self.protocol.name, roles, messages, state(self.start), steps)
