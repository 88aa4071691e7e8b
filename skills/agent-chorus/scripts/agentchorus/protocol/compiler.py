"""Compile a protocol's text into its table, or report its problems: first those of its names, then of its paths."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator

from ..errors import Refusal
from ..text import count
from ..value import Value
from . import END, Table
from .parser import parse
from .syntax import WARNINGS, Choice, Continue, End, Flow, Loop, Name, Problem, Protocol, Statement, listing, refusal

# After one of these the graph is not what the author meant, and projecting it would only mislead.
_MISSHAPEN = ("self-message", "duplicate-label", "unbound-loop", "unguarded-loop", "shadowed-loop")

_REVIEW = """\
# An author revises until the reviewer says to ship.
protocol review
strict
roles Author, Reviewer

message Patch: text "What changed and where to find it, for review."
message Fix: text "What must change before this can ship, and why."
message Ship: nothing "The latest patch is good as it stands."

loop round {
  Author -> Reviewer: Patch
  choice Reviewer -> Author {
    Fix { continue round }
    Ship { end }
  }
}
"""

_DEBATE = """\
# Two sides argue in rounds until the judge gives a verdict.
protocol debate
strict
roles Proponent, Opponent, Judge

message Argument: text "The case for, with evidence. Answer the last rebuttal, if there is one."
message Rebuttal: text "The case against, with evidence. Answer the last argument."
message Another: text "Call another round: say what both sides must still address."
message Verdict: text "End the debate: which side prevails, and why."

loop round {
  Proponent -> Opponent, Judge: Argument
  Opponent -> Proponent, Judge: Rebuttal
  choice Judge -> Proponent, Opponent {
    Another { continue round }
    Verdict { end }
  }
}
"""

_RATIFY = """\
# A proposal stands only once both other seats accept the same text.
protocol ratify
strict
roles Proposer, First, Second

message Propose: text "The whole proposal. It replaces any earlier one, and both seats answer it afresh."
message Accept: text "Accept the latest proposal exactly as written, and say why."
message Object: text "Refuse the latest proposal, and say what would change your mind."
message Withdraw: text "Give the proposal up, and say why. Nothing is ratified."

Proposer -> First, Second: Propose
loop round {
  choice First -> Proposer, Second {
    Accept {
      choice Second -> Proposer, First {
        Accept { end }
        Object { }
      }
    }
    Object { }
  }
  choice Proposer -> First, Second {
    Propose { continue round }
    Withdraw { end }
  }
}
"""

# The protocols that need no file. Each one's first line is its summary.
BUILTIN: dict[str, str] = {"review": _REVIEW, "debate": _DEBATE, "ratify": _RATIFY}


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
    found += _check_names(protocol)
    if not whole:  # with a statement missing, a sound path could look broken
        return None, found, protocol.strict
    flow = Flow(protocol)
    _runs_through(protocol.body, found)
    return flow, [*found, *_check_loops(flow), *_unused(protocol)], protocol.strict


def _can_project(flow: Flow, found: list[Problem]) -> bool:
    declared = {role.text for role in flow.protocol.roles}
    is_misshapen = any(problem.kind in _MISSHAPEN for problem in found)
    return not is_misshapen and all(choice.parties <= declared for choice in _choices(flow.protocol))


def _check_names(protocol: Protocol) -> Iterator[Problem]:
    """What is wrong with a statement whatever the others say, so it holds even if some could not be read."""
    labels = [Name(declared.message.label, declared.line) for declared in protocol.declarations]
    yield from _repeated(protocol.roles, "the role {} is declared twice")
    yield from _repeated(labels, "the message {} is declared twice")
    roles, messages = dict.fromkeys(role.text for role in protocol.roles), {label.text for label in labels}
    for statement, loops in _walk(protocol.body, {}):
        if isinstance(statement, Choice):
            yield from _check_parties(statement, roles)
            yield from _check_labels(statement, messages)
        elif isinstance(statement, Loop) and statement.name in loops:
            message = f"loop {statement.name} is inside the loop of the same name on line {loops[statement.name]}"
            yield Problem(statement.line, "shadowed-loop", message, "Rename one of them.")
        elif isinstance(statement, Continue) and statement.name not in loops:
            message = f"`continue {statement.name}` is not inside a loop of that name"
            remedy = f"Continue {listing(loops, 'or')}." if loops else f"Put it in `loop {statement.name} {{ ... }}`."
            yield Problem(statement.line, "unbound-loop", message, remedy)


def _choices(protocol: Protocol) -> list[Choice]:
    return [statement for statement, _ in _walk(protocol.body, {}) if isinstance(statement, Choice)]


def _walk(block: tuple[Statement, ...], loops: dict[str, int]) -> Iterator[tuple[Statement, dict[str, int]]]:
    """Every statement, with the name and line of each loop around it."""
    for statement in block:
        yield statement, loops
        if isinstance(statement, Loop):
            yield from _walk(statement.body, {**loops, statement.name: statement.line})
        elif isinstance(statement, Choice):
            for branch in statement.branches:
                yield from _walk(branch.body, loops)


def _repeated(names: Iterable[Name], message: str) -> Iterator[Problem]:
    seen = set()
    for name in names:
        if name.text in seen:
            yield Problem(name.line, "duplicate-label", message.format(name.text), "Rename or remove one.")
        seen.add(name.text)


def _check_parties(choice: Choice, roles: dict[str, None]) -> Iterator[Problem]:
    for role in (choice.sender, *choice.receivers):
        if roles and role.text not in roles:  # without roles, the syntax error has said it all
            remedy = f"Add it to `roles`, or use {listing(roles, 'or')}."
            yield Problem(role.line, "undeclared", f"the role {role.text} is not declared", remedy)
    for role in choice.receivers:
        if role.text == choice.sender.text:
            yield Problem(role.line, "self-message", f"{role.text} addresses itself", "Address another role.")
    yield from _repeated(choice.receivers, "{} is addressed twice in one step")


def _check_labels(choice: Choice, messages: set[str]) -> Iterator[Problem]:
    labels = [branch.label for branch in choice.branches]
    for label in labels:
        if label.text not in messages:
            remedy = f"Mend the spelling, or add `message {label.text}: text`."
            yield Problem(label.line, "undeclared", f"the message {label.text} is not declared", remedy)
    yield from _repeated(labels, "the choice has two branches called {}")


def _runs_through(block: tuple[Statement, ...], unreachable: list[Problem]) -> bool:
    """Whether some path reaches the block's `}`. The first statement that none reaches is reported."""
    for position, statement in enumerate(block):
        if isinstance(statement, Choice):
            every_branch = [_runs_through(branch.body, unreachable) for branch in statement.branches]
            passes = any(every_branch)
        else:
            passes = isinstance(statement, Loop) and _runs_through(statement.body, unreachable)
        if not passes:
            stranded = next((later for later in block[position + 1 :] if not isinstance(later, End)), None)
            if stranded:
                message = f"nothing leads here: every path through line {statement.line} ends or continues a loop"
                remedy = "Remove it, or let a path run on to it."
                unreachable.append(Problem(stranded.line, "unreachable", message, remedy))
            return False
    return True


