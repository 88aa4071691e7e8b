"""An issue ends only with the work that was reported ready, whether one lane is merged or all that are ready."""

import shlex

import pytest

from agentchorus.team import issues, ledger, policy
from agentchorus.team.issues.claims import accept, claim, offer, release
from agentchorus.team.issues.reports import review
from agentchorus.team.merging import merges
from agentchorus.team.merging.gate import set_gate
from support.team import commands_in, refusal


@pytest.fixture
def three(crew):
    """Issue 1 is ready with three commits. The base has moved, and conflicts with the second."""
    claim(crew["ann"], number=1)
    crew.sh("ann", "for n in 1 2 3; do echo $n > f$n; git add .; git commit -qm Work; done")
    crew.ready("ann")
    return crew


def finish(crew, name, number, files=None, **issue):
    issues.add(crew.operator, number=number, title=name, **issue)
    claim(crew[name], number=number)
    crew.commit(name, files or {name: name})
    return crew.ready(name)["id"]


def outcomes(result):
    return [(turn["lane"], turn["refusal"] and turn["refusal"]["message"]) for turn in result["lanes"]]


def merge_ready(crew, **named):
    return outcomes(merges.merge_ready(crew.operator.replace(**named)))


def in_lane(crew, *words):
    """A gate that runs a team command in ann's worktree, as a peer might while the gate runs."""
    return f"cd {crew.folder('ann')} && {shlex.join([*crew.world.command, 'team', *words])}"


@pytest.mark.parametrize(
    "stop",
    [
        "git rebase main",
        "git merge main",
        "git cherry-pick main",
        "git format-patch -1 --stdout main | git am",
        "git bisect start HEAD HEAD~3",
        "git checkout -q HEAD~2",
        "git switch -qc experiment && touch junk && git add . && git commit -qm Junk",
        "git reset -q --hard HEAD~1 && touch other && git add . && git commit -qm Work",
    ],
)
def test_a_lane_that_is_not_as_it_reported_is_refused_and_the_remedy_works(three, stop):
    crew = three
    before = crew.commit("operator", {"f2": "the base's"})
    crew.sh("ann", stop, code=None)
    said = refusal("stale" if "reset" in stop else "not-clean", crew.merge, "ann")
    assert (crew.world.git("rev-parse", "HEAD"), crew.state(1)) == (before, "open")
    crew.sh("ann", commands_in(said.partition("\n")[2])[0])
    crew.world.git("revert", "--no-edit", "HEAD")
    assert crew.merge("ann")["issues"] == [1]
    assert (crew.world.repo / "f3").exists() and not (crew.world.repo / "junk").exists()


@pytest.mark.parametrize(
    "rewrite",
    [
        "git rebase -q main && git commit -q --amend -m Reworded",
        "echo more >> f3 && git commit -qa --amend --no-edit",
        "git reset -q --soft HEAD~3 && git commit -qm Squashed",
        "git switch -qc renamed && git branch -qD lane/ann",
    ],
)
def test_ready_work_that_was_rewritten_still_ends_its_issue(three, rewrite):
    three.commit("operator", {"other": "the base's"})
    three.sh("ann", rewrite)
    assert three.merge("ann")["issues"] == [1]


def test_a_lane_hears_of_its_conflict_and_may_resolve_it_in_a_rebase(three):
    three.commit("operator", {"f2": "the base's"})
    assert "It has been told" in refusal("conflict", three.merge, "ann")
    assert "Run `git merge main`" in three.bodies("ann")[-1]
    three.sh("ann", "! git rebase main; echo both > f2; git add .; GIT_EDITOR=true git rebase --continue")
    assert three.merge("ann")["issues"] == [1]


def test_a_new_report_makes_another_branch_the_lanes_but_ends_only_its_own_issue(three):
    claim(three["ann"], number=2)
    three.sh("ann", "git switch -qc second main; touch g; git add .; git commit -qm Second")
    three.ready("ann", issue=2)
    assert "issue 1 ready" in refusal("stale", three.merge, "ann")
    three.partial("ann", issue=1)
    assert three.merge("ann")["issues"] == [2] and not (three.world.repo / "f1").exists()


