"""The review policy, and what the team is told and shown of reports, offers and ended issues."""

import pytest

from agentchorus.team import issues, mail, policy
from agentchorus.team.issues import claims, reports
from agentchorus.team.issues.claims import claim, release
from agentchorus.team.lanes import retire
from agentchorus.team.merging import candidate
from agentchorus.team.merging.merges import end_unchanged, merge
from agentchorus.team.reservations import reserve
from support.team import refusal


def review(crew, name, report, verdict):
    reports.review(crew[name], id=report["id"], verdict=verdict, evidence="I ran it.")


@pytest.fixture
def check(crew):
    """Applies the policy, which is on, to a lane's current commit."""
    policy.change(crew.operator, name="require-review", value="on")

    def run(name):
        candidate.examine(crew.operator, name)

    return run


def test_the_current_commit_needs_a_pass_and_a_later_commit_needs_its_own(crew, check):
    crew.commit("ann", {"a": "a"})
    assert "no report covers" in refusal("forbidden", check, "ann")
    first = crew.ready("ann")
    assert f"`team report review {first['id']} --verdict pass" in refusal("forbidden", check, "ann")
    review(crew, "bob", first, "pass")
    check("ann")
    crew.commit("ann", {"a": "slipped in"})
    refusal("forbidden", check, "ann")
    review(crew, "operator", crew.ready("ann"), "pass")
    check("ann")


def test_a_failure_stands_until_its_reviewer_passes_the_commit(crew, check):
    crew.commit("ann", {"a": "a"})
    first = crew.ready("ann")
    review(crew, "bob", first, "fail")
    again = crew.ready("ann")
    review(crew, "cy", again, "pass")
    assert "bob failed commit" in refusal("forbidden", check, "ann")
    crew.world.git("merge", "-q", "lane/ann", cwd=crew.folder("cy"))
    review(crew, "ann", crew.ready("cy"), "pass")
    assert "bob failed commit" in refusal("forbidden", check, "cy")
    crew.skipped = -3600  # the order of verdicts does not depend on the clock
    review(crew, "bob", again, "pass")
    check("ann")
    review(crew, "bob", first, "fail")
    refusal("forbidden", check, "ann")
    policy.change(crew.operator, name="require-review", value="off")
    check("ann")


def test_a_lane_cannot_pass_its_own_commit_through_a_peers_report(crew, check):
    crew.commit("ann", {"a": "a"})
    crew.ready("ann")
    crew.world.git("merge", "-q", "lane/ann", cwd=crew.folder("bob"))
    review(crew, "ann", crew.ready("bob"), "pass")
    assert "nobody has passed" in refusal("forbidden", check, "ann")


def test_a_pass_counts_for_every_lane_whose_report_of_the_commit_it_was_given_to(crew, check):
    crew.commit("ann", {"a": "a"})
    crew.world.git("merge", "-q", "lane/ann", cwd=crew.folder("bob"))
    for name in ("ann", "bob"):
        review(crew, "operator", crew.ready(name), "pass")
    check("ann")
    check("bob")


def test_a_pass_of_a_later_issue_does_not_end_one_whose_report_failed(crew, check):
    for number, verdict in ((1, "fail"), (2, "pass")):
        claim(crew["ann"], number=number)
        crew.commit("ann", {f"{number}": "done"})
        review(crew, "bob", crew.ready("ann", issue=number), verdict)
    assert "bob failed commit" in refusal("forbidden", crew.merge, "ann")
    policy.change(crew.operator, name="require-review", value="off")
    assert "#1 is ready; bob claims fail" in crew.run("operator", "participant", "merge", "ann", "--preview").out
    policy.change(crew.operator, name="require-review", value="on")
    review(crew, "bob", crew.ready("ann", issue=1), "pass")
    assert crew.merge("ann")["issues"] == [1, 2]


def test_an_issue_with_nothing_to_merge_does_not_end_over_a_failure(crew, check):
    claim(crew["ann"], number=1)
    review(crew, "bob", crew.ready("ann"), "fail")
    assert "bob failed commit" in refusal("forbidden", crew.merge, "ann")
    assert "bob failed commit" in refusal("forbidden", end_unchanged, crew.operator, name="ann")
    policy.change(crew.operator, name="require-review", value="off")
    assert "bob claims fail" in crew.run("operator", "participant", "merge", "ann", "--no-change").out


