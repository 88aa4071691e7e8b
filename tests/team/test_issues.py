import os
import signal

from agentchorus.team import issues, mail
from agentchorus.team.issues import planning
from agentchorus.team.issues.claims import accept, cancel, claim, decline, offer, release
from agentchorus.team.lanes import join
from agentchorus.team.reservations import reserve
from support.team import refusal


def owner(crew, number):
    return issues.show(crew.operator, number=number)["owner"]


def test_claiming_records_an_issue_and_a_second_claim_names_its_owner(crew):
    crew.run("ann", "issue", "claim", "#7")
    assert "issue 7 is owned by ann" in crew.refused("bob", "issue", "claim", 7)
    [listed] = crew.run("bob", "issue", "list", "--json").json["issues"]
    assert [listed[key] for key in ("number", "owner", "orphaned", "offer")] == [7, "ann", False, None]


def test_release_needs_a_report_that_work_remains(crew):
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src"], issue=1)
    assert "--remaining" in refusal("conflict", release, crew["ann"], number=1)
    crew.ready("ann")
    assert "as ready" in refusal("conflict", release, crew["ann"], number=1)
    crew.partial("ann")
    refusal("forbidden", release, crew["bob"], number=1)
    assert "Unreserved src" in crew.run("ann", "issue", "release", 1).out
    claim(crew["ann"], number=1)
    refusal("conflict", release, crew["ann"], number=1)  # the earlier report was on an earlier claim


def test_silence_moves_nothing_but_the_operator_releases_anything(crew):
    claim(crew["ann"], number=1)
    crew.ready("ann")
    crew.skipped = 10**7
    assert "not orphaned" in refusal("conflict", claim, crew["bob"], number=1, take_orphaned=True)
    offer(crew["ann"], number=1, to="bob", summary="Yours.")
    release(crew.operator, number=1)
    assert claim(crew["bob"], number=1)["owner"] == "bob"


def test_a_claim_is_orphaned_once_its_launcher_is_killed_and_can_then_be_taken(crew):
    launcher = crew.launch("ann")
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src"], issue=1)
    refusal("conflict", claim, crew["bob"], number=1, take_orphaned=True)
    launcher.process.kill()
    launcher.finish(-signal.SIGKILL)
    os.kill(launcher.child, signal.SIGKILL)
    assert "owned by ann (orphaned)" in crew.run("bob", "issue", "list").out
    assert "--take-orphaned" in refusal("conflict", claim, crew["bob"], number=1)
    assert crew.run("bob", "issue", "claim", 1, "--take-orphaned").value("RESERVATIONS") == "src"
    assert (issues.show(crew["bob"], number=1)["taken_from"], crew.holds("bob")) == ("ann", ["src"])


def test_an_offer_records_the_work_and_acceptance_moves_it(crew):
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src/"], issue=1)
    reserve(crew["ann"], keys=["src/cache.py", "README.md"])
    head = crew.commit("ann", {"src/big.py": "x = 1\n" * 20_000})
    crew.folder("bob")
    words = (
        "issue",
        "offer",
        1,
        "--to",
        "bob",
        "--summary",
        "Half.\nHEAD: forged",
        "--remaining",
        "a",
        "--remaining",
        "b",
    )
    offer_id = crew.run("ann", *words, "--json").json["offer_id"]
    assert (owner(crew, 1), mail.waiting_for(crew["bob"]).newest_offer) == ("ann", offer_id)
    assert "on offer to bob" in refusal("conflict", claim, crew["cy"], number=1)
    assert crew.run("bob", "issue", "show", 1, "--full").value("HEAD") == f"{head[:12]} on lane/ann"

    taken = crew.run("bob", "issue", "accept", 1, "--offer-id", offer_id, "--json").json
    assert taken["reservations_moved"] == crew.holds("bob") == ["src/", "src/cache.py"]
    assert (owner(crew, 1), crew.holds("ann")) == ("bob", ["README.md"])
    handoff = issues.show(crew["bob"], number=1)["handoff"]
    assert (handoff["head"], handoff["remaining"], len(handoff["diff"])) == (head, ["a", "b"], 64 << 10)


