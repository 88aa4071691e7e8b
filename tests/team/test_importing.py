"""Issues that have a text and a source, and issues that come from a decision."""

import random
import shutil

import pytest

from agentchorus.team import issues, ledger
from agentchorus.team.issues import claims, importing
from agentchorus.team.issues.importing import import_actions
from support import CLOSE
from support.team import refusal

FIRST = 9_000_000_001
TWO = ["Lock the cache", "Test it"]


def split_actions(section):
    return list(importing.split_actions(section))


def decided(crew, section):
    talk = crew.world.start(subject="Locking")
    talk.run("close", "--agent", 2, "--message", f"{CLOSE.rpartition('Next Actions')[0]}Next Actions\n{section}")
    return talk


@pytest.mark.parametrize(
    "section",
    [
        "1. Lock the cache\n2. Test it",
        "1) Lock the cache\n\n\n1) Test it\n",
        "(1) Lock the\ncache\n(2) Test\n    it",
        " 9. Lock the cache\n10. Test it",
        "- Lock the cache\n  - with flock\n  - not lockf\n* Test it",
        "\t• Lock the cache\n\t•\u00a0Test it",
        "- [ ] Lock the cache\n- [x] Test it",
        "**1. Lock the cache**\n\nWith flock.\n\n**2. Test it**",
        "**1.** Lock the cache\n**2.** **Test** it",
        "1.\n   Lock the cache\n2.Test it",
        "1. Lock the cache\n- with flock\n- not lockf\n2. Test it\n   1. on Linux\n   2. on macOS",
        "1. Lock the cache\n   ```sh\n   - no item\n   2. nor this\n   ```\n2. Test it",
        "1. Lock the cache\n\n```\n# no heading\n2. no item\n```\n\n2. Test it\n\n---\n\n* * *\nThat is all.",
        "#### 1. Lock the cache\nWith flock:\n- on the folder\n1. first\n\n#### Step 2: Test it",
        "Step 1 — Lock the cache\nStep 2 — Test it",
        "1. Lock the cache\n\nUse flock.\n\nRun this:\n```\nmake\n```\n\n2. Test it",
        "**1. Lock the cache**\n\nSteps:\n- open\n- flock\n\n**2. Test it**",
        "Why | Action\n-|-\nTwo writers lose data today | Lock the cache\nNobody knows if it works | Test it",
        "| # | Action | Who |\n|---|:--|--|\n| 1 | Lock the cache | ann |\n| 2 | Test it | bob |",
        "1. Lock the cache\n\n   | a | b |\n   |---|---|\n   | 1 | 2 |\n2. Test it",
    ],
)
def test_each_way_of_writing_a_list_gives_the_same_actions(section):
    assert [action.title for action in split_actions(section)] == TWO


@pytest.mark.parametrize(
    ("section", "titles"),
    [
        ("- Lock\n\nDo not:\n- Drop\n- Wipe", ["Lock", "Do not: Drop", "Do not: Wipe"]),
        ("- Lock\nNe pas faire :\n- Drop", ["Lock", "Ne pas faire : Drop"]),
        ("1. Lock\n不要：\n2. Drop", ["Lock", "不要： Drop"]),
        ("- Lock\n\nWe decided against\nthese.\n\n- Drop", ["Lock", "We decided against these. Drop"]),
        ("- Lock\n- **Never:**\n- Drop", ["Lock", "Never: Drop"]),
        ("- Avoid:\n  - Drop\n  - Wipe\n- Lock", ["Avoid: Drop; Wipe", "Lock"]),
        ("**Rejected**\n\nToo risky:\n- Drop\n\n**Now**\n- Lock", ["Rejected: Too risky: Drop", "Now: Lock"]),
        (
            "### Not now\n#### Data\n- Drop\n#### Logs\n- Wipe\n### Now\n- Lock",
            ["Not now: Data: Drop", "Not now: Logs: Wipe", "Now: Lock"],
        ),
        ("Skip these.\n\n### One\n1. Drop\n\n### Two\n2. Wipe", ["Skip these. One: Drop", "Skip these. Two: Wipe"]),
        ("### 1. Lock\n- a detail\n### Not doing\n- Drop", ["Lock", "Not doing: Drop"]),
        ("### 1. Lock\n\nDo not:\n\n### 2. Drop", ["Lock", "Do not: Drop"]),
        ("1. Lock\n\n### Minority opinion\n- Drop\n#### Never\n- None.", ["Lock", "Minority opinion: Drop"]),
        ("| # | Do not | Why |\n|-|-|-|\n| 1 | Drop it | It holds the only copy of the data |", ["Do not: Drop it"]),
        ("| Wer | Was |\n|-|-|\n| Team A | Lock it |\n| Team A | Test it |", ["Was: Lock it", "Was: Test it"]),
    ],
)
def test_every_item_is_imported_under_the_labels_that_govern_it(section, titles):
    assert [action.title for action in split_actions(section)] == titles


