"""Each kind of problem, with its line and its words."""

import pytest

from agentchorus.errors import Refusal
from agentchorus.protocol import describe
from agentchorus.protocol.compiler import check, load_table

HEAD = "protocol p\nroles A, B\nmessage M: text message N: nothing\n"  # so a body starts on line 4
THREE = HEAD.replace("A, B", "A, B, C")
SEND = "A -> B: M\n"


def found(text, **options):
    return [(problem.line, problem.kind, problem.message) for problem in check(text, **options).problems]


@pytest.mark.parametrize(
    ("body", "line", "kind", "message"),
    [
        ("loop again { A -> B: M\nbreak }", 5, "syntax", "there is no `break`"),
        ("A -> B M", 4, "syntax", "expected `:`, found `M`"),
        ("A -> B:\nB -> A: N", 4, "syntax", "expected a label, found `B`"),
        ("A → B: M", 4, "syntax", "expected `->`, found `→`"),
        (SEND + "\u200b", 5, "syntax", "expected a statement, found the character U+200B"),
        (SEND + "}", 5, "syntax", "this `}` closes nothing"),
        ("loop x {\n" + SEND, 4, "syntax", "this `{` is never closed"),
        ("choice A -> B { }", 4, "syntax", "the choice has no branch"),
        ("choice A -> B {\nM { }\nB -> A: N\n}", 6, "syntax", "expected a branch, found `B`"),
        ("choice A B {\nM { }\nN { }\n}", 4, "syntax", "expected `->`, found `B`"),
        ("loop {\n" + SEND + "}", 4, "syntax", "expected a loop's name, found `{`"),
        ("strict\n" + SEND, 4, "syntax", "`strict` is out of place"),
        ("roles C\n" + SEND, 4, "syntax", "`roles` is out of place"),
        ("message end: text", 4, "syntax", "`end` is a keyword, so it cannot be a label"),
        ("message Größe: text", 4, "syntax", "`Größe` is not ASCII"),
        ('message O: text "open\\"\nA -> B: O', 4, "syntax", "the intent lacks its closing quote"),
        ("message O: text “why”\nA -> B: O", 4, "syntax", "an intent stands in straight double quotes"),
        ("message O: text(max_words=0)", 4, "syntax", "expected a number from 1 to 999999999, found `0`"),
        ("message O:\nA -> B: O", 4, "syntax", "expected a type, found `A`"),
        (SEND + "A -> C: M", 5, "undeclared", "the role C is not declared"),
        ("A -> B:\nO", 5, "undeclared", "the message O is not declared"),
        ("message O: list(string)\nA -> B: O", 4, "undeclared", "there is no type string"),
        ("message O: set(text)\nA -> B: O", 4, "undeclared", "there is no type set"),
        ("A -> B, A: M", 4, "self-message", "A addresses itself"),
        ("A -> B, B: M", 4, "duplicate-label", "B is addressed twice in one step"),
        ("message M: flag\n" + SEND, 4, "duplicate-label", "the message M is declared twice"),
        ("choice A -> B {\nM { }\nM { }\n}", 6, "duplicate-label", "the choice has two branches called M"),
        (SEND + "message O: record(a: text,\na: flag)", 6, "duplicate-label", "the record has the field a twice"),
        ("loop x { A -> B: M }\ncontinue x", 5, "unbound-loop", "`continue x` is not inside a loop of that name"),
        (
            SEND + "loop x { loop y { }\ncontinue x }",
            6,
            "unguarded-loop",
            "`continue x` is reached with no message since the loop began",
        ),
        (
            "loop x {\nloop x { A -> B: M } }",
            5,
            "shadowed-loop",
            "loop x is inside the loop of the same name on line 4",
        ),
        (
            "choice A -> B { M { end } N { end } }\n" + SEND * 2,
            5,
            "unreachable",
            "nothing leads here: every path through line 4 ends or continues a loop",
        ),
        (
            "loop x { choice A -> B { M { continue x } N { } } }\nloop y { A -> B: M continue y }",
            5,
            "endless",
            "no end can be reached once loop y has begun",
        ),
    ],
)
def test_one_mistake_is_one_problem_with_its_line(body, line, kind, message):
    assert found(HEAD + body) == [(line, kind, message)]


