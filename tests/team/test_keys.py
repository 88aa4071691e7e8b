import itertools
import random
import re

import pytest

from agentchorus.team.reservations import keys
from agentchorus.team.reservations.keys import KeyIndex, overlap, parse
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


@pytest.mark.parametrize("ignores_case", [False, True])
def test_the_index_finds_exactly_what_comparing_every_pair_would(crew, ignores_case):
    crew.world.git("config", "core.ignorecase", str(ignores_case))
    chance = random.Random(3)
    pieces = ["a", "b", "A", "ab", "a.b", "*", "**", "**", "a*", "*b", "?", "[ab]", "[!a]b", "[", "a]"]
    patterns = ["/".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in range(120)] + ["db:a", "db:A"]
    index = KeyIndex(crew.operator, patterns)
    for one in patterns:
        folds = ignores_case and ":" not in one
        expected = [
            place
            for place, other in enumerate(patterns)
            if overlap(one, other) or (folds and overlap(one.lower(), other.lower()))
        ]
        assert list(index.overlapping(one)) == expected, one


@pytest.mark.parametrize("shape", ["src/{}.py", "src/{}/**", "src/{}_*.py", "**/{}.py", "src/*/{}.py", "port:{}"])
def test_the_index_compares_a_key_with_few_others(crew, monkeypatch, shape):
    compared = []
    monkeypatch.setattr(keys, "overlap", lambda *pair: compared.append(pair) or overlap(*pair))
    index = KeyIndex(crew.operator, [shape.format(f"{number:04}") for number in range(3200)])
    assert list(index.overlapping(shape.format("0007"))) == [7]
    assert len(compared) < 20
