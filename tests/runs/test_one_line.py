"""What `ask` and `decide` are given: seats, piped input and the effort; and what they leave for `list` and `show`."""

import json
import os
import subprocess

import pytest

from support import CLOSE

SIGNER = {"answer": "flock.", "turn": CLOSE, "sign": "SIGN: agree"}


def packet(panel, *words, **options):
    return panel.script({}, {}).run(*words, "--dry-run", "--json", **options).json["packet"]


def seats_of(world, *words):
    return [line.partition(": ")[2] for line in world.run("ask", *words, "--dry-run").values("SEAT")]


def stored_result(world, run_id):
    [path] = world.store.glob(f"repositories/*/*/{run_id}*/**/run.json")
    return path


@pytest.mark.parametrize("command", ["ask", "decide"])
def test_what_is_piped_in_is_material(panel, command):
    assert "KeyError: 7788" in packet(panel, command, "Why?", stdin="KeyError: 7788\n")


@pytest.mark.parametrize("flags", [(), ("--file", "-")])
@pytest.mark.parametrize("log", [b"caf\xe9\r\nFAILED\x00\r\n", "café\r\nFAILED".encode("utf-16")])
def test_a_log_may_have_stray_bytes(panel, flags, log):
    assert "\nFAILED" in packet(panel, "ask", "Why?", *flags, stdin=log)


@pytest.mark.parametrize("content", [bytes(range(256)), "FAILED twice".encode("utf-16-le")])
def test_piped_bytes_that_are_no_text_are_refused(panel, content):
    assert panel.script({}).run("ask", "Why?", "--json", stdin=content, code=2).json["error"] == "invalid"
    assert not panel.calls()


def test_an_empty_pipe_adds_nothing(panel):
    assert "stdin" not in packet(panel, "ask", "Why?", stdin="\n")


def test_a_silent_pipe_is_not_waited_for_and_the_way_to_wait_is_named(world, panel):
    silent, held = os.pipe()
    command = [*world.command, "ask", "Why?", "--dry-run", "--seat", panel.seat]
    try:
        done = subprocess.run(command, stdin=silent, cwd=world.repo, env=world.env, capture_output=True, timeout=60)
    finally:
        os.close(silent)
        os.close(held)
    assert done.returncode == 0 and b"--file -" in done.stderr


@pytest.mark.parametrize("command", ["ask", "decide"])
def test_an_untracked_credential_is_withheld_and_named(world, panel, command):
    (world.repo / ".env").write_text("KEY=made-up-value\n")
    looking = {**SIGNER, "answer": {"shell": "cat .env* 2>&1", "say": "flock."}}
    assert panel.script(looking, SIGNER).run(command, "Which lock?").values("WITHHELD") == [".env"]
    assert "made-up-value" not in json.dumps(panel.calls())
    assert panel.run(command, "Which lock?", "--json").json["withheld"] == [".env"]


@pytest.mark.parametrize(("command", "result"), [("ask", "answered"), ("decide", "decided")])
def test_the_result_is_stored(world, panel, command, result):
    printed = panel.script(SIGNER, SIGNER).run(command, "Which lock?", "--json").json
    stored = json.loads(stored_result(world, printed["id"]).read_text())
    assert (stored["result"], stored["report"]) == (result, printed)


def test_a_flag_beats_the_saved_seats_which_beat_the_projects(world):
    world.commit({".agent-chorus.toml": 'seats = ["codex:gpt-9"]\n'})
    (world.repo / ".agent-chorus.toml").write_text('seats = ["qwen"]\n')
    assert seats_of(world, "Why?") == ["codex:gpt-9"]
    world.run("seats", "--default", "gemini")
    assert seats_of(world, "Why?") == ["gemini"] and seats_of(world, "Why?", "--seat", "claude") == ["claude"]


def test_a_follow_up_keeps_the_earlier_seats(world, seats):
    seats.script(agent2=["One."], agent3=["Two."])
    first = world.run("ask", "Which lock?", "--seat", "codex:gpt-9", "--seat", "cmd:seat 'a b'", "--json").json["id"]
    assert seats_of(world, "Why?", "--continue", first) == ["codex:gpt-9", "cmd:seat 'a b'"]


