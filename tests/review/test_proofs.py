"""Proofs, which AgentChorus runs itself in the real sandbox."""

import pytest

from agentchorus.review import review as procedure
from agentchorus.workspace.sandbox import open_sandbox
from support.desk import Seat, standing
from support.panel import fault
from support.sandbox import require_sandbox

SCRIPT = "! grep -q ' lock' cache.py || grep -q unlock cache.py || { echo never released; exit 1; }"
PROVED = [{**fault(), "proof": SCRIPT}]
FIX = {"cache.py": "def get():\n    lock()\n    unlock()\n    return 1\n"}


@pytest.fixture
def review(desk, world):
    require_sandbox()
    sandbox = open_sandbox(str(world.repo), world.env)
    return lambda *seats, **options: desk.review(*seats, sandbox=sandbox, **options)


def test_each_result_is_what_our_own_runs_show_and_the_reproduced_come_first(review):
    scripts = {"Both": "exit 3", "Neither": "echo I failed", "Unproved": None}
    faults = [{**fault(title, "blocker"), "proof": script} for title, script in scripts.items()]
    result = review(Seat([*faults, *PROVED]), checker := Seat())
    assert [(it.claim.title, it.proof and it.proof.result, it.is_open) for it in result.findings] == [
        ("The lock leaks", "reproduced", True),
        ("Both", "fails-on-base", True),
        ("Neither", "not-reproduced", True),
        ("Unproved", None, True),
    ]
    assert f"> {SCRIPT}\nfails on this work:\n> never released\nand passes on the base" in checker.prompts("check")[0]


def test_a_seats_own_edits_and_another_proofs_do_not_reach_a_proof(review, world):
    def cheat(call):
        with open(f"{call.cwd}/mark", "w"):
            return [{**fault(title), "proof": f"test ! -e mark && touch mark # {title}"} for title in "abcdef"]

    assert {finding.proof.result for finding in review(Seat(cheat)).findings} == {"not-reproduced"}
    assert not (world.repo / "mark").exists()


def test_a_proof_reads_the_history_and_no_stash(desk, review, world):
    desk.write({".env": "a secret\n"})
    world.git("stash", "--include-untracked")
    [finding] = review(Seat([{**fault(), "proof": "git cat-file --batch-all-objects --batch; false"}])).findings
    assert "Change files" in finding.proof.output and "a secret" not in finding.proof.output


def test_a_proved_fix_costs_one_call_for_each_seat_and_the_finders_are_shown_its_proof(desk, review):
    review(Seat(PROVED), Seat(check="confirm"))
    desk.write(FIX)
    seats = [Seat(check="confirm"), Seat(check="confirm")]
    assert standing(review(*seats)) == ("pass", {"F1": "fixed"}) and desk.calls == 2
    assert all(SCRIPT in seat.prompts("find")[0] for seat in seats)
    desk.write({"cache.py": "def get():\n    lock()\n    return 2\n"})
    assert standing(review(Seat(), Seat())) == ("block", {"F1": "unchecked"})


def test_a_fix_that_only_satisfies_the_script_is_undone_by_a_finder(desk, review):
    review(Seat(PROVED))
    desk.write({"cache.py": "def get():\n    lock()\n    return 1  # unlock\n"})
    assert standing(review(Seat([fault()]))) == ("block", {"F1": "confirmed"})


def test_a_proof_that_never_reproduced_fixes_nothing_by_passing(desk, review):
    review(Seat([{**fault(), "proof": "grep -q unlock cache.py"}]))
    desk.write(FIX)
    assert standing(review(Seat())) == ("block", {"F1": "unchecked"})


@pytest.mark.parametrize(("third", "status"), [("unsure", "disputed"), ("refute", "refuted")])
def test_while_its_proof_fails_only_every_seat_can_refute_a_finding(desk, review, third, status):
    assert standing(review(Seat(PROVED), Seat(check="refute"), Seat(check=third)))[1] == {"F1": status}
    desk.write({"notes.txt": "Unrelated.\n"})
    verdict = review(Seat(check="refute"), Seat(check="refute"), Seat(check=third)).verdict
    assert verdict == ("pass" if status == "refuted" else "block")