def _check_loops(flow: Flow) -> Iterator[Problem]:
    continued, traps = set(flow.repeats.values()), _traps(flow)
    for index, node in enumerate(flow.nodes):
        if not isinstance(loop := node.statement, Loop):
            continue
        landing = flow.landings[index]
        if flow.repeats.get(landing) == index and (repeat := flow.nodes[landing].statement):
            message = f"`continue {loop.name}` is reached with no message since the loop began"
            yield Problem(repeat.line, "unguarded-loop", message, "Put a message or a choice before it.")
        elif index in traps:
            message = f"no end can be reached once loop {loop.name} has begun"
            remedy = "Give it a choice with a branch that does not continue."
            yield Problem(loop.line, "endless", message, remedy)
        elif index not in continued:
            message = f"loop {loop.name} is never continued, so it runs once"
            yield Problem(loop.line, "unused-loop", message, f"Add `continue {loop.name}`, or drop the loop.")


def _traps(flow: Flow) -> set[int]:
    """The loops that nothing leaves. Every state that cannot end leads into one, so only they are reported."""
    reachable, outer_loops = {flow.start}, flow.outer_loops()
    for index in range(flow.start, END, -1):
        if index in reachable:
            reachable.update(flow.nodes[index].children)
    traps, settled = set(), {END}  # settled: it leads to the end or into a known trap
    for index, node in enumerate(flow.nodes):
        if not settled.isdisjoint(node.children):
            settled.add(index)
        elif isinstance(node.statement, Loop) and not outer_loops[index]:
            settled.add(index)
            traps.add(index)
    return traps & reachable


def _unused(protocol: Protocol) -> Iterator[Problem]:
    choices = _choices(protocol)
    parties = {role for choice in choices for role in choice.parties}
    labels = {branch.label.text for choice in choices for branch in choice.branches}
    for role in protocol.roles:
        if role.text not in parties:
            message = f"{role.text} neither sends nor receives anything"
            yield Problem(role.line, "unused-role", message, "Give it a step, or remove it from `roles`.")
    for declared in protocol.declarations:
        if declared.message.label not in labels:
            message = f"the message {declared.message.label} is never sent"
            yield Problem(declared.line, "unused-message", message, "Use it, or remove it.")
