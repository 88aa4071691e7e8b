"""A report or a merge that has less in it than it seems to: work that was never committed, undone or left out."""

import pytest

from agentchorus.team import health, issues
from agentchorus.team.issues.claims import claim
from agentchorus.team.merging import merges
from support.team import refusal


@pytest.fixture
def ann(crew):
    claim(crew["ann"], number=1)
    return crew


def held_back(crew):
    [previewed] = merges.preview_ready(crew.operator)["lanes"]
    [checked] = merges.check_ready(crew.operator)
    [turn] = merges.merge_ready(crew.operator)["lanes"]
    assert previewed["refusal"] == checked["refusal"] == turn["refusal"]
    return turn["refusal"] and turn["refusal"]["message"]


def test_a_ready_report_warns_of_work_that_its_commit_lacks(ann):
    ann.sh("ann", "echo new > f")
    said = ann.run("ann", "report", "--state", "ready", "--summary", "Done.", "--evidence", "Tested.").err
    assert "1 uncommitted change" in said and "nothing to merge" in said
    assert ann.partial("ann")["warnings"] == []
    ann.sh("ann", "git add f; git commit -qm Work")
    assert ann.ready("ann")["warnings"] == []


@pytest.mark.parametrize(
    "mislay",
    [
        "echo new > README.md; git stash -q",
        "git switch -qc side; echo new > README.md; git commit -qam Work; git switch -q -",
        "echo new > README.md; git commit -qam Work; git revert --no-edit HEAD",
    ],
)
def test_merging_all_that_is_ready_ends_no_issue_whose_lane_brings_nothing(ann, mislay):
    ann.sh("ann", mislay)
    ann.ready("ann")
    assert "changes no file" in held_back(ann) and ann.state(1) == "open"
    assert "--no-change" in refusal("conflict", ann.merge, "ann") and ann.state(1) == "open"
    before = ann.world.git("rev-parse", "HEAD")
    assert ann.run("operator", "participant", "merge", "ann", "--no-change", "--json").json["issues"] == [1]
    assert (ann.state(1), ann.world.git("rev-parse", "HEAD")) == ("merged", before)


def test_a_merge_that_the_base_reverted_does_not_end_the_reopened_issue(ann):
    ann.commit("ann", {"f": "new"})
    ann.ready("ann")
    ann.merge("ann")
    ann.sh("operator", "git revert --no-edit -m 1 HEAD")
    issues.add(ann.operator, number=1, title="Again")
    claim(ann["ann"], number=1)
    ann.ready("ann")
    assert "changes no file" in held_back(ann)


def test_work_that_the_operator_merged_by_hand_ends_its_issue(ann):
    ann.commit("ann", {"f": "new"})
    ann.ready("ann")
    ann.sh("operator", "git merge -q lane/ann")
    assert held_back(ann) is None and ann.state(1) == "merged"
    assert "claims #1 ready (report 1; #1 merged)" in ann.run("ann", "status").out


@pytest.mark.parametrize(
    "undo",
    [
        "git revert --no-edit HEAD",
        "git revert --no-edit HEAD; touch other; git add .; git commit -qm Other",
        "git revert --no-edit HEAD; echo else > README.md; echo else > f; git add .; git commit -qm Else",
        "git checkout main README.md; git commit -qm 'Half of it'",
    ],
)
def test_work_that_was_undone_after_its_report_is_refused(ann, undo):
    ann.commit("ann", {"f": "new", "README.md": "new"})
    ann.ready("ann")
    ann.sh("ann", undo)
    assert "has since undone" in refusal("stale", ann.merge, "ann") and "has since undone" in held_back(ann)
    assert ann.state(1) == "open"


def test_work_that_was_merged_by_hand_and_reverted_there_does_not_end_its_issue(ann):
    ann.commit("ann", {"f": "new"})
    ann.ready("ann")
    ann.sh("operator", "git merge -q --no-ff lane/ann; git revert --no-edit -m 1 HEAD")
    assert "main has since undone f" in held_back(ann) and ann.state(1) == "open"


