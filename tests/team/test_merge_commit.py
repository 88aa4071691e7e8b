"""Merging and publishing a commit with no lane and no set-up, as `build` does."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentchorus.team import health
from agentchorus.team.ledger.place import locate
from agentchorus.team.merging import check_mergeable, merge_commit
from agentchorus.team.merging.pull_requests import check_publishable, publish_branch
from agentchorus.workspace.checks import CheckRun
from support.team import refusal, script


def built(crew, branch, files):
    crew.world.git("switch", "-qc", branch)
    commit = crew.commit("operator", files)
    crew.world.git("switch", "-q", "main")
    return commit


def land(team, commit, gate=lambda _: CheckRun(0, ""), into="main"):
    return merge_commit(team, commit=commit, branch="build/it", into=into, gate=gate, resume="build --id 123456")


def tip(crew):
    return crew.world.git("rev-parse", "main")


def test_on_an_unmoved_base_no_gate_runs_and_a_repeat_names_the_same_merge(crew):
    commit = built(crew, "one", {"a": "a"})
    assert check_mergeable(crew.operator) == "main"
    landing = land(crew.operator, commit, gate=pytest.fail)
    assert landing.commit == tip(crew) and (crew.world.repo / "a").exists()
    crew.commit("operator", {"later": "x"})
    assert land(crew.operator, commit, gate=pytest.fail).commit == landing.commit
    assert not os.path.exists(crew.operator.database)


def test_three_at_once_all_land_and_the_later_two_pass_the_gate_on_what_lands(crew):
    commits, gated = [built(crew, name, {name: name}) for name in "abc"], []

    def gate(commit):
        gated.append(commit)
        return CheckRun(0, "")

    with ThreadPoolExecutor(3) as pool:
        landed = [each.commit for each in pool.map(lambda commit: land(crew.operator, commit, gate), commits)]
    assert len(gated) == 2 and set(gated) < set(landed)
    assert all((crew.world.repo / name).exists() for name in "abc") and not crew.world.git("status", "--porcelain")


def test_a_conflict_and_a_failed_gate_are_data_and_change_nothing(crew):
    clashing, other = built(crew, "one", {"README.md": "mine"}), built(crew, "two", {"b": "b"})
    base = crew.commit("operator", {"README.md": "main's"})
    conflict = land(crew.operator, clashing, gate=pytest.fail)
    assert (conflict.commit, conflict.conflicts, conflict.base) == (None, ["README.md"], base)
    failed = land(crew.operator, other, gate=lambda _: CheckRun(1, "1 failed"))
    assert (failed.commit, failed.gate.output, tip(crew)) == (None, "1 failed", base)


def test_a_base_that_moves_during_the_gate_is_merged_and_tested_again(crew):
    commit, gated = built(crew, "one", {"a": "a"}), []
    crew.commit("operator", {"b": "b"})

    def gate(merged):
        if not gated:
            crew.commit("operator", {"c": "c"})
        gated.append(merged)
        return CheckRun(0, "")

    assert land(crew.operator, commit, gate).commit == gated[1] == tip(crew)


@pytest.mark.parametrize("mess", ["echo x > README.md", "touch new", "git switch -q --detach", "git bisect start"])
def test_an_unfit_checkout_is_refused_beforehand(crew, mess):
    crew.sh("operator", mess)
    refusal("not-clean", check_mergeable, crew.operator)


def test_a_linked_worktree_gets_the_merge_on_its_own_branch_and_a_lane_on_no_other(crew):
    commit, before = built(crew, "one", {"a": "a"}), tip(crew)
    assert check_mergeable(crew["ann"]) == "lane/ann"
    assert land(crew["ann"], commit, into="lane/ann").commit and (crew.folder("ann") / "a").exists()
    refusal("forbidden", land, crew["ann"], commit)
    refusal("forbidden", check_mergeable, locate(crew.world.env, str(crew.folder("ann")), str(crew.world.repo)))
    assert tip(crew) == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("step", range(0, 36, 1 if "EVERY_STEP" in os.environ else 7))
def test_after_a_kill_the_checkout_is_whole_and_the_same_call_finishes(crew, step):
    commit, team = built(crew, "one", {"a": "a", "README.md": "new"}), crew.operator
    if not (child := os.fork()):
        steps = iter(range(1000))

        def audit(event, _arguments):
            if event == "subprocess.Popen" and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(audit)
            land(team, commit)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert not crew.world.git("status", "--porcelain")
    assert land(team, commit).commit == tip(crew) and crew.world.git("rev-list", "--count", "--merges", "main") == "1"
    assert not health.faults(team)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_move_that_was_killed_with_its_git_is_taken_back_before_the_checkout_is_judged(crew):
    commit, team = built(crew, "one", {"a": "a"}), crew.operator
    hook = crew.world.repo / ".git/hooks/reference-transaction"
    script(hook, f"grep -q refs/heads/main || exit 0; rm {hook}; kill -KILL 0")
    if not (child := os.fork()):
        try:
            os.setsid()
            land(team, commit)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert crew.world.git("status", "--porcelain")
    assert check_mergeable(team) == "main" and not (crew.world.repo / "a").exists()
    assert land(team, commit).commit == tip(crew)


def test_a_branch_is_published_once_and_with_no_token(crew, forge):
    commit, team = built(crew, "one", {"a": "a"}), crew.at(crew.world.repo, GH_TOKEN="ghp_0123456789abcdefghij")
    request = {"commit": commit, "branch": "one", "base": "main", "title": "Add ghp_0123456789abcdefghij"}
    assert not publish_branch(team, **request, body="First.")["reused"]
    assert publish_branch(team, **request, body="Second: ghp_0123456789abcdefghij")["reused"]
    [pull] = forge.pulls
    assert pull["body"].startswith("Second") and "ghp_0123" not in str(pull)
    crew.world.git("remote", "remove", "origin")
    refusal("unreachable", check_publishable, team)
