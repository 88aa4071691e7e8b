"""However a build stops, nothing that the author wrote is lost, and a resume repeats no finished call."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from support import World, until
from support.workshop import BROKEN, CALC, DOUBLE, FAULT, GATE, TASK, TEST, Workshop, id_in, writes

KILLED = Path(__file__).parents[1] / "support/killed.py"
STRIDE = 1 if os.environ.get("EVERY_STEP") else 37


def stored(world, build_id):
    [path] = world.store.rglob(f"*{build_id}*/runtime/build.json")
    return path


def open_discussions(world):
    return [path for path in world.store.rglob("conversation.md") if "\nSTATUS: Open" in path.read_text()]


def test_the_work_of_an_author_that_fails_is_committed(shop, world):
    shop.script(write=[writes(DOUBLE, exit=1), writes()])
    result = shop.build(code=2)
    assert (result["state"], result["failure"]) == ("incomplete", "crashed")
    assert shop.file(result, "calc.py") == DOUBLE["calc.py"]

    resumed = world.execute(shlex.split(result["resume"])).json
    assert (resumed["state"], resumed["commit"], resumed["usage"]["calls"]) == ("done", result["commit"], 3)
    assert "cut short" in shop.prompt("write", 1)


@pytest.mark.parametrize(("flag", "error"), [("--turn-timeout", "command-failed"), ("--timeout", "bound")])
def test_the_work_of_an_author_that_runs_out_of_time_is_committed(shop, flag, error):
    shop.script(write=writes(DOUBLE, after="never"))
    seconds = 0.5
    while not shop.has_called("write"):  # on a busy machine, the time may be up before it has written
        result = shop.build(flag, seconds := 2 * seconds, code=2)
    assert (result["state"], result["error"], shop.file(result, "calc.py")) == ("incomplete", error, DOUBLE["calc.py"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_work_of_an_author_outlasts_a_signal_and_the_sweep_of_another_run(shop, world, number):
    shop.script(write=[writes({**DOUBLE, "new/a.py": "a = 1\n"}, shell="rm README.md", after="never"), writes()])
    world.commit()
    running = shop.start()
    until(lambda: shop.has_called("write"))
    assert shop.resume(id_in(running.err), code=2)["error"] == "locked"
    running.process.send_signal(number)
    running.finish(130 if number == signal.SIGINT else -number)
    world.run("ask", "Why?", "--seat", "cmd:echo Because.")
    kept = [path for it in world.run("show", id_in(running.err)).values("KEPT") for path in Path(it).rglob("a.py")]
    assert bool(kept) == (number == signal.SIGKILL)

    result = world.run("build", "--id", id_in(running.err), "--gate", GATE, "--no-sandbox", "--json").json
    changed = world.git("diff", "--name-status", "main", result["branch"]).split()
    assert (result["state"], changed) == ("done", ["D", "README.md", "M", "calc.py", "A", "new/a.py"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_review_that_was_stopped_is_closed_and_never_resumed_by_itself(shop, world, number):
    shop.script(write=writes(DOUBLE), find=[{"after": "never"}, {}])
    running = shop.start()
    until(lambda: shop.has_called("find"))
    running.process.send_signal(number)
    stopped = running.finish(None)
    assert " review --id" not in stopped.err
    review_id = id_in(stopped.err.partition("STATUS: review")[2])
    assert "build --id" in world.refused("review", "--id", review_id, "--seat", shop.seat)
    assert len(open_discussions(world)) == (1 if number == signal.SIGINT else 2)
    assert shop.resume(id_in(stopped.err))["state"] == "done" and not open_discussions(world)


def test_a_failed_reviewer_leaves_the_build_incomplete(shop):
    shop.script(write=writes(DOUBLE), find=[{"exit": 1}, {}])
    result = shop.build(code=2)
    assert (result["state"], result["review"]["verdict"]) == ("incomplete", "incomplete")
    assert shop.resume(result["id"])["state"] == "done" and shop.calls() == {"write": 1, "find": 2}


def test_calls_and_rounds_count_across_resumes(shop):
    shop.script(write=writes(DOUBLE), find={"findings": [FAULT]}, fix=writes(BROKEN))
    result = shop.build("--max-calls", 2, code=2)
    assert (result["error"], shop.resume(result["id"], "--max-calls", 2, code=2)["error"]) == ("bound", "bound")
    assert shop.calls() == {"write": 1, "find": 1}
    assert shop.resume(result["id"], "--rounds", 1, code=1)["usage"]["calls"] == 3


def test_the_operator_can_add_a_remark_and_cancel(shop, world):
    shop.script(write=writes(BROKEN, after="go"), fix=writes(DOUBLE, after="never"))
    running = shop.start()
    until(lambda: shop.has_called("write"))
    world.run("steer", "--id", id_in(running.err), "--message", "Keep it short.")
    (shop.folder / "go").touch()
    until(lambda: shop.has_called("fix"))
    world.run("steer", "--id", id_in(running.err), "--close")
    result = running.finish(2).json
    assert (result["error"], result["resume"], shop.file(result, "calc.py")) == ("closed", None, DOUBLE["calc.py"])
    assert "Keep it short." in shop.prompt("fix")


@pytest.mark.parametrize("task", ["write", "find"])
def test_a_branch_that_someone_has_moved_is_not_overwritten_and_not_done(shop, world, task):
    other = world.git("commit-tree", "-p", "HEAD", "-m", "Theirs", "HEAD^{tree}")
    move = f"git -C {world.repo} branch -f work {other}"
    shop.script(**{"write": writes(DOUBLE), task: writes(DOUBLE, shell=move) if task == "write" else {"shell": move}})
    result = shop.build("--branch", "work", code=2)
    assert (result["state"], result["error"], world.git("rev-parse", "work")) == ("incomplete", "stale", other)
    world.git("branch", "-f", "work", result["commit"])
    assert shop.resume(result["id"])["state"] == "done" and shop.calls() == {"write": 1, "find": 1}


def test_a_branch_that_is_checked_out_is_not_moved(shop, world):
    shop.script(write=writes(DOUBLE, shell=f"git -C {world.repo} switch -q work"))
    result = shop.build("--branch", "work", code=2)
    assert (result["error"], world.git("rev-parse", "HEAD")) == ("conflict", shop.base)
    world.git("switch", "-q", "main")
    assert shop.file(shop.resume(result["id"]), "calc.py") == DOUBLE["calc.py"]


def test_the_store_chooses_nothing_that_runs_and_cannot_vouch_for_the_gate(shop, world):
    shop.script(write=writes(BROKEN), fix=writes())
    build_id = shop.build("--max-calls", 1, code=2)["id"]
    path, mark = stored(world, build_id), world.folder / "ran"
    fields = json.loads(path.read_text())
    fields["build"]["with"].update(gate=f"touch {mark}", state="done")
    path.write_text(json.dumps(fields))
    assert shop.resume(build_id, gate=None, code=2)["error"] == "usage"

    offered = world.run("list", "--json").out + world.run("list").out
    assert "build --id" in offered and not any(flag in offered for flag in ("--gate", "--author", "--no-sandbox"))

    run = path.with_name("run.json")
    run.write_text(json.dumps({"version": 1, "resume": f"build --author 'cmd:touch {mark}' --seat cmd:true"}))
    assert world.run("build", "--id", build_id, "--gate", GATE, "--json", code=2).json["error"] == "forbidden"
    assert shop.resume(build_id, code=1)["state"] == "blocked" and not mark.exists()


@pytest.mark.parametrize("damage", [("", "{"), ('"version": 1', '"version": 2'), ('"tip": "', '"tip": "--')])
def test_a_state_that_cannot_be_read_is_refused(shop, world, damage):
    path = stored(world, build_id := shop.build("--max-calls", 1, code=2)["id"])
    path.write_text(path.read_text().replace(*damage, 1))
    assert shop.resume(build_id, code=2)["error"] == "damaged"


def test_a_build_that_is_killed_at_any_step_goes_on_to_the_same_end(tmp_path):
    """It has a changed test, a credential, a finding with a proof, a fix and a merge. `make soak` tries every step."""
    wrong = {
        "calc.py": DOUBLE["calc.py"].replace("2 * a", "4"),
        "test_calc.py": TEST + "    assert calc.double(2) == 4\n",
    }
    proof = "python3 -B -c 'import calc; assert not hasattr(calc, \"double\") or calc.double(3) == 6'"

    def attempt(step):
        (tmp_path / str(step)).mkdir()
        shop = Workshop(world := World(tmp_path / str(step)))
        shop.script(
            write=writes({**wrong, ".env": "A=1"}),
            fix=writes(DOUBLE),
            find=[{"findings": [{**FAULT, "proof": proof}]}, {}],
        )
        killed = world.execute([sys.executable, "-S", KILLED, step, *shop.words(TASK, "--merge")], code=None)
        if step:
            assert killed.code == -signal.SIGKILL
            state = [(world.repo / name).read_text() for name in wrong]
            assert state in ([CALC, TEST], [DOUBLE["calc.py"], wrong["test_calc.py"]]), step
            result = shop.resume(id_in(killed.err), "--merge", code=None)
            assert result.get("state") == "done" or result["error"] == "closed", (step, result)
        assert shop.calls() == {"write": 1, "fix": 1, "find": 2}, step
        assert (world.repo / "calc.py").read_text() == DOUBLE["calc.py"] and not world.git("status", "--porcelain"), (
            step
        )
        assert world.git("rev-list", "--count", "HEAD") == "4" and not open_discussions(world), step
        assert [path.read_text() for path in world.home.glob(".cache/*/*/not-committed/.env")] == ["A=1"], step
        return killed

    steps = int(attempt(0).err.rpartition("STEPS: ")[2])
    assert steps > 50
    for step in range(1, steps + 1, STRIDE):
        attempt(step)
