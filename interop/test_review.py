"""`review`, `ask` and `decide` with the real programs in the seats, and the manual's recipes as they are written."""

import json
import re
import shlex

import jsonschema
import pytest

from programs import AGENTS, sarif_schema
from scripted_model import Shell, structured
from support import CLOSE, PROJECT
from support.inert import HOSTILE
from support.panel import Panel, fault, start_branch

SEATS = ("claude", "codex", "gemini", "opencode")


def reviewer(request):
    """Claude finds one fault, and every seat confirms it."""
    assert "+    lock()" in request.text
    if '{"checks"' in request.text:
        return json.dumps({"checks": [{"id": "F1", "verdict": "confirm", "evidence": f"{request.harness} traced it."}]})
    if request.harness == "claude":
        return structured(request, {"findings": [{**fault(), "proof": None}], "complete": True, "reason": None})
    return '```json\n{"findings": []}\n```'


def seat_flags(*seats):
    return [word for seat in seats for word in ("--seat", seat)]


def test_four_agents_get_the_diff_and_check_a_finding_in_new_conversations(rig):
    start_branch(rig)
    rig.run("install")  # as a user would have it
    del rig.env["GEMINI_CLI_TRUST_WORKSPACE"]
    rig.model.answer(reviewer)
    result = rig.run("review", *seat_flags(*SEATS), "--json", code=1).json
    [finding] = result["findings"]
    assert (finding["status"], finding["found_by_names"], result["absent"]) == ("confirmed", ["claude"], [])
    assert sorted(check["evidence"] for check in finding["checks"]) == [f"{seat} traced it." for seat in SEATS[1:]]
    assert result["usage"]["calls"] == len(rig.model.requests) == 7
    assert not [role for request in rig.model.requests for role, _ in request.messages if role == "assistant"]


@pytest.mark.parametrize("harness", SEATS)
def test_a_follow_up_resumes_the_agents_own_conversation(rig, harness):
    start_branch(rig)
    rig.model.answer(lambda _: "Use flock.")
    first = rig.run("ask", "Which lock?", "--seat", harness, "--json").json["id"]
    rig.run("ask", "And on macOS?", "--continue", first, "--seat", harness)
    request = rig.model.requests[-1]
    assert ("assistant", "Use flock.") in request.messages and "Which lock?" not in request.prompt


def test_six_agents_decide_and_a_dissent_is_recorded_in_its_own_words(rig):
    start_branch(rig)

    def agent(request):
        if "you are asked to sign it" in request.prompt:
            return "SIGN: dissent\nNFS loses the lock." if request.harness == "qwen" else "SIGN: agree"
        if "without seeing the others" in request.prompt:
            assert "would use flock" not in request.text
            return f"{request.harness} would use flock."
        return CLOSE

    rig.model.answer(agent)
    result = rig.run("decide", "Which lock?", *seat_flags(*AGENTS), "--json").json
    assert list(result["signatures"].values()) == [*["agree"] * 5, "dissent"]
    assert result["usage"]["calls"] == len(rig.model.requests) == 12
    record = rig.run("export", "--id", result["id"], "--decision").out
    assert "NFS loses the lock." in record and all(f"{harness} would use flock." in record for harness in AGENTS)


def test_claude_code_finds_the_skill_and_runs_a_review_with_itself_in_a_seat(rig):
    start_branch(rig)
    rig.run("install")
    helper = rig.home / ".claude/skills/second-opinion/../agent-chorus/scripts/agent_chorus.py"

    def script(request):
        if "Get me a review" not in request.text:
            return reviewer(request)
        assert "Get a second opinion from the other coding agents" in json.dumps(request.body)
        return request.output or Shell(f"python3 {helper} review --seat claude --seat codex")

    rig.model.answer(script)
    shown = rig.headless("claude", "Get me a review.", "--allowedTools=Bash").out
    assert "F1 major confirmed cache.py:2" in shown and "VERDICT: block" in shown


def test_the_sarif_of_every_verdict_passes_the_schema(world):
    start_branch(world)
    panel, validator = Panel(world), jsonschema.Draft4Validator(sarif_schema())
    odd = [
        fault(path="", line=None),
        fault("Odd", "blocker", "a b/é.py", 0, "\n".join(HOSTILE)),
        fault("Small", "minor"),
    ]
    for scripts, flags, code in (
        (({"find": {"findings": odd}}, {"check": {"checks": {"Odd": "refute"}}}), [], 1),
        (({}, {"find": {"exit": 1}}), ["--fresh"], 2),
        (({},), ["--staged"], 0),
    ):
        sarif = panel.script(*scripts).run("review", "--format", "sarif", *flags, code=code).json
        validator.validate(sarif)
        [run] = sarif["runs"]
        assert run["invocations"][0]["executionSuccessful"] == (code != 2) and len(run["results"]) == 2 * (code == 1)
    assert not validator.is_valid({**sarif, "runs": [{**run, "results": [{"level": "blocker"}]}]})


def hook():
    return re.search(r"```sh\n(#!.*?)```", (PROJECT / "docs/review.md").read_text(encoding="utf-8"), re.DOTALL)[1]


def put_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_the_pre_push_hook_stops_a_push_until_the_review_passes(rig):
    start_branch(rig)
    rig.git("init", "-q", "--bare", "../origin.git")
    rig.git("remote", "add", "origin", "../origin.git")
    put_program(rig.folder / "bin/agent-chorus", f'#!/bin/sh\nexec {shlex.join(rig.command)} "$@"\n')
    put_program(rig.repo / ".git/hooks/pre-push", hook())
    rig.run("seats", "--default", "claude")
    rig.git("push", "--no-verify", "origin", "main")

    rig.model.answer(lambda _: "I cannot review this.")
    assert "VERDICT: incomplete" in rig.execute(["git", "push", "origin", "work"], code=1).out
    rig.model.answer(reviewer)
    (rig.repo / "cache.py").write_text("A fix that is not committed, and so not pushed.\n")
    assert "VERDICT: block" in rig.execute(["git", "push", "origin", "work"], code=1).out
    assert "work" not in rig.git("ls-remote", "origin")

    calls = len(rig.model.requests)
    rig.run("review", "--dismiss", "F1", "--reason", "Accepted.")
    rig.git("tag", "v1")
    rig.git("push", "origin", "work", "v1")
    assert "refs/heads/work" in rig.git("ls-remote", "origin")
    rig.git("push", "origin", ":work")
    assert len(rig.model.requests) == calls
