"""Each role's view of a protocol: the strict check that it could follow from its own messages alone, and drawings.

A `View` is what one role sees of the protocol. Where a role takes no part in a choice, its views of the branches must
merge into one; if they conflict, the role cannot know what to do next.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..errors import Refusal
from . import END, Step, Table, describe
from .syntax import MAX_VIEWS, Choice, Continue, Flow, Loop, Problem, listing, refusal

SEND, RECEIVE, LOOP, CONTINUE, STOP = "send", "receive", "loop", "continue", "stop"
BODY = ""  # the one arm of a loop
_ARMS_PER_VIEW = 20  # a wide view or merge counts as several, so that the limit bounds the time too


class View:
    """`name` is the peer or the loop. Equal views are one object, so comparing them never walks them."""

    __slots__ = ("arms", "kind", "name")

    def __init__(self, kind: str, name: str, arms: dict[str, View]) -> None:
        self.kind = kind
        self.name = name
        self.arms = arms

    def __str__(self) -> str:
        labels = listing(self.arms, "or")
        return {
            SEND: f"send {labels} to {self.name}",
            RECEIVE: f"wait for {labels} from {self.name}",
            LOOP: f"begin loop {self.name}",
            CONTINUE: f"repeat loop {self.name}",
            STOP: "stop",
        }[self.kind]


class TooManyViews(Exception):
    pass


class Ambiguity(Exception):
    """Its arguments are two branches, each a view and a label, that look alike until they ask different things."""


class Views:
    """Makes and merges the views of one check, remembers both, and counts the work against the limit."""

    def __init__(self) -> None:
        self._made: dict[object, View] = {}
        self._merged: dict[frozenset[View], View] = {}
        self._count = 0
        self.stop = View(STOP, "", {})
        # Stands where a conflict was found. It merges with anything, so one mistake is reported once.
        self.unknown = View(STOP, "", {})

    def make(self, kind: str, name: str, arms: dict[str, View]) -> View:
        key = (kind, name, frozenset(arms.items()))
        if key not in self._made:
            self._spend(1, len(arms))
            self._made[key] = View(kind, name, arms)
        return self._made[key]

    def merge(self, branches: dict[str, View]) -> View:
        """The one view that serves whichever branch was taken. Views can be very deep, hence the explicit stack."""
        whole: dict[View, str] = {}
        for label, view in branches.items():
            whole.setdefault(view, label)
        stack: list[tuple[dict[View, str], dict[str, dict[View, str]] | None]] = [(whole, None)]
        while stack:
            group, arms = stack.pop()
            if arms is not None:
                model = next(view for view in group if view is not self.unknown)
                merged = {label: self._known(members) or self.unknown for label, members in arms.items()}
                self._merged[frozenset(group)] = self.make(model.kind, model.name, merged)
            elif not self._known(group):
                arms = self._align(group)
                stack.append((group, arms))
                stack.extend((members, None) for members in arms.values())
        return self._known(whole) or self.unknown

    def _known(self, group: dict[View, str]) -> View | None:
        distinct = [view for view in group if view is not self.unknown] or [self.unknown]
        return distinct[0] if len(distinct) == 1 else self._merged.get(frozenset(group))

    def _align(self, group: dict[View, str]) -> dict[str, dict[View, str]]:
        """What must merge in turn under each label. Every view keeps the branch that it came from."""
        members = [(view, branch) for view, branch in group.items() if view is not self.unknown]
        self._spend(len(members) - 1, sum(len(view.arms) for view, _ in members))  # as if merged two at a time
        model = members[0][0]
        arms: dict[str, dict[View, str]] = {}
        for view, branch in members:
            same_step = (view.kind, view.name) == (model.kind, model.name)
            if not same_step or (view.kind == SEND and view.arms.keys() != model.arms.keys()):
                raise Ambiguity(members[0], (view, branch))
            for label, following in view.arms.items():
                arms.setdefault(label, {}).setdefault(following, branch)
        return arms

    def _spend(self, views: int, arms: int) -> None:
        self._count += views + arms // _ARMS_PER_VIEW
        if self._count > MAX_VIEWS:
            raise TooManyViews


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
            own = node.statement.parties if isinstance(node.statement, Choice) else frozenset()
            self.parties.append(own.union(*(self.parties[child] for child in node.children)))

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
        if role in choice.parties:
            return self.views.make(RECEIVE, choice.sender.text, arms)
        if len(arms) == 1:
            return next(iter(arms.values()))
        try:
            return self.views.merge(arms)
        except Ambiguity as conflict:
            self.problems.append(_explain(conflict, choice, role))
            return self.views.unknown


def _explain(conflict: Ambiguity, choice: Choice, role: str) -> Problem:
    (one_view, one), (other_view, other) = conflict.args
    sender = choice.sender.text
    message = (
        f"{role} cannot tell {one} from {other} in {sender}'s choice, "
        f"yet must {one_view} after {one} and {other_view} after {other}"
    )
    remedy = (
        f"Tell {role}: add it to the choice's addressees, or have {sender} send it a different message in each branch."
    )
    return Problem(choice.line, "projection", message, remedy)


def role_table(flow: Flow, role: str) -> Table:
    """The steps that one role takes part in, each with a single addressee."""
    whole = flow.table()
    if role not in whole.roles:
        raise Refusal("invalid", f"{whole.name} has no role {role!r}", f"Use {listing(whole.roles, 'or')}.")
    views, problems = project(flow, [role])
    if problems:
        cause = f"{role} has no view of its own in {whole.name}"
        problems.sort(key=lambda problem: problem.line)
        raise refusal(cause, problems, "Fix that, or leave out --role to see the whole protocol.")
    steps = _Numbering(role).steps(views[role])
    labels = {label for step in steps.values() for label in step.branches}
    messages = {label: message for label, message in whole.messages.items() if label in labels}
    return whole.replace(messages=messages, start=min(steps, default=END), steps=steps)


def as_steps(table: Table) -> list[str]:
    """The messages, then numbered steps. Nested blocks would repeat what branches share, doubling at each choice."""
    lines = [
        f"{message.label}: {describe(message.payload)}" + (f"  # {message.intent}" if message.intent else "")
        for message in table.messages.values()
    ]
    lines.append("")
    for state, step in table.steps.items():
        moves = [
            f"{label}, then {target if target in table.steps else 'end'}" for label, target in step.branches.items()
        ]
        head = f"{state}. {step.sender} -> {', '.join(step.receivers)}"
        if len(moves) == 1:
            lines.append(f"{head}: {moves[0]}")
        else:
            lines += [f"{head}, one of:", *(f"     {move}" for move in moves)]
    return lines


def as_mermaid(table: Table) -> list[str]:
    def node(state: int) -> str:
        return f"s{state}" if state in table.steps else "[*]"

    lines = ["stateDiagram-v2"]
    lines += (f'  state "{step.sender} to {", ".join(step.receivers)}" as s{n}' for n, step in table.steps.items())
    lines.append(f"  [*] --> {node(table.start)}")
    for state, step in table.steps.items():
        lines += (f"  {node(state)} --> {node(target)}: {label}" for label, target in step.branches.items())
    return lines


class _Numbering:
    """Turns a view into states. One view can be several, since its `continue X` may be in several loops called X."""

    def __init__(self, role: str) -> None:
        self.role = role
        self.states: dict[object, int] = {}
        self.waiting: list[tuple[View, dict[str, int]]] = []
        self.continued: dict[View, frozenset[str]] = {}

    def steps(self, root: View) -> dict[int, Step]:
        self._find_continued(root)
        self._state(root, {})
        steps = {}
        for state, (view, loops) in enumerate(self.waiting, 1):  # the list grows as states are met
            sender, receiver = (self.role, view.name) if view.kind == SEND else (view.name, self.role)
            branches = {label: self._state(following, loops) for label, following in view.arms.items()}
            steps[state] = Step(sender, (receiver,), branches)
        return steps

    def _state(self, view: View, loops: dict[str, int]) -> int:
        loops = {name: loops[name] for name in sorted(self.continued[view])}
        key, state = (view, *loops.values()), len(self.waiting) + 1
        if key in self.states:
            return self.states[key]
        while view.kind == LOOP:
            loops[view.name] = state
            view = view.arms[BODY]
        if view.kind in (STOP, CONTINUE):
            return loops[view.name] if view.kind == CONTINUE else END
        if state > MAX_VIEWS:
            raise Refusal("too-large", f"{self.role}'s view has more than {MAX_VIEWS:,} steps", "Leave out --role.")
        self.states[key] = state
        self.waiting.append((view, loops))
        return state

    def _find_continued(self, root: View) -> None:
        """For each view, the names of the loops around it that it continues."""
        stack = [root]
        while stack:
            view = stack.pop()
            if unseen := [following for following in view.arms.values() if following not in self.continued]:
                stack += [view, *unseen]
                continue
            own = frozenset((view.name,) if view.kind == CONTINUE else ())
            names = own.union(*(self.continued[following] for following in view.arms.values()))
            self.continued[view] = names - {view.name} if view.kind == LOOP else names
