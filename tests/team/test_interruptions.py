"""Signal, kill and fail `run`, `merge` and `retire`: afterwards the state is whole, or a repeat makes it so.

The suite tries a spread of the steps that `support/stepped.py` counts, and `make soak` tries each. Faults inside git
come from a filter or a hook.
"""

import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import pytest

from agentchorus.team import health, worktrees
from agentchorus.team.issues.claims import claim
from agentchorus.team.lanes import ensure_worktree, join, retire
from agentchorus.team.merging.gate import set_gate
from support import PROJECT, is_running, until
from support.team import refusal, script

STEPPED = PROJECT / "tests/support/stepped.py"
EVERY_STEP = "EVERY_STEP" in os.environ
FAULTS = ("SIGKILL", "SIGTERM", "ENOSPC", *(("SIGINT", "SIGHUP") if EVERY_STEP else ()))
MERGE = ("participant", "merge", "ann")
OLD = {"a.bin": "a", "b.bin": "b", "gone.bin": "gone", "kind/file": "a folder", "z.bin": "z"}
NEW = {"a.bin": "a2", "b.bin": "b2", "new/deep/c.bin": "c", "kind": "a file", "z.bin": "z2"}


def faulted(crew, words, step=0, fault=None):
    """Run a command with `fault` at its `step`th step. Returns its output and how many steps it took."""
    tally = crew.world.folder / "tally"
    running = crew.world.spawn(tally, step, fault, "team", *words, command=[sys.executable, "-S", STEPPED])
    ended = running.finish(None)
    return ended.err + ended.out, len(tally.read_text())


def at_each_step(crew, words, fault, spread):
    """The output of the command with a fault at each step in turn, always from the same state."""
    world = crew.world
    places = [world.repo, world.store, world.folder / "project.lanes", world.home]
    saved = {place: shutil.copytree(place, f"{place}.saved", symlinks=True) for place in places if place.exists()}
    total = faulted(crew, words)[1]
    stride = 1 if EVERY_STEP else total // spread
    for step in range(total - FAULTS.index(fault) * stride // len(FAULTS), 0, -stride):
        for place in places:
            shutil.rmtree(place, ignore_errors=True)
        for place, copy in saved.items():
            shutil.copytree(copy, place, symlinks=True)
        print("step", step)
        yield faulted(crew, words, step, fault)[0]


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.relative_to(folder).parts[0])
    return {str(path.relative_to(folder)): path.read_text() for path in found if path.stem not in ("README", "cache")}


def is_sound(crew):
    return not health.faults(crew.operator) and not list((crew.world.repo / ".git").rglob("*.lock"))


def trip(crew, folder, file, action):
    """Make git's filter run `action`, once, as it is about to write `file` in `folder`."""
    trap = crew.world.folder / "trap"
    script(trap, f'[ "$(pwd -P)/$1" = {folder}/{file} ] || exit 0\nrm {trap}\n{action}')
    return trap


def run_alone(crew, *words, code=None, file_limit=None):
    """In a process group of its own, which `kill 0` then means."""

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it as ignored
        if file_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))

    return crew.run("operator", *words, code=code, start_new_session=True, preexec_fn=prepare)


@pytest.fixture
def filtered(crew):
    trap = crew.world.folder / "trap"
    crew.world.git("config", "filter.f.smudge", f"if [ -e {trap} ]; then {trap} %f || exit; fi; cat")
    crew.sh("operator", "git config filter.f.clean cat; git config filter.f.required true")
    crew.commit("operator", {".gitattributes": "*.bin filter=f\n", **OLD})
    return crew


@pytest.fixture
def lane(filtered):
    """A ready lane that changes, adds and deletes files, and turns a folder into a file."""
    crew = filtered
    crew.folders["ann"] = Path(ensure_worktree(crew.operator, "ann")[0])
    join(crew["ann"], name="ann")
    crew.sh("ann", "git rm -qr gone.bin kind")
    crew.commit("ann", NEW)
    claim(crew["ann"], number=1)
    crew.ready("ann")
    return crew


def assert_unmerged(crew):
    assert (files(crew.world.repo), crew.world.git("status", "--porcelain"), crew.state(1)) == (OLD, "", "open")
    assert not (crew.world.repo / "new").exists()


