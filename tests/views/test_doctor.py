import os
import shutil
import sys

import pytest

from support import snapshot, unshared
from support.world import write


@pytest.fixture
def world(world):
    """With git on PATH, and no harness."""
    tools = world.folder / "bin"
    tools.mkdir()
    for name in ("git", "sh", "mv", "chmod", "unshare", "mount"):
        if found := shutil.which(name):
            (tools / name).symlink_to(found)
    (tools / "python3").symlink_to(sys.executable)
    world.env["PATH"] = str(tools)
    return world


def fault(outcome):
    [found] = [check for check in outcome.json["checks"] if not check["ok"]]
    assert (outcome.json["ok"], outcome.json["faults"]) == (False, 1)
    return found


def fixed(world, **options):
    """The one fault that there is. Its fix, run as printed, must leave none."""
    found = fault(world.run("doctor", "--json", code=1, **options))
    world.execute(["sh", "-c", f'{found["fix"]} && exec "$@"', "sh", *world.command, "doctor"], **options)
    return found


def test_a_sound_set_up_passes_and_not_even_a_time_changes(world):
    assert "will create" in world.run("doctor").out and not world.store.exists()
    world.start().close(2)

    def everything():
        return {name: (content, os.stat(name).st_mtime_ns) for name, content in snapshot(world.folder).items()}

    before = everything()
    report = world.run("doctor").out
    assert everything() == before
    for subject in ("python", "git", "store", "store permissions", "store writable", "transcripts"):
        assert f"ok     {subject}: " in report


def test_missing_git_is_a_fault(world):
    (world.folder / "bin/git").unlink()
    assert "FAULT  git: cannot run git" in (report := world.run("doctor", code=1).out)
    assert "install" in report.partition("fix: ")[2]


def test_a_harness_that_is_not_fitted_out_is_a_fault_until_its_fix_has_run(world):
    (world.home / ".claude").mkdir()
    faults = [check for check in world.run("doctor", "--json", code=1).json["checks"] if not check["ok"]]
    assert "claude skill" in [check["subject"] for check in faults]
    world.execute(["sh", "-c", faults[0]["fix"]])
    assert "ok     claude skill: " in world.run("doctor").out


def test_a_store_that_others_may_enter_is_fixed(world, talk):
    world.store.chmod(0o755)
    assert fixed(world)["subject"] == "store permissions"


def test_settings_that_stop_every_other_command_are_fixed(world):
    assert "inside the repository" in fixed(world, env={"AGENT2AGENT_HOME": str(world.repo / "store")})["detail"]
    assert fixed(world, env={"AGENT2AGENT_STALE_AFTER": "soon"})["fix"] == "unset AGENT2AGENT_STALE_AFTER"
    (world.home / ".config/xyz").mkdir(parents=True)
    (world.home / ".config/xyz/agent2agent-home").write_text("")
    assert "is empty" in fixed(world)["detail"]


def test_a_store_that_a_sandbox_keeps_read_only_is_a_fault(world, talk):
    script = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    sandbox = [*unshared("--mount"), "sh", "-c", script, world.store]
    found = fault(world.execute([*sandbox, *world.command, "doctor", "--json"], code=1))
    assert "Read-only file system" in found["detail"] and found["fix"].endswith(" install")


def test_transcripts_that_contradict_themselves_are_each_set_aside_whole(world, talk):
    talk.send(2)
    edits = [
        ("TURN: 2", "TURN: 3", "add up to 2"),
        ("STATUS: Open", "STATUS: Closed", "did not close it"),
        ('"next":"agent1"', '"next":"none"', "turn 2 closed it"),
        ("EXTENSIONS: 0", "EXTENSIONS: 1", "its turns have 0"),
        ("Turn 2 — agent2", "Turn 2 — agent7", "not among its AGENTS"),
        ('"kind":"packet"', '"kind":', "record line of turn 1"),
    ]
    copies = {}
    for number, (old, new, _detail) in enumerate(edits):
        path = talk.path.parent.with_name(f"00000{number}--it's a copy") / talk.path.name
        copies[path] = talk.path.read_text().replace(talk.id, f"00000{number}").replace(old, new)
        path.parent.mkdir()
        path.write_text(copies[path])

    faults = [check for check in world.run("doctor", "--json", code=1).json["checks"] if not check["ok"]]
    assert len(faults) == len(edits)
    for found, (_old, _new, detail), (path, text) in zip(faults, edits, copies.items()):
        assert detail in found["detail"] and str(path) in found["detail"]
        world.execute(["sh", "-c", found["fix"]])
        assert path.with_suffix(".md.damaged").read_text() == text
    assert "1 discussion read" in world.run("doctor").out


def test_a_turn_passed_on_by_editing_the_header_is_fixed_by_recording_it(world, talk):
    talk.path.write_text(talk.path.read_text().replace("NEXT: agent2", "NEXT: agent1"))
    assert "was routed to agent2" in fixed(world)["detail"]
    assert talk.status()["next"] == "agent1"


def test_a_teams_lost_worktree_and_its_damaged_database_are_fixed_from_any_folder(world):
    assert "team:" not in world.run("doctor").out
    world.commit()
    for name in ("ann", "bob"):
        world.run("team", "run", name, "--", "sh", "-c", ":")
    assert "ok     team: " in world.run("doctor").out
    lanes = world.folder / "project.lanes"
    shutil.rmtree(lanes / "ann")
    assert "lane ann has lost its worktree" in fixed(world, cwd=lanes / "bob")["detail"]
    [database] = world.store.rglob("team.db")
    database.write_text("garbled" * 100)
    assert f"{database} is damaged" in fixed(world)["detail"]


def test_a_copy_that_makes_an_id_ambiguous_is_set_aside(world, talk):
    shutil.copytree(talk.path.parent, f"{talk.path.parent}-copy")
    assert "has the same ID" in fixed(world)["detail"]
    assert talk.status()["relay_file"] == str(talk.path)


def test_the_python_that_agents_run_is_checked(world):
    (world.home / ".claude").mkdir()
    world.run("install")
    (stub := world.folder / "bin/python3").unlink()
    stub.write_text("#!/bin/sh\nexit 1\n")
    stub.chmod(0o755)
    assert str(stub) in fixed(world)["detail"]


def test_a_folder_in_the_store_that_cannot_be_written_is_a_fault(world, talk):
    shutil.rmtree(world.store / "runtime")
    (world.store / "runtime").touch()
    assert "runtime" in fault(world.run("doctor", "--json", code=1))["detail"]


@pytest.mark.parametrize("saved", ["cluade\n", "codex\n"])
def test_default_seats_that_cannot_be_used_are_fixed(world, saved):
    write(world.home, {".config/xyz/agent-chorus-seats": saved})
    found = fixed(world)
    assert found["subject"] == "default seats" and saved.strip() in found["detail"]


def test_having_no_agent_is_named_and_is_no_fault(world):
    [seats] = (it for it in world.run("doctor", "--json").json["checks"] if it["subject"] == "default seats")
    assert seats["ok"] and seats["detail"].startswith("none")
