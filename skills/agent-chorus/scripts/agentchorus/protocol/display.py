"""A protocol for people: one role's part in it, and diagrams. All are drawn from a table."""

from __future__ import annotations

from ..errors import Refusal
from .payloads import describe
from .problems import MAX_VIEWS, listing, refusal
from .projection import BODY, CONTINUE, LOOP, SEND, STOP, View, project
from .table import END, Step, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .flow import Flow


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
        lines += [f"{head}: {moves[0]}"] if len(moves) == 1 else [f"{head}, one of:", *(f"     {m}" for m in moves)]
    return lines


def as_mermaid(table: Table) -> list[str]:
    def node(state: int) -> str:
        return f"s{state}" if state in table.steps else "[*]"

    return [
        "stateDiagram-v2",
        *(f'  state "{step.sender} to {", ".join(step.receivers)}" as s{n}' for n, step in table.steps.items()),
        f"  [*] --> {node(table.start)}",
        *(
            f"  {node(state)} --> {node(target)}: {label}"
            for state, step in table.steps.items()
            for label, target in step.branches.items()
        ),
    ]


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
