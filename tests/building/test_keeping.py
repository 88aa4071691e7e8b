"""What an author wrote and no commit may hold is named, and kept."""

import json
from pathlib import Path

import pytest

from support.workshop import BROKEN, CALC, DOUBLE, Workshop, writes


def kept_files(result):
    kept = Path(result["kept"])
    return {str(path.relative_to(kept)): path.read_bytes() for path in kept.rglob("*") if path.is_file()}


@pytest.mark.parametrize("has_cache", [True, False])
def test_what_cannot_be_committed_is_named_and_kept_through_later_rounds(world, has_cache):
    shop = Workshop(world, files={".gitignore": "*.log\n"})
    aside = {"certs/ca.pem": "public", "new/a.py": "work", "notes/é.log": "Why.", ".mcp.json": "{}"}
    shop.script(write=writes({**BROKEN, **aside}, shell="git init -q new"), fix=writes(DOUBLE, shell="ls -A"))
    result = shop.build(env={} if has_cache else {"XDG_CACHE_HOME": "/dev/null"})
    assert result["not_committed"].keys() == {"certs/ca.pem", "new", "notes/é.log", ".mcp.json"}
    assert kept_files(result).items() > {name: text.encode() for name, text in aside.items()}.items()
    assert world.git("diff", "--name-only", "main", result["branch"]) == "calc.py"
    assert ".mcp.json" not in json.loads((shop.folder / "call-agent2-fix-0").read_text())["output"]
    assert world.run("show").value("KEPT") == result["kept"]
    assert all(result["kept"] not in world.run("export", "--id", "last", "--format", it).out for it in ("json", "html"))


@pytest.mark.parametrize("more", [{}, {"calc.py": f"import lib.twice\n{CALC}"}])
def test_an_author_is_told_of_source_that_git_ignores_and_finds_it_again(world, more):
    shop = Workshop(world, files={".gitignore": "lib/\n"})
    shop.script(write=writes({"lib/twice.py": "FACTOR = 2\n", **more}), fix=writes({".gitignore": ""}))
    result = shop.build()
    assert "lib/twice.py" in shop.prompt("fix") and shop.file(result, "lib/twice.py") == "FACTOR = 2\n"
    assert (result["not_committed"], result["kept"]) == ({}, None)
    assert not list((world.home / ".cache/agent-chorus").glob("agent-chorus-scratch-*"))


def test_an_author_that_has_been_told_and_changes_nothing_is_not_asked_again(world):
    shop = Workshop(world, files={".gitignore": "lib/\n"})
    shop.script(write=writes({"lib/twice.py": "work"}), fix=writes())
    assert kept_files(shop.build(code=1)) == {"lib/twice.py": b"work"} and shop.calls() == {"write": 1, "fix": 1}


def test_caches_are_neither_committed_nor_kept_and_what_is_kept_is_bounded(world):
    shop = Workshop(world, files={".gitignore": "node_modules\ntarget\nenv\nout\n"})
    caches = ["__pycache__/a.pyc", "node_modules/a/b.js", "target/CACHEDIR.TAG", "target/a/b", "env/pyvenv.cfg"]
    holes = "dd if=/dev/null of=out/large bs=1048576 seek=65 2>&1"
    shop.script(write=writes({**DOUBLE, **dict.fromkeys([*caches, "out/small"], "x")}, shell=holes))
    result = shop.build()
    assert result["not_committed"].keys() == {"out/large", "out/small"} and kept_files(result) == {"out/small": b"x"}
    assert world.git("diff", "--name-only", "main", result["branch"]) == "calc.py"


@pytest.mark.parametrize(
    "shelve",
    [
        "git stash -qu",
        "git add a; git stash -q; echo later > c; git stash -qu",
        "git checkout -qb side; git add a; git commit -qm Side; git checkout -q --detach HEAD~",
    ],
)
def test_what_an_author_shelves_with_git_in_each_round_is_kept_as_a_patch(shop, shelve):
    def step(files, word):
        return writes(shell=f"echo {word} > a; {shelve}\n" + writes(files)["shell"])

    shop.script(write=step(BROKEN, "first"), fix=step(DOUBLE, "second"))
    result = shop.build()
    patches = kept_files(result)
    assert patches.keys() == result["not_committed"].keys()
    assert {(it.count(b"+first"), it.count(b"+second")) for it in patches.values()} == {(1, 0), (0, 1)}


def test_an_author_that_commits_on_a_branch_of_its_own_leaves_nothing_to_keep(shop):
    shop.script(write=writes(DOUBLE, shell="git branch old; git checkout -qb mine; git commit -qam Mine"))
    assert shop.build()["kept"] is None
