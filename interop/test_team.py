"""`team run` with the real harnesses. The model is scripted."""

import json
import re

import pytest

from scripted_model import Shell, mcp_tool
from test_harnesses import interactive

HEADLESS = {
    "claude": ["claude", "-p", "--allowedTools=mcp__agent-chorus,Bash"],
    "codex": ["codex", "exec", "--dangerously-bypass-hook-trust"],
    "gemini": ["gemini", "--allowed-tools=mcp_agent-chorus_*,run_shell_command"],
}


def launch(rig, harness):
    return rig.run("team", "run", "core", "--", *HEADLESS[harness], stdin="Take the next issue.")


@pytest.mark.parametrize("harness", HEADLESS)
def test_with_no_install_a_launched_harness_claims_by_tool_commits_reports_and_is_merged(rig, harness):
    rig.commit()
    rig.run("team", "issue", "add", 1, "--title", "Lock the cache")
    rig.run("team", "verify", "set", "test -f lock.py")
    team = " ".join([*rig.command, "team"])

    def agent(_request):
        request = yield mcp_tool(harness, "team_issue_next")
        assert '#1 "Lock the cache"' in request.output
        request = yield mcp_tool(harness, "team_issue_claim", number=1)
        assert "Claimed #1" in request.output
        request = yield mcp_tool(harness, "team_reserve", keys=["lock.py"], issue=1)
        assert "Reserved lock.py" in request.output
        work = "touch lock.py && git add lock.py && git commit -qm 'Add the lock'"
        request = yield Shell(f"{work} && {team} report --state ready --summary Locked. --evidence Tested.")
        assert "core claims that #1 is ready" in request.output
        request = yield Shell(f"cd {rig.repo} && {team} participant merge core")
        assert "you were launched as lane core" in request.output
        yield "It is ready."

    rig.model.play(harness, agent)
    assert "It is ready." in launch(rig, harness).out
    merged = rig.run("team", "participant", "merge", "core")
    assert (merged.value("GATE"), merged.value("DONE")) == ("passed", "#1")
    assert rig.run("team", "retire", "core").values("REMOVED")


@pytest.mark.parametrize("harness", HEADLESS)
def test_after_install_a_lane_that_stops_is_sent_back_to_its_mail_and_learns_of_the_skill(rig, harness):
    rig.commit()
    rig.run("install", "--mcp", "--harness", harness)
    rig.run("team", "run", "core", "--", "true")
    rig.run("team", "say", "core", "A secret remark.")

    def agent(request):
        assert "coordinate" in json.dumps(request.body)
        request = yield "I will stop here."
        assert "your lane has 1 unread message" in request.prompt and "secret" not in request.prompt
        request = yield mcp_tool(harness, "team_mail_inbox", unread=True)
        assert "> A secret remark." in request.output
        yield "I have seen it."

    rig.model.play(harness, agent)
    assert "I have seen it." in launch(rig, harness).out
    assert len(rig.model.requests) == 3


def test_two_interactive_codex_lanes_each_act_as_themselves(rig):
    """Interactive Codex can leave its commands and servers to one background process, which has one environment."""
    rig.commit()
    status = " ".join([*rig.command, "team", "status"])

    def agent(request):
        if not request.output:
            return mcp_tool("codex", "team_status")
        seen = re.findall(r"YOU: (\w+)", request.text)
        return Shell(status) if len(seen) == 1 and "Process exited" not in request.output else f"I am {seen}."

    rig.model.answer(agent)
    for name in ("core", "api"):
        terminal = rig.terminal(*rig.command, "team", "run", name, "--provider", "codex").wait_for("Ask Codex")
        terminal.submit("Who are you?")
        terminal.wait_for(f"I am {[name, name]}.")


def trust_folders(terminal):
    """Interactive Claude Code asks before it adds a folder outside the project, such as the store."""

    def answer():
        screen = terminal.screen
        if "Yes, add it" in screen:
            terminal.press("Enter" if "❯ Yes, add it" in screen else "Down")
            terminal.wait_until(lambda: terminal.screen != screen, "the key to be taken")
        return "? for shortcuts" in screen

    terminal.wait_until(answer, "the prompt")


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_an_idle_interactive_agent_in_a_lane_wakes_for_mail_and_then_for_an_offer(rig, harness):
    rig.commit()
    (rig.home / ".claude/settings.json").write_text(json.dumps({"permissions": {"allow": ["mcp__agent-chorus"]}}))
    rig.run("install", "--harness", harness)
    peer = rig.folder / "peer"
    rig.git("worktree", "add", "-q", peer)
    rig.run("team", "join", "peer", cwd=peer)
    rig.run("team", "issue", "claim", 1, cwd=peer)

    def agent(_request):
        request = yield "Idle at first."
        assert "your lane has 1 unread message" in request.prompt and "secret" not in request.prompt
        request = yield mcp_tool(harness, "team_mail_inbox", unread=True)
        assert "> A secret remark." in request.output
        yield mcp_tool(harness, "team_mail_read", ids=[1])
        request = yield "Idle after the mail."
        assert "1 offer to accept or decline" in request.prompt
        yield "I saw the offer."

    def send_when_idle(screen, *command):
        terminal.wait_for(screen)
        terminal.wait_until(
            lambda: rig.run("team", "status").value(f"core ({harness})").endswith("can be woken"), "the hook"
        )
        rig.run("team", *command, cwd=peer)

    rig.model.play(harness, agent)
    terminal = interactive(rig, harness, *rig.command, "team", "run", "core", "--")
    if harness == "claude":
        trust_folders(terminal)
    terminal.submit("Wait for work")
    send_when_idle("Idle at first.", "mail", "send", "core", "A secret remark.")
    send_when_idle("Idle after the mail.", "issue", "offer", 1, "--to", "core", "--summary", "Yours.")
    terminal.wait_for("I saw the offer.")
