"""The pure rules, and reading answers as models write them."""

import json
import random

import pytest

from agentchorus.errors import Refusal
from agentchorus.review import findings as rules
from agentchorus.review.answers import read_checks, read_findings
from agentchorus.review.findings import Check, Claim, Finding, Reviewer
from support.panel import fault

A, B, C = (Reviewer(f"agent{number}", "script") for number in (2, 3, 4))
SEATS = {"a": A, "b": B, "c": C}
ONE = json.dumps({"findings": [fault()]})


def claim(title="leak", severity="major", path="a.py", line=1):
    return Claim(severity, path, line, title, "because")


def votes(text, same_as=""):
    """`b+ c-`: b confirms and c refutes. `?` is unsure."""
    verdicts = {"+": "confirm", "-": "refute", "?": "unsure"}
    return [Check(SEATS[word[0]], verdicts[word[1]], "why", same_as) for word in text.split()]


def settled(claims, checks, earlier=(), changed=True):
    carried = rules.carry(earlier, work_changed=changed)
    return rules.settle(rules.gather(claims, carried, len(earlier) + 1), checks, work_changed=changed)


@pytest.mark.parametrize(
    ("finders", "checks", "status"),
    [
        ("a", "b+", "confirmed"),
        ("a", "b+ c?", "confirmed"),
        ("ab", "", "confirmed"),
        ("a", "b+ c-", "disputed"),
        ("ab", "c-", "disputed"),
        ("a", "b-", "refuted"),
        ("a", "a+ b- c?", "refuted"),
        ("a", "", "unchecked"),
        ("a", "b?", "unchecked"),
        ("a", "a+", "unchecked"),
        ("a", "a-", "unchecked"),
        ("ab", "a- b-", "confirmed"),
    ],
)
def test_the_status_of_a_new_finding(finders, checks, status):
    [finding] = settled({SEATS[name]: [claim()] for name in finders}, {"F1": votes(checks)})
    assert finding.status == status and not {check.reviewer for check in finding.checks} & set(finding.found_by)


@pytest.mark.parametrize(
    ("changed", "checks", "status"),
    [
        (True, "a-", "fixed"),
        (True, "a- b?", "fixed"),
        (True, "a- b+", "disputed"),
        (True, "a+", "confirmed"),
        (True, "a? b?", "unchecked"),
        (False, "a-", "disputed"),  # nothing was edited, so nothing was fixed, and b's confirmation stands
    ],
)
def test_the_status_of_an_earlier_finding(changed, checks, status):
    earlier = Finding(1, claim(), (A,), "confirmed", tuple(votes("b+")))
    [finding] = settled({}, {"F1": votes(checks)}, [earlier], changed)
    assert (finding.id, finding.status) == ("F1", status)


@pytest.mark.parametrize(("title", "checks"), [("Leak.", {}), ("other words", {"F2": votes("a?", same_as="F1")})])
def test_a_fault_that_is_found_again_keeps_its_id_and_is_not_fixed(title, checks):
    earlier = Finding(1, claim(), (A,), "confirmed")
    [finding] = settled({B: [claim(title, line=9)]}, {"F1": votes("a-"), **checks}, [earlier])
    assert (finding.id, finding.status) == ("F1", "disputed")


def test_duplicates_are_one_finding_with_every_finder_the_worst_severity_and_all_the_words():
    claims = {A: [claim("slow", "minor")], B: [claim("hangs", "blocker")], C: [claim("stalls")]}
    [finding] = settled(claims, {"F2": votes("a?", same_as="F3"), "F1": votes("c?", same_as="F2")})
    assert (finding.id, finding.claim.severity, finding.found_by) == ("F1", "blocker", (A, B, C))
    assert finding.status == "confirmed" and [other.title for other in finding.duplicates] == ["stalls", "slow"]


def test_refuting_a_duplicate_does_not_refute_the_original():
    [finding] = settled({A: [claim("one"), claim("two")]}, {"F2": votes("b-", same_as="F1")})
    assert finding.blocks("major")


@pytest.mark.parametrize(
    ("new", "is_absorbed"),
    [
        (claim(line=40), True),
        (claim("reworded"), True),
        (claim("reworded", "blocker"), False),
        (claim(severity="blocker"), False),
        (claim("reworded", path="b.py"), False),
    ],
)
def test_a_dismissal_covers_its_fault_and_no_other(new, is_absorbed):
    ruling = Finding(1, claim(), (A,), "dismissed", reason="Accepted.")
    findings = settled({A: [new]}, {"F2": votes("b+", same_as="F1")}, [ruling])
    assert [finding.status for finding in findings] == ["dismissed"] if is_absorbed else findings[0].blocks("major")
    assert findings[-1].reason == "Accepted."


@pytest.mark.parametrize("status", ["dismissed", "confirmed"])
def test_the_same_title_elsewhere_in_the_file_is_not_dropped(status):
    elsewhere = claim(line=90).replace(evidence="another call")
    findings = settled({A: [elsewhere]}, {}, [Finding(1, claim(), (A,), status)])
    assert findings[0].blocks("major") and elsewhere in (findings[0].claim, *findings[0].duplicates)


