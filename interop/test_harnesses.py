"""`install`, the hook and the plugins, in the real agent programs. The model is scripted."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from programs import AGENTS
from scripted_model import Shell, Tool
from support import CLOSE, PROJECT, until

SKILLS = {**dict.fromkeys(AGENTS, ".agents/skills"), "claude": ".claude/skills"}
WITH_HOOK = ["claude", "codex", "gemini", "copilot", "qwen"]
FLAGS = {
    "claude": ["--allowedTools=Bash", "--permission-mode=default"],
    "codex": ["--dangerously-bypass-hook-trust"],  # stands for the user's answer; the sandbox stays on
    "gemini": ["--allowed-tools=run_shell_command"],
    "opencode": [],
    "copilot": ["--allow-all-tools", "--allow-all-paths"],
    "qwen": ["--approval-mode=yolo"],
}
CLAUDE_SANDBOX = {"sandbox": {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}}


def helper(rig, harness, arguments, text=None, script=None):
    """The command as the skill has an agent type it."""
    script = script or rig.home / SKILLS[harness] / "agent-chorus/scripts/agent_chorus.py"
    return Shell(f"python3 {script} {arguments}" + (f" <<'END'\n{text}\nEND" if text else ""))


def nudge(talk):
    return f"AgentChorus #{talk.id}: it is your turn, as agent2."


def doorbell(talk):
    return talk.run("status").value("DOORBELL agent2")


def seated(rig, harness, talk, script=None):
    """An agent that joins, takes the turn it finds, and stops without arming any watch."""
    request = yield helper(rig, harness, f"join --id {talk.id} --agent 2", script=script)
    assert "DECISION: take-turn" in request.output
    request = yield helper(rig, harness, f"send --id {talk.id} --agent 2 --message First.", script=script)
    assert "Recorded turn 2" in request.output
    return (yield "Idle now.")


def interactive(rig, harness, *launcher):
    """The harness in a terminal, ready for a prompt. `launcher` is any words that go before its own."""
    if harness == "claude":
        return rig.terminal(*launcher, "claude", *FLAGS["claude"]).wait_for("❯")
    terminal = rig.terminal(*launcher, "codex").wait_for("Trust all and continue")
    # Codex drops keys that come just after it has drawn a question.
    terminal.wait_until(lambda: terminal.press("2") or "› 2. Trust all" in terminal.screen, "the choice")
    terminal.press("Enter")
    terminal.wait_until(lambda: "trusted_hash" in (rig.home / ".codex/config.toml").read_text(), "trust")
    terminal.wait_until(lambda: "Trust all" not in terminal.screen, "the question to go")
    return terminal.wait_for("Ask Codex")


def test_after_install_claude_and_sandboxed_codex_join_by_invitation_exchange_turns_and_close(rig):
    (rig.home / ".claude/settings.json").write_text(json.dumps(CLAUDE_SANDBOX))
    rig.run("install")
    started = rig.start("--agents", "3")
    invitations = re.findall(r"^Join XYZ .*", started.started.out, re.MULTILINE)

    def joining(harness, request):
        assert "agent-chorus" in json.dumps(request.body).replace("use the agent-chorus skill", ""), "no skill"
        invitation = re.search(r"Join XYZ AgentChorus #\d+ as .* skill", request.prompt.splitlines()[-1])[0]
        request = yield Shell(f"touch {rig.home}/outside")
        assert "Read-only file system" in request.output, "the sandbox is off"
        return (yield helper(rig, harness, f"join --invitation - --model {harness} --show", invitation))

    def codex(request):
        request = yield from joining("codex", request)
        assert "Choose a lock" in request.output and "DECISION: take-turn" in request.output
        send = f"send --id {started.id} --agent 2 --next-agent 3"
        request = yield helper(rig, "codex", f"{send} --wait --message-file -", "Use `flock`, not $(mkdir).")
        while running := re.search(r"Process running with session ID (\d+)", request.output):
            request = yield Tool("write_stdin", {"session_id": int(running[1]), "yield_time_ms": 30000})
        assert "> Agreed." in request.output
        yield helper(rig, "codex", f"close --id {started.id} --agent 2 --message-file -", CLOSE)
        yield "Codex closed it."

    def claude(request):
        yield from joining("claude", request)
        request = yield helper(rig, "claude", f"watch --id {started.id} --agent 3 --show")
        assert "> Use `flock`, not $(mkdir)." in request.output
        send = f"send --id {started.id} --agent 3 --next-agent 2"
        request = yield helper(rig, "claude", f"{send} --wait --message-file -", "Agreed.")
        assert "DECISION: closed" in request.output
        yield "Claude saw the close."

    rig.model.play("codex", codex)
    rig.model.play("claude", claude)
    other = rig.spawn(command=["codex", "exec", *FLAGS["codex"], invitations[0]])
    assert "Claude saw the close." in rig.headless("claude", invitations[1], *FLAGS["claude"]).out
    assert "Codex closed it." in other.finish().out
    assert [turn["author"] for turn in started.turns()] == ["agent1", "agent2", "agent3", "agent2"]
    assert started.status()["status"] == "Closed"
    assert started.path.is_relative_to(rig.home / ".local/share/agent-chorus")


def test_without_install_sandboxed_codex_gets_the_error_that_names_the_fix(rig):
    talk = rig.start()

    def codex(_request):
        request = yield helper(rig, "codex", f"send --id {talk.id} --agent 2 --message Hello.", script=rig.script)
        yield request.output

    rig.model.play("codex", codex)
    said = rig.headless("codex", "Answer.").out
    assert f"cannot write to {rig.store}: Read-only file system; nothing was sent" in said
    assert "agent-chorus install" in said and "writable_roots" in said and "RECEIPT" not in said
    assert talk.status()["turn"] == 1


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_an_idle_interactive_agent_wakes_for_each_of_its_turns_with_no_watch_armed(rig, harness):
    rig.run("install", "--harness", harness)
    talk = rig.start(subject="A secret subject")

    def agent(_request):
        request = yield from seated(rig, harness, talk)
        for turn in (4, 6):
            assert nudge(talk) in request.prompt and "secret" not in request.prompt
            yield helper(rig, harness, f"send --id {talk.id} --agent 2 --message Awake.")
            request = yield f"Idle after turn {turn}."

    rig.model.play(harness, agent)
    terminal = interactive(rig, harness)
    terminal.submit("Take your seat")
    for idle in ("Idle now.", "Idle after turn 4."):
        terminal.wait_for(idle)
        terminal.wait_until(lambda: re.fullmatch(r"armed \d+s ago", doorbell(talk)), "the hook to arm the seat")
        talk.send(1, "A secret remark.")
    terminal.wait_for("Idle after turn 6.")
    assert talk.status()["turn"] == 6
    talk.close(1)
    until(lambda: "hook --wake" not in rig.execute(["ps", "-eww", "-o", "args"]).out, "the waiting hook to end")


@pytest.mark.parametrize("harness", WITH_HOOK)
def test_an_agent_that_stops_on_its_turn_is_sent_back_once(rig, harness):
    rig.run("install", "--harness", harness)
    check_sent_back_once(rig, harness)


def check_sent_back_once(rig, harness, script=None):
    talk = rig.start()

    def agent(_request):
        yield helper(rig, harness, f"join --id {talk.id} --agent 2", script=script)
        request = yield "I forget my turn."
        assert nudge(talk) in request.prompt
        yield "I still will not."

    rig.model.play(harness, agent)
    assert "I still will not." in rig.headless(harness, "Take your seat", *FLAGS[harness]).out
    assert len(rig.model.requests) == 3


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_a_headless_run_ends_although_its_seat_is_waiting(rig, harness):
    rig.run("install", "--harness", harness)
    talk = rig.start()
    rig.model.play(harness, lambda _request: seated(rig, harness, talk))
    assert "Idle now." in rig.headless(harness, "Take your seat", *FLAGS[harness]).out
    until(lambda: not re.fullmatch(r"armed \d+s ago", doorbell(talk)), "the seat to show as unarmed")


def test_claude_with_its_own_background_watch_is_not_woken_twice(rig):
    rig.run("install", "--harness", "claude")
    talk = rig.start()

    def agent(_request):
        yield helper(rig, "claude", f"join --id {talk.id} --agent 2")
        send = helper(rig, "claude", f"send --id {talk.id} --agent 2 --wait --message-file -", "One; two.")
        yield Shell(send.command, {"run_in_background": True})
        until(lambda: "TURN: 2" in talk.path.read_text(), "the turn")
        request = yield "Idle now."
        assert nudge(talk) not in request.text
        yield helper(rig, "claude", f"close --id {talk.id} --agent 2 --message-file -", CLOSE)
        yield "Closed it."

    rig.model.play("claude", agent)
    terminal = interactive(rig, "claude")
    terminal.submit("Take your seat")
    terminal.wait_until(lambda: list(rig.home.glob(".local/share/*/runtime/sessions/*.waker")), "the hook")
    until(
        lambda: "hook --wake" not in rig.execute(["ps", "-eww", "-o", "args"]).out, "the hook to leave it to the watch"
    )
    talk.send(1)
    terminal.wait_for("Closed it.")


def test_codex_started_from_claudes_shell_holds_its_own_seat(rig):
    rig.run("install")
    talk = rig.start()

    def claude(_request):
        request = yield Shell(f"codex exec {FLAGS['codex'][0]} 'Take your seat' </dev/null 2>/dev/null")
        yield f"Codex said: {request.output}"

    def codex(_request):
        yield helper(rig, "codex", f"join --id {talk.id} --agent 2")
        yield "Was I sent back?" if nudge(talk) in (yield "I forget my turn.").prompt else "No."

    rig.model.play("claude", claude)
    rig.model.play("codex", codex)
    assert "Codex said: Was I sent back?" in rig.headless("claude", "Ask Codex", *FLAGS["claude"]).out


@pytest.mark.parametrize("harness", WITH_HOOK)
def test_a_hook_whose_script_has_gone_lets_the_agent_stop(rig, harness):
    rig.run("install", "--harness", harness)
    shutil.rmtree(rig.home / SKILLS[harness])
    rig.model.answer(lambda _request: "Done.")
    assert "Done." in rig.headless(harness, "Hello", *FLAGS[harness]).out
    assert len(rig.model.requests) == 1


@pytest.mark.parametrize(
    ("harness", "expected"), [("claude", "Connected"), ("codex", "enabled"), ("gemini", "Connected")]
)
def test_the_harness_accepts_the_mcp_server_that_install_registers(rig, harness, expected):
    rig.run("install", "--mcp", "--harness", harness)
    listed = rig.execute([harness, "mcp", "list"])
    assert re.search(f"agent-chorus.*{expected}", listed.out + listed.err)


@pytest.mark.parametrize("harness", ["claude", "codex", "gemini"])
def test_the_tree_installs_as_a_plugin_with_its_skill_and_hook(rig, harness):
    tree = rig.folder / "product"
    for name in (".claude-plugin", "hooks"):
        shutil.copytree(PROJECT / name, tree / name)
    shutil.copy(PROJECT / "gemini-extension.json", tree)
    if harness == "gemini":
        rig.execute(["gemini", "extensions", "install", tree, "--consent"], stdin="y\n")
    else:
        rig.execute([harness, "plugin", "marketplace", "add", tree])
        rig.execute([harness, "plugin", "install" if harness == "claude" else "add", "agent-chorus@agent-chorus"])
    if harness == "claude":
        rig.execute(["claude", "plugin", "validate", tree])
    if harness == "codex":  # a plugin cannot grant a folder
        rig.store.mkdir()
        with (rig.home / ".codex/config.toml").open("a") as config:
            config.write(f'\n[sandbox_workspace_write]\nwritable_roots = ["{rig.store}"]\n')
    check_sent_back_once(rig, harness, rig.script)
    assert "agent-chorus" in json.dumps(rig.model.requests[0].body)


def test_install_works_from_a_wheel_and_outlasts_its_virtual_environment(world):
    source, venv = world.folder / "source", world.folder / "venv"
    shutil.copytree(PROJECT / "skills", source / "skills")
    shutil.copy(PROJECT / "pyproject.toml", source)
    (source / "README.md").touch()
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", source], check=True)
    world.execute([venv / "bin/agent-chorus", "install", "--harness", "claude"])
    shutil.rmtree(venv)

    def contents(folder):
        files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(folder): path.read_bytes() for path in files if not path.name.startswith(".")}

    assert contents(world.home / ".claude/skills") == contents(source / "skills")
    hook = json.loads((world.home / ".claude/settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]
    assert world.execute(["sh", "-c", hook["command"]], stdin='{"session_id": "one"}').json == {}


@pytest.mark.parametrize("skill", sorted(path.parent.name for path in PROJECT.glob("skills/*/SKILL.md")))
def test_the_skill_passes_the_reference_validator(world, skill):
    world.execute([Path(sys.executable).with_name("agentskills"), "validate", PROJECT / "skills" / skill])