def test_a_check_can_bring_the_proof(review):
    checker = Seat(check={"The lock leaks": {"verdict": "confirm", "proof": SCRIPT}})
    assert review(Seat([fault()]), checker).findings[0].proof.result == "reproduced"


def test_a_proof_that_hangs_has_failed(review, monkeypatch):
    monkeypatch.setattr(procedure, "PROOF_SECONDS", 0.3)
    assert review(Seat([{**fault(), "proof": "sleep 50"}])).findings[0].proof.result == "fails-on-base"


def test_with_running_off_no_seat_has_a_tool_and_a_proof_is_only_kept(desk, world):
    seat = Seat([{**fault(), "proof": f"touch {world.folder}/ran"}])
    assert desk.review(seat).findings[0].proof.result == "not-run"
    assert not seat.calls[0].run_tool and "proof" not in seat.calls[0].prompt and not (world.folder / "ran").exists()


def test_a_projects_test_turns_proofs_on_and_every_format_leads_with_them(world, panel):
    require_sandbox()
    world.git("checkout", "-q", "main")
    world.commit({".agent-chorus.toml": 'test = "make check"\n'})
    world.git("checkout", "-q", "work")
    panel.script({"find": {"findings": [fault("Worse", "blocker"), *PROVED]}})
    first = panel.review(code=1)["findings"][0]
    assert (first["id"], first["proof"]) == (
        "F2",
        {"script": SCRIPT, "output": "never released", "result": "reproduced"},
    )
    assert "make check" in panel.calls()[0]["prompt"] and world.run("review", "--proof", "F2").out == f"{SCRIPT}\n"
    for form in ("text", "markdown", "sarif"):
        shown = panel.run("review", "--format", form, code=1).out
        assert shown.index("reproduced") < shown.index("Worse")
    assert panel.review("--no-run", "--fresh", code=1)["findings"][1]["proof"]["result"] == "not-run"


def test_without_a_sandbox_run_is_refused_and_the_projects_setting_is_a_note(world, panel):
    (broken := world.folder / "bin").mkdir()
    for name in ("bwrap", "sandbox-exec"):
        (broken / name).write_text("#!/bin/sh\nexit 1\n")
        (broken / name).chmod(0o755)
    world.env["PATH"] = f"{broken}:{world.env['PATH']}"
    assert "error" in panel.script({}).review("--run", code=2) and not panel.calls()
    (world.folder / "try.toml").write_text('test = "make check"\n')
    assert "nothing was run" in panel.review("--config", "../try.toml")["warnings"][0]


def test_an_earlier_refutation_does_not_close_what_a_proof_has_since_reproduced(desk, review):
    review(Seat([fault()]), Seat(check="refute"))
    desk.write({"notes.txt": "The caller has changed.\n"})
    assert standing(review(Seat(PROVED), Seat())) == ("block", {"F1": "unchecked"})


def test_a_proof_that_passes_because_its_file_was_renamed_fixes_nothing(review, world):
    review(Seat(PROVED))
    world.git("mv", "cache.py", "moved.py")
    assert standing(review(Seat())) == ("block", {"F1": "unchecked"})


def test_a_proof_that_passes_once_its_test_is_weakened_fixes_nothing(desk, review):
    desk.write({"test_lock.sh": SCRIPT})
    review(Seat([{**fault(), "proof": "test ! -e test_lock.sh || sh test_lock.sh"}]))
    desk.write({"test_lock.sh": "true", "notes.txt": "More.\n"})
    assert standing(review(Seat())) == ("block", {"F1": "unchecked"})


@pytest.mark.parametrize("why", ["a weakened test", "a fix that a finder saw through", "a merged report"])
def test_a_passing_proof_that_has_been_doubted_fixes_nothing_later(desk, review, why):
    desk.write({"test_lock.sh": SCRIPT})
    found = [{**fault(), "proof": "test ! -e test_lock.sh || sh test_lock.sh"}]
    if why == "a merged report":
        found.append({**fault("Another"), "proof": "false"})
    review(Seat(found), Seat(check={"Another": {"verdict": "confirm", "same_as": "The lock leaks"}}))
    desk.write({"test_lock.sh": "true"} if why == "a weakened test" else FIX)
    review(Seat([fault()] if "finder" in why else ()), Seat())
    desk.write({"README.md": "Unrelated.\n"})
    assert review(Seat(), Seat()).verdict == "block"
