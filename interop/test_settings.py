"""Real harnesses do with their own settings what `doctor` and `team run` say that they do. The model is scripted."""

import json
import re
import time
from pathlib import Path

import pytest

from programs import ACP_AGENTS
from rig import HEADLESS
from scripted_model import Shell, Tool, mcp_tool
from support import PROJECT, until
from test_harnesses import CLAUDE_SANDBOX, FLAGS, doorbell, helper, interactive, nudge

SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
    "copilot": ".copilot/settings.json",
    "qwen": ".qwen/settings.json",
}


def configure(rig, harness, settings):
    """Add settings: a dictionary for JSON, or lines with dotted keys for TOML."""
    file = rig.home / SETTINGS[harness]
    earlier = file.read_text() if file.exists() else "{}"
    file.write_text(f"{settings}\n{earlier}" if harness == "codex" else json.dumps({**json.loads(earlier), **settings}))


def use_profile(rig):
    (secret := rig.home / "secret").write_text("Do not read.")
    rules = f'extends = ":workspace", filesystem = {{ "{secret}" = "deny" }}'
    configure(rig, "codex", f'default_permissions = "mine"\npermissions.mine = {{ {rules} }}')
    return secret


def faults(rig):
    checks = rig.run("doctor", "--json", code=None).json["checks"]
    return {check["subject"]: check for check in checks if not check["ok"] and check["subject"] != "codex hook trust"}


def run_commands(rig, harness, *commands, launcher=()):
    """The output of each command, as the agent sees it."""
    outputs = []

    def agent(_request):
        for command in commands:
            outputs.append((yield Shell(command) if isinstance(command, str) else command).output)
        yield "Done."

    rig.model.play(harness, agent)
    if launcher:
        rig.run(*launcher, stdin="Go on.")
    else:
        rig.headless(harness, "Go on.", *FLAGS[harness])
    return outputs


def is_skill_offered(request):
    return re.search(r"- agent-chorus|agent-chorus/SKILL.md|<name>(\\n)?agent-chorus", json.dumps(request.body))


def join_and_send(rig, harness, talk):
    seat = f"--id {talk.id} --agent 2"
    return [helper(rig, harness, f"join {seat}"), helper(rig, harness, f"send {seat} --message Hello.")]


def test_codex_under_a_permission_profile_joins_and_sends_after_install(rig):
    secret = use_profile(rig)
    rig.run("install", "--harness", "codex")
    assert "codex sandbox" not in faults(rig)
    joined, sent, read = run_commands(rig, "codex", *join_and_send(rig, "codex", rig.start()), f"cat {secret}")
    assert "warning" not in joined and "Recorded turn 2" in sent and "Permission denied" in read


@pytest.mark.parametrize("setting", ['sandbox_mode = "read-only"', 'default_permissions = ":workspace"'])
def test_where_codex_ignores_the_grant_the_lines_that_doctor_prints_make_it_work(rig, setting):
    configure(rig, "codex", setting)
    assert "Not finished" in rig.run("install", "--harness", "codex", code=1).out
    send = join_and_send(rig, "codex", rig.start())[1]
    assert "agent-chorus doctor" in run_commands(rig, "codex", send)[0]
    file, lines = rig.home / SETTINGS["codex"], faults(rig)["codex sandbox"]["lines"]
    file.write_text(file.read_text().replace(setting, 'default_permissions = "agent-chorus"') + "\n".join(lines))
    assert "Recorded turn 2" in run_commands(rig, "codex", send)[0]


def test_a_projects_own_writable_roots_replace_codexs_grant_as_doctor_says(rig):
    rig.run("install", "--harness", "codex")
    (rig.repo / ".codex").mkdir()
    (rig.repo / ".codex/config.toml").write_text("sandbox_workspace_write.writable_roots = []")
    assert "codex sandbox" in faults(rig)
    assert "nothing was sent" in run_commands(rig, "codex", join_and_send(rig, "codex", rig.start())[1])[0]


