import itertools
import random
import re

import pytest

from agentchorus.team.keys import overlap, parse
from support.team import refusal


@pytest.fixture
def top(tmp_path):
    (tmp_path / "src/v1.2").mkdir(parents=True)
    (tmp_path / "src/cache.py").touch()
    (tmp_path / "Makefile").touch()
    (tmp_path / "alias").symlink_to("src")
    return str(tmp_path.resolve())


def test_keys_conflict_where_they_could_mean_the_same_file(top):
    clashing = """src src/cache.py | src/ src/*.py | src/*.py src/c* | **/*.py src/new/ | . Makefile
        | src/v1.2 src/**/*.c | new new/a.py | new.d new.d/a | src/* src/deep/a.py
        | src/[a-f]*.py src/[e-z]*.py | alias/cache.py src
        | app/[id]/page.tsx app/[id] | app/[id]/page.tsx app/*/page.tsx | port:5432 port:5432 | a?.c ?b.c"""
    apart = """src srcs | src/a.py src/b.py | src/*.py src/*.md | src/**/*.py src/**/*.md | *.md src | **/*.py Makefile
        | src/*.py src/deep/a.py | [a-d]*.py [e-z]*.py | [!a].c a.c | port:5432 port:54321 | port:* port:1 | . port:1"""
    for pairs, expected in ((clashing, True), (apart, False)):
        for pair in pairs.split("|"):
            one, other = (next(iter(parse([key], top, top).values())) for key in pair.split())
            assert overlap(one, other) == overlap(other, one) == expected, pair


def test_two_globs_overlap_exactly_when_some_name_matches_both():
    chance = random.Random(8)
    names = ["".join(letters) for size in range(1, 7) for letters in itertools.product("ab", repeat=size)]
    for _ in range(300):
        globs = ["".join(chance.choices(["a", "b", "*", "?", "[ab]"], k=chance.randint(1, 3))) for _ in range(2)]
        one, other = (re.compile(glob.replace("?", ".").replace("*", ".*")) for glob in globs)
        assert overlap(*globs) == any(one.fullmatch(name) and other.fullmatch(name) for name in names), globs


def test_a_path_has_one_spelling_from_any_folder(top):
    for key in ("src/cache.py", "./cache.py", "cache.py", "../src//cache.py", f"{top}/src/cache.py"):
        assert list(parse([key], top, f"{top}/src")) == ["src/cache.py"]


@pytest.mark.parametrize("key", ["../elsewhere", "/etc/hosts", " ", "src/{a,b}.py"])
def test_a_key_that_could_not_be_compared_is_refused(top, key):
    refusal("invalid", parse, [key], top, top)
