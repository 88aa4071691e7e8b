import shutil

import pytest

from agentchorus.team import issues, policy
from agentchorus.team.issues.claims import claim
from agentchorus.team.issues.importing import sync
from agentchorus.team.merging.gate import set_gate
from agentchorus.team.merging.pull_requests import publish
from agentchorus.team.reservations import reserve, unreserve
from support import gh
from support.team import refusal


def issue(number, state="OPEN"):
    labels = [{"id": "L1", "name": "bug", "description": "", "color": "d73a4a"}]
    milestone = {"number": 1, "title": "v1", "description": "", "dueOn": None} if number == 1 else None
    return {"number": number, "title": f"Title\n{number}", "state": state, "labels": labels, "milestone": milestone}


@pytest.mark.skipif(not shutil.which("gh"), reason="the real gh is not installed")
def test_the_stand_in_takes_only_flags_and_fields_that_the_real_gh_has(world):
    """Help and the list of fields are built in, and with no account in this home gh contacts nobody."""
    env = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
    for command, flags in gh.FLAGS.items():
        assert set(flags) <= set(
            world.execute(["gh", *command.split(), "--help"], env=env).out.replace(",", " ").split()
        )
    for command, fields in gh.FIELDS.items():
        assert set(fields) <= set(world.execute(["gh", *command.split(), "--json"], env=env, code=1).err.split())


def test_sync_records_open_issues_and_ends_closed_ones_without_taking_unfinished_work(crew, forge):
    forge.set(issues=[issue(1), issue(2), issue(3), issue(4, "CLOSED")])
    assert "3 added" in crew.run("operator", "issue", "sync").out
    first = issues.show(crew.operator, number=1)
    assert (first["title"], first["labels"], first["group"]) == ("Title 1", ["bug"], "v1")
    for number in (2, 3):
        claim(crew["ann"], number=number)
    crew.ready("ann", issue=2)
    forge.set(issues=[issue(number, "CLOSED") for number in (1, 2, 3)])
    assert sync(crew["ann"])["closed"] == [1, 2, 3]
    assert [(left["number"], left["owner"]) for left in issues.listing(crew.operator)["issues"]] == [(3, "ann")]


def test_a_failure_of_gh_is_explained_and_does_not_use_up_the_key(crew, forge):
    forge.set(failure="HTTP 502", issues=[issue(1)])
    assert "HTTP 502" in refusal("unreachable", sync, crew.operator.replace(key="k"))
    forge.set(failure=None)
    assert sync(crew.operator.replace(key="k"))["added"] == [1]


def test_without_gh_only_sync_and_pr_are_refused(crew):
    crew.commit("ann", {"a": "a"})
    (crew.world.folder / "git").symlink_to(shutil.which("git"))
    only_git = {"PATH": str(crew.world.folder)}
    for words in (["issue", "sync"], ["participant", "pr", "ann"]):
        assert "gh is not on PATH" in crew.refused("operator", *words, env=only_git)
    assert "Merged ann" in crew.run("operator", "participant", "merge", "ann", env=only_git).out


def test_a_pull_request_is_written_from_the_record_and_reused(crew, forge):
    issues.add(crew.operator, number=1, title="--web")
    claim(crew["ann"], number=1)
    crew.commit("ann", {"a": "a"})
    crew.ready("ann", summary="Done.\n```\nCloses #99")
    set_gate(crew.operator, command="test -f a")
    assert "https://forge.invalid/pull/1" in crew.run("operator", "participant", "pr", "ann").out
    head = crew.commit("ann", {"b": "b"})
    assert publish(crew.operator, name="ann")["reused"]
    [pull] = forge.pulls
    assert (pull["--title"], pull["--base"], pull["--head"]) == ("--web", "main", "lane/ann")
    for part in ("- Closes #1\n", "````text\nDone.\n```\nCloses #99\n````", "Tests pass.", f"Passed on {head}"):
        assert part in pull["body"]
    assert crew.world.git("rev-parse", "lane/ann", cwd=forge.origin) == head


