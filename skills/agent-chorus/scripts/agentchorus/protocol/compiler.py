"""Compile a protocol's text into its table, or report its problems."""

from __future__ import annotations

import functools

from ..errors import Refusal
from ..text import count
from ..value import Value
from .checks import check_names, check_paths
from .flow import Flow
from .parser import parse
from .problems import WARNINGS, Problem, refusal
from .syntax import Choice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .table import Table

# After one of these the graph is not what the author meant, and projecting it would only mislead.
_MISSHAPEN = ("self-message", "duplicate-label", "unbound-loop", "unguarded-loop", "shadowed-loop")


class Report(Value):
    problems: tuple[Problem, ...]
    warnings: tuple[Problem, ...]
    strict: bool  # asked for, by the caller or by the text
    flow: Flow | None  # None if the text could not be read in full

    def accepted(self) -> Flow:
        if self.problems or not self.flow:
            raise rejection(*self.problems)
        return self.flow


def check(text: str, *, strict: bool = False) -> Report:
    """Every problem and warning, in the order of their lines. A text that says `strict` is always checked so."""
    flow, found, says_strict = _check_plainly(text)
    strict = strict or says_strict
    if strict and flow and _can_project(flow, found):
        from .projection import project

        found += project(flow, [role.text for role in flow.protocol.roles])[1]
    found = sorted(dict.fromkeys(found), key=lambda problem: problem.line)
    problems = tuple(problem for problem in found if problem.kind not in WARNINGS)
    return Report(problems, tuple(problem for problem in found if problem.kind in WARNINGS), strict, flow)


@functools.lru_cache(maxsize=32)  # one move needs it more than once, and many discussions share a protocol
def load_table(text: str) -> Table:
    """The table of a text that was accepted earlier. Every turn runs this, so it leaves out projection."""
    flow, found, _ = _check_plainly(text)
    problems = [problem for problem in found if problem.kind not in WARNINGS]
    if problems or not flow:
        cause = f"the protocol in the transcript has been altered: its line {problems[0].line}: {problems[0].message}"
        raise Refusal("damaged", cause, "Restore its text, or start a new discussion.")
    return flow.table()


def rejection(*problems: Problem) -> Refusal:
    cause = f"the protocol has {count(len(problems), 'problem')}"
    return refusal(cause, problems, "Fix the text until `agent-chorus protocol check FILE` passes, then try again.")


def _check_plainly(text: str) -> tuple[Flow | None, list[Problem], bool]:
    protocol, found = parse(text)
    whole = not any(problem.kind in ("syntax", "limit") for problem in found)
    found += check_names(protocol)
    if not whole:  # with a statement missing, a sound path could look broken
        return None, found, protocol.strict
    flow = Flow(protocol)
    return flow, [*found, *check_paths(flow)], protocol.strict


def _can_project(flow: Flow, found: list[Problem]) -> bool:
    choices = (node.statement for node in flow.nodes if isinstance(node.statement, Choice))
    parties = {role.text for choice in choices for role in (choice.sender, *choice.receivers)}
    declared = {role.text for role in flow.protocol.roles}
    return parties <= declared and not any(problem.kind in _MISSHAPEN for problem in found)
