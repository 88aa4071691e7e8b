"""What stands on a tree, after the reviews and the rulings before it."""

import json
import shutil

import pytest

from agentchorus.relay.local import LocalRelay
from agentchorus.review.change import Scope
from agentchorus.review.findings import Claim, digest
from agentchorus.review.result import stored_review
from agentchorus.views.review import finding_data
from support.desk import Seat, standing
from support.panel import fault

LEAK = [fault()]
FIX = {"cache.py": "def get():\n    lock()\n    unlock()\n    return 1\n"}
VERDICTS = {"+": "confirm", "-": "refute", "?": "unsure"}


@pytest.mark.parametrize(
    ("seats", "status"),
    [
        ("f? ?+", "confirmed"),
        ("f- f-", "confirmed"),
        ("f? ?+ ?-", "disputed"),
        ("f? f? ?-", "disputed"),
        ("f+ ?- ??", "refuted"),
        ("f+", "unchecked"),
        ("f- ??", "unchecked"),
    ],
)
def test_the_status_of_a_new_finding(desk, seats, status):
    """Each word is a seat: whether it finds the fault, and its verdict."""
    result = desk.review(*(Seat(LEAK if finds == "f" else (), VERDICTS[check]) for finds, check in seats.split()))
    assert standing(result) == ("pass" if status == "refuted" else "block", {"F1": status})


@pytest.mark.parametrize(
    ("checks", "status"), [("-?", "fixed"), ("-+", "disputed"), ("+?", "confirmed"), ("??", "unchecked")]
)
def test_the_status_of_an_earlier_finding_after_an_edit(desk, checks, status):
    desk.review(Seat(LEAK), Seat(check="confirm"))
    desk.write(FIX)
    assert standing(desk.review(*(Seat(check=VERDICTS[check]) for check in checks)))[1] == {"F1": status}


def test_on_identical_work_a_confirmation_stands_and_a_retry_makes_only_the_missing_calls(desk):
    desk.review(Seat(LEAK), Seat(check="confirm"), Seat(None))
    seats = [Seat(check="refute") for _ in range(3)]
    assert standing(desk.review(*seats)) == ("block", {"F1": "disputed"})
    assert [len(seat.calls) for seat in seats] == [0, 0, 2]
    assert desk.review(*seats).unchanged and desk.calls == 0


def test_what_an_incomplete_review_cleared_is_checked_again(desk):
    desk.review(Seat(LEAK), Seat())
    desk.write(FIX)
    assert standing(desk.review(Seat(check="refute"), Seat(check=None))) == ("incomplete", {"F1": "fixed"})
    desk.write({"notes.txt": "Unrelated.\n"})
    assert standing(desk.review(Seat(), Seat())) == ("block", {"F1": "unchecked"})


def test_a_lower_quorum_does_not_carry_over(desk):
    assert desk.review(Seat(), Seat(None), quorum=1).verdict == "pass"
    assert desk.review(Seat(), Seat(None)).verdict == "incomplete" and desk.calls == 1


def test_a_fix_holds_while_its_files_do_and_not_for_a_tree_without_it(desk, world):
    desk.review(Seat(LEAK), head="HEAD")
    desk.write(FIX)
    assert standing(desk.review(Seat(check="refute"))) == ("pass", {"F1": "fixed"})
    desk.write({"other.txt": "Unrelated.\n"})
    assert standing(desk.review(Seat(check="confirm"))) == ("pass", {}) and desk.calls == 1
    assert standing(desk.review(Seat(), head="HEAD")) == ("block", {"F1": "unchecked"})
    world.git("checkout", "-q", "cache.py")
    assert standing(desk.review(Seat())) == ("block", {"F1": "unchecked"})


@pytest.mark.parametrize(("check", "verdict"), [("unsure", "pass"), ("confirm", "block"), (None, "incomplete")])
def test_a_fix_is_checked_again_once_its_file_changes(desk, check, verdict):
    desk.review(Seat(LEAK))
    desk.write(FIX)
    desk.review(Seat(check="refute"))
    desk.write({"cache.py": "def get():\n    lock()\n    return 2\n"})
    assert desk.review(Seat(check=check)).verdict == verdict