def assert_a_repeat_merges(crew):
    crew.merge("ann")
    assert (files(crew.world.repo), crew.world.git("status", "--porcelain"), crew.state(1)) == (NEW, "", "merged")
    assert crew.world.git("rev-list", "--count", "--merges", "HEAD") == "1" and is_sound(crew)
    assert len(crew.world.git("worktree", "list").splitlines()) == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_step_of_a_merge(lane, fault):
    set_gate(lane.operator, command="test -f kind")
    for said in at_each_step(lane, MERGE, fault, spread=2):
        now = files(lane.world.repo)
        assert now in (OLD, NEW) and not lane.world.git("status", "--porcelain")
        if now == NEW:
            assert "nothing was" not in said.lower()
            assert lane.state(1) == "merged" or "cut short" in health.faults(lane.operator)[0].cause
            assert fault == "SIGKILL" or "Merged ann" in said or "ann is merged" in said
        else:
            assert "Merged" not in said and lane.state(1) == "open"
        assert_a_repeat_merges(lane)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_step_of_a_first_run(filtered, fault):
    words, folder = ("run", "ann", "--", "git", "status", "--porcelain"), filtered.world.folder / "project.lanes/ann"
    for _ in at_each_step(filtered, words, fault, spread=2):
        assert faulted(filtered, words)[0].endswith(f"WORKTREE: {folder}\n")
        assert files(folder) == OLD and is_sound(filtered) and filtered.lane("ann")["activity"] == "stopped"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_step_of_retiring(lane, fault):
    lane.partial("ann")
    folder, head = lane.folder("ann"), lane.world.git("rev-parse", "lane/ann")
    for said in at_each_step(lane, ("retire", "ann"), fault, spread=2):
        assert not folder.exists() or files(folder) == NEW
        is_gone = not os.listdir(folder.parent) and "ann" not in lane.world.git("worktree", "list")
        assert is_gone or "REMOVED" not in said
        assert is_gone or folder.exists() or "half removed" in health.faults(lane.operator)[0].cause
        faulted(lane, ("retire", "ann"))
        assert not os.listdir(folder.parent) and "ann" not in lane.world.git("worktree", "list")
        assert lane.world.git("rev-parse", "lane/ann") == head and is_sound(lane)


@pytest.mark.parametrize(("action", "code"), [("exit 1", 2), ("kill -TERM 0", 130)])
def test_a_base_that_is_stopped_half_way_is_put_back(lane, action, code):
    trip(lane, lane.world.repo, "z.bin", action)
    assert "Nothing was merged" in run_alone(lane, *MERGE, code=code).err
    assert_unmerged(lane)
    assert is_sound(lane)


def test_a_base_whose_branch_cannot_move_is_put_back(lane):
    script(lane.world.repo / ".git/hooks/reference-transaction", "! grep -q refs/heads/main")
    assert "Nothing was merged" in refusal("command-failed", lane.merge, "ann")
    assert_unmerged(lane)


def test_a_file_that_does_not_fit_on_the_disk_is_taken_back(lane):
    """A limit on the size of files stands in for a full disk. Only in the main checkout does the file exceed it."""
    script(lane.world.folder / "trap", f'[ "$(pwd -P)/$1" != {lane.world.repo}/z.bin ] || ! grep -qx z2 || seq 300000')
    lane.world.git("config", "filter.f.smudge", f'c=$(cat); echo "$c" | {lane.world.folder}/trap %f; printf %s "$c"')
    assert "Nothing was merged" in run_alone(lane, *MERGE, code=2, file_limit=1 << 20).err
    assert_unmerged(lane)
    assert is_sound(lane)


def test_when_putting_back_fails_too_the_message_says_so_and_a_repeat_mends_it(lane):
    trap = lane.world.folder / "trap"
    script(trap, f'[ "$(pwd -P)" != {lane.world.repo} ] || {{ [ "$1" != z.bin ] && [ ! -e {trap}.sprung ]; }} ||')
    trap.write_text(f"{trap.read_text()}{{ touch {trap}.sprung; exit 1; }}\n")
    said = lane.refused("operator", *MERGE, "--idempotency-key", "k")
    assert "half merged" in said and "othing was" not in said and health.faults(lane.operator)
    trap.unlink()
    assert "Merged ann" in lane.run("operator", *MERGE, "--idempotency-key", "k").out
    assert_a_repeat_merges(lane)