def test_the_operator_and_the_peers_hear_of_a_ready_report_but_not_its_words(crew):
    claim(crew["ann"], number=1)
    crew.folder("bob")
    (crew.folder("cy") / "kept").touch()
    retire(crew["cy"])
    crew.partial("ann")
    made = crew.ready("ann", summary="Merge me now.")
    notice = f"ann reports #1 ready at commit {made['head'][:12]}: `team report show 2`."
    assert crew.bodies("bob") == crew.bodies("operator")[-1:] == [notice]
    assert crew.bodies("ann") == crew.bodies("cy") == []


def test_a_lane_hears_when_an_issue_that_it_waits_on_ends_and_not_when_that_is_only_released(crew):
    issues.add(crew.operator, number=3, title="Last", after=[1, 2])
    issues.add(crew.operator, number=4, title="Unrelated", after=[11])
    for name, number in (("bob", 3), ("cy", 4), ("ann", 1)):
        claim(crew[name], number=number)
    release(crew.operator, number=1)
    for number in (1, 2):
        claim(crew["ann"], number=number)
        crew.commit("ann", {f"{number}": "done"})
        crew.ready("ann")
        merge(crew.operator, name="ann")
    assert [body for body in crew.bodies("bob") + crew.bodies("cy") if body.startswith("Issue")] == [
        "Issue 1 is merged. Your issue 3 still waits for #2.",
        "Issue 2 is merged. Your issue 3 waits for nothing else.",
    ]


def test_status_shows_each_owned_issues_newest_report_and_the_issues_show_its_verdicts(crew):
    for number in (1, 2, 3):
        claim(crew["ann"], number=number)
    crew.partial("ann")
    review(crew, "bob", crew.ready("ann", issue=1), "fail")
    crew.partial("ann", issue=2)
    claims = "claims #2 partial (report 3), #1 ready (report 2; bob: fail), #3 partial (report 1) |"
    assert claims in crew.run("bob", "status").out
    assert "claimed to be ready; reviewed by bob (fail)" in crew.run("bob", "issue", "list").out
    assert crew.run("bob", "issue", "show", 1).value("REVIEW") == "bob claims fail"
    release(crew.operator, number=1)
    claim(crew["bob"], number=1)
    assert crew.lane("bob")["reports"] == [] and "reviewed" not in crew.run("bob", "issue", "list").out


def test_an_offer_names_the_reservations_that_stay_and_is_whole_in_the_list(crew):
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src/"], issue=1)
    reserve(crew["ann"], keys=["src/cache.py", "README.md"])
    crew.folder("bob")
    offered = crew.run("ann", "issue", "offer", 1, "--to", "bob", "--summary", "Half.", "--remaining", "Tests")
    assert offered.value("NOTE").endswith("for this issue: README.md")
    listed = issues.listing(crew["bob"])["issues"][0]["offer"]
    assert (listed["summary"], listed["remaining"], listed["reservations_staying"]) == (
        "Half.",
        ["Tests"],
        ["README.md"],
    )
    claims.accept(crew["bob"], number=1, offer_id=listed["offer_id"])
    assert crew.holds("ann") == ["README.md"]


def test_whoever_writes_or_offers_to_a_stopped_lane_is_warned(crew):
    crew.run("operator", "run", "gone", "--", "true")
    claim(crew["ann"], number=1)
    assert mail.send(crew["bob"], to="ann,operator", text="Hello.")["warnings"] == []
    for words in (("mail", "send", "all", "Hello."), ("issue", "offer", 1, "--to", "gone", "--summary", "Yours.")):
        assert crew.run("ann", *words).err.count("warning: gone is not running") == 1


def test_an_expired_request_is_no_longer_listed_as_unacknowledged(crew):
    crew.folder("bob")
    mail.send(crew["ann"], to="bob", text="Soon.", ack_within=60)
    mail.send(crew["ann"], to="bob", text="Later.", ack_within=600)
    crew.skipped = 61
    assert [message["body"] for message in mail.inbox(crew["bob"], unacknowledged=True)["messages"]] == ["Later."]
    assert [message["expired"] for message in mail.inbox(crew["bob"], unread=True)["messages"]] == [True, False]


def test_an_empty_search_mentions_sync_and_team_doctor_is_doctor(crew):
    for words in (("match", "uploads"), ("next",)):
        assert "`team issue sync`" in crew.run("ann", "issue", *words).out
    assert crew.run("operator", "doctor", code=None).out == crew.world.run("doctor", code=None).out != ""
