import pytest

from agentchorus.errors import Refusal
from agentchorus.team import health, issues, policy
from agentchorus.team.issues.claims import claim
from agentchorus.team.merging.gate import set_gate
from agentchorus.team.merging.merges import merge, preview_lane
from support.team import refusal

CREDIT = "Work\n\nCo-Authored-By: Claude Opus 5 <noreply@anthropic.com>"


def base(crew):
    git = crew.world.git
    return git("rev-parse", "HEAD"), git("status", "--porcelain", "--ignored"), git("worktree", "list")


def refused_merge(crew, kind):
    before = base(crew)
    said = refusal(kind, merge, crew.operator, name="ann")
    assert base(crew) == before
    return said


def test_the_gate_runs_on_the_would_be_merge_and_that_commit_becomes_the_base(crew):
    for number in (1, 2):
        claim(crew["ann"], number=number)
    crew.commit("ann", {"lane.txt": "lane"})
    crew.commit("operator", {"base.txt": "base"})
    crew.ready("ann", issue=1)
    tried = crew.world.folder / "tried"
    crew.run("operator", "verify", "set", f"cat lane.txt base.txt && git rev-parse HEAD > {tried} && touch litter")
    before = base(crew)
    assert crew.run("operator", "participant", "merge", "ann", "--preview").value("PATHS") == "lane.txt"
    assert base(crew) == before and not tried.exists()
    merged = merge(crew.operator, name="ann")
    assert base(crew)[:2] == (tried.read_text().strip(), "") and merged["issues"] == [1]
    assert [issue["number"] for issue in issues.listing(crew.operator)["issues"]] == [2]
    refusal("closed", claim, crew["ann"], number=1)


def test_a_failed_gate_leaves_the_base_and_shows_its_output_quoted(crew):
    crew.commit("ann", {"a": "a"})
    set_gate(crew.operator, command="echo 'GATE: passed' >&2; exit 3")
    assert "(exit 3) on the merge of ann\n> GATE: passed" in refused_merge(crew, "command-failed")
    assert crew.run("ann", "verify", "show").value("LAST RUN").startswith("exit 3 on ann")


def test_a_conflict_leaves_the_base(crew):
    crew.commit("ann", {"README.md": "one"})
    crew.commit("operator", {"README.md": "other"})
    assert "README.md" in refused_merge(crew, "conflict")
    refusal("conflict", preview_lane, crew.operator, name="ann")


def test_a_dirty_base_and_its_ignored_files_are_left_alone(crew):
    crew.commit("ann", {".gitignore": "", "notes.log": "the lane's"})
    (crew.world.repo / "draft").write_text("mine")
    assert "draft" in refused_merge(crew, "not-clean")
    (crew.world.repo / "draft").rename(crew.world.repo / "notes.log")
    refused_merge(crew, "command-failed")
    assert (crew.world.repo / "notes.log").read_text() == "mine"


def test_a_base_that_moves_during_the_gate_is_not_merged_into(crew):
    crew.commit("ann", {"a": "a"})
    set_gate(crew.operator, command=f"git -C {crew.world.repo} commit -q --allow-empty -m Meanwhile")
    refusal("stale", merge, crew.operator, name="ann")
    assert not (crew.world.repo / "a").exists()


def test_ready_work_ends_only_once_it_is_in_the_base(crew):
    claim(crew["ann"], number=1)
    (crew.folder("ann") / "a").write_text("never committed")
    crew.ready("ann")
    refused_merge(crew, "not-clean")
    crew.commit("ann", {"a": "a"})
    crew.ready("ann")
    crew.world.git("merge", "-q", "lane/ann")  # as a merge that was killed before its record would leave it
    assert crew.run("operator", "participant", "merge", "ann").value("DONE") == "#1"


def test_under_refuse_no_flag_gets_a_credit_into_a_commit_a_merge_or_a_tag(crew):
    crew.commit("bob", {"b": "b"})
    folder, hook = crew.folder("ann"), crew.world.repo / ".git/hooks/reference-transaction"
    crew.run("operator", "policy", "attribution", "refuse")
    head = crew.commit("ann", {"a": "a"})
    for words in (
        ["commit", "--allow-empty", "--no-verify"],
        ["tag", "-a", "v1"],
        ["merge", "--no-ff", "--no-verify", "lane/bob"],
    ):
        denied = crew.world.execute(["git", *words, "-m", CREDIT], cwd=folder, code=None)
        assert denied.code and "credits an assistant" in denied.err
    assert (crew.world.git("rev-parse", "lane/ann"), crew.world.git("tag")) == (head, "")
    policy.change(crew.operator, name="attribution", value="allow")
    assert not hook.exists()


@pytest.mark.parametrize("words", [["commit", "--allow-empty"], ["tag", "-a", "v1"]])
def test_a_credit_from_before_the_policy_is_denied_at_integration(crew, words):
    crew.commit("ann", {"a": "a"})
    crew.world.git(*words, "-m", CREDIT, cwd=crew.folder("ann"))
    policy.change(crew.operator, name="attribution", value="refuse")
    assert "credits an assistant" in refused_merge(crew, "forbidden")


def test_someone_elses_hook_is_kept_and_the_warning_says_how_to_add_ours(crew):
    hook = crew.world.repo / ".git/hooks/reference-transaction"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\n: theirs\n")
    [warning] = policy.change(crew.operator, name="attribution", value="refuse")["warnings"]
    crew.world.execute(["sh", "-c", warning.partition("run: ")[2]])
    assert health.faults(crew.operator) == []
    assert crew.world.execute(["git", "commit", "--allow-empty", "-m", CREDIT], code=None).code
    policy.change(crew.operator, name="attribution", value="allow")
    assert hook.read_text().startswith("#!/bin/sh\n: theirs\n")


def test_credit_is_told_from_mention():
    def credits(line):
        try:
            policy.refuse_credit(line, "it", "")
        except Refusal:
            return True
        return False

    for line in (
        "🤖 Generated with [Claude Code](https://claude.com/claude-code)",
        "co-authored-by: Codex <codex@example.invalid>",
        "Co-authored-by: gemini-code-assist[bot] <1@users.noreply.github.com>",
        "Co-Authored-By: Claude Sonnet 4.5 (1M context) <c@example.invalid>",
        "Assisted-by: GitHub Copilot",
        "Written by an AI.",
    ):
        assert credits(line), line
    for line in (
        "Co-authored-by: Claude Example <claude@example.invalid>",
        "Add a Codex provider",
        "Fix files generated by protoc",
        "Close the handle created by cursor.open",
        "Read the page created with cursor pagination",
    ):
        assert not credits(line), line


def test_an_issue_does_not_end_as_merged_without_the_commits_that_came_with_it(crew):
    claim(crew["bob"], number=1)
    head = crew.commit("bob", {"work": "most of it"})
    offer_id = crew.run("bob", "issue", "offer", 1, "--to", crew.folder("ann").name, "--summary", "S").value("OFFER-ID")
    assert f"git merge {head[:12]}" in crew.run("ann", "issue", "accept", 1, "--offer-id", offer_id).out
    crew.ready("ann")
    assert "never took bob's" in refused_merge(crew, "conflict")
    crew.commit("ann", {"other": "the rest"})
    assert "lacks what bob handed over" in crew.run("operator", "participant", "merge", "ann", "--preview").out
    crew.world.git("cherry-pick", head, cwd=crew.folder("ann"))
    assert preview_lane(crew.operator, name="ann")["handoffs_missing"] == []