def test_the_heading_and_the_roles_are_checked():
    assert found(THREE + SEND) == [(2, "unused-role", "C neither sends nor receives anything")]
    assert found(HEAD.replace("A, B", "A, B, A") + SEND) == [(2, "duplicate-label", "the role A is declared twice")]
    assert found(HEAD.replace("A, B", "A B") + SEND) == [(2, "syntax", "expected `,`, found `B`")]
    assert found(HEAD.replace("roles A, B", "") + SEND) == [(1, "syntax", "no roles are declared")]
    assert found(HEAD.replace("protocol p", "") + SEND) == [(2, "syntax", "expected `protocol`, found `roles`")]
    assert found("") == [(1, "syntax", "expected `protocol`, found the end of the text")]


def test_all_problems_come_in_one_refusal_each_with_a_remedy():
    with pytest.raises(Refusal) as refused:
        check(HEAD + "A -> A: M\nA B: M\nloop x {\nB -> : N\nA -> Z: Q\ncontinue y\n}").accepted()
    problems = refused.value.details["problems"]
    assert refused.value.kind == "invalid"
    assert [(problem["line"], problem["kind"]) for problem in problems] == [
        (4, "self-message"),
        (5, "syntax"),
        (7, "syntax"),
        (8, "undeclared"),
        (8, "undeclared"),
        (9, "unbound-loop"),
    ]
    for problem in problems:
        assert problem["remedy"].endswith(".")
        assert "line {line}: {kind}: {message}\n  {remedy}".format(**problem) in refused.value.cause


def test_an_unused_message_or_loop_is_only_a_warning():
    report = check(HEAD + "loop x { A -> B: M }")
    assert not report.problems
    assert [(warning.line, warning.kind, warning.message) for warning in report.warnings] == [
        (3, "unused-message", "the message N is never sent"),
        (4, "unused-loop", "loop x is never continued, so it runs once"),
    ]


def test_a_projection_problem_names_the_role_the_choice_the_difference_and_whom_to_tell():
    text = THREE + "choice A -> B {\nM { A -> C: M\nC -> B: M }\nN { A -> C: M\nC -> B: N } }"
    assert not found(text)
    [problem] = check(text, strict=True).problems
    assert (problem.line, problem.kind) == (4, "projection")
    assert (
        problem.message == "C cannot tell M from N in A's choice, yet must send M to B after M and send N to B after N"
    )
    assert problem.remedy.startswith("Tell C: ")


def test_every_choice_that_a_role_cannot_follow_is_reported_beside_other_problems():
    blind = "choice A -> B { M { C -> A: M } N { } }\n"
    problems = found(THREE + blind + "A -> C: Q\n" + blind, strict=True)
    assert [(line, kind) for line, kind, _ in problems] == [(4, "projection"), (5, "undeclared"), (6, "projection")]


def test_a_loop_that_continues_an_outer_one_stays_in_the_view_of_a_role_it_never_mentions():
    text = THREE + "loop x { A -> C: M\nloop y { choice A -> B { M { continue x } N { end } } } }"
    assert [(line, kind) for line, kind, _ in found(text, strict=True)] == [(5, "projection")]


def test_a_text_that_says_strict_is_compiled_strictly_but_loaded_without_projection():
    text = THREE.replace("protocol p", "protocol p strict") + "choice A -> B { M { C -> A: M } N { } }"
    with pytest.raises(Refusal, match="line 4: projection"):
        check(text).accepted()
    assert load_table(text) == check(text.replace(" strict", "")).accepted().table()


def test_an_altered_protocol_is_damage_when_it_is_loaded():
    with pytest.raises(Refusal, match="line 4: the message Q is not declared") as refused:
        load_table(HEAD + "A -> B: Q")
    assert refused.value.kind == "damaged"


def test_declarations_are_read_whole():
    shape = "record(message: text(max_words=3), end: list(path), none: record())"
    table = load_table(f'protocol code-review roles A,B message M: {shape} "a \\"b\\" # c\x1b\u2028d" # remark\nA->B:M')
    assert (table.name, table.roles) == ("code-review", ("A", "B"))
    assert describe(table.messages["M"].payload) == shape
    assert table.messages["M"].intent == 'a "b" # c␛ d'
