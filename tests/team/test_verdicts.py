"""What a verdict of `review` means for a lane's merge, and each way in which a pass could count falsely."""

import os

import pytest

from agentchorus.team import policy
from agentchorus.team.issues.claims import claim
from agentchorus.team.issues.reports import review
from agentchorus.team.merging import merges
from agentchorus.team.verdicts import BranchVerdict, record_verdict
from support.panel import Panel, fault


@pytest.fixture
def ann(crew):
    claim(crew["ann"], number=1)
    crew.commit("ann", {"a": "a"})
    crew.commit("ann", {"b": "b"})
    return crew


@pytest.fixture
def required(ann):
    policy.change(ann.operator, name="require-review", value="on")
    return ann


def reviewed(crew, verdict, caller="ann", **changes):
    """As a review of ann's branch against main ends."""
    head, tree, main = crew.world.git("rev-parse", "lane/ann", "lane/ann^{tree}", "main").split()
    found = BranchVerdict("123456", verdict, head, tree, crew.world.git("merge-base", main, head), main, True, ())
    return record_verdict(crew[caller], found.replace(**changes))


def standing(crew):
    """`failed` or `missing` if ann's commit would be held back, and else None."""
    crew.ready("ann")
    [turn] = merges.preview_ready(crew.operator)["lanes"]
    return turn["refusal"] and turn["refusal"]["review"]


def test_nothing_is_written_without_a_team_or_for_no_lanes_work(crew):
    head = crew.world.git("rev-parse", "HEAD")
    found = BranchVerdict("123456", "block", head, head, head, head, True, ())
    assert record_verdict(crew.operator, found) is None and not os.path.exists(crew.operator.folder)
    crew.folder("ann")
    before = crew.dump()
    assert record_verdict(crew.operator, found) is None and crew.dump() == before


def test_a_block_holds_a_lane_back_until_the_operators_dismissal_makes_it_a_pass(ann):
    reviewed(ann, "block", "operator")
    reviewed(ann, "block", "operator")
    assert standing(ann) == "failed" and len(ann.bodies("ann")) == 1
    reviewed(ann, "incomplete")
    reviewed(ann, "pass", chosen_by=["lane ann"])
    assert standing(ann) == "failed"
    reviewed(ann, "pass", "operator")
    assert standing(ann) is None
    reviewed(ann, "block", "operator")
    assert standing(ann) == "failed"


@pytest.mark.parametrize(
    "dodge",
    [
        "git commit -q --amend -m Other",
        "touch c; git add .; git commit -qm More",
        "touch c; git add .; git commit -q --amend -m Other",
        "touch c; git add .; git commit -q --amend --no-edit",
    ],
)
def test_a_block_outlasts_a_new_commit_until_that_passes(ann, dodge):
    reviewed(ann, "block")
    ann.sh("ann", dodge)
    assert standing(ann) == "failed"
    reviewed(ann, "pass")
    assert standing(ann) is None


def test_a_pass_of_an_earlier_commit_lifts_no_block(ann):
    reviewed(ann, "block")
    head, tree = ann.world.git("rev-parse", "lane/ann~", "lane/ann~^{tree}").split()
    reviewed(ann, "pass", head=head, tree=tree)
    assert standing(ann) == "failed"


def test_the_operators_pass_of_the_report_overrules_a_block_and_a_peers_does_not(required):
    reviewed(required, "block")
    report = required.ready("ann")["id"]
    review(required["bob"], id=report, verdict="pass", evidence="Fine.")
    assert standing(required) == "failed"
    review(required.operator, id=report, verdict="pass", evidence="Fine.")
    assert standing(required) is None


def test_a_pass_meets_the_policy_for_those_files_only(required):
    assert standing(required) == "missing"
    reviewed(required, "pass")
    assert standing(required) is None
    required.commit("ann", {"c": "slipped in"})
    assert standing(required) == "missing"


@pytest.mark.parametrize("doubt", [{"covers_all": False}, {"chosen_by": ["claude"]}])
def test_a_narrowed_or_steered_pass_does_not_count(required, doubt):
    assert "does not count" in reviewed(required, "pass", **doubt)
    assert standing(required) == "missing"


def test_a_pass_against_another_base_counts_only_if_that_hid_nothing(required):
    start = required.world.git("rev-parse", "main")
    reviewed(required, "pass", base=required.world.git("rev-parse", "lane/ann~"))
    assert standing(required) == "missing"
    required.commit("operator", {"README.md": "A fix."})
    required.sh("ann", "git merge -q --no-edit main")
    reviewed(required, "pass", base=start)
    assert standing(required) is None
    required.sh("ann", "git revert --no-edit main; touch c; git add .; git commit -qm More")
    reviewed(required, "pass", base=start)
    assert standing(required) == "missing"


def test_a_pass_does_not_follow_its_files_over_a_merge_that_undoes_the_base(required):
    reviewed(required, "pass")
    required.commit("operator", {"README.md": "A fix."})
    required.sh("ann", "git merge -q --no-edit -s ours main")
    assert standing(required) == "missing"


def test_a_pass_under_settings_from_another_branch_does_not_count(required):
    lax = required.commit("bob", {".agent-chorus.toml": '[review]\nexclude = ["a"]\n'})
    reviewed(required, "pass", settings=lax)
    assert standing(required) == "missing"


def test_uncommitted_work_passes_no_commit_but_its_own_and_hides_no_block(required):
    required.sh("ann", "echo fixed > a; git add .")
    # As a review leaves it, the repository does not have the tree yet.
    tree = required.sh("ann", "t=$(git write-tree); echo $t; git reset -q; git prune --expire=now; git add .")
    reviewed(required, "block", tree=tree)
    assert standing(required) == "failed"
    reviewed(required, "pass", tree=tree)
    assert standing(required) == "failed"
    required.sh("ann", "git commit -qm Fix")
    assert standing(required) is None


def test_a_team_that_cannot_be_written_costs_the_review_nothing(ann):
    team = ann.operator
    with open(team.database, "r+b") as database:
        database.write(b"not a database at all")
    assert "has not recorded" in reviewed(ann, "block")


def test_the_command_records_its_verdict_and_only_the_operators_choices_count(required):
    world, lane = required.world, required.folder("ann")
    panel = Panel(world).script({"find": {"findings": [fault(path="a", line=1)]}})
    world.run("seats", "--default", panel.seat)
    assert "holds back ann" in world.run("review", cwd=lane, code=1).value("TEAM") and standing(required) == "failed"

    dismiss = ["review", "--dismiss", "F1", "--reason", "Fine."]
    assert "lane ann chose" in world.run(*dismiss, cwd=lane).value("TEAM") and standing(required) == "failed"
    world.run(*dismiss, "--head", "lane/ann")
    assert standing(required) is None
    world.run("review", "--undismiss", "F1", "--head", "lane/ann")
    assert standing(required) == "failed"

    assert "lane ann chose" in panel.script({}).review("--fresh", cwd=lane)["team"]
    assert "lane ann chose" in world.run("review", "--json", cwd=lane).json["team"] and standing(required) == "failed"


def test_a_lifted_block_does_not_come_back_after_a_rebase(ann):
    reviewed(ann, "block")
    ann.commit("ann", {"b": "fixed"})
    reviewed(ann, "pass")
    ann.world.commit({"theirs": "theirs"})
    ann.sh("ann", "git rebase -q main")
    assert standing(ann) is None


def test_a_peer_that_reviews_a_lane_is_not_held_back_itself(ann):
    assert "bob" not in reviewed(ann, "block", "bob")