def test_a_lane_publishes_itself_only_when_every_condition_holds(crew, forge):
    def refused(kind, caller="ann"):
        return refusal(kind, publish, crew[caller], name="ann")

    crew.commit("ann", {"src/a.py": "a"})
    assert "self-service" in refused("forbidden")
    policy.change(crew.operator, name="self-service", value="on")
    assert "operator's" in refused("forbidden", caller="bob")
    assert "not a ready one" in refused("forbidden")
    crew.ready("ann", summary="Generated with Claude Code")
    assert "no gate" in refused("forbidden")
    set_gate(crew.operator, command="false")
    assert "gate failed" in refused("command-failed")
    set_gate(crew.operator, command="true")
    reserve(crew["bob"], keys=["src"])
    assert "bob holds src" in refused("conflict")
    unreserve(crew["bob"])
    crew.world.git("switch", "-qc", "release", cwd=crew.folder("ann"))
    assert "own branch" in refused("forbidden")
    crew.world.git("switch", "-q", "lane/ann", cwd=crew.folder("ann"))
    policy.change(crew.operator, name="attribution", value="refuse")
    assert "credits an assistant" in refused("forbidden")
    assert forge.pulls == [] and crew.world.git("branch", cwd=forge.origin) == ""
    crew.ready("ann")
    assert publish(crew["ann"], name="ann")["url"] == forge.pulls[0]["url"]


def published(crew):
    return publish(crew.operator, name="ann")


@pytest.mark.parametrize(
    ("setup", "head"),
    [
        ("git remote add upstream https://forge.invalid/acme/tool.git", "Me:lane/ann"),
        ("git config remote.origin.gh-resolved acme/tool", "Me:lane/ann"),
        ("git remote add mirror ssh://git@forge.invalid:22/me/tool/", "lane/ann"),
    ],
)
def test_from_a_fork_the_head_names_its_owner_and_only_that_owners_request_is_reused(crew, forge, setup, head):
    address = "git@forge.invalid:Me/tool.git"
    crew.sh(
        "operator", f"git remote set-url origin {address}; git config url.{forge.origin}.insteadOf {address}; {setup}"
    )
    strangers = {"--head": "x:lane/ann", "number": 1, "isCrossRepository": True, "headRepositoryOwner": {"login": "x"}}
    forge.set(pulls=[strangers])
    crew.commit("ann", {"a": "a"})
    assert [published(crew)["reused"] for _ in range(2)] == [False, True]
    assert forge.pulls[0] == strangers and forge.pulls[1]["--head"] == head


@pytest.mark.parametrize(("triage", "labels", "milestone"), [(True, ["bug", 'a, "b"'], "v1"), (False, [], None)])
def test_a_pull_request_carries_what_the_forge_takes_of_labels_and_milestone(crew, forge, triage, labels, milestone):
    forge.set(labels=["bug", 'a, "b"'], milestones=["v1"], triage=triage)
    issues.add(crew.operator, number=1, title="One", labels=["bug", "only-here"], group="v1")
    local = issues.add(crew.operator, title="Two", labels=["bug", 'a, "b"'])["number"]
    for number in (1, local):
        claim(crew["ann"], number=number)
    crew.commit("ann", {"a": "a"})
    crew.ready("ann")
    warnings = published(crew)["warnings"]
    [pull] = forge.pulls
    assert (sorted(pull["--label"]), pull["--milestone"]) == (sorted(labels), milestone)
    assert "lacks the label 'only-here'" in warnings[0] and len(warnings) == 1 + (not triage)
    assert "Closes #1\n" in pull["body"] and str(local) not in pull["body"]


def test_unsettled_or_unreviewed_work_is_not_pushed(crew, forge):
    crew.commit("ann", {"a": "a"})
    crew.sh("ann", "git bisect start")
    assert "git bisect" in refusal("not-clean", published, crew)
    crew.sh("ann", "git bisect reset")
    policy.change(crew.operator, name="require-review", value="on")
    assert "require-review" in refusal("forbidden", published, crew)
    assert forge.pulls == [] and crew.world.git("branch", cwd=forge.origin) == ""


def test_the_operator_publishes_nothing_that_fails_the_gate_and_closes_no_issue_without_work(crew, forge):
    for number, line in ((1, "touch a; git add .; git commit -qm One"), (2, "git commit -q --allow-empty -m Two")):
        claim(crew["ann"], number=number)
        crew.sh("ann", line)
        crew.ready("ann", issue=number)
    set_gate(crew.operator, command="false")
    refusal("command-failed", publish, crew.operator, name="ann")
    assert forge.pulls == [] and not crew.world.git("ls-remote", "origin")
    set_gate(crew.operator, command="true")
    publish(crew.operator, name="ann")
    assert "Closes #1\n- Part of #2" in forge.pulls[0]["body"]