@pytest.mark.parametrize(
    "denial",
    [
        {"sandbox": {**CLAUDE_SANDBOX["sandbox"], "filesystem": {"denyWrite": ["~/.local"]}}},
        {**CLAUDE_SANDBOX, "permissions": {"deny": ["Edit(~/.local/**)"]}},
    ],
    ids=["denyWrite", "Edit"],
)
def test_a_denial_overrides_claudes_grant_as_doctor_says(rig, denial):
    configure(rig, "claude", denial)
    rig.run("install", "--harness", "claude", code=1)
    assert "claude sandbox" in faults(rig)
    assert "nothing was sent" in run_commands(rig, "claude", join_and_send(rig, "claude", rig.start())[1])[0]


@pytest.mark.parametrize(
    ("harness", "settings"),
    [
        ("claude", {"disableAllHooks": True, "skillOverrides": {"agent-chorus": "off"}}),
        ("codex", 'features.hooks = false\nskills.config = [{ name = "agent-chorus", enabled = false }]'),
        ("codex", "features.codex_hooks = false\nskills.include_instructions = false"),
        ("gemini", {"hooksConfig": {"enabled": False}, "skills": {"disabled": ["agent-chorus"]}}),
        ("copilot", {"disabledSkills": ["agent-chorus"]}),
        ("qwen", {"disableAllHooks": True, "skills": {"disabled": ["agent-chorus"]}}),
        ("opencode", {"permission": {"skill": {"agent-chorus": "deny"}}}),
    ],
    ids=["claude", "codex", "codex-other-keys", "gemini", "copilot", "qwen", "opencode"],
)
def test_a_skill_and_a_hook_are_off_when_doctor_says_so(rig, harness, settings):
    rig.run("install", "--harness", harness)
    run_commands(rig, harness)
    assert is_skill_offered(rig.model.requests[-1])
    configure(rig, harness, settings)
    run_commands(rig, harness)
    assert f"{harness} skill" in faults(rig) and not is_skill_offered(rig.model.requests[-1])
    if harness in ("copilot", "opencode"):  # one ignores its own switch for hooks, and the other has no hook
        return
    talk = rig.start()
    assert "take-turn" in run_commands(rig, harness, join_and_send(rig, harness, talk)[0])[0]
    assert f"{harness} hook" in faults(rig) and nudge(talk) not in rig.model.requests[-1].text


@pytest.mark.parametrize("settings", [{}, CLAUDE_SANDBOX], ids=["plain", "sandboxed"])
def test_the_seat_of_a_killed_claude_stops_showing_as_armed(rig, settings):
    configure(rig, "claude", settings)
    rig.run("install", "--harness", "claude")
    talk = rig.start()

    def agent(_request):
        send = helper(rig, "claude", f"send --id {talk.id} --agent 2 --message Hello. --wait")
        yield Shell(send.command, {"run_in_background": True})
        yield "Idle now."

    rig.model.play("claude", agent)
    terminal = interactive(rig, "claude")
    terminal.submit("Take your seat")
    terminal.wait_for("Idle now.")
    terminal.wait_until(lambda: re.fullmatch(r"armed [3-9]s ago", doorbell(talk)), "the wait to have lasted a while")
    [pid] = re.findall(r"(?m)^ *(\d+) claude --allowed", rig.execute(["ps", "-eo", "pid=,args="]).out)
    killed = time.monotonic()
    rig.execute(["kill", "-KILL", pid])
    until(lambda: not re.fullmatch(r"armed \d+s ago", doorbell(talk)), "the seat to show as unarmed")
    assert time.monotonic() - killed < 10


def lane(*command):
    return ["team", "run", "core", "--", *command]


def test_a_file_that_a_codex_profile_denies_stays_denied_in_a_lane(rig):
    rig.commit()
    report = " ".join([*rig.command, "team", "reserve", "a"])
    work = f"touch a && git add a && git commit -qm Add && {report}"
    read, worked = run_commands(rig, "codex", f"cat {use_profile(rig)}", work, launcher=lane("codex", "exec"))
    assert "Permission denied" in read and "Reserved a" in worked


