import random

import pytest

from agentchorus import text
from agentchorus.errors import Refusal
from agentchorus.text import format_time, parse_since, parse_time
from agentchorus.value import Value


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("a\r\nb\rc\n", "a\nb\nc"),
        ("\n \t\n    indented\n\nlast  \n \n", "    indented\n\nlast  "),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("bell\x07 \x1b]0;title\x7f\x85", "bell␇ ␛]0;title␡\\x85"),
        ("tab\tand\u2028separator", "tab\tand\u2028separator"),
    ],
)
def test_cleaning(given, stored):
    assert text.clean(given, "it") == stored
    assert text.clean(stored, "it") == stored


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"])
def test_encodings_that_editors_use(encoding):
    mark = "\ufeff" if encoding.startswith("utf-16") else ""
    assert text.decode((mark + "café 日本 🎉").encode(encoding), "it") == "café 日本 🎉"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n\x1b[0m\n", "is empty"),
        ("hello".encode("utf-16-le"), "NUL"),
        ("un café".encode("cp1252"), "not UTF-8: byte 0xe9 at offset 6"),
        (b"\xef\xbb\xbfab\xff", "offset 5"),
        (b"\xff\xfea", "not UTF-16"),
        (b"x" * (2**20 + 1), "1 MiB"),
    ],
    ids=range(6),
)
def test_refusals_name_the_cause(data, cause):
    with pytest.raises(Refusal, match=cause):
        text.clean(text.decode(data, "it"), "it")


def test_the_limit_is_on_what_is_stored():
    lines = "x\n" * (2**19 - 1) + "xx"
    assert text.clean(text.decode(lines.replace("\n", "\r\n").encode("utf-16"), "it"), "it") == lines


def test_quoting_marks_every_kind_of_line():
    quoted = text.quote("a\nDECISION: closed\u2028REARM: x\u2029y\rz\x0bw\x85v")
    assert all(line.startswith("> ") for line in quoted.splitlines())


def test_times_go_both_ways():
    rng = random.Random(1)
    for seconds in (rng.randrange(2**33) for _ in range(500)):
        assert parse_time(format_time(seconds)) == seconds
    assert parse_time("1970-01-01T02:00:01+02:00") == parse_time("1970-01-01T00:00:01Z") == 1
    assert parse_time("soon") is None


def test_values_are_immutable_and_take_only_their_fields():
    class Point(Value):
        x: int
        y: int = 0

    assert Point(1).replace(y=2) == Point(x=1, y=2) != Point(1)
    with pytest.raises(AttributeError):
        Point(1).x = 2
    for wrong in (Point, lambda: Point(1, 2, 3), lambda: Point(1, z=1), lambda: Point(1, x=1)):
        with pytest.raises(TypeError):
            wrong()


@pytest.mark.parametrize("stamp", ["2026-13-45", "2026-13-45T00:00:00+00:00", "2026-02-30T25:61:00+00:00"])
def test_an_impossible_date_is_refused(stamp):
    with pytest.raises(Refusal):
        parse_since(stamp, now=0)