def test_a_fault_that_is_found_again_keeps_its_id_and_is_not_fixed(desk):
    desk.review(Seat(LEAK), Seat())
    desk.write({"cache.py": "import os\ndef get():\n    lock()\n    return 1\n"})
    result = desk.review(Seat([fault(line=3)]), Seat(check="refute"))
    assert standing(result) == ("block", {"F1": "disputed"}) and result.findings[0].claim.line == 3


def test_a_refutation_stands_while_its_code_is_unchanged_and_is_told_to_the_seats(desk):
    desk.review(Seat(LEAK), Seat(check={"The lock leaks": {"verdict": "refute", "evidence": "The caller frees it."}}))
    desk.write({"notes.txt": "Unrelated.\n"})
    finder, checker = Seat(LEAK), Seat()
    assert standing(desk.review(finder, checker)) == ("pass", {"F1": "refuted"})
    assert "The caller frees it." in finder.prompts("find")[0] and "The caller frees it." in checker.prompts("check")[0]
    desk.write(FIX)
    assert standing(desk.review(Seat(LEAK), Seat())) == ("block", {"F2": "unchecked"})


def test_a_refuted_finding_is_open_again_if_another_seat_confirms_it(desk):
    desk.review(Seat(LEAK), Seat(check="refute"))
    desk.write({"notes.txt": "The caller has changed.\n"})
    assert standing(desk.review(Seat(LEAK), Seat(check="confirm"))) == ("block", {"F1": "confirmed"})


def test_two_findings_with_one_path_and_title_stay_two(desk):
    desk.review(Seat(LEAK))
    desk.dismiss("F1")
    result = desk.review(Seat([fault(), fault(line=3)]), focus="again")
    assert standing(result) == ("block", {"F2": "unchecked", "F1": "dismissed"})


def test_duplicates_are_one_finding_and_a_later_check_is_shown_them_all(desk):
    same = {"Stalls": {"verdict": "unsure", "same_as": "Hangs"}}
    [finding] = desk.review(Seat([fault("Hangs", "blocker")], same), Seat([fault("Stalls", line=3)])).findings
    assert (finding.status, finding.claim.title, len(finding.found_by)) == ("confirmed", "Hangs", 2)
    desk.write(FIX)
    desk.review(checker := Seat(), Seat())
    assert "Stalls [major" in checker.prompts("check")[0]


def test_refuting_a_duplicate_does_not_refute_the_original(desk):
    checker = Seat(check={"Two": {"verdict": "refute", "same_as": "One"}})
    assert standing(desk.review(Seat([fault("One"), fault("Two")]), checker)) == ("block", {"F1": "unchecked"})


@pytest.mark.parametrize("verdict", ["confirm", "refute"])
@pytest.mark.parametrize(
    ("again", "is_covered"),
    [(fault("Reworded"), True), (fault("Reworded", "blocker"), False), (fault("Reworded", path="notes.txt"), False)],
)
def test_a_dismissal_covers_its_fault_and_no_other(desk, again, is_covered, verdict):
    desk.review(Seat(LEAK), Seat())
    desk.dismiss("F1")
    checker = Seat(check={"Reworded": {"verdict": verdict, "same_as": "The lock leaks"}})
    assert desk.review(Seat([again]), checker, focus="again").verdict == ("pass" if is_covered else "block")


@pytest.mark.parametrize(
    ("move", "again"),
    [
        ("echo 0 | cat - a.py >t && mv t a.py", {"line": 11}),
        ("sed -i.old s/^10$/ten/ a.py && rm a.py.old", {}),
        ("git mv a.py b.py && echo more >>b.py", {"path": "b.py"}),
        ("git checkout -qb stacked && echo more >>a.py", {}),
        ("git checkout -q --detach && echo more >>a.py && git commit -qam On", {}),
        ("git checkout -qb apart main && seq 31 >a.py", {}),
    ],
)
def test_a_dismissal_follows_its_lines(desk, world, move, again):
    world.commit({"a.py": "".join(f"{number}\n" for number in range(1, 31))})
    found = fault(path="a.py", line=10)
    desk.review(Seat([found]))
    desk.dismiss("F1")
    world.execute(["sh", "-c", move])
    assert standing(desk.review(Seat([{**found, **again, "evidence": "Other words."}]))) == (
        "pass",
        {"F1": "dismissed"},
    )


