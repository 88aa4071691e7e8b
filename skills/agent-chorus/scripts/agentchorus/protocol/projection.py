"""Strict checking: could each role follow the protocol from its own messages alone?"""

from __future__ import annotations

from .local_types import BODY, CONTINUE, LOOP, RECEIVE, SEND, Conflict, TooManyViews, View, Views
from .problems import MAX_VIEWS, Problem
from .syntax import Choice, Continue, Loop
from .table import END

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .flow import Flow


def project(flow: Flow, roles: Iterable[str]) -> tuple[dict[str, View], list[Problem]]:
    """Each role's view, and every choice that a role cannot follow. With problems, the views are incomplete."""
    projector = _Projector(flow)
    try:
        return {role: projector.view(role) for role in roles}, projector.problems
    except TooManyViews:
        message = f"strict checking needs more than {MAX_VIEWS:,} views"
        remedy = "Tell the roles of each choice sooner, shorten the protocol, or do without strict."
        return {}, [*projector.problems, Problem(projector.line, "limit", message, remedy)]


class _Projector:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.views = Views()
        self.problems: list[Problem] = []
        self.line = 1  # of the statement in hand
        self.outer_loops = flow.outer_loops()
        self.parties: list[frozenset[str]] = []  # for each node, the roles that are mentioned from there on
        for node in flow.nodes:
            own = (node.statement.sender, *node.statement.receivers) if isinstance(node.statement, Choice) else ()
            later = (self.parties[child] for child in node.children)
            self.parties.append(frozenset(role.text for role in own).union(*later))

    def view(self, role: str) -> View:
        views: dict[int, View] = {}
        for index in self._concerning(role):
            node = self.flow.nodes[index]
            statement, following = node.statement, [views.get(child, self.views.stop) for child in node.children]
            self.line = statement.line if statement else self.line
            if isinstance(statement, Choice):
                arms = {branch.label.text: view for branch, view in zip(statement.branches, following)}
                views[index] = self._choice(statement, arms, role)
            elif isinstance(statement, Loop):
                views[index] = self.views.make(LOOP, statement.name, {BODY: following[0]})
            elif isinstance(statement, Continue):
                views[index] = self.views.make(CONTINUE, statement.name, {})
        return views.get(self.flow.start, self.views.stop)

    def _concerning(self, role: str) -> list[int]:
        """The nodes to project, children first.

        Where the role is never mentioned again, its view stops. That is not so if an outer loop can be continued,
        since the role may have a part in the next round.
        """
        reached, concerning = {self.flow.start}, []
        for index in range(self.flow.start, END, -1):
            if index in reached and (role in self.parties[index] or self.outer_loops[index]):
                concerning.append(index)
                reached.update(self.flow.nodes[index].children)
        return concerning[::-1]

    def _choice(self, choice: Choice, arms: dict[str, View], role: str) -> View:
        if role == choice.sender.text:
            first, *others = choice.receivers
            for other in reversed(others):
                arms = {label: self.views.make(SEND, other.text, {label: view}) for label, view in arms.items()}
            return self.views.make(SEND, first.text, arms)
        if any(role == receiver.text for receiver in choice.receivers):
            return self.views.make(RECEIVE, choice.sender.text, arms)
        if len(arms) == 1:
            return next(iter(arms.values()))
        try:
            return self.views.merge(arms)
        except Conflict as conflict:
            self.problems.append(_explain(conflict, choice, role))
            return self.views.unknown


def _explain(conflict: Conflict, choice: Choice, role: str) -> Problem:
    (one_view, one), (other_view, other) = conflict.first, conflict.second
    sender = choice.sender.text
    message = (
        f"{role} cannot tell {one} from {other} in {sender}'s choice, "
        f"yet must {one_view} after {one} and {other_view} after {other}"
    )
    remedy = (
        f"Tell {role}: add it to the choice's addressees, or have {sender} send it a different message in each branch."
    )
    return Problem(choice.line, "projection", message, remedy)