@pytest.mark.parametrize("status", rules.STATUSES)
def test_the_verdict(status):
    findings = [Finding(1, claim(), (A,), status)]
    blocks = status in ("confirmed", "disputed", "unchecked")
    for fail_on, finished, cut_short, otherwise in (
        ("major", 2, False, "pass"),
        ("minor", 1, False, "incomplete"),
        ("major", 2, True, "incomplete"),
    ):
        assert rules.verdict(findings, fail_on, finished, 2, cut_short=cut_short) == ("block" if blocks else otherwise)
    assert rules.verdict(findings, "blocker", 2, 2, cut_short=False) == "pass"


def test_no_answers_can_drop_a_claim_or_clear_one_that_no_other_seat_refuted():
    for seed in range(500):
        check_random_answers(random.Random(seed))


def check_random_answers(draw):
    claims = {
        seat: [claim(f"t{draw.randrange(5)}", draw.choice(rules.SEVERITIES)) for _ in range(draw.randrange(4))]
        for seat in (A, B, C)
    }
    gathered = rules.gather(claims, [], 1)
    checks = {
        finding.id: votes(" ".join(name + draw.choice("+-?") for name in "abc"), f"F{draw.randrange(12)}")
        for finding in gathered
    }
    findings = rules.settle(gathered, checks, work_changed=True)
    home = {each: finding for finding in findings for each in (finding.claim, *finding.duplicates)}
    assert set(home) == {each for reported in claims.values() for each in reported}
    assert len({finding.id for finding in findings}) == len(findings)
    for finding in gathered:
        refuters = {check.reviewer for check in checks[finding.id] if check.verdict == "refute"} - {*finding.found_by}
        assert refuters or home[finding.claim].blocks(finding.claim.severity)


@pytest.mark.parametrize(
    "answer",
    [
        ONE,
        f'I read `{{x}}` and {{"a": 1}}.\n\n```json\n{ONE}\n```\nThat is all.',
        json.dumps({"summary": "Bad.", "result": {"findings": [fault()]}}, indent=2),
        json.dumps({"Findings": [{key.title(): value for key, value in fault(severity="Major").items()}]}),
        json.dumps({"findings": [fault(severity="high", line="L2-4", evidence=["It is never released."])]}),
        json.dumps({"findings": [fault(path="`cache.py:2`", line=None)]}),
        f'A draft: {ONE}\nIn the end: {{"findings": []}}',
        f"{ONE}\nAgain: {ONE}",
    ],
)
def test_findings_are_read_as_models_write_them(answer):
    assert read_findings(answer) == [Claim("major", "cache.py", 2, "The lock leaks", "It is never released.")]


def test_odd_characters_in_a_finding_become_text():
    [found] = read_findings(
        '{"findings": [{"severity": "minor", "title": "a\nb\\ud800\\u001b[2J", "evidence": "\\u0000"}]}'
    )
    assert (found.title, found.evidence, found.path, found.line) == ("a b?␛[2J", "␀", "", None)


@pytest.mark.parametrize(
    "answer",
    [
        "DO NOT SHIP",
        "No findings.",
        "[]",
        "{}",
        ONE[:-5],
        f'Not {{"findings": []}} but {ONE[:-5]}',
        ONE[:-1] + ', "findings": []}',
        '{"findings": null}',
        '{"findings": "none"}',
        '{"findings": ["The lock leaks"]}',
        "{'findings': []}",
        '{"findings": [], "error": "I could not read the files"}',
        json.dumps({"findings": [], "issues": [fault()]}),
        f'{{"findings": []}} {json.dumps(fault())}',
        f"{ONE} One more: {json.dumps(fault('Worse', 'blocker'))}",
        json.dumps({"findings": [fault()], "blockers": [fault("Worse", "blocker")]}),
        json.dumps({"findings": [fault(), fault(severity="spicy")]}),
        json.dumps({"findings": [fault(title=" ")]}),
        pytest.param('{"a":' * 50_000, id="nested"),
        pytest.param('{"findings": [' + "1" * 9000 + "]}", id="long number"),
    ],
)
def test_an_answer_that_could_hide_a_finding_is_never_read_as_none(answer):
    with pytest.raises(Refusal, match="cannot be read"):
        read_findings(answer)


def test_a_check_that_is_missing_or_refutes_without_evidence_is_unsure():
    given = [
        {"id": "f1", "verdict": "Refuted", "evidence": "Line 3 frees it.", "same_as": "F2"},
        {"id": 2, "verdict": "refute", "evidence": " ... "},
        {"id": "F3", "verdict": "refute", "evidence": "N/A", "same_as": "none"},
        {"id": "F9", "verdict": "refute", "evidence": "Not asked."},
    ]
    checks = read_checks(json.dumps({"checks": given}), A, ["F1", "F2", "F3", "F4"])
    assert [(check.verdict, check.same_as) for [check] in checks.values()] == [("refute", "F2"), *[("unsure", "")] * 3]
    with pytest.raises(Refusal, match="verdict"):
        read_checks('{"checks": [{"id": "F1", "verdict": "maybe"}]}', A, ["F1"])
    with pytest.raises(Refusal, match="outside"):
        read_checks(json.dumps({"checks": given}) + ' But: {"id": "F1", "verdict": "confirm"}', A, ["F1"])


def test_refuting_a_worse_fault_as_a_duplicate_of_a_dismissed_one_does_not_clear_it():
    ruling = Finding(1, claim(severity="minor"), (A,), "dismissed", reason="Accepted.")
    findings = settled({A: [claim("loses data", "blocker")]}, {"F2": votes("b-", same_as="F1")}, [ruling])
    assert [finding.status for finding in findings] == ["unchecked", "dismissed"]
