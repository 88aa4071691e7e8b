"""`install` and `doctor` never call a part ok while one of the harness's own settings keeps it from working."""

import json
import os
import sys

import pytest

from agentchorus.harnesses import claude, codex
from agentchorus.install.layouts import lasting_python
from support import snapshot
from support.world import write

CLAUDE, CODEX, GEMINI = ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"
OPENCODE, COPILOT, QWEN = ".config/opencode/opencode.json", ".copilot/settings.json", ".qwen/settings.json"
PROFILE = 'default_permissions = "mine"\n\n[permissions.mine]\nextends = ":workspace"\n'
SANDBOX = {"enabled": True}


def failures(steps):
    return [step for step in steps if step.outcome == "failed"]


def trust(home, digest="x", more=""):
    config = home / CODEX
    kept = config.read_text().partition("\n[hooks.state")[0]
    record = '\n[hooks.state."{}/.codex/hooks.json:stop:0:{}"]\ntrusted_hash = "{}"\n{}'
    config.write_text(kept + "".join(record.format(home, n, digest + n, more) for n in "01"))


@pytest.mark.parametrize(
    ("file", "settings", "subject"),
    [
        (CLAUDE, {"disableAllHooks": True}, "claude hook"),
        (CLAUDE, {"skillOverrides": {"agent-chorus": "off"}}, "claude skill"),
        (CLAUDE, {"permissions": {"deny": ["Bash(rm *)", "Skill"]}}, "claude skill"),
        (CLAUDE, {"sandbox": {**SANDBOX, "filesystem": {"denyWrite": ["~/.local"]}}}, "claude sandbox"),
        (CLAUDE, {"sandbox": SANDBOX, "permissions": {"deny": ["Edit(~/.local/share/**)"]}}, "claude sandbox"),
        (CODEX, "[features]\nhooks = false\n", "codex hook"),
        (CODEX, "features.codex_hooks = false\n", "codex hook"),
        (CODEX, '[[skills.config]]\npath = "~/.agents/skills/agent-chorus/SKILL.md"\nenabled = false\n', "codex skill"),
        (CODEX, 'skills.config = [{ name = "agent-chorus", enabled = false }]\n', "codex skill"),
        (CODEX, 'sandbox_mode = "read-only"\n', "codex sandbox"),
        (CODEX, 'default_permissions = "misspelt"\n', "codex sandbox"),
        (CODEX, 'default_permissions = ":workspace"\nsandbox_mode = "workspace-write"\n', "codex sandbox"),
        (GEMINI, {"hooksConfig": {"enabled": False}}, "gemini hook"),
        (GEMINI, {"skills": {"disabled": ["agent-chorus"]}}, "gemini skill"),
        (GEMINI, {"tools": {"sandbox": "docker"}}, "gemini sandbox"),
        (OPENCODE, {"permission": {"skill": "deny"}}, "opencode skill"),
        (OPENCODE, {"permission": {"*": "deny", "skill": {"*": "deny", "agent-chorus": "allow"}}}, None),
        (COPILOT, {"disableAllHooks": True}, "copilot hook"),
        (COPILOT, {"sandbox": SANDBOX}, "copilot sandbox"),
        (COPILOT, {"sandbox": {**SANDBOX, "userPolicy": {"filesystem": {"readwritePaths": ["~/.local"]}}}}, None),
        (QWEN, {"skills": {"disabledLevels": ["user"]}}, "qwen skill"),
        (QWEN, {"tools": {"executionSandbox": {"filesystem": "workspace-write"}}}, "qwen sandbox"),
        (QWEN, {"skills": {"defaultDisabled": ["agent-chorus"], "enabled": ["agent-chorus"]}}, None),
        (CLAUDE, {"disableAllHooks": False, "skillOverrides": {"other": "off"}, "permissions": {"deny": 7}}, None),
        (CLAUDE, {"sandbox": {**SANDBOX, "filesystem": {"denyWrite": ["~/.loc", ".env", None]}}}, None),
        (CODEX, 'default_permissions = ":danger-full-access"\n[features]\nhooks = true\ncodex_hooks = false\n', None),
        (CODEX, '[[skills.config]]\npath = "~/.agents/skills/other/SKILL.md"\nenabled = false\n', None),
        (GEMINI, {"tools": {"sandbox": False}, "skills": {"disabled": ["other"]}}, None),
    ],
)
def test_a_setting_in_the_way_is_reported_by_both_and_left_alone(home, quick, file, settings, subject):
    text = settings if isinstance(settings, str) else json.dumps(settings)
    write(home, {file: text})
    expected = [str(home / file)] if subject else []
    assert [step.path for step in failures(quick.install(dry_run=True))] == expected
    assert [step.path for step in failures(quick.install())] == expected
    faults = quick.faults()
    faults.pop("codex hook trust", None)
    assert list(faults) == ([subject] if subject else [])
    assert all(fault.fix.startswith("${EDITOR") and file in fault.fix for fault in faults.values())
    quick.uninstall()
    assert (home / file).read_text() == text