def test_an_issue_that_is_reported_again_during_the_gate_stays_open(three):
    again = in_lane(three, "report", "--state", "ready", "--summary", "More.", "--evidence", "E")
    set_gate(three.operator, command=f"git -C {three.folder('ann')} commit -q --allow-empty -m More && {again}")
    assert three.merge("ann")["issues"] == [] and three.state(1) == "open"


def test_a_review_that_fails_during_the_gate_stops_the_merge(crew):
    report = finish(crew, "bob", 1)
    policy.change(crew.operator, name="require-review", value="on")
    assert "require-review is on" in refusal("forbidden", crew.merge, "bob")
    review(crew["ann"], id=report, verdict="pass", evidence="E")
    set_gate(
        crew.operator, command=in_lane(crew, "report", "review", str(report), "--verdict", "fail", "--evidence", "E")
    )
    assert "ann failed" in refusal("forbidden", crew.merge, "bob")
    assert not (crew.world.repo / "bob").exists()


def test_ready_lanes_are_merged_after_what_they_wait_for_and_what_they_contain(crew):
    for number in (2, 3):
        issues.add(crew.operator, number=number, title="Later")
    finish(crew, "ann", 1, after=[2])
    crew.commit("cy", {"cy": "cy"})
    crew.sh("bob", "git merge -q lane/cy")
    finish(crew, "bob", 2)
    claim(crew["cy"], number=3)
    crew.ready("cy")
    crew.commit("dee", {"dee": "no issue"})
    crew.ready("dee")
    crew.commit("eve", {"eve": "not reported"})
    before = crew.world.git("rev-parse", "HEAD")
    preview = crew.run("operator", "participant", "merge", "--ready", "--preview")
    assert (preview.value("ORDER"), preview.value("CONTAINS")) == ("cy, bob, ann, dee", "bob has all the commits of cy")
    assert crew.world.git("rev-parse", "HEAD") == before
    assert crew.run("operator", "participant", "merge", "--ready").values("DONE") == ["#3", "#2", "#1"]
    assert (crew.world.repo / "dee").exists() and not (crew.world.repo / "eve").exists()
    crew.commit("dee", {"later": "after its merge"})
    assert merge_ready(crew) == []


def test_a_lane_that_fails_holds_back_only_those_that_need_it(crew):
    finish(crew, "ann", 1, {"bad": ""})
    crew.sh("bob", "git merge -q lane/ann; git rm -q bad")
    finish(crew, "bob", 2)
    finish(crew, "cy", 3, after=[1])
    finish(crew, "dee", 4)
    set_gate(crew.operator, command="test ! -e bad")
    words = ("participant", "merge", "--ready", "--idempotency-key", "k")
    assert crew.run("operator", *words, code=2).values("NOT MERGED") == [
        "ann: the gate failed (exit 1) on the merge of ann",
        "bob: it contains the commits of ann, which was not merged",
        "cy: it waits for issue 1, and ann was not merged",
    ]
    assert [crew.state(number) for number in (1, 2, 3, 4)] == ["open", "open", "open", "merged"]
    assert "the gate failed" in crew.bodies("ann")[-1]
    set_gate(crew.operator, command="true")
    assert merge_ready(crew, key="k") == merge_ready(crew, key="k") == [("ann", None), ("bob", None), ("cy", None)]


def test_work_that_is_not_all_ready_is_left_for_the_operator_to_name(crew):
    issues.add(crew.operator, number=9, title="Nobody's")
    finish(crew, "ann", 1, after=[9])
    finish(crew, "bob", 2)
    claim(crew["bob"], number=3)
    crew.commit("bob", {"half": ""})
    crew.partial("bob", issue=3)
    finish(crew, "cy", 4)
    release(crew.operator, number=4)
    [(_, waiting), bob] = merge_ready(crew)
    assert "issue 9, which is not ready" in waiting and bob == ("bob", None)
    assert (crew.state(2), crew.state(3)) == ("merged", "open") and not (crew.world.repo / "half").exists()
    assert crew.merge("ann")["issues"] == [1]


