"""What is taken for a citation, before any repository is asked."""

import pytest

from agentchorus.evidence.mentions import mentions
from agentchorus.text import line_citations


def firm(text):
    """What would be held against its author if it were not found."""
    return [mention.text for mention in mentions(text) if mention.stance in ("cited", "claimed")]


@pytest.mark.parametrize(
    "prose",
    [
        "Use one and/or the other, for I/O, CI/CD and stdin/stdout; origin/main is level.",
        "`os.path`, `text.clean`, `response.json()`, self.c and `handlers[i](event)` are code.",
        "It listens on localhost:8080, 127.0.0.1:80 and bridge.example.com:443, behind nginx/1.24.0.",
        "At 12:30:05 on 2026/12/25, v1.2.3 and Node.js ran 142/142, at 10:1.",
        "See https://example.com/a/b.py#L4, [x.py:3](https://example.com/x.py), docs.rs and github.com/a/b/c.py.",
        "The facade was effaced: colour #deadbeef, user 56978803, digest 9f86d081884c7d65, SHA-256 a1b2c3d4e5f6.",
        "Session 550e8400-e29b-41d4-a716-446655440000 had image sha 0123abc. We commit 1000000 rows.",
        "```sh\npython scripts/gone.py  # gone.py:3, commit abcdef1\n```",
        "1. Try:\n   ~~~\n   src/gone.py:3\n   ~~~",
        "Run `python scripts/bench.py --out out/run.txt`.",
        "`tests/**/test_*.py`, `<store>/runtime/x.py`, `$SKILL/run.py` and *.py are patterns.",
        "It keeps `metadata.json`, `runtime/telemetry.jsonl` and `.claude/settings.json`.",
        "I suggest adding\n`tests/test_race.py`. We could split it into a/one.py and a/two.py.",
        "### Recommended Next Actions\n1. docs/locking.md, for the caveat.",
        "I added a test, and will add src/next.py. `src/other.py` (new) holds the rest.",
        "There is no tests/test_locks.py, and `src/a.py:9` does not exist. Commit abcdef1 does not exist.",
        "h11's `h11/_state.py` does this. Imagine a peer citing src/app.py:42.",
        "Files to create:\n- `src/a.py`\n\nWe also need `docs/b.md`.",
        "| `src/rotate.py` | New: rotation helper |",
        "Better is a small `src/locks.py` that owns it, with `tests/test_locks.py` covering fork.",
        "Upstream CPython fixed this in `Lib/queue.py`. Requests does the same in `requests/adapters.py`.",
        "pytest reports it from `site-packages/_pytest/runner.py:341`, as of 20260101.",
        "> you wrote src/gone.py:3",
    ],
)
def test_look_alikes_and_files_not_said_to_exist_accuse_nobody(prose):
    assert firm(prose) == []


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        ("See src/a.py, (b.py:3), **c.md:4-9** and _d/e.py_.", ["src/a.py", "b.py:3", "c.md:4-9", "d/e.py"]),
        ("[it](docs/my%20notes.md#L2-L4) and [`a.py:7`](src/a.py)", ["docs/my notes.md#L2-L4", "src/a.py:7"]),
        ("`a.py` (lines 3 to 5), Makefile:2 and 见src/b.py:3中", ["a.py:3-5", "Makefile:2", "src/b.py:3"]),
        ("See line 900 of `a.py`, and `b.py` L7-L9.", ["a.py:900", "b.py:7-9"]),
        ("**File:** `src/a.py`\n**Lines:** 12-15", ["src/a.py:12-15"]),
        ("Introduced by 7be41d0. As of `9d3e7a1` it passes. I pushed it (e83b5f2).", ["7be41d0", "9d3e7a1", "e83b5f2"]),
        ("Add a guard to `src/a.py`, which currently crashes.", ["src/a.py"]),
        ("## Next steps\n- Fix the existing typo in `docs/api.md`.", ["docs/api.md"]),
        ("I would add src/new.py. The retry in src/a.py never backs off.", ["src/a.py"]),
        ("See src/org.example/a.py:3, not src/send.py/close.py.", ["src/org.example/a.py:3"]),
        ("I added a new test in tests/test_a.py.", ["tests/test_a.py"]),
        ("We should add a check at src/a.py:12.", ["src/a.py:12"]),
        ("The write path in src/a.py is not safe.", ["src/a.py"]),
        ("Commits `abcdef1`, 1234567 and deadbeef. Fixed in 0badc0de.", ["abcdef1", "1234567", "deadbeef", "0badc0de"]),
        ("The commit range abcdef1..abcdef2, not key abcdef3.", ["abcdef1", "abcdef2"]),
        ("````\n```\nsrc/a.py:1\n```\n````\nsrc/b.py:2", ["src/b.py:2"]),
    ],
)
def test_citations_are_found_as_reviewers_write_them(prose, expected):
    assert firm(prose) == expected


@pytest.mark.parametrize("unit", ["a", "a/", "a.", ":1", "`", "1,", "a.py:1 "])
def test_a_line_of_one_mebibyte_is_read_to_its_end(unit):
    line = "See " + unit * ((1 << 20) // len(unit)) + " src/last.py:7"
    assert line_citations(line)[-1] == firm(line)[-1] == "src/last.py:7"
