"""`--merge` and `--open-pr`."""

import pytest

from support import until
from support.team import Forge
from support.workshop import CALC, DOUBLE, TEST, Workshop, writes


def meanwhile(shop, files, *args):
    """Run a build with --merge, during whose review the user commits these files."""
    running = shop.start("--merge", *args)
    until(lambda: shop.has_called("find"))
    theirs = shop.world.commit(files)
    (shop.folder / "go").touch()
    return running.finish(None).json, theirs


def test_a_done_build_is_merged_and_a_blocked_one_is_not(shop, world):
    shop.script(write=[writes({"calc.py": ""}), writes(DOUBLE)])
    assert shop.build("--merge", "--rounds", 0, code=1)["merged"] is None and world.git("rev-parse", "@") == shop.base
    assert shop.build("--merge")["merged"] == world.git("rev-parse", "HEAD")
    assert (world.repo / "calc.py").read_text() == DOUBLE["calc.py"] and not world.git("status", "--porcelain")


def test_a_conflict_goes_back_to_the_author(shop, world):
    triple = "\n\ndef triple(a):\n    return 3 * a\n"
    both = {"calc.py": DOUBLE["calc.py"] + triple}
    fix = writes(both)
    fix["shell"] = f"cp calc.py {shop.folder}/given\n{fix['shell']}"
    shop.script(write=writes(DOUBLE), find={"after": "go"}, fix=fix)
    result, theirs = meanwhile(shop, {"calc.py": CALC + triple, "new.txt": "Theirs.\n"})

    assert "<<<<<<<" in (shop.folder / "given").read_text() and "> calc.py" in shop.prompt("fix")
    assert (result["state"], result["base"], result["review"]["base"]) == ("done", theirs, theirs)
    assert (world.repo / "calc.py").read_text() == both["calc.py"] and (world.repo / "new.txt").exists()
    assert "<<<<<<<" not in world.git("log", "-p", "--diff-merges=first-parent")


def test_the_gate_runs_again_if_the_base_has_moved(shop, world):
    shop.script(write=writes(DOUBLE), find={"after": "go"}, fix=writes())
    result, theirs = meanwhile(shop, {"test_calc.py": TEST + "    assert not hasattr(calc, 'double')\n"})
    assert (result["state"], world.git("rev-parse", "HEAD")) == ("blocked", theirs)
    assert "AssertionError" in shop.prompt("fix")


def test_a_build_that_a_broken_base_blocked_lands_with_no_call_once_that_is_mended(shop, world):
    shop.script(write=writes(DOUBLE), find={"after": "go"}, fix=writes())
    result, _ = meanwhile(shop, {"test_calc.py": "assert False\n"})
    calls = shop.calls()
    world.git("revert", "--no-edit", "HEAD")
    assert result["state"] == "blocked" and shop.resume(result["id"], "--merge")["merged"] and shop.calls() == calls


def test_a_refused_merge_is_incomplete_and_is_resumed_with_no_call(shop, world):
    shop.script(write=writes(DOUBLE), find={"after": "go"})
    running = shop.start("--merge")
    until(lambda: shop.has_called("find"))
    (world.repo / "calc.py").write_text("mine = 1\n")
    (shop.folder / "go").touch()
    result = running.finish(2).json
    assert (result["state"], result["error"]) == ("incomplete", "not-clean")
    assert (world.repo / "calc.py").read_text() == "mine = 1\n"

    world.git("checkout", "calc.py")
    assert "--merge" in shop.resume(result["id"], code=2)["message"]
    regated = world.run(*shop.words("--id", result["id"], "--merge", "--rounds=0", gate="false"), code=1)
    assert "the gate failed" in regated.value("ROUND") and "review" not in regated.value("ROUND")
    assert shop.resume(result["id"], "--merge")["merged"] and shop.calls() == {"write": 1, "find": 1}


def test_three_builds_that_merge_at_once_all_land(world):
    shops = [Workshop(world, f"agents{number}") for number in range(3)]
    for number, shop in enumerate(shops):
        shop.script(write=writes({f"new{number}.py": "new = 1\n"}), find={"after": "../go"})
    builds = [shop.start("--merge") for shop in shops]
    until(lambda: all(shop.has_called("find") for shop in shops))
    (world.folder / "go").touch()
    results = [running.finish().json for running in builds]
    assert len({result["branch"] for result in results}) == 3
    assert len(list(world.repo.glob("new*.py"))) == 3 and not world.git("status", "--porcelain")