def test_a_projects_settings_and_the_environment_count_for_doctor(world, home, quick):
    quick.install("claude", "gemini")
    write(world.repo, {CLAUDE: '{"disableAllHooks": true}'})
    assert str(world.repo) in quick.faults()["claude hook"].detail and not failures(quick.install("claude"))
    write(world.repo, {".claude/settings.local.json": '{"disableAllHooks": false}'})
    assert not quick.faults()
    world.env["GEMINI_SANDBOX"] = "podman"
    assert quick.faults()["gemini sandbox"].fix == "unset GEMINI_SANDBOX"


@pytest.mark.parametrize(
    ("module", "name", "text"),
    [(claude, "managed.json", '{"allowManagedHooksOnly": true}'), (codex, "a.toml", "allow_managed_hooks_only = true")],
)
def test_an_administrators_settings_count(home, quick, monkeypatch, module, name, text):
    write(home, {name: text})
    monkeypatch.setattr(module, "_MANAGED", [str(home / name)])
    [failed] = failures(quick.install(module.__name__.rpartition(".")[2]))
    assert failed.path == str(home / name) and "switches the hook off" in failed.detail


def test_the_store_is_granted_in_a_codex_profile_and_taken_out_again(home, quick):
    write(home, {CODEX: PROFILE})
    assert not failures(quick.install(dry_run=True)) and not failures(quick.install())
    rule = f'"{home}/.local/share/agent-chorus" = "write"\n'
    granted = (home / CODEX).read_text()
    assert f"[permissions.mine.filesystem]\n{rule}" in granted and "codex sandbox" not in quick.faults()
    quick.uninstall()
    assert (home / CODEX).read_text() == PROFILE


@pytest.mark.parametrize(
    ("rules", "is_granted"),
    [
        ("", False),
        ('filesystem."~/.local" = "write"', True),
        ('workspace_roots."~/.local/share" = true', True),
        ('filesystem = { "~" = "write", "~/.local/share" = "read" }', False),
        ('filesystem."~/.local/share/agent-chorus-2" = "write"', False),
    ],
)
def test_a_profile_chosen_after_install_is_judged_by_its_most_specific_rule(home, quick, rules, is_granted):
    quick.install("codex")
    profiles = f'default_permissions = "top"\n[permissions.top]\nextends = "base"\n[permissions.base]\n{rules}\n'
    (home / CODEX).write_text(f'{profiles}extends = ":workspace"\n{(home / CODEX).read_text()}')
    fault = quick.faults().get("codex sandbox")
    assert fault is None if is_granted else fault.fix.endswith("install --harness codex")
    assert not failures(quick.install()) and "codex sandbox" not in quick.faults()


def test_a_profile_that_denies_the_store_is_not_overruled(home, quick):
    write(home, {CODEX: (text := f'{PROFILE}filesystem."{home}/.local/share/agent-chorus" = "deny"\n')})
    assert failures(quick.install()) and (home / CODEX).read_text() == text
    assert "does not let Codex write" in quick.faults()["codex sandbox"].detail


@pytest.mark.parametrize("setting", ['sandbox_mode = "read-only"', 'default_permissions = ":workspace"'])
def test_the_lines_that_doctor_prints_fix_the_fault(world, home, quick, setting):
    write(home, {CODEX: f"{setting}\n"})
    quick.install()
    lines = quick.faults()["codex sandbox"].lines
    assert "".join(f"         {line}\n" for line in lines) in world.run("doctor", code=1).out
    edited = (home / CODEX).read_text().replace(setting, 'default_permissions = "agent-chorus"')
    (home / CODEX).write_text(edited + "\n".join(lines))
    assert "codex sandbox" not in quick.faults()


def test_codex_must_trust_the_hooks_as_they_are_now_and_have_them_on(home, quick, monkeypatch):
    quick.install("codex")
    trust(home, more="enabled = false\n")
    assert "switched off" in quick.faults()["codex hook trust"].detail
    trust(home)
    assert not quick.faults()
    (home / "python3").symlink_to(sys.executable)
    monkeypatch.setattr("agentchorus.install.lasting_python", lambda: str(home / "python3"))
    quick.install()
    assert "until you trust" in quick.faults()["codex hook trust"].detail
    trust(home, digest="y")
    assert not quick.faults()