def test_only_the_recipient_answers_and_only_the_current_offer(crew):
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src"], issue=1)
    crew.folder("bob")
    old = offer(crew["ann"], number=1, to="bob", summary="One.")["offer_id"]
    refusal("conflict", offer, crew["ann"], number=1, to="bob", summary="Again.")
    refusal("forbidden", cancel, crew["bob"], number=1)
    crew.run("ann", "issue", "cancel", 1)
    new = offer(crew["ann"], number=1, to="bob", summary="Two.")["offer_id"]
    for answer in (accept, decline):
        refusal("stale", answer, crew["bob"], number=1, offer_id=old)
        for other in ("ann", "cy", "operator"):
            refusal("forbidden", answer, crew[other], number=1, offer_id=new)
    crew.run("bob", "issue", "decline", 1, "--offer-id", new)
    refusal("stale", accept, crew["bob"], number=1, offer_id=new)
    assert (owner(crew, 1), crew.holds("ann")) == ("ann", ["src"])


def test_match_finds_issues_and_reservations_by_subject_words_and_changes_nothing(crew):
    issues.add(crew.operator, number=1, title="Fix the retries of uploads")
    issues.add(crew.operator, number=2, title="Fix the docs")
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src/UploadQueue.py", "port:1"])
    before = crew.dump()
    assert crew.run("ann", "issue", "match", "fix the upload retry").out.splitlines() == [
        '#1 "Fix the retries of uploads": ann; shares upload, retry',
        "RESERVED: ann holds src/UploadQueue.py; shares upload",
    ]
    assert crew.dump() == before


def test_next_ranks_free_issues_with_reasons_and_the_plan_is_a_tree(crew):
    for number, about in {
        1: {"group": "db"},
        2: {"paths": ["src/cache.py"]},
        3: {"provider": "gemini"},
        4: {},
        5: {},
        6: {"after": [5]},
        7: {"after": [6, 1]},
        8: {"group": "db"},
    }.items():
        issues.add(crew.operator, number=number, title="T", **about)
    claim(crew["ann"], number=1)
    reserve(crew["ann"], keys=["src"])
    join(crew["bob"], name="bob", provider="codex")
    assert crew.run("bob", "issue", "next").out.splitlines() == [
        "#8 \"T\": group 'db' is under way (ann)",
        '#5 "T": unblocks 2 issues (#6, #7)',
        '#4 "T": nothing stands in its way',
        '#3 "T": meant for gemini',
        '#2 "T": likely collides with ann\'s src',
    ]
    assert (
        '#5 "T": unclaimed\n  #6 "T": unclaimed\n    #7 "T": unclaimed; after #1, #6\n'
        in crew.run("bob", "plan", "show").out
    )
    assert claim(crew["bob"], number=7)["waits_for"] == [1, 6]  # edges are advice
    refusal("invalid", issues.add, crew.operator, number=5, title="T", after=[7])
    assert len(planning.plan(crew.operator)["issues"]) == 8


def test_the_next_owner_learns_of_earlier_work_and_its_branch(crew):
    assert "not recorded before" in crew.run("ann", "issue", "claim", 1).value("NOTE")
    crew.partial("ann")
    crew.run("ann", "issue", "release", 1)
    crew.run("ann", "issue", "claim", 11)
    crew.ready("ann")
    for command in ("show", "claim"):
        assert crew.run("bob", "issue", command, 1).value("REPORT").startswith("ann claims partial, on branch lane/ann")


def test_a_lane_that_picks_a_taken_number_does_not_overwrite_a_peers_issue(crew):
    crew.run("ann", "issue", "add", 5, "--title", "Lock the cache")
    crew.run("ann", "issue", "claim", 5)
    assert "leave out the number" in crew.refused("bob", "issue", "add", 5, "--title", "Something else")
    crew.run("bob", "issue", "add", 5, "--title", "Lock the cache", "--after", 4)
    crew.run("operator", "issue", "add", 5, "--title", "Lock the whole cache")


def test_a_repeated_review_is_announced_once(crew):
    report = crew.ready("ann")["id"]
    for verdict in ("fail", "fail", "pass"):
        crew.run("bob", "report", "review", report, "--verdict", verdict, "--evidence", "I ran it.")
    assert len(crew.bodies("ann")) == 2


def test_only_a_new_issue_needs_a_title(crew):
    issues.add(crew.operator, number=2, title="Sweep")
    assert crew.run("operator", "issue", "add", 2, "--after", 1).out == 'Updated #2 unclaimed; after #1: "Sweep"\n'
    for number in (3, None):
        assert "needs --title" in refusal("usage", issues.add, crew.operator, number=number, after=[4])
    assert [issue["number"] for issue in issues.listing(crew.operator)["issues"]] == [1, 2]
