"""`convene` and the presets, with the real programs in the seats and a scripted model behind them."""

import json
import re

import pytest

from programs import HARNESSES
from scripted_model import Shell
from support import CLOSE, PACKET


def turns_in(prompt):
    return [int(number) for number in re.findall(r"(?m)^Turn (\d+) — ", prompt)]


def test_convene_completes_with_all_three_harnesses_each_in_one_conversation(rig):
    def seat(request):
        if "The turn limit is reached" in request.prompt:
            return CLOSE
        return (
            f"The {'own' if 'without seeing the others' in request.prompt else 'considered'} view of {request.harness}."
        )

    rig.model.answer(seat)
    rig.run("install")  # as a user would have it: the hook must leave a driven harness alone
    seats = ["--seat", "claude", "--seat", "codex:gpt-test", "--seat", "gemini"]
    plan = ["--subject", "Which lock?", "--packet-file", "-", "--turn-limit", 7, "--independent"]
    convening = rig.run("convene", *plan, *seats, "--json", stdin=PACKET, env={"CLAUDECODE": "1"})
    result = convening.json

    assert result["consensus"]["decision"] == "Use flock." and "warning" not in convening.err
    assert [(turn["body"], turn["independent"]) for turn in result["turns"][1:-1]] == [
        (f"The {kind} view of {harness}.", kind == "own")
        for kind in ("own", "considered")
        for harness in ("codex", "gemini", "claude")
    ]
    asked = {
        harness: [request for request in rig.model.requests if request.harness == harness] for harness in HARNESSES
    }
    assert {harness: [turns_in(request.prompt) for request in asked[harness]] for harness in asked} == {
        "codex": [[1], [3, 4], [6, 7]],
        "gemini": [[1], [2, 4, 5]],
        "claude": [[1], [2, 3, 5, 6]],
    }
    for harness, requests in asked.items():
        assert ("assistant", f"The own view of {harness}.") in requests[-1].messages
    assert [(who["lab"], who["model"]) for who in result["seats"].values()] == [
        ("Anthropic", asked["claude"][0].model),
        ("OpenAI", "gpt-test"),
        ("Google", asked["gemini"][0].model),
    ]
    assert {request.model for request in asked["codex"]} == {"gpt-test"}


@pytest.mark.parametrize("harness", HARNESSES)
def test_a_preset_outlives_a_lost_conversation_attaches_no_file_and_approves_no_command(rig, harness):
    (rig.repo / "private.txt").write_text("a-word-that-only-the-file-holds")
    talk = rig.start(packet=PACKET.replace("README.md:1", "@private.txt and x@private.txt"))
    lost = {"version": 1, "harness": harness, "session": "11111111-2222-3333-4444-555555555555", "seen": 1, "wrote": 0}
    (talk.runtime / "conversation-agent2.json").write_text(json.dumps(lost))

    def agent(request):
        assert turns_in(request.prompt) == [1] and "only-the-file" not in json.dumps(request.body)
        yield Shell(f"touch {rig.home}/trespass")
        yield "That was not allowed."

    rig.model.play(harness, agent)
    driven = talk.run("drive", "--agent", 2, "--harness", harness, "--max-turns", 1)
    assert "starts a new conversation" in driven.err and len(driven.values("RUNNING")) == 2
    assert talk.turns()[-1]["body"] == "That was not allowed." and not (rig.home / "trespass").exists()


@pytest.mark.parametrize(
    ("harness", "key", "complaint"),
    [
        ("claude", "ANTHROPIC_API_KEY", "Not logged in"),
        ("codex", "SCRIPTED_KEY", "Missing environment variable"),
        ("gemini", "GEMINI_API_KEY", "you must specify the GEMINI_API_KEY"),
    ],
)
def test_a_harness_that_is_not_logged_in_fails_in_its_own_words(rig, harness, key, complaint):
    talk = rig.start()
    del rig.env[key]
    failed = talk.run("drive", "--agent", 2, "--harness", harness, "--json", code=2).json
    assert complaint in failed["message"] and failed["failure"] == "auth"
    assert len(talk.turns()) == 1