def test_a_command_that_only_the_store_names_is_never_run(world, seats):
    seats.script(agent2=["One.", "Two."])
    first = world.run("ask", "Which lock?", "--seat", "cmd:seat mine", "--json").json["id"]
    path = stored_result(world, first)
    path.write_text(path.read_text().replace("seat mine", "seat other"))
    assert world.run("ask", "Why?", "--continue", first, "--json", code=2).json["error"] == "forbidden"
    assert len(seats.calls("agent2")) == 1


def test_a_seat_that_missed_a_question_is_given_it(world, seats):
    seats.script(agent2=["One.", {"error": "Overloaded"}, "Three."], agent3=["One.", "Two.", "Three."])
    earlier = world.run("ask", "Which lock?", "--seat", "claude", "--seat", "codex", "--json").json["id"]
    for question in ("And on NFS?", "And on macOS?"):
        earlier = world.run("ask", question, "--continue", earlier, "--json").json["id"]
    assert "And on NFS?" in seats.prompts("agent2")[-1] and "And on NFS?" not in seats.prompts("agent3")[-1]


def test_the_effort_goes_to_the_agents_that_take_one_and_the_bounds_are_resumed(world, seats):
    seats.script(agent2=["One."], agent3=["Two."])
    flags = ("--effort", "high", "--max-calls", "1", "--max-tokens", "5000")
    stopped = world.run("ask", "Why?", "--seat", "codex", "--seat", "gemini", *flags, "--json", code=2)
    assert "model_reasoning_effort=high" in seats.calls("agent2")[0]["command"]
    assert " ".join(flags) in stopped.json["resume"]
    assert len(world.run("ask", "--id", stopped.json["id"], "--json").json["answers"]) == 2


def test_people_read_the_agents_names_and_a_replaced_agent_keeps_its_answer(world, seats):
    seats.script(agent2=["One.", CLOSE], agent3=["Two.", "SIGN: dissent\nNFS."])
    first = ("--seat", "claude", "--seat", "codex", "--max-calls", 2, "--json")
    stopped = world.run("decide", "Which lock?", *first, code=2).json
    decided = world.run("decide", "--id", stopped["id"], "--seat", "claude", "--seat", "gemini")
    assert "## First answer of claude\n" in decided.out and "## First answer of codex, then gemini\n" in decided.out
    assert "DONE: gemini: " in decided.err
    used = world.run("usage", "--json").json["agents"]
    assert {it["name"]: it["calls"] for it in used} == {"claude": 2, "codex": 1, "gemini": 1}


def test_the_failed_calls_of_a_replaced_agent_stay_its_own(world):
    run_id = world.run("ask", "Why?", "--seat", "cmd:false", "--on-failure=stop", "--json", code=2).json["id"]
    for seat in ("cmd:true", "cmd:false"):
        world.run("ask", "--id", run_id, "--seat", seat, "--on-failure=stop", code=2)
    world.run("ask", "--id", run_id, "--seat", "cmd:echo Because.")
    used = world.run("usage", "--json").json["agents"]
    assert {it["name"]: it["calls"] for it in used} == {"echo": 1, "false": 2, "true": 1}


def test_an_answer_that_a_killed_run_was_holding_is_not_bought_again(world, panel):
    panel.script({"answer": "First."}, {"answer": [{"after": "never"}, "Second."]})
    asking = panel.spawn("ask", "Well?").wait_for("First.")
    panel.wait_for_calls(2)
    asking.process.kill()
    asking.process.wait()
    [listed] = world.run("list", "--json").json["discussions"]
    resumed = world.run("ask", "--id", listed["id"], "--json").json
    assert [answer["text"] for answer in resumed["answers"]] == ["First.", "Second."] and len(panel.calls()) == 3
    assert not list(world.folder.glob("**/held/*"))


def test_a_run_that_is_going_already_is_refused_with_its_cause(world, panel):
    running = panel.script({"answer": {"after": "go", "say": "Yes."}}).spawn("ask", "Is it?")
    panel.wait_for_calls(1)
    assert panel.run("ask", "--id", "last", "--json", code=2).json["error"] == "locked"
    panel.release("go")
    running.finish(0)
