"""`drive --harness`, and what drive makes of an answer. The harnesses are stand-ins; interop/ runs the real ones."""

import json
import re
from pathlib import Path

import pytest

from agentchorus.harnesses.registry import HARNESSES
from support import CLOSE

PRESETS = {name: harness.headless for name, harness in HARNESSES.items() if harness.headless}
MARKS = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": "mine", "CODEX_THREAD_ID": "mine", "GEMINI_CLI": "1"}


def drive(talk, harness, *flags, **options):
    return talk.run("drive", "--agent", 2, "--harness", harness, "--max-turns", 1, *flags, **options)


@pytest.mark.parametrize(
    ("harness", "first", "resumed", "stamp"),
    [
        ("claude", "claude -p --output-format stream-json --verbose", "--resume session-0", "Anthropic · claude-large"),
        ("codex", "codex exec --json -", "resume session-0 -", "OpenAI · codex default"),
        ("gemini", "gemini -o json", "--resume session-0", "Google · gemini-large"),
    ],
)
def test_a_preset_posts_its_answers_and_is_sent_only_unread_turns(talk, seats, harness, first, resumed, stamp):
    seats.script(agent2=["Use flock.", CLOSE])
    assert drive(talk, harness, env=MARKS).value("RUNNING").startswith(f"agent2: {first}")
    talk.send(1, "And on NFS?")
    again = drive(talk, harness)
    assert again.value("DECISION") == "closed"
    one, two = seats.calls("agent2")
    assert again.value("RUNNING") == f"agent2: {' '.join(two['command'])}"
    assert again.value("RUNNING").startswith(f"agent2: {first.rstrip(' -')} {resumed}")
    assert "> Choose a lock" in one["prompt"] and not MARKS.keys() & one["env"].keys()
    assert re.findall(r"(?m)^Turn (\d)", two["prompt"]) == ["3"]
    assert [(turn["body"], turn["stamp"]) for turn in talk.turns()[1::2]] == [
        ("Use flock.", f"agent2 · {stamp}"),
        (CLOSE, f"agent2 · {stamp}"),
    ]


def test_the_model_and_effort_are_passed_on_and_recorded_and_not_left_for_the_next_sitter(world, talk, seats):
    seats.script(agent2=["One.", "Two."])
    (world.repo / ".git/HEAD").unlink()
    ran = drive(talk, "codex", "--model", "gpt-9", "--effort", "high", "--json")
    assert "codex exec --json --skip-git-repo-check --model gpt-9 -c model_reasoning_effort=high -" in ran.err
    assert ran.json["seats"]["agent2"] == {"lab": "OpenAI", "model": "gpt-9", "effort": "high"}
    talk.send(1)
    after = drive(talk, "gemini", "--json")
    assert after.json["seats"]["agent2"] == {"lab": "Google", "model": "gemini-large", "effort": "default"}
    assert "--resume" not in seats.calls("agent2")[1]["command"]


def test_a_conversation_that_cannot_be_resumed_is_begun_afresh_with_every_turn(talk, seats):
    seats.script(agent2=["One.", {"error": "No conversation found with session ID: session-0"}, "Two."])
    drive(talk, "claude")
    talk.send(1)
    assert "starts a new conversation" in drive(talk, "claude").err
    last = seats.calls("agent2")[-1]
    assert "--resume" not in last["command"] and re.findall(r"(?m)^Turn (\d)", last["prompt"]) == ["1", "2", "3"]
    assert talk.turns()[-1]["body"] == "Two."


def test_a_saved_session_cannot_become_an_option(talk, seats):
    seats.script(agent2=["One."])
    planted = {"version": 1, "harness": "gemini", "session": "--yolo", "seen": 1, "wrote": 0}
    (talk.runtime / "conversation-agent2.json").write_text(json.dumps(planted))
    assert "--yolo" not in drive(talk, "gemini").value("RUNNING")