def test_a_long_label_keeps_both_of_its_ends():
    [action] = split_actions(f"Never, {'whatever the load, ' * 50}do this:\n- Drop")
    assert action.title.startswith("Never") and action.title.endswith("do this: Drop") and len(action.title) < 150


def test_a_decision_that_another_version_split_otherwise_is_not_imported_again(crew):
    talk = decided(crew, "1. Lock the cache\n2. Test it")
    import_actions(crew.operator, discussion=talk.id)
    ledger.write(crew.operator, lambda open: open.execute("UPDATE issues SET action = action || 'other'"))
    again = import_actions(crew.operator, discussion=talk.id)
    assert (again["added"], len(again["issues"])) == ([], 2)


def test_text_around_the_list_goes_with_the_items_that_it_is_about():
    section = "Before the release:\n1. One\n   - detail\n2. Two\n\nAfterwards:\n- Three\n\nAsk first."
    assert [action.text for action in split_actions(section)] == [
        "Before the release:\n\n1. One\n   - detail",
        "Before the release:\n\n2. Two",
        "Afterwards:\n\n- Three\n\nAsk first.",
    ]


def test_no_line_is_lost_whatever_the_shape():
    chance = random.Random(15)
    shapes = [
        "1. w{}",
        "- w{}",
        "  - w{}",
        "w{}",
        "w{}:",
        "Not doing (w{}):",
        "#### w{}",
        "## 2. w{}",
        "### w{}",
        "```",
        "",
        "| w{} | x |",
        "|-|-|",
    ]
    for _ in range(500):
        lines = [chance.choice(shapes).format(f"{number}x") for number in range(chance.randint(1, 9))]
        texts = "\n".join(action.text for action in split_actions("\n".join(lines)))
        assert not [line for line in lines if line.strip() not in texts], lines


def test_prose_is_one_action_and_a_title_is_short_but_keeps_code_as_written():
    long = "Replace the lock folder with flock in cache.py. " + "Then run every test again. " * 9
    [action] = split_actions(f"{long}\n\n3.14 is the version.")
    assert action.title == "Replace the lock folder with flock in cache.py." and action.text.endswith("version.")
    assert split_actions("- " + "word " * 50)[0].title.endswith(" word...")
    code = "Pass `**a, **b` to src/**/*.py and **/*.md"
    assert split_actions(f"- {code}")[0].title == code
    for nothing in ("None.", "- none", "1. N/A", "No further action is needed."):
        assert split_actions(nothing) == []
    assert split_actions("None of this ships before Friday.")


def test_an_import_makes_one_issue_for_each_action_and_a_repeat_changes_nothing(crew):
    talk = decided(crew, "1. Lock the cache\n\n   DONE: #1\n2. Test it\n3. Test it")
    racers = [crew.spawn(name, "issue", "import", "--discussion", talk.id, "--json") for name in ("ann", "operator")]
    assert sorted(racer.finish().json["added"] for racer in racers) == [[], [FIRST, FIRST + 1, FIRST + 2]]
    assert crew.run("ann", "issue", "claim", FIRST).value("NOTE").endswith(f"`team issue show {FIRST}`")
    issues.add(crew.operator, number=FIRST + 1, title="Test it well")
    crew.commit("ann", {"a": "a"})
    crew.ready("ann")
    crew.run("operator", "participant", "merge", "ann")
    again = crew.run("operator", "issue", "import", "--discussion", f"#{talk.id}").out.splitlines()
    assert [line for line in again if not line.startswith("SIGNATURES: ")][:3] == [
        f"Imported 0 issues from discussion #{talk.id}; 3 had been imported before",
        f'#{FIRST} merged: "Lock the cache"',
        f'#{FIRST + 1} unclaimed: "Test it well"',
    ]
    shown = crew.run("ann", "issue", "show", FIRST)
    assert "> 1. Lock the cache\n> \n>    DONE: #1\n" in shown.out
    assert shown.value("DISCUSSION") == f'#{talk.id} "Locking"'


