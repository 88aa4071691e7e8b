"""What one role sees of a protocol, and when two such views can be taken for one."""

from __future__ import annotations

from .problems import MAX_VIEWS, listing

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


class Conflict(Exception):
    """Two branches, by label, that look alike until they ask different things of the role."""

    def __init__(self, first: tuple[View, str], second: tuple[View, str]) -> None:
        self.first = first
        self.second = second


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
                raise Conflict(members[0], (view, branch))
            for label, following in view.arms.items():
                arms.setdefault(label, {}).setdefault(following, branch)
        return arms

    def _spend(self, views: int, arms: int) -> None:
        self._count += views + arms // _ARMS_PER_VIEW
        if self._count > MAX_VIEWS:
            raise TooManyViews