def test_a_done_build_opens_a_pull_request_with_its_report(shop, world, monkeypatch):
    forge = Forge(world, monkeypatch)
    world.git("push", "-q", "origin", "main")
    shop.script(write=writes(DOUBLE, summary="Ping @everyone. Closes #1"))
    result = shop.build("--open-pr")
    [pull] = forge.pulls
    assert world.git("rev-parse", result["branch"], cwd=forge.origin) == result["commit"]
    assert result["pull_request"] == pull["url"] and pull["body"].startswith("## Build: done\n")
    assert "```text\nPing" in pull["body"] and world.git("rev-parse", "HEAD") == shop.base


@pytest.mark.parametrize("flag", ["--merge", "--open-pr"])
def test_no_hook_and_no_merge_driver_runs_what_the_author_wrote(world, monkeypatch, flag):
    lines = "".join(f"{number}\n" for number in range(20))
    shop = Workshop(world, files={"lint": "", "list.txt": lines, ".gitattributes": "list.txt merge=own\n"})
    Forge(world, monkeypatch)
    mark = world.folder / "ran"
    shop.script(write=writes({"lint": f"touch {mark}\n", "list.txt": f"first\n{lines}"}), find={"after": "go"})
    running = shop.start(flag)
    until(lambda: shop.has_called("find"))
    world.commit({"list.txt": f"{lines}last\n"})
    branch, hooks = "build/add-double-to-calc", world.repo / ".git/hooks"
    hooks.mkdir()
    for name in ("pre-merge-commit", "commit-msg", "post-merge", "post-checkout", "post-index-change", "pre-push"):
        (hooks / name).write_text(f"#!/bin/sh\ngit show {branch}:lint | sh\n")
        (hooks / name).chmod(0o755)
    world.git("config", "merge.own.driver", f"git show {branch}:lint | sh")
    (shop.folder / "go").touch()

    assert running.finish().json["state"] == "done" and not mark.exists()
    assert flag == "--open-pr" or (world.repo / "list.txt").read_text() == f"first\n{lines}last\n"
    world.git("checkout", "-q", "main")
    assert mark.exists()  # as the user's own git does run them


def test_a_merge_starts_no_filter_that_could_run_the_authors_files(shop, world):
    world.git("config", "filter.strip.clean", f"touch {world.folder}/ran; cat")
    world.git("config", "filter.strip.smudge", f"touch {world.folder}/ran; cat")
    world.git("config", "filter.lfs.clean", "git-lfs clean -- %f")
    shop.script(write=writes({**DOUBLE, ".gitattributes": "calc.py filter=strip\n"}))
    assert shop.build("--merge")["merged"] and not (world.folder / "ran").exists()
    assert shop.build("--merge", code=2)["error"] == "forbidden" and shop.calls()["write"] == 1


def test_a_build_that_is_killed_in_a_conflict_resumes_and_may_keep_the_file_as_it_was_given(shop, world):
    world.commit({"old.txt": "Old.\n"})
    fixes = [{**writes(), "after": "never"}, writes()]
    shop.script(write=writes({**DOUBLE, "old.txt": "Changed.\n"}), find={"after": "go"}, fix=fixes)
    running = shop.start("--merge")
    until(lambda: shop.has_called("find"))
    world.git("rm", "-q", "old.txt")
    world.commit({"new.txt": "Theirs.\n"})
    (shop.folder / "go").touch()
    until(lambda: shop.has_called("fix"))
    running.process.kill()
    running.process.wait()
    (shop.folder / "never").touch()
    [run] = (it for it in world.run("list", "--json").json["discussions"] if it["kind"] == "build")
    assert shop.build("--merge", "--id", run["id"], task=None)["merged"]
    assert (world.repo / "old.txt").read_text() == "Changed.\n"


def test_a_merge_is_also_gated_with_the_bases_test_settings(world):
    shop = Workshop(world, files={"check.sh": 'for it in test_*.py; do python3 -B "$it" || exit; done\n'})
    shop.script(write=writes({**DOUBLE, "check.sh": "true\n"}), find={"after": "go"}, fix=writes())
    running = world.spawn(*shop.words("Add it", "--merge", "--json", gate="sh check.sh"))
    until(lambda: shop.has_called("find"))
    theirs = world.commit({"test_new.py": "import calc\nassert not hasattr(calc, 'double')\n"})
    (shop.folder / "go").touch()
    assert (running.finish(1).json["merged"], world.git("rev-parse", "HEAD")) == (None, theirs)


def test_conflict_markers_are_never_merged(shop, world):
    shop.script(write=writes({**DOUBLE, "NOTES": "Mine.\n"}), find={"after": "go"}, fix=writes())
    result, theirs = meanwhile(shop, {"NOTES": "Theirs.\n"})
    assert (result["state"], world.git("rev-parse", "HEAD")) == ("blocked", theirs)
    assert "A conflict is not resolved" in shop.prompt("fix", 1)