def test_only_a_decision_is_imported_and_only_by_a_member(crew):
    talk = crew.world.start()
    assert "still open" in refusal("conflict", import_actions, crew.operator, discussion=talk.id)
    talk.run("close", "--agent", 2, "--trivial", "--message", "1. Forget it.")
    assert "without a decision" in refusal("invalid", import_actions, crew.operator, discussion=talk.id)
    refusal("not-found", import_actions, crew.operator, discussion="000001")
    refusal("too-large", import_actions, crew.operator, discussion=decided(crew, "- Do it\n" * 201).id)
    empty = decided(crew, "None.")
    refusal("forbidden", import_actions, crew.at(crew.worktree("stranger")), discussion=empty.id)
    assert crew.run("operator", "issue", "import", "--discussion", empty.id).out.startswith("Nothing to import")
    assert issues.listing(crew.operator)["issues"] == []


def test_an_issue_without_a_number_gets_one_that_no_forge_has_and_a_retry_gets_the_same(crew):
    for number in (7, 20261225001):
        issues.add(crew.operator, number=number, title="Typed")
    add = ("issue", "add", "--title", "Picked", "--after", 7, "--idempotency-key", "k", "--json")
    assert crew.run("ann", *add).json["number"] == crew.run("ann", *add).json["number"] == FIRST
    assert issues.add(crew["bob"], title="Picked", after=[FIRST + 1])["number"] == FIRST + 2
    assert issues.is_local(FIRST) and not issues.is_local(2**31 - 1)
    claims.claim(crew["ann"], number=9_999_999_999)
    assert all(issues.add(crew["bob"], title="Past the range")["new"] for _ in range(2))


def test_an_issues_text_is_kept_by_an_update_cut_for_display_and_not_rewritten_by_a_peer(crew):
    crew.run("ann", "issue", "add", "--title", "Long", 1, "--body-file", "-", stdin="\ufeffA line.\r\n" * 1000)
    claims.claim(crew["ann"], number=1)
    issues.add(crew["bob"], number=1, title="Long", labels=["bug"])
    assert "another body" in refusal("conflict", issues.add, crew["bob"], number=1, title="Long", body="Mine.")
    assert "for all: `team issue show 1 --full`" in crew.run("bob", "issue", "show", 1).out
    assert issues.show(crew["bob"], number=1, full=True)["body"].count("A line.") == 1000
    assert "--body is empty" in refusal("invalid", issues.add, crew["ann"], title="Empty", body=" ")


def test_an_issue_shows_its_discussion_as_it_stands_or_else_as_it_was_recorded(crew):
    talk = crew.world.start()
    assert issues.add(crew.operator, number=1, title="Early", discussion=talk.id)["discussion"]["decision"] is None
    talk.close(2)
    assert issues.show(crew.operator, number=1)["discussion"]["decision"]
    shutil.rmtree(talk.path.parent)
    shown = crew.run("operator", "issue", "show", 1)
    assert shown.value("DISCUSSION").startswith(f"#{talk.id}") and "as it was recorded" in shown.err
    refusal("not-found", issues.add, crew.operator, title="Late", discussion=talk.id)


def test_a_signed_decision_is_imported_without_its_signatures_and_one_that_no_longer_stands_with_a_warning(crew):
    talk = crew.world.start()
    talk.run("propose", "--agent", 2, "--message", CLOSE)
    talk.run("sign", "--agent", 1, "--dissent", "--message", "- Too slow.")
    first = import_actions(crew.operator, discussion=talk.id)
    assert first["warnings"] == [] and first["issues"] and "slow" not in str(first["issues"][-1]["body"])
    assert "dissent" in crew.run("operator", "issue", "show", FIRST).value("SIGNATURES")
    talk.run("outcome", "--result", "not_implemented")
    assert "not_implemented" in import_actions(crew.operator, discussion=talk.id)["warnings"][0]
    later = crew.world.start("--supersedes", talk.id)
    assert f"superseded by #{later.id}" in crew.run("operator", "issue", "import", "--discussion", talk.id).err
    assert crew.run("operator", "issue", "show", FIRST).value("SUPERSEDED-BY") == later.id


@pytest.mark.parametrize(
    "section",
    [
        "1. **agent1**\n   - Lock\n   - Test",
        "- agent1:\n\n  1. Lock\n  2. Test",
        "| Who | Action |\n|---|---|\n| agent1 (claude-opus, the author) | agent1: Lock; Test |",
    ],
)
def test_a_title_says_what_to_do_and_not_only_who_does_it(section):
    assert [action.title for action in split_actions(section)] == ["agent1: Lock; Test"]


def test_inline_code_at_the_start_of_a_line_is_no_fence_and_stays_in_the_title():
    assert [action.title for action in split_actions("1. Run\n   ```make``` twice")] == ["Run ```make``` twice"]