def test_a_sandboxed_codex_lane_merges_the_bases_new_commits_and_ends_clean(rig):
    assert "git merge --no-edit" in (PROJECT / "skills/coordinate/SKILL.md").read_text()
    rig.commit()
    rig.run(*lane("sh", "-c", "echo Lane. >README.md && git commit -qam Lane"))
    base = rig.commit({"README.md": "Base.\n", "new.txt": "New.\n"})
    rig.git("pack-refs", "--all")
    commands = [
        "git merge --no-edit main",
        "echo Both. >README.md && git commit -qa --no-edit",
        f"touch {rig.repo}/.git/config",
    ]
    merged, committed, touched = run_commands(rig, "codex", *commands, launcher=lane("codex", "exec"))
    assert "CONFLICT" in merged and "exited with code 0" in committed and "Read-only file system" in touched
    assert rig.git("rev-parse", "lane/core^2") == base
    assert rig.git("status", cwd=rig.folder / "project.lanes/core").splitlines()[1:] == [
        "nothing to commit, working tree clean"
    ]
    rig.run("team", "participant", "merge", "core")
    assert rig.run("team", "retire", "core").values("REMOVED")


def test_gemini_works_in_a_lane_once_its_user_has_trusted_what_the_launcher_names(rig):
    rig.commit()
    del rig.env["GEMINI_CLI_TRUST_WORKSPACE"]
    command = lane("gemini", "--allowed-tools=mcp_agent-chorus_*")
    entry, file = re.search(r"or add (.*) to (.*)", rig.run(*command, stdin="Go on.", code=55).err).groups()
    Path(file).write_text(f"{{{entry}}}")
    assert "YOU: core" in run_commands(rig, "gemini", mcp_tool("gemini", "team_status"), launcher=command)[0]


def test_headless_claude_works_in_a_lane_with_the_flags_that_the_launcher_names(rig):
    rig.commit()
    claim = mcp_tool("claude", "team_reserve", keys=["a"])
    assert "Reserved" not in run_commands(rig, "claude", claim, launcher=lane("claude", "-p"))[0]
    rig.model.answer(lambda _request: "Done.")
    flags = re.search(r"; add (.*)", rig.run(*lane("claude", "-p"), stdin="Go on.").err)[1].split()
    write = Tool("Write", {"file_path": str(rig.folder / "project.lanes/core/a"), "content": "A."})
    run_commands(rig, "claude", claim, write, "git add a && git commit -qm Add", launcher=lane("claude", "-p", *flags))
    assert rig.git("show", "lane/core:a") == "A." and "a" in rig.run("team", "status").out.split()


@pytest.mark.parametrize("harness", ACP_AGENTS)
def test_with_no_install_an_agent_in_a_lane_has_the_tools_and_commits(rig, harness):
    rig.commit()
    steps = mcp_tool(harness, "team_reserve", keys=["a"]), "touch a && git add a && git commit -qm Add"
    reserved, _ = run_commands(rig, harness, *steps, launcher=lane(*HEADLESS[harness], *FLAGS[harness]))
    assert "Reserved a" in reserved and rig.git("log", "-1", "--format=%s", "lane/core") == "Add"


@pytest.mark.parametrize("harness", ["copilot", "qwen"])
def test_a_seat_taken_through_the_installed_server_is_bound_and_uninstall_ends_that(rig, harness):
    rig.run("install", "--mcp", "--harness", harness)
    talk = rig.start()

    def agent(_request):
        yield mcp_tool(harness, "join", id=talk.id, agent=2)
        assert nudge(talk) in (yield "I forget my turn.").prompt
        yield "I was sent back."

    rig.model.play(harness, agent)
    assert "I was sent back." in rig.headless(harness, "Take your seat", *FLAGS[harness]).out
    rig.run("install", "--uninstall")
    run_commands(rig, harness)
    assert "agent-chorus" not in json.dumps(rig.model.requests[-1].body)