@pytest.mark.parametrize(
    ("second", "ended"),
    [
        ("echo two > README.md; git stash -q", [1]),
        ("echo two > README.md; git commit -qam Two; git revert --no-edit HEAD", [1]),
        ("true", [1, 2]),  # one commit finishes both
        ("echo two > README.md; git commit -qam Two; echo rest > f; git stash -q", [1]),
        ("echo two > README.md; git stash -q; touch other; git add .; git commit -qm Other", [1]),
        ("touch two; git add .; git commit -qm Two; cd ../project; echo main > README.md; git stash -q", [1, 2]),
    ],
)
def test_one_issues_work_does_not_end_another_that_has_none(ann, second, ended):
    claim(ann["ann"], number=2)
    ann.commit("ann", {"f": "new"})
    ann.ready("ann", issue=1)
    ann.sh("ann", second)
    ann.ready("ann", issue=2)
    result = ann.merge("ann")
    assert (result["issues"], sorted(result["issues"] + result["left_open"])) == (ended, [1, 2])
    assert (ann.state(2) == "merged") == (2 in ended)


def test_no_change_ends_no_issue_that_has_work_and_goes_only_with_a_name(ann):
    ann.commit("ann", {"f": "new"})
    ann.ready("ann")
    refusal("not-found", merges.run, ann.operator, name="ann", no_change=True)
    refusal("usage", merges.run, ann.operator, ready=True, no_change=True)


def test_an_issue_with_a_stash_ends_only_after_its_commits_are_merged_and_the_operator_says_so(ann):
    ann.commit("ann", {"f": "new"})
    ann.sh("ann", "echo rest > f; git stash -q")
    assert "stash" in ann.ready("ann")["warnings"][0] and "stash" in held_back(ann)
    refusal("not-found", merges.end_unchanged, ann.operator, name="ann")
    assert ann.merge("ann")["left_open"] == [1]
    assert merges.end_unchanged(ann.operator, name="ann")["issues"] == [1]


def test_an_issue_whose_every_change_a_driver_drops_stays_open(ann):
    ann.commit("ann", {"README.md": "ann's"})
    ann.ready("ann")
    ann.commit("operator", {"README.md": "main's", ".gitattributes": "README.md merge=ours"})
    ann.sh("operator", "git config merge.ours.driver true")
    assert ann.run("operator", "participant", "merge", "ann").value("OPEN").startswith("#1") and ann.state(1) == "open"


def test_a_merge_names_the_files_in_which_a_driver_dropped_the_lanes_change(ann):
    ann.commit("ann", {"README.md": "ann's", "same": "both", "f": "new"})
    ann.commit("operator", {"README.md": "main's", "same": "both", ".gitattributes": "README.md merge=ours"})
    ann.sh("operator", "git config merge.ours.driver true")
    assert ann.run("operator", "participant", "merge", "ann").value("NOTE").endswith("version of README.md, not ann's")


def test_a_conflict_that_git_remembers_resolving_is_still_a_conflict(ann):
    ann.commit("ann", {"README.md": "ann's\n"})
    ann.commit("operator", {"README.md": "main's\n"})
    ann.sh("ann", "git config rerere.enabled true; git config rerere.autoUpdate true; git merge main || :")
    ann.sh("ann", "echo both > README.md; git commit -qam Resolve; git reset -q --hard HEAD^")
    assert "conflicts with main in README.md" in refusal("conflict", ann.merge, "ann")


def test_a_preview_tells_a_conflict_between_lanes_from_one_with_the_base(crew):
    for name, file in (("ann", "f"), ("bob", "f"), ("cy", "g")):
        crew.commit(name, {file: name})
        crew.ready(name)
    crew.commit("operator", {"g": "main's"})
    _, bob, cy = (turn["refusal"] for turn in merges.preview_ready(crew.operator)["lanes"])
    assert bob["message"] == "bob conflicts in f with the lanes before it" and "Once they are merged" in bob["remedy"]
    assert cy["message"] == "cy conflicts with main in g"


def test_doctor_finds_no_fault_in_a_lane_that_stopped_with_only_ready_work(crew):
    crew.run("operator", "run", "ann", "--", "true")
    crew.folders["ann"] = crew.world.folder / "project.lanes" / "ann"
    claim(crew["ann"], number=1)
    crew.run("ann", "reserve", "f", "--issue", 1)
    crew.commit("ann", {"f": "new"})
    assert health.faults(crew.operator)
    crew.ready("ann")
    assert not health.faults(crew.operator)


def test_a_lane_is_not_merged_into_its_own_branch(ann):
    ann.commit("ann", {"f": "new"})
    ann.ready("ann")
    ann.sh("ann", "git switch -q --detach")
    ann.sh("operator", "git switch -q lane/ann")
    assert "is on ann's own branch" in refusal("not-clean", ann.merge, "ann")