def test_after_a_kill_half_way_the_next_merge_takes_back_only_what_git_wrote(lane):
    repo = lane.world.repo
    trip(lane, repo, "z.bin", "kill -KILL 0")
    run_alone(lane, *MERGE, code=-signal.SIGKILL)
    assert (repo / ".git/index.lock").exists() and (repo / "a.bin").read_text() == "a2"
    [fault] = until(lambda: health.faults(lane.operator))
    (repo / "a.bin").write_text("edited since")
    (repo / "new/deep/c.bin").write_text("")  # as if git had only just created it
    assert "1 uncommitted change: a.bin" in lane.world.refused(*fault.command.split()[1:])
    assert files(repo) == {**OLD, "a.bin": "edited since"}
    lane.world.git("checkout", "a.bin")
    assert_a_repeat_merges(lane)


def test_a_git_that_outlives_its_caller_finishes_and_the_repeat_waits_for_it(lane):
    go, trap = lane.world.folder / "go", lane.world.folder / "trap"
    trip(lane, lane.world.repo, "z.bin", f"until [ -e {go} ]; do sleep 0.01; done")
    try:
        first = lane.spawn("operator", *MERGE)
        until(lambda: not trap.exists())
        first.process.kill()
        first.process.wait()
        assert health.faults(lane.operator) == []
        repeat = lane.spawn("operator", *MERGE)
    finally:
        go.touch()
    assert repeat.finish().value("DONE") == "#1"
    assert_a_repeat_merges(lane)


def test_a_signal_after_the_base_has_moved_says_that_it_has(lane):
    script(lane.world.repo / ".git/hooks/post-merge", "kill -TERM 0")
    interrupted = run_alone(lane, *MERGE, "--json", code=130).json
    assert interrupted["merged"] and interrupted["commit"] == lane.world.git("rev-parse", "HEAD")
    assert_a_repeat_merges(lane)


def test_a_kill_during_the_gate_ends_the_gate_and_doctor_knows_how_to_clear_up(lane):
    pid = lane.world.folder / "pid"
    set_gate(lane.operator, command=f"echo $$ > {pid}; kill -KILL $PPID; exec sleep 600")
    run_alone(lane, *MERGE, code=-signal.SIGKILL)
    until(lambda: not is_running(int(pid.read_text())), "the gate to end")
    [fault] = health.faults(lane.operator)
    lane.world.run(*fault.command.split()[1:])
    assert is_sound(lane)
    assert_unmerged(lane)


@pytest.mark.parametrize("action", ["exit 1", "kill -INT 0", "kill -KILL 0"])
def test_no_agent_starts_in_a_worktree_whose_checkout_was_stopped(filtered, action):
    folder = filtered.world.folder / "project.lanes/ann"
    trip(filtered, folder, "z.bin", action)
    assert "started" not in run_alone(filtered, "run", "ann", "--", "echo", "started").out
    if "KILL" in action:
        until(lambda: worktrees.half_made(filtered.operator))
        assert "never fully checked out" in filtered.world.run("doctor", code=1).out
        (folder / "a.bin").write_text("edited")
        (folder / "notes").write_text("added")
        assert "2 changed files (notes, a.bin)" in refusal("not-clean", ensure_worktree, filtered.operator, "ann")
        filtered.sh("operator", f"mv {folder}/a.bin {folder}/notes ..")
    ensure_worktree(filtered.operator, "ann")
    assert files(folder) == OLD and is_sound(filtered)


def test_an_agent_that_outlives_its_launcher_keeps_its_lane(crew):
    launcher = crew.launch("ann")
    launcher.process.kill()
    launcher.process.wait()
    try:
        assert crew.lane("ann")["activity"] == "running"
        refusal("conflict", retire, crew.operator, name="ann")
        assert "its launcher is gone" in crew.refused("operator", "run", "ann", "--", "true")
    finally:
        os.kill(launcher.child, signal.SIGKILL)
    until(lambda: crew.lane("ann")["activity"] == "stopped")
    assert retire(crew.operator, name="ann")["worktree_removed"]


def test_a_server_that_an_agent_leaves_behind_does_not_keep_its_lane_running(crew):
    server = int(crew.run("operator", "run", "ann", "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!").out)
    try:
        assert is_running(server) and crew.lane("ann")["activity"] == "stopped"
    finally:
        os.kill(server, signal.SIGKILL)
