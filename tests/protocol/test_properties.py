"""What holds for every protocol, tried on a corpus of generated ones and on those that ship."""

import json
import random
import re
from pathlib import Path

import pytest

from agentchorus.protocol.compiler import BUILTIN, check, load_table
from agentchorus.protocol.parser import parse
from agentchorus.protocol.projection import role_table
from agentchorus.protocol.syntax import Choice, Continue, End
from support import PROJECT

VERDICTS = [json.loads(line) for line in Path(__file__).with_name("verdicts.jsonl").read_text().splitlines()]
CODING = (PROJECT / "examples/coding/coding.protocol").read_text()
SHIPPED = [*BUILTIN.values(), CODING]


def accepted(verdict):
    return SHIPPED + [row["text"] for row in VERDICTS if row[verdict]]


def next_choice(agenda):
    """The language's meaning, read straight off the syntax: an agenda holds statements and the loops around each."""
    while agenda:
        (statement, loops), *agenda = agenda
        if isinstance(statement, End):
            break
        if isinstance(statement, Choice):
            return statement, loops, agenda
        if isinstance(statement, Continue):
            agenda = loops[statement.name]
        else:
            inner = {**loops, statement.name: [(statement, loops), *agenda]}
            agenda = [(each, inner) for each in statement.body] + agenda
    return None


def can_end(table, state):
    seen, waiting = set(), {state}
    while waiting and waiting <= table.steps.keys():
        seen |= waiting
        waiting = {target for each in waiting for target in table.steps[each].branches.values()} - seen
    return bool(waiting)


def test_every_generated_protocol_gets_its_verdicts():
    assert len(VERDICTS) == 273
    for row in VERDICTS:
        verdicts = [not check(row["text"], strict=strict).problems for strict in (False, True)]
        assert verdicts == [row["ok"], row["strict_ok"]], row["text"]


def test_on_random_walks_the_table_allows_exactly_what_the_text_does_and_can_always_end():
    chance = random.Random(1)
    for text in accepted("ok"):
        table, body = load_table(text), parse(text)[0].body
        assert all(can_end(table, state) for state in table.steps), text
        for _ in range(8):
            state, due = table.start, next_choice([(statement, {}) for statement in body])
            while due:
                (choice, loops, agenda), step = due, table.steps[state]
                assert (step.sender, *step.receivers) == tuple(role.text for role in (choice.sender, *choice.receivers))
                assert list(step.branches) == [branch.label.text for branch in choice.branches]
                branch = chance.choice(choice.branches)
                state = step.branches[branch.label.text]
                due = next_choice([(statement, loops) for statement in branch.body] + agenda)
            assert state not in table.steps


def test_under_strict_each_role_follows_any_walk_from_its_own_messages():
    chance = random.Random(2)
    for text in accepted("strict_ok"):
        flow = check(text).accepted()
        table = flow.table()
        views = {role: role_table(flow, role) for role in table.roles}
        for _ in range(5):
            state, places = table.start, {role: view.start for role, view in views.items()}
            while step := table.steps.get(state):
                label, state = chance.choice(list(step.branches.items()))
                for receiver in step.receivers:
                    for role in (step.sender, receiver):
                        own = views[role].steps[places[role]]
                        assert (own.sender, own.receivers) == (step.sender, (receiver,)), text
                        places[role] = own.branches[label]
            assert not any(places[role] in view.steps for role, view in views.items()), text


def test_mutated_text_gives_a_table_or_problems_on_its_lines():
    chance, outcomes = random.Random(3), set()
    texts = SHIPPED * 30 + [row["text"] for row in VERDICTS if len(row["text"]) < 400]
    strays = [*'{}(),:"\\#\n\0=7é\ud800', "->", " end ", " loop X {", " continue X ", " choice ", " list(", " message "]
    for _ in range(700):
        pieces = re.findall(r"\w+|->|.", chance.choice(texts), re.DOTALL)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(pieces) + 1)
            pieces[at : at + chance.choice((0, 1, 1, 9, 999))] = [
                chance.choice(("", *chance.choices(pieces + strays * 9, k=2)))
            ]
        text = "".join(pieces)
        report = check(text, strict=True)
        assert all(1 <= problem.line <= text.count("\n") + 1 for problem in report.problems), text
        if not report.problems:
            table = report.accepted().table()
            assert all(can_end(table, state) for state in table.steps), text
        outcomes.add(report.problems[0].kind if report.problems else "ok")
    assert outcomes >= {"ok", "syntax", "undeclared", "projection"}


def test_line_breaks_are_only_white_space():
    for text in SHIPPED:
        tokens = re.findall(r'"[^"]*"|\w+|->|\S', re.sub("#.*", "", text))
        assert load_table(" ".join(tokens)) == load_table("\n".join(tokens)) == load_table(text)


def test_what_ships_passes_strictly_without_a_warning():
    for text in SHIPPED:
        report = check(text)
        assert (report.strict, report.problems, report.warnings) == (True, (), ())
    assert [load_table(text).name for text in BUILTIN.values()] == list(BUILTIN)


@pytest.mark.parametrize(
    ("signal", "lost"), [("Looking", ["Client", "Coder", "Reviewer"]), ("Working", ["Client", "Reviewer"])]
)
def test_the_coding_example_needs_its_progress_signals(signal, lost):
    problems = check(re.sub(f".*: {signal}\n", "", CODING)).problems
    assert [(problem.kind, problem.message.split()[0]) for problem in problems] == [("projection", r) for r in lost]


def test_ratify_ends_only_in_a_withdrawal_or_with_both_acceptances_of_the_latest_proposal():
    table = load_table(BUILTIN["ratify"])
    seen, waiting, endings = set(), {(table.start, frozenset())}, set()
    while waiting:
        seen.add(situation := waiting.pop())
        step = table.steps[situation[0]]
        for label, target in step.branches.items():
            agreed = situation[1] | {step.sender} if label == "Accept" else situation[1]
            if target in table.steps:
                waiting |= {(target, frozenset() if label == "Propose" else agreed)} - seen
            else:
                endings.add((step.sender, label) if label == "Withdraw" else agreed)
    assert endings == {("Proposer", "Withdraw"), frozenset({"First", "Second"})}