def test_a_stored_result_shows_a_later_dismissal_and_its_undoing(desk):
    runtime = LocalRelay.find(desk.context, desk.review(Seat(LEAK)).id).runtime
    desk.dismiss("F1")
    assert standing(stored_review(runtime)) == ("pass", {"F1": "dismissed"})
    desk.dismiss("F1", reason="")
    assert standing(stored_review(runtime)) == ("block", {"F1": "unchecked"})


@pytest.mark.parametrize(
    ("move", "inherits"),
    [
        ("git commit -q --amend -m Other --allow-empty && echo x >x", True),
        ("git checkout -qb stacked && echo x >x && git add x && git commit -qm On", True),
        ("git checkout -qb stacked && echo x >x && git add x && git commit -q --amend -m On", True),
        ("git checkout -q main && git branch -qD work && git checkout -qb work && echo x >x", False),
        ("git checkout -qB work main && echo x >x", False),
        ("git checkout -qb other main && echo x >x", False),
    ],
)
def test_a_finding_goes_with_its_commits_and_not_with_a_name(desk, world, move, inherits):
    desk.review(Seat(LEAK))
    world.execute(["sh", "-c", move])
    assert desk.review(Seat()).verdict == ("block" if inherits else "pass")


def test_an_older_pass_is_not_given_again_once_a_stopped_review_has_found_a_fault(desk):
    desk.review(Seat(), Seat())
    assert desk.review(Seat(LEAK), Seat(), focus="the locking", max_calls=2).stop
    assert standing(desk.review(Seat(), Seat(check="confirm"))) == ("block", {"F1": "confirmed"})


def test_a_fresh_review_starts_over_and_its_retry_does_not(desk):
    desk.review(Seat(LEAK), Seat())
    assert standing(desk.review(Seat(), Seat(None), fresh=True)) == ("incomplete", {})
    assert standing(desk.review(Seat(), Seat(), fresh=True)) == ("pass", {}) and desk.calls == 1
    assert desk.review(Seat(), Seat(), fresh=True).verdict == "pass" and desk.calls == 2


def test_excluding_its_file_does_not_clear_a_finding(desk):
    desk.review(Seat(LEAK))
    assert desk.review(Seat(), scope=Scope(exclude=("**",))).verdict == "block"


@pytest.mark.parametrize(("check", "status"), [("refute", "refuted"), ("unsure", "unchecked")])
def test_a_rebuttal_has_every_seat_judge_anew_and_clears_nothing_itself(desk, check, status):
    desk.review(Seat(LEAK), Seat(check="confirm"))
    seats = [Seat(check=check), Seat(check=check)]
    for calls in (2, 0):
        assert standing(desk.review(*seats, rebuttals={"F1": "The caller frees it."}))[1] == {"F1": status}
        assert desk.calls == calls
    assert "> The caller frees it." in seats[0].prompts("check")[0]


def test_a_finding_of_our_own_needs_a_refutation_and_is_about_one_tree(desk):
    ours = (Claim("blocker", "cache.py", None, "A test was changed", "The old one fails."),)
    assert standing(desk.review(Seat(), own_claims=ours)) == ("block", {"F1": "unchecked"})
    assert desk.review(Seat(), own_claims=ours).unchanged
    desk.write(FIX)
    assert standing(desk.review(Seat(check="refute"), own_claims=ours)) == ("pass", {"F2": "refuted"})
    desk.write({"notes.txt": "More.\n"})
    assert standing(desk.review(Seat(), own_claims=ours)) == ("block", {"F3": "unchecked"})
    desk.write({"notes.txt": "The test is back.\n"})
    assert standing(desk.review(Seat())) == ("pass", {})


def test_two_seats_that_each_call_the_other_report_a_duplicate_refute_neither(desk):
    seats = [Seat(check={one: {"verdict": "refute", "same_as": other}}) for one, other in ("AB", "BA")]
    assert standing(desk.review(Seat([fault("A"), fault("B")]), *seats)) == ("block", {"F1": "unchecked"})


