"""Each real agent in a seat: its conversation, its failures and its usage, against a scripted model."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from programs import ACP_AGENTS, AGENTS
from scripted_model import HttpError, Shell
from support import CLOSE, PACKET
from test_harnesses import interactive

PLAN = ["--subject", "Which lock?", "--packet-file", "-"]


def turns_in(prompt):
    return [int(number) for number in re.findall(r"(?m)^Turn (\d+) — ", prompt)]


def drive(talk, agent, *flags, **options):
    return talk.run("drive", "--agent", 2, "--harness", agent, "--max-turns", 1, "--json", *flags, **options)


def tokens(usage):
    return usage["input_tokens"], usage["output_tokens"]


def reported(requests):
    return sum(it.input_tokens for it in requests), sum(it.output_tokens for it in requests)


@pytest.mark.parametrize(("agent", "peer"), [("opencode", "claude"), ("copilot", "codex"), ("qwen", "claude")])
def test_an_acp_agent_holds_a_discussion_and_resumes_it_after_a_restart(rig, agent, peer):
    rig.model.answer(lambda it: CLOSE if "The turn limit is reached" in it.prompt else f"The view of {it.harness}.")
    seats = ["--seat", peer, "--seat", f"{agent}:{'s/' if agent == 'opencode' else ''}other", "--json"]
    first = rig.run("convene", *PLAN, *seats, "--turn-limit", 5, "--max-calls", 3, stdin=PACKET, code=2)
    assert tokens(first.json["usage"]) == reported(rig.model.requests)
    second = rig.run("convene", "--id", first.json["id"], *seats)

    assert second.json["consensus"]["decision"] == "Use flock." and "new conversation" not in second.err
    assert [turn["body"] for turn in second.json["turns"][1:-1]] == [f"The view of {it}." for it in (agent, peer) * 2]
    asked = [request for request in rig.model.requests if request.harness == agent]
    assert [(turns_in(it.prompt), it.model) for it in asked] == [([1], "other"), ([3], "other"), ([5], "other")]
    assert asked[-1].messages.count(("assistant", f"The view of {agent}.")) == 2
    assert [run.err.count(f"agent2: {agent} ") for run in (first, second)] == [1, 1]  # one start for each run
    assert agent not in rig.execute(["ps", "-eo", "args"]).out


@pytest.mark.parametrize("agent", AGENTS)
def test_usage_is_what_the_model_reported_and_its_errors_are_never_turns(rig, agent):
    talk = rig.start()
    long_answer = "\n".join(f"Reason {number} is née {number * 7}." for number in range(9000))  # past a pipe's buffer

    def answers(text):
        rig.model.requests.clear()
        rig.model.answer(lambda request: text if request.output else Shell("ls"))
        usage, requests = drive(talk, agent).json["usage"], rig.model.requests
        assert talk.turns()[-1]["body"] == text and len(requests) == 2
        assert tokens(usage) == reported(requests[-1:] if agent == "opencode" else requests)  # see its file
        if agent == "opencode":
            assert usage["cost_usd"] == pytest.approx((reported(requests)[0] + 10 * reported(requests)[1]) / 1e6)
        assert (usage["cost_usd"] is not None) == (agent in ("claude", "opencode"))
        talk.send(1)
        return usage["cost_usd"]

    def fails(error, *flags):
        rig.model.answer(lambda _request: error)
        failed = drive(talk, agent, *flags, code=2, env={"CLAUDE_CODE_MAX_RETRIES": "1"})
        assert len(talk.turns()) == 3 and "new conversation" not in failed.err
        return failed.json["failure"], failed.json["message"]

    first_price = answers("Use flock.")
    kind, message = fails(HttpError(400, "That request is malformed."))
    assert kind == "crashed" and "That request is malformed." in message
    kind, message = fails(HttpError(429, "Rate limit reached.", {"Retry-After": 1}), "--turn-timeout", 40)
    assert kind == "rate-limit" and re.search("Rate limit|429", message)
    assert answers(long_answer) == pytest.approx(first_price)  # the same tokens, not the conversation's total
    assert ("assistant", "Use flock.") in rig.model.requests[0].messages


@pytest.mark.parametrize("agent", ACP_AGENTS)
def test_an_acp_agent_outlives_a_lost_session_attaches_no_file_and_answers_without_a_permission(rig, agent):
    (rig.repo / "private.txt").write_text("a-word-that-only-the-file-holds")
    talk = rig.start(packet=PACKET.replace("README.md:1", "@private.txt"))
    lost = {"version": 1, "harness": agent, "session": "11111111-2222-3333-4444-555555555555", "seen": 1, "wrote": 0}
    (talk.runtime / "conversation-agent2.json").write_text(json.dumps(lost))

    def model(request):
        assert turns_in(request.prompt) == [1] and "only-the-file" not in json.dumps(request.body)
        yield Shell("touch trespass")
        yield "That was not allowed."

    rig.model.play(agent, model)
    driven = drive(talk, agent)
    assert "starts a new conversation" in driven.err and driven.json["seats"]["agent2"]["model"]
    assert talk.turns()[-1]["body"] == "That was not allowed." and not (rig.repo / "trespass").exists()


@pytest.mark.parametrize("agent", ACP_AGENTS)
def test_an_acp_agent_whose_key_is_refused_fails_as_auth(rig, agent):
    rig.model.answer(lambda _request: HttpError(401, "Incorrect API key provided."))
    assert drive(rig.start(), agent, code=2).json["failure"] == "auth"


def test_a_remark_that_a_stop_hook_draws_from_claude_is_not_posted(rig):
    block = """grep -q '"stop_hook_active": *true' || echo '{"decision": "block", "reason": "Check the notes."}'"""
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": block}]}]}
    (rig.home / ".claude/settings.json").write_text(json.dumps({"hooks": hooks}))
    rig.model.answer(lambda request: "Nothing to add." if "Check the notes." in request.text else "Use flock.")
    talk = rig.start()
    usage = drive(talk, "claude").json["usage"]
    assert talk.turns()[-1]["body"] == "Use flock." and len(rig.model.requests) == 2
    assert tokens(usage) == reported(rig.model.requests)


def test_a_stop_hook_of_the_users_draws_no_remark_from_codex(rig):
    block = """grep -q '"stop_hook_active": *true' || echo '{"decision": "block", "reason": "Check the notes."}'"""
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": block}]}]}
    (rig.home / ".codex/hooks.json").write_text(json.dumps({"hooks": hooks}))
    interactive(rig, "codex")  # in which the user trusts it
    rig.model.answer(lambda request: "Nothing to add." if "Check the notes." in request.text else "Use flock.")
    assert rig.headless("codex", "Which lock?").out.strip() == "Nothing to add."
    talk = rig.start()
    drive(talk, "codex")
    assert talk.turns()[-1]["body"] == "Use flock."


def test_claude_answers_after_a_call_that_left_a_background_command(rig):
    rig.model.answer(lambda it: "Use flock." if it.output else Shell("sleep 100", {"run_in_background": True}))
    talk = rig.start()
    drive(talk, "claude")
    talk.send(1)
    rig.model.requests.clear()
    rig.model.answer(lambda _request: "Still flock.")
    usage = drive(talk, "claude").json["usage"]
    assert (talk.turns()[-1]["body"], usage["calls"], tokens(usage)) == (
        "Still flock.",
        1,
        reported(rig.model.requests),
    )


def test_inside_the_sandbox_of_codex_a_run_is_refused_with_the_command_to_run_outside(rig):
    (rig.repo / "packet.md").write_text(PACKET)
    convene = [*rig.command, "convene", *PLAN[:-1], "packet.md", "--seat", "claude", "--seat", "qwen"]
    rig.model.answer(lambda request: "Done." if request.output else Shell(shlex.join(convene)))
    rig.headless("codex", "Convene")
    output = rig.model.requests[-1].output
    assert "cannot start inside this sandbox" in output and shlex.join(convene) in output and not rig.store.exists()


def test_agents_on_the_official_python_sdk_complete_a_discussion(world):
    seat = "acp:" + shlex.join([sys.executable, str(Path(__file__).with_name("sdk_agent.py")), CLOSE])
    result = world.run("convene", *PLAN, "--seat", seat, "--seat", seat, "--turn-limit", 5, "--json", stdin=PACKET).json
    assert [turn["body"] for turn in result["turns"][1:]] == [*(f"Prompt {n}: reject_once." for n in "1122"), CLOSE]
    assert tokens(result["usage"]) == (500, 50)