def test_a_hook_whose_python_is_gone_is_replaced_even_without_a_record(home, quick, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("agentchorus.install.lasting_python", lambda: "/gone/python3")
        quick.install("claude")
    (home / ".config/xyz/agent-chorus-install.json").unlink()
    assert "/gone/python3, which is missing" in quick.faults()["claude hook"].detail
    quick.install()
    assert not quick.faults() and len(json.loads((home / CLAUDE).read_text())["hooks"]["Stop"]) == 1


def test_the_python_under_a_virtual_environment_is_named_by_its_stable_path(tmp_path, monkeypatch):
    """The folders are laid out as Homebrew lays them out. `python3` there is another version."""
    name = f"python3.{sys.version_info.minor}"
    write(tmp_path, {f"Cellar/1/bin/{name}": "this", "Cellar/1/bin/python3": "another", "venv/bin/activate": ""})
    write(tmp_path, {"venv/pyvenv.cfg": f"home = {tmp_path}/opt/bin\r\nversion = 3\r\n"})
    (tmp_path / "opt").symlink_to("Cellar/1")
    (tmp_path / "venv/bin/python").symlink_to(tmp_path / "opt/bin" / name)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "venv"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/bin/python"))
    assert lasting_python() == f"{tmp_path}/opt/bin/{name}"


def test_an_upgrade_replaces_the_versioned_python_that_the_release_recorded(world, home, released):
    (home / "opt").symlink_to(os.path.dirname(real := os.path.realpath(sys.executable)))
    write(home, {"venv/pyvenv.cfg": f"home = {home}/opt\n", "venv/bin/activate": ""})
    (home / "venv/bin/python").symlink_to(real)
    arguments = ["install", "--harness", "claude", "--mcp"]
    world.execute([home / "venv/bin/python", released[-1], *arguments])
    assert real in (home / CLAUDE).read_text()
    world.execute([home / "venv/bin/python", world.command[-1], *arguments])
    for file, uses in ((CLAUDE, 2), (".claude.json", 1)):
        assert real not in (text := (home / file).read_text()) and text.count("home/opt/python") == uses


def test_doctor_finds_a_missing_companion_skill_and_a_missing_waking_hook(home, quick):
    quick.install("claude")
    write(quick.source.parent, {"coordinate/SKILL.md": "Run agent_chorus.py team."})
    settings = json.loads((home / CLAUDE).read_text())
    settings["hooks"]["Stop"][0]["hooks"].pop()
    (home / CLAUDE).write_text(json.dumps(settings))
    before = snapshot(home)
    assert set(quick.faults()) == {"claude skill", "claude hook"} and snapshot(home) == before
    quick.install()
    assert not quick.faults()


@pytest.mark.parametrize(
    ("file", "text", "subject", "detail"),
    [
        ("opencode.jsonc", '{"permission": {"skill": "deny",},}', "opencode skill", "permission.skill"),
        (".opencode/opencode.json", '{"tools": {}, "tools": {"skill": false}}', "opencode skill", "tools.skill"),
        (CLAUDE, '{\n"disableAllHooks": true', "claude settings", "line 2"),
        (CLAUDE, '{"permissions": {"deny": ["Bash(python3:*)"]}}', "claude skill", "Bash(python3:*)"),
        (GEMINI, '{"tools": {"exclude": ["run_shell_command"]}}', "gemini skill", "run_shell_command"),
        (CODEX, "sandbox_mode = read-only", "codex settings", "line 1"),
        (CODEX, 'sandbox_workspace_write.writable_roots = ["/srv/x"]', "codex sandbox", "replaces yours"),
    ],
)
def test_a_projects_file_is_a_fault_however_it_is_written(quick, world, home, file, text, subject, detail):
    name = subject.split()[0]
    (home / (".config/opencode" if name == "opencode" else f".{name}")).mkdir(parents=True)
    quick.install(name)
    assert subject not in quick.faults()
    write(world.repo, {file: text})
    found = quick.faults()[subject]
    assert detail in found.detail and file in found.fix


def test_the_server_needs_no_shell_but_needs_its_program(quick, home):
    write(home, {CLAUDE: '{"permissions": {"deny": ["Bash"]}}'})
    assert failures(quick.install("claude")) and not failures(quick.install("claude", mcp=True))
    assert not quick.faults()
    write(home, {".claude.json": '{"mcpServers": {"agent-chorus": {"command": "/gone/python", "args": ["mcp"]}}}'})
    found = quick.faults()["claude MCP server"]
    assert "/gone/python" in found.detail and ".claude.json" in found.fix


def test_the_waking_hook_alone_is_a_fault(quick, home):
    quick.install("claude")
    settings = json.loads((home / CLAUDE).read_text())
    del settings["hooks"]["Stop"][0]["hooks"][0]
    write(home, {CLAUDE: json.dumps(settings)})
    assert "sends an agent back" in quick.faults()["claude hook"].detail
    quick.install("claude")
    assert not quick.faults() and (home / CLAUDE).read_text().count("--wake") == 1
    write(home, {CLAUDE: json.dumps(settings)})
    quick.uninstall()
    assert not (home / CLAUDE).exists() or "agent_chorus.py" not in (home / CLAUDE).read_text()


def test_a_damaged_record_is_a_fault_and_hides_no_other(quick, home):
    quick.install("codex")
    write(home, {".config/xyz/agent-chorus-install.json": "{"})
    assert set(quick.faults()) == {"install", "codex hook trust"}


def test_a_hook_from_another_machine_is_updated_and_not_doubled(quick, home):
    quick.install("claude")
    (home / ".config/xyz/agent-chorus-install.json").unlink()
    here = (home / CLAUDE).read_text()
    write(home, {CLAUDE: here.replace(lasting_python(), "/bin/sh")})
    steps = quick.install("claude")
    assert json.loads((home / CLAUDE).read_text()) == json.loads(here)
    assert "update the hook" in [step.detail for step in steps]
