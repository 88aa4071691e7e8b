"""Each limit admits what is at it and refuses what is past it, and nothing within them recurses or explodes."""

import pytest

from agentchorus.protocol.compiler import check
from agentchorus.protocol.projection import role_table

HEAD = "protocol p roles A, B, C message M: nothing message N: nothing A -> B, C: M\n"


def found(text):
    return [(problem.line, problem.kind, problem.message) for problem in check(text, strict=True).problems]


def test_size_is_counted_in_bytes():
    at_limit = HEAD + "#" * ((256 << 10) - len(HEAD))
    assert not found(at_limit)
    assert found(at_limit[:-1] + "é") == [(1, "limit", "the text is larger than 256 KiB")]


@pytest.mark.parametrize(
    ("before", "opening", "middle", "closing"),
    [
        ("", "loop x{} {{\n", "A -> B: M", "}"),
        ("", "choice A -> B {{ M {{\n", "", "} }"),
        ("message O: ", "list(", "text", ")"),
        ("message O: ", "record(a: ", "text", ")"),
    ],
)
def test_nesting_stops_at_64_levels(before, opening, middle, closing):
    def nested(depth):
        return HEAD + before + "".join(map(opening.format, range(depth))) + middle + closing * depth

    assert not found(nested(64))
    for depth in (65, 3000):
        assert found(nested(depth)) == [(2 if before else 66, "limit", "the nesting is deeper than 64 levels")]


def test_stray_braces_are_limited_too():
    assert found(HEAD + "{" * 3000)[-1][1] == "limit"


def test_ten_thousand_steps_in_a_row_pass_and_one_more_does_not():
    report = check(HEAD + "A -> B: M\n" * 9_999, strict=True)
    assert len(report.accepted().table().steps) == 10_000
    assert found(HEAD + "A -> B: M\n" * 10_000) == [(10_001, "limit", "there are more than 10,000 states")]


def test_long_branches_merge_and_show_without_recursion():
    run = "A -> C: M\n" * 1500
    report = check(f"{HEAD}choice A -> B {{ M {{ {run} A -> C: M }} N {{ {run} A -> C: N }} }}", strict=True)
    assert role_table(report.accepted(), "C").steps[1502].branches == {"M": 0, "N": 0}


@pytest.mark.parametrize(
    "choice",
    [
        "choice A -> B { M { } N { } }",
        "choice A -> B { M { A -> C: N A -> C: M } N { A -> C: N A -> C: N } }",
        "choice A -> B, C { M { loop x# { choice A -> B, C { M { continue x# } N { } } } } N { } }",
    ],
)
def test_sixty_choices_in_a_row_stay_small(choice):
    """Unshared, there would be 2**60 views, far past their limit."""
    choices = "\n".join(choice.replace("#", str(number)) for number in range(60))
    flow = check(f"{HEAD}{choices} C -> A: M", strict=True).accepted()
    assert len(role_table(flow, "C").steps) <= 122


def test_a_merge_that_is_exponential_stops_at_the_limit_of_views():
    """C must remember which of 24 branches are still possible, and that can be any subset."""
    labels = [f"L{number}" for number in range(24)]

    def branch(label):
        steps = ("A -> C: M" if other == label else "choice A -> C { M { } N { } }" for other in labels)
        return f"{label} {{ {' '.join(steps)} A -> C: {label} }}"

    declarations = " ".join(f"message {label}: nothing" for label in labels)
    text = f"{HEAD}{declarations}\nchoice A -> B {{ {' '.join(map(branch, labels))} }}"
    assert not check(text).problems
    assert found(text) == [(3, "limit", "strict checking needs more than 100,000 views")]


def test_roles_and_names_are_limited():
    def with_roles(count):
        others = ", ".join(f"R{number}" for number in range(count - 1))
        return f"protocol p roles A, {others} message M: text A -> {others}: M"

    assert not found(with_roles(99))
    assert found(with_roles(100)) == [(1, "limit", "there are more than 99 roles")]
    assert not found(f"{HEAD}loop {'x' * 100} {{ }}")
    assert found(f"{HEAD}loop {'x' * 101} {{ }}") == [(2, "limit", "a name has more than 100 characters")]
