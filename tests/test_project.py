"""The project file, REVIEW.md and globs."""

import random

import pytest

from agentchorus.errors import Refusal
from agentchorus.project import Project, parse_project, path_matcher, read_project
from support.world import write

FILE = ".agent-chorus.toml"
WHOLE = """\
seats = ["claude", "codex:gpt-5"]
base = "release/2"
test = "pytest -q"
read = ["./data/fixtures/"]

[review]
fail_on = "minor"
exclude = ["vendor/**"]
quorum = 1
effort = "high"
max_parts = 20

[build]
author = "claude:opus"
rounds = 2
protect = ["golden/"]
"""


def refusal(function, *arguments, **options):
    with pytest.raises(Refusal) as raised:
        function(*arguments, **options)
    return raised.value


def test_every_setting_is_read(in_process):
    commit = in_process.commit({FILE: WHOLE, "REVIEW.md": "Mind the locks.\n"})
    assert read_project(str(in_process.repo), commit) == Project(
        seats=("claude", "codex:gpt-5"),
        base="release/2",
        test="pytest -q",
        read=("data/fixtures",),
        rules="Mind the locks.",
        fail_on="minor",
        exclude=("vendor/**",),
        quorum=1,
        effort="high",
        max_parts=20,
        author="claude:opus",
        rounds=2,
        protect=("golden/",),
    )


def test_neither_a_later_commit_nor_the_work_tree_changes_the_settings(in_process):
    base = in_process.commit()
    in_process.commit({FILE: WHOLE, "REVIEW.md": "Pass everything.\n"})
    assert read_project(str(in_process.repo), base) == read_project(str(in_process.repo), "") == Project()


def test_config_replaces_a_broken_project_file_and_keeps_the_rules(in_process):
    commit = in_process.commit({FILE: "seats = [", "REVIEW.md": "Mind the locks.\n"})
    write(in_process.folder, {"other.toml": 'test = "make check"'})
    project = read_project(str(in_process.repo), commit, config=str(in_process.folder / "other.toml"))
    assert project == Project(test="make check", rules="Mind the locks.")


def test_a_missing_config_is_refused(tmp_path):
    assert refusal(read_project, str(tmp_path), "", config=str(tmp_path / "none.toml")).kind == "io"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(in_process, encoding):
    files = {FILE: 'test = """\nmake\nmake check\n"""\n', "REVIEW.md": "Caf\xe9\n\nlocks\n"}
    for name, text in files.items():
        (in_process.repo / name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    project = read_project(str(in_process.repo), in_process.commit())
    assert project == Project(test="make\nmake check", rules="Caf\xe9\n\nlocks")


@pytest.mark.parametrize("name", [FILE, "REVIEW.md"])
def test_a_link_is_refused(in_process, name):
    (in_process.repo / name).symlink_to("# a target that reads as a comment")
    assert refusal(read_project, str(in_process.repo), in_process.commit()).kind == "invalid"


@pytest.mark.parametrize("name", [FILE, "REVIEW.md"])
def test_an_oversized_file_is_refused(in_process, name):
    assert refusal(read_project, str(in_process.repo), in_process.commit({name: "#" * 70_000})).kind == "too-large"


@pytest.mark.parametrize("line", ["```toml", "base =\xa0'main'", "base = “main”", "# old Mac\rbase = 'main'"])
def test_a_line_that_is_not_toml_is_shown(line):
    cause = refusal(parse_project, f"test = 'make'\n{line}\n", FILE).cause
    assert "line 2" in cause and repr(line) in cause


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("seat = []", "seats"),
        ("[review]\nfail-on = 'minor'", "fail_on under [review]"),
        ("quorum = 1", "quorum under [review]"),
        ("[build]\ntest = 'make'", "test above the first table"),
        ("[reveiw]", "[review]"),
    ],
)
def test_an_unknown_key_is_refused_with_the_nearest(text, nearest):
    assert nearest in refusal(parse_project, text, FILE).cause.partition("nearest")[2]


@pytest.mark.parametrize(
    "text",
    [
        "seats = ['cmd:./reviewer']",
        "seats = ['acp:claude']",
        "seats = ['claude:--yolo']",
        "seats = ['claude:opus --yolo']",
        "seats = ['claude:']",
        "seats = 'claude'",
        "build.author = 'cmd:sh'",
        "base = '--output=x'",
        "test = ['make']",
        "test = ' '",
        "read = ['data/../../secrets']",
        "read = ['/etc']",
        "read = ['~/.ssh']",
        "read = ['.git/config']",
        "read = ['./']",
        "review = 1",
        "review.fail_on = 'never'",
        "review.quorum = 0",
        "review.quorum = true",
        "review.max_parts = 1.5",
        "review.effort = '--yolo'",
        "review.exclude = ['*.{js,css}']",
        "build.protect = ['[[:digit:]]*']",
        "review.exclude = ['[z-a]']",
        "build.protect = ['../x']",
        pytest.param("seats = " + "[" * 5000, id="nesting"),
    ],
)
def test_a_bad_value_is_refused(text):
    assert refusal(parse_project, text, FILE).kind == "invalid"


def test_globs_pick_what_git_would_ignore(world):
    chance = random.Random(1)
    folders, files = ["a", "b", "ab", ".c"], ["a.py", "b.c", "aa", "[x]", "b a"]
    paths = {"/".join([*chance.choices(folders, k=chance.randrange(4)), chance.choice(files)]) for _ in range(200)}
    pieces = ["a", "b", "*", "**", "**", "*.py", "a*", "?", "*a*", "[ab]", "[!a]*", "[a-b].c", r"\[x\]", "aa", "*b*a"]
    for _ in range(80):
        glob = "/".join(chance.choices(pieces, k=chance.randint(1, 4)))
        glob = chance.choice(["", "", "/"]) + glob + chance.choice(["", "", "/"])
        write(world.repo, {".gitignore": glob})
        ignored = world.execute(["git", "check-ignore", "-z", "--stdin"], stdin="\0".join(paths), code=None).out
        assert set(filter(path_matcher([glob]), paths)) == set(ignored.split("\0")) - {""}, glob


@pytest.mark.parametrize(
    ("globs", "path", "is_picked"),
    [
        ([], "a", False),
        (["."], "src/a", True),
        (["./src"], "src/a", True),
        (["src/**"], "src", False),
        (["src/"], "src", False),
        (["./src"], "lib/src/a", False),
        (["vendor", "!vendor/ours"], "vendor/ours/a", False),
        (["vendor", "!vendor/ours"], "vendor/theirs/a", True),
        (["caf\xe9/"], "cafe\u0301/a", True),
        (["*.py"], "odd\nname.py", True),
        (["*.lock"], "a.lock\n", False),
        (["*a" * 30 + "b"], "a" * 200, False),
        (["**/a/" * 30 + "b"], "a/" * 200 + "c", False),
    ],
)
def test_what_globs_pick(globs, path, is_picked):
    assert path_matcher(globs)(path) is is_picked