def test_a_dismissal_is_as_severe_as_the_worst_report_in_it(desk):
    desk.review(Seat([fault(severity="minor")]), Seat())
    for title in ("Worse", "Reworded"):
        checker = Seat(
            check={title: {"verdict": "confirm", "same_as": "The lock leaks" if title == "Worse" else "Worse"}}
        )
        result = desk.review(Seat([fault(title)]), checker, focus=title)
        desk.dismiss("F1")
    assert standing(result) == ("pass", {"F1": "dismissed"})


def test_a_line_separator_in_a_commits_subject_is_no_obstacle(desk, world):
    world.git("commit", "-q", "--amend", "-m", "Pasted\u2028text")
    assert desk.review(Seat()).verdict == "pass"


def test_a_stored_finding_that_a_refutation_left_open_stays_open(desk, world):
    result = desk.review(Seat(LEAK), Seat(check="refute"))
    shutil.rmtree(world.store / "reviews")
    stored = {**finding_data(result.findings[0], result.id), "status": "unchecked"}
    latest = {"id": "100001", "base": result.base, "tree": "0", "work": result.digest, "setup": "", "omitted": []}
    latest.update(findings=[stored], absent=[], finished=2)
    folder = world.store / f"reviews/work--{digest(str(world.repo / '.git'), 'work', [])[:12]}"
    folder.mkdir(parents=True)
    (folder / "history.json").write_text(
        json.dumps({"version": 1, "complete": latest, "latest": latest, "rulings": []})
    )
    assert standing(desk.review(Seat(), Seat())) == ("block", {"F1": "unchecked"})
    world.git("rm", "-q", "cache.py")
    assert not desk.review(Seat(), Seat()).findings[0].claim.located


@pytest.mark.parametrize("then", ["git commit -qam Keep && echo x >x", "echo more >>cache.py"])
def test_a_finding_in_uncommitted_work_goes_along_to_a_new_branch(desk, world, then):
    world.git("checkout", "-q", "main")
    desk.write({"cache.py": "def get():\n    lock()\n"})
    desk.review(Seat(LEAK))
    world.execute(["sh", "-c", f"git checkout -qb feature && {then}"])
    assert desk.dismiss("F1") and desk.dismiss("F1", reason="")
    assert standing(desk.review(Seat())) == ("block", {"F1": "unchecked"})


def test_a_finding_that_blocks_under_a_stricter_threshold_is_checked_first(desk):
    desk.review(Seat([fault(severity="minor")]), Seat())
    assert standing(desk.review(Seat(), Seat(check="refute"), fail_on="minor")) == ("pass", {"F1": "refuted"})
    assert desk.calls == 1


@pytest.mark.parametrize("keeps_its_line", [False, True])
def test_a_dismissal_does_not_pass_to_other_lines_with_the_same_title(desk, keeps_its_line):
    dismissed = "def one(a):\n    return a / len(TABLE)\n"
    desk.write({"m.py": dismissed})
    desk.review(Seat([fault(path="m.py")]))
    desk.dismiss("F1")
    desk.write({"m.py": dismissed * keeps_its_line + "def two(b):\n    return 1 / len(b)\n"})
    line = 4 if keeps_its_line else 2
    assert desk.review(seat := Seat([fault(path="m.py", line=line)])).verdict == "block"
    assert f"m.py:{line}:" not in seat.prompts("find")[0]


def test_a_review_closes_the_stopped_one_whose_answers_it_takes_up(desk):
    stopped = desk.review(Seat(), Seat(), max_calls=1)
    desk.review(Seat(), Seat(), focus="something else")
    assert not LocalRelay.find(desk.context, stopped.id).status().state.header.closed
    desk.review(Seat(), Seat())
    assert desk.calls == 1 and LocalRelay.find(desk.context, stopped.id).status().state.header.closed


def test_starting_over_on_another_branchs_edits_clears_no_commit(desk, world):
    desk.review(Seat(LEAK))
    world.git("checkout", "-qb", "other")
    desk.write(FIX)
    assert desk.review(Seat(), fresh=True).verdict == "pass"
    assert desk.review(Seat(), head="work").verdict == "block"
