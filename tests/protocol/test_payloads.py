import json

import pytest

from agentchorus.protocol import describe, is_nothing, payload_fault
from agentchorus.protocol.compiler import load_table

VERDICT = "record(accept: flag, files: list(path), why: text(max_words=2))"


def payload(spelling):
    return load_table(f"protocol p roles A, B message M: {spelling} A -> B: M").messages["M"].payload


@pytest.mark.parametrize(
    ("spelling", "texts"),
    [
        ("nothing", [None, "", " \n"]),
        ("text", ["hello", '"quoted"', "{"]),
        ("text(max_words=2)", [" one\n two "]),
        ("integer", ["0", " -7\n", str(2**63 - 1)]),
        ("number", ["1", "-0.5", "1e30"]),
        ("flag", ["true", "false"]),
        ("path", [".", "src/a b.py\n", "a..b", "notes~", "日本語/é.md"]),
        ("list(list(nothing))", ["[]", "[[null], []]"]),
        (VERDICT, ['{"why": "", "files": ["a"], "accept": false}']),
    ],
)
def test_a_type_admits_its_values_and_describes_itself(spelling, texts):
    declared = payload(spelling)
    assert (describe(declared), is_nothing(declared)) == (spelling, spelling == "nothing")
    assert [payload_fault(declared, text) for text in texts] == [None] * len(texts)


@pytest.mark.parametrize(
    ("spelling", "text", "reason"),
    [
        ("nothing", "thanks", "takes no message"),
        ("text", None, "needs a message: text"),
        ("text(max_words=2)", "a b c", "has 3 words; the limit is 2"),
        ("integer", "true", "must be a whole number"),
        ("integer", "1.0", "must be a whole number"),
        ("integer", str(2**63), "64 bits"),
        pytest.param("integer", "9" * 1_000_000, "64 bits", id="huge"),
        ("number", "false", "must be a number"),
        ("number", "NaN", "NaN, which is not JSON"),
        ("number", "-Infinity", "-Infinity, which is not JSON"),
        ("number", "1e999", "too large"),
        ("flag", "1", "must be true or false"),
        ("flag", "```json\ntrue\n```", "not bare JSON"),
        pytest.param("list(text)", "[" * 500_000 + "]" * 500_000, "the message", id="deep"),
        ("list(text)", '["a", 1]', "item 2 of the message must be a string"),
        ("list(text)", '["\\ud800"]', "half a surrogate pair"),
        (VERDICT, "[]", "must be an object"),
        (VERDICT, '{"accept": true}', "lacks `files`, `why`"),
        (VERDICT, '{"accept": true, "files": [], "why": "", "x\\nMOVE: y": 1}', "unknown field 'x\\nMOVE: y'"),
        (VERDICT, '{"accept": true, "files": [], "why": "", "accept": false}', "the field 'accept' twice"),
        (VERDICT, '{"accept": true, "files": [""], "why": ""}', "item 1 of `files` in the message must be a relative"),
    ],
)
def test_a_fault_says_in_one_line_what_is_wrong(spelling, text, reason):
    [line] = payload_fault(payload(spelling), text).splitlines()
    assert reason in line


def test_a_path_stays_in_the_workspace_bare_or_in_json():
    bare, listed = payload("path"), payload("list(path)")
    for path in ("..", " ../a", "a/../b", "a/..", "/etc", "~", "~root/a", "C:a", "c:/a", "a\\b", "a\nb", "a\0b"):
        assert "inside the workspace" in payload_fault(bare, path), path
        assert "inside the workspace" in payload_fault(listed, json.dumps([path])), path
