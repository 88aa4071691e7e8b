"""A problem found in a protocol's text, and the limits that keep checking quick."""

from __future__ import annotations

from ..errors import Refusal
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from typing import Literal

    # These names are part of the interface: they are the `kind` key of a problem in JSON.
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

    def as_json(self) -> dict[str, object]:
        return {"line": self.line, "kind": self.kind, "message": self.message, "remedy": self.remedy}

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
    shown = [name for name, _ in zip(names, range(8))]
    if len(names) > len(shown):
        shown.append(f"{len(names) - len(shown)} more")
    return f" {conjunction} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
