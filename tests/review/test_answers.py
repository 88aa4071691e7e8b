"""Reading answers as models write them."""

import json

import pytest

from agentchorus.review.answers import read_checks, read_findings
from agentchorus.review.findings import Claim, Reviewer
from support.desk import Seat, standing
from support.panel import fault

SOMEONE = Reviewer("agent2", "script", "script", "key")
ONE = json.dumps({"findings": [fault()]})
LEAK = Claim("major", "cache.py", 2, "The lock leaks", "It is never released.")


@pytest.mark.parametrize(
    "answer",
    [
        ONE,
        f'I read `{{x}}` and {{"a": 1}}.\n\n```json\n{ONE}\n```\nThat is all.',
        json.dumps({"summary": "Bad.", "result": {"findings": [fault()]}}, indent=2),
        json.dumps({"Findings": [{key.title(): value for key, value in fault(severity="Major").items()}]}),
        json.dumps({"findings": [fault(severity="high", line="L2-4", evidence=["It is never released."])]}),
        json.dumps({"findings": [fault(path="`cache.py:2`", line=None)]}),
        json.dumps({"findings": [{**fault(line=None), "line_start": 2, "line_end": 4, "proof": None}], "reason": None}),
        f'A draft: {ONE}\nIn the end: {{"findings": []}}',
        f"{ONE}\nAgain: {ONE}",
        f'<think>The form is {{"findings": [{{"severity": ...}}]}}.</think>\n{ONE}',
    ],
)
def test_findings_are_read_as_models_write_them(answer):
    reading = read_findings(answer)
    assert (reading.claims, reading.error, reading.oddity) == ((LEAK,), "", "")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ('{"findings": []}', ""),
        ('```json\n{"findings": []}\n```\n', ""),
        ('{"findings": [], "complete": true, "reason": null}', ""),
        ('I read it all.\n{"findings": [], "complete": true, "note": "Tidy."}', "I read it all.\nnote: Tidy."),
    ],
)
def test_an_empty_list_counts_if_it_is_bare_or_said_to_be_complete(answer, words):
    reading = read_findings(answer)
    assert (reading.error, reading.oddity, reading.gave_up, reading.words) == ("", "", "", words)


@pytest.mark.parametrize(
    "answer",
    [
        "DO NOT SHIP",
        "[]",
        "{}",
        ONE[:-5],
        f'Not {{"findings": []}} but {ONE[:-5]}',
        ONE[:-1] + ', "findings": []}',
        '{"findings": null}',
        '{"complete": true}',
        '{"findings": [], "complete": "partly"}',
        "{'findings': []}",
        '{"findings": [], "status": "error"}',
        'I could not read the files.\n{"findings": []}',
        '<think>Nothing, so {"findings": []}',
        json.dumps({"findings": [], "complete": True, "issues": [fault()]}),
        f"{ONE} One more: {json.dumps(fault('Worse', 'blocker'))}",
        pytest.param('{"a":' * 50_000, id="nested"),
    ],
)
def test_an_answer_that_could_hide_a_finding_is_an_error(answer):
    assert read_findings(answer).error


def test_text_under_another_key_is_evidence_and_odd_characters_become_text():
    entry = '{"severity": "minor", "title": "a\nb\\ud800\\u001b[2J", "evidence": "\\u0000", "description": "Why."}'
    [found] = read_findings(f'{{"findings": [{entry}]}}').claims
    assert (found.title, found.evidence, found.path, found.line) == ("a b?␛[2J", "␀\ndescription: Why.", "", None)


def test_a_check_that_is_missing_or_refutes_without_evidence_is_unsure():
    given = [
        {"id": "f1", "verdict": "Refuted", "evidence": "Line 3 frees it.", "same_as": "F2"},
        {"id": 2, "verdict": "refute", "evidence": " ... "},
        {"id": "F3", "verdict": "refute", "evidence": "N/A", "same_as": "none"},
        {"id": "F9", "verdict": "refute", "evidence": "Not asked."},
    ]
    checks = read_checks(json.dumps({"checks": given}), SOMEONE, [1, 2, 3, 4]).checks
    assert [(check.verdict, check.same_as) for [check] in checks.values()] == [("refute", 2), *[("unsure", 0)] * 3]
    assert read_checks('{"checks": [{"id": "F1", "verdict": "maybe"}]}', SOMEONE, [1]).oddity
    assert read_checks(json.dumps({"checks": given}) + ' But: {"id": "F1", "verdict": "confirm"}', SOMEONE, [1]).error


@pytest.mark.parametrize(("second", "severity"), [("medium", "major"), ("minor", "minor")])
def test_an_unknown_severity_is_asked_about_once_and_then_counts_as_major(desk, second, severity):
    answers = iter([fault("Odd", given)] for given in ("medium", second))
    [finding] = desk.review(Seat(lambda _: next(answers))).findings
    assert (finding.claim.severity, desk.calls) == (severity, 2)


@pytest.mark.parametrize("second", [None, [], "Sorry."])
def test_the_findings_of_an_answer_that_did_not_count_are_kept(desk, second):
    answers = iter([[fault(severity="blocker"), "The retry has no limit"], second])
    result = desk.review(Seat(lambda _: next(answers)), Seat(), quorum=1)
    assert standing(result) == ("block", {"F1": "unchecked", "F2": "unchecked"})


def test_a_seat_that_says_that_it_is_not_done_has_failed_and_keeps_its_findings(desk):
    answer = json.dumps({"findings": [fault(severity="minor")], "complete": False, "reason": "No access."})
    result = desk.review(Seat(answer))
    assert standing(result) == ("incomplete", {"F1": "unchecked"}) and desk.calls == 1
    assert "No access." in result.absent[0]["message"] and result.coverage.unseen == ("cache.py", "notes.txt")


def test_words_beside_a_list_are_in_the_result(desk):
    for _ in range(2):
        result = desk.review(Seat('The tests are thin.\n{"findings": [], "complete": true}'))
        assert (result.verdict, result.remarks) == ("pass", (("script", "The tests are thin."),))


def test_a_refutation_needs_evidence_under_that_key(desk):
    checker = Seat(check={"The lock leaks": {"verdict": "refute", "evidence": "", "confidence": "low"}})
    assert standing(desk.review(Seat([fault()]), checker)) == ("block", {"F1": "unchecked"})
    assert len(checker.prompts("check")) == 2


def test_a_repeat_with_another_finding_on_the_same_line_does_not_drop_the_first(desk):
    small = fault("Small", "minor", evidence="A typo.")
    answers = iter([[fault(severity="blocker"), {**small, "severity": "slight"}], [small]])
    assert standing(desk.review(Seat(lambda _: next(answers)))) == ("block", {"F1": "unchecked", "F2": "unchecked"})


def test_a_confirmation_stands_though_its_answer_was_asked_for_again_and_the_repeat_failed(desk):
    answers = iter(['{"checks": [{"id": "F1", "verdict": "confirm"}, {"verdict": "confirm"}]}', None])
    result = desk.review(Seat([fault()]), Seat(check="refute"), Seat(check=lambda _: next(answers)), quorum=2)
    assert standing(result) == ("block", {"F1": "disputed"})


def test_a_secret_is_taken_out_of_prose_however_json_spells_it_and_not_out_of_a_path(desk, world):
    world.env.update(GH_TOKEN='made"up\\value', DB_PASSWORD="cache.py")
    [finding] = desk.review(Seat([fault(evidence=f"It is {world.env['GH_TOKEN']}")])).findings
    assert "made" not in finding.claim.evidence and finding.claim.located