def test_lanes_that_wait_for_each_other_are_merged_and_the_preview_shows_their_conflict(crew):
    finish(crew, "ann", 1, {"same": "ann's"})
    finish(crew, "bob", 2, {"same": "bob's"}, after=[1])
    finish(crew, "ann", 3, after=[2])
    expected = [("bob", None), ("ann", "ann conflicts with main in same")]
    assert outcomes(merges.preview_ready(crew.operator))[1] == ("ann", "ann conflicts in same with the lanes before it")
    assert merge_ready(crew) == expected


def test_only_the_reported_commit_is_merged_and_tested_unless_the_lane_is_named(crew):
    finish(crew, "ann", 1)
    crew.commit("ann", {"half": ""})
    set_gate(crew.operator, command="test ! -e half")
    [turn] = merges.merge_ready(crew.operator)["lanes"]
    assert (turn["merge"]["issues"], turn["merge"]["later_commits"]) == ([1], 1)
    assert not (crew.world.repo / "half").exists() and merge_ready(crew) == []
    set_gate(crew.operator, command="true")
    assert crew.merge("ann")["merged"] and (crew.world.repo / "half").exists()


def test_a_commit_that_was_amended_after_its_report_is_held_back(crew):
    finish(crew, "ann", 1)
    crew.sh("ann", "touch more; git add .; git commit -q --amend --no-edit")
    assert "no longer has the commit" in merge_ready(crew)[0][1] and crew.state(1) == "open"


@pytest.mark.parametrize("dodge", ["true", "git commit -q --amend -m Other", "git commit -q --allow-empty -m Again"])
def test_a_standing_fail_holds_a_lane_back_until_its_files_change(crew, dodge):
    review(crew["bob"], id=finish(crew, "ann", 1), verdict="fail", evidence="It loses data.")
    crew.sh("ann", dodge)
    crew.ready("ann")
    [turn] = merges.merge_ready(crew.operator)["lanes"]
    assert turn["refusal"]["review"] == "failed" and crew.state(1) == "open"
    assert merges.preview_lane(crew.operator, name="ann")["objection"].startswith("bob failed")
    crew.commit("ann", {"ann": "fixed"})
    crew.ready("ann")
    assert merge_ready(crew) == [("ann", None)]


def test_a_fail_that_comes_during_the_gate_holds_the_lane_back_too(crew):
    report, _ = finish(crew, "bob", 1), crew.folder("ann")
    failing = in_lane(crew, "report", "review", str(report), "--verdict", "fail", "--evidence", "E")
    set_gate(crew.operator, command=failing)
    assert "ann failed" in merge_ready(crew)[0][1] and not (crew.world.repo / "bob").exists()


def test_a_lane_that_never_took_its_hand_off_is_held_back(crew):
    claim(crew["bob"], number=1)
    crew.commit("bob", {"first half": ""})
    crew.commit("ann", {"second half": ""})
    accept(crew["ann"], number=1, offer_id=offer(crew["bob"], number=1, to="ann", summary="Half.")["offer_id"])
    crew.ready("ann")
    assert "never took bob's commits" in merge_ready(crew)[0][1]
    assert crew.merge("ann")["issues"] == [1]


@pytest.mark.parametrize("line", ["false | tail", "false; true", "false\ntrue"])
def test_a_stored_gate_fails_if_any_of_its_commands_does(crew, line):
    finish(crew, "ann", 1)
    ledger.write(crew.operator, lambda stored: stored.choose(gate=line))
    refusal("command-failed", crew.merge, "ann")
    set_gate(crew.operator, command="{ false || true; } | tail; true")
    assert crew.merge("ann")["gate"]["passed"]
