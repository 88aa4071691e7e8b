import os
import shutil

import pytest

from support import snapshot

TEN_LINES = "line\n" * 10


@pytest.fixture
def head(world):
    files = {"README.md": "A project.\n", "src/cache/lock.py": TEN_LINES, "docs/my notes.md": "one\r\ntwo"}
    return world.commit(files)


def verify(talk, code=0, **options):
    return talk.run("verify-citations", "--format", "json", code=code, **options).json


def test_each_author_answers_for_their_own_files_lines_and_commits(world, head, talk):
    good = ["src/cache/lock.py:1-10", "lock.py:10", "cache/lock.py", "docs/my notes.md:2", "src/cache/", head[:8]]
    good.append(f"{world.repo}/README.md:1")
    bad = ["src/cache/lock.py:11", "lock.py:5-11", "lock.py:9-2", "lock.py:0", "src/gone.py", "gone.py:1"]
    blob = world.git("rev-parse", "HEAD:README.md")
    world.git("branch", "abcdef12")
    talk.send(2, " ".join(f"`{text}`" for text in good * 2))
    talk.send(1, f"{', '.join(bad)}, [it](README.md#L1-L2), and commits {blob} and abcdef12.")
    before = snapshot(world.folder)

    report = verify(talk, code=1)
    assert report["agents"]["agent2"] == {"verified": good, "unresolvable": [], "unchecked": []}
    assert report["agents"]["agent1"]["unresolvable"] == [*bad, "README.md#L1-L2", blob, "abcdef12"]
    counts = ("total_citations", "verified_count", "unresolvable_count", "files_count", "commits_count")
    assert (report["status"], [report[key] for key in counts]) == ("FAIL", [17, 8, 9, 14, 3])
    text = talk.run("verify-citations", code=1).out
    assert "  UNRESOLVABLE: lock.py:5-11 (turn 3) — src/cache/lock.py has 10 lines\n" in text
    assert text.endswith("STATUS: FAIL\n")
    assert snapshot(world.folder) == before


def test_a_path_that_looks_like_a_placeholder_is_still_reported(world, talk):
    world.commit({"README.md": "A project.\n", "lib/path/to/real.py": TEN_LINES})
    talk.send(2, "See lib/path/to/real.py:3, lib/path/to/gone.py, path/to/gone.py:3 and path/to/file.py.")
    report = verify(talk, code=1)
    assert report["agents"]["agent2"] == {
        "verified": ["lib/path/to/real.py:3"],
        "unresolvable": ["lib/path/to/gone.py", "path/to/gone.py:3"],
        "unchecked": ["path/to/file.py"],
    }
    assert (report["discussion_id"], report["repository_root"]) == (talk.id, str(world.repo))


def test_a_proposed_file_raises_no_alarm_until_someone_claims_it(head, talk):
    talk.send(2, "I suggest adding tests/test_race.py. filelock has one in `_unix.py`, and/or not.")
    talk.send(1, "Yes, tests/test_race.py is the right place.")
    assert verify(talk)["agents"]["agent2"]["unchecked"] == ["tests/test_race.py", "_unix.py"]
    talk.send(2, "I added tests/test_race.py.")
    agents = verify(talk, code=1)["agents"]
    assert (agents["agent1"]["unresolvable"], agents["agent2"]["unresolvable"]) == ([], ["tests/test_race.py"])


def test_nothing_outside_the_repository_is_verified_and_no_fifo_is_opened(world, head, talk):
    outside = world.folder / "outside"
    outside.mkdir()
    (outside / "secret.py").write_text(TEN_LINES)
    (world.repo / "src/link.py").symlink_to(outside / "secret.py")
    (world.repo / "out").symlink_to(outside)
    os.mkfifo(world.repo / "pipe.py")
    leaving = ["../outside/secret.py:1", "src/link.py:1", "link.py:1", "out/secret.py:1", "secret.py:1", "pipe.py:1"]
    talk.send(2, " ".join([*leaving, f"{outside}/secret.py:1", "../outside/secret.py"]))
    assert verify(talk, code=1)["agents"]["agent2"] == {
        "verified": [],
        "unresolvable": leaving,
        "unchecked": [f"{outside}/secret.py:1", "../outside/secret.py"],
    }


def test_it_checks_the_discussions_repository_and_the_callers_worktree_of_it(world, head, talk):
    lane, other = world.folder / "lane", world.folder / "other"
    world.git("worktree", "add", "-q", lane)
    world.git("init", "-q", other)
    for tree in (lane, other):
        (tree / "new.py").write_text(TEN_LINES)
    talk.send(2, f"new.py:3 and lock.py:3, at commit {head}")
    assert verify(talk, cwd=lane)["verified_count"] == 4
    assert verify(talk, code=1, cwd=other)["agents"]["agent2"]["unresolvable"] == ["new.py:3"]

    (talk.path.parent / "metadata.json").unlink()
    assert verify(talk, cwd=lane)["status"] == "PASS"
    assert f"the repository of #{talk.id} was not found" in talk.refused("verify-citations", cwd=other)


def test_one_git_answers_for_all_hashes(world, head, talk):
    calls, wrapper = world.folder / "calls", world.folder / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\necho call >> "{calls}"\nexec "{shutil.which("git")}" "$@"\n')
    wrapper.chmod(0o755)
    talk.send(2, "\n".join(f"- lock.py:1 in commit {head[:length]}" for length in range(12, 41)))
    assert verify(talk, env={"PATH": f"{wrapper.parent}:{world.env['PATH']}"})["commits_count"] == 29
    assert calls.read_text() == "call\n"


def test_without_git_files_are_checked_and_commits_are_not(world):
    shutil.rmtree(world.repo / ".git")
    (world.repo / "README.md").write_text("One line.\n", encoding="utf-16")
    talk = world.start()
    talk.send(2, "README.md:2 is from commit abcdef1.")
    agents = verify(talk, code=1)["agents"]
    assert agents["agent1"]["verified"] == ["README.md:1"]
    assert agents["agent2"] == {"verified": [], "unresolvable": ["README.md:2"], "unchecked": ["abcdef1"]}