@pytest.mark.parametrize(
    ("harness", "steps", "cause"),
    [
        ("claude", [{"error": "Not logged in"}], "claude reported an error:\n> Not logged in"),
        ("codex", [{"say": "Half", "error": "Out of credit", "exit": 1}], "status 1:\n> Out of credit"),
        ("gemini", [{"raw": "", "exit": 41}], "status 41:\n> The stand-in gave up."),
        ("gemini", [{"raw": "Update me!"}], "no result that can be read"),
        ("claude", ["", " \n"], "the answer is empty"),
    ],
)
def test_an_error_or_an_empty_answer_is_never_posted(talk, seats, harness, steps, cause):
    seats.script(agent2=steps)
    assert cause in drive(talk, harness, code=2).err
    assert "TURN: 1\n" in talk.path.read_text(encoding="utf-8") and len(seats.calls("agent2")) == len(steps)


def test_bad_preset_options_are_refused_before_anything_runs(world, talk, seats):
    assert "exclude each other" in drive(talk, "claude", "--", "seat", code=2).err
    assert "cannot be a model" in drive(talk, "claude", "--model=--dangerously-skip-permissions", code=2).err
    assert "no option for the effort" in drive(talk, "gemini", "--effort", "high", code=2).err
    assert "cannot run 'codex'" in drive(talk, "codex", env={"PATH": str(world.home)}, code=2).err
    assert seats.calls("agent2") == []


def test_a_peer_cannot_make_a_harness_attach_a_file():
    text = "> @.env a@b.txt \\@c"
    assert PRESETS["gemini"].disarm(text).startswith("> \\@.env a\\@b.txt \\@c\n")
    assert PRESETS["claude"].disarm(text).startswith("> \\@.env a@b.txt \\@c\n")
    assert PRESETS["codex"].disarm(text) == text


def test_an_illegal_move_is_put_to_the_model_once_more_with_the_legal_ones(world, seats):
    talk = world.start("--protocol", "review")
    talk.send(1, "A patch.")
    seats.script(agent2=["LABEL: Approve\nFine.", "LABEL: Fix\nRename it."])
    warned = drive(talk, "claude").err
    assert Path(re.search(r"saved in (\S+)\)", warned)[1]).read_text() == "LABEL: Approve\nFine."
    first, second = seats.prompts("agent2")
    assert "MOVE: Ship to Author" in first and "MOVE: Ship to Author" in second
    assert "> Approve is not a legal move" in second and "No turn is new." in second
    assert [(turn["label"], turn["body"]) for turn in talk.turns()[2:]] == [("Fix", "Rename it.")]


@pytest.mark.parametrize("named", ["agent2", "agent7"])
def test_an_answer_routed_to_itself_or_to_nobody_goes_round_the_ring(world, seats, named):
    talk = world.start("--agents", 3)
    seats.script(agent2=[f"My view.\nNEXT: {named}"])
    assert "so agent3 follows" in talk.run("drive", "--agent", 2, "--max-turns", 1, "--post-output", "--", "seat").err
    assert [(turn["body"], turn["next"]) for turn in talk.turns()[1:]] == [("My view.", "agent3")]


@pytest.mark.parametrize("act", [("steer", "--message"), ("invite", "--agent", 3, "--reason")])
def test_a_close_over_the_operators_unread_turn_is_asked_for_again_with_that_turn(talk, seats, act):
    revised = CLOSE.replace("Use flock.", "Use fcntl.")
    seats.script(agent2=[{"say": CLOSE, "after": ["go"]}, revised])
    running = talk.spawn("drive", "--agent", 2, "--post-output", "--", "seat")
    seats.running("agent2")
    talk.run(*act, "It must work on NFS.")
    seats.release()
    assert running.finish().value("DECISION") == "closed"
    assert "> It must work on NFS." in seats.prompts("agent2")[1] and "> Use flock." in seats.prompts("agent2")[1]
    assert talk.turns()[-1]["body"] == revised


def test_prompts_and_the_subject_are_utf8_in_an_ascii_locale(world, seats):
    talk = world.start(subject="どの鍵?")
    seats.script(agent2=["鍵なし。"])
    drive(talk, "codex", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    [call] = seats.calls("agent2")
    assert call["env"]["AGENT2AGENT_SUBJECT"].encode(errors="surrogateescape") == "どの鍵?".encode()
    assert "どの鍵?" in call["prompt"] and talk.turns()[-1]["body"] == "鍵なし。"
