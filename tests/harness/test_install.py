import json
import shutil
import sys

import pytest

from agentchorus.install import doctor, skills
from support import SKILL, snapshot
from support.world import write

CONFIGS = {
    ".claude/settings.json": '{\n  "model": "opus",\n  "hooks": {"Stop": [{"hooks": [{"command": "say done"}]}]}\n}\n',
    ".claude.json": '{"numStartups": 3}',
    ".codex/config.toml": '# Mine.\nmodel = "x"\n',
    ".gemini/settings.json": '{\n  // Mine.\n  "theme": "dark"\n}\n',
}


def test_install_fits_every_harness_and_uninstall_leaves_only_the_store(world, home):
    write(home, CONFIGS)
    earlier = world.start()
    (home / ".config/xyz/agent-chorus-stores").unlink()  # as after a start in a sandbox
    source = shutil.copytree(SKILL, world.folder / "a copy/agent-chorus")
    world.command = [sys.executable, "-S", source / "scripts/agent_chorus.py"]
    before = snapshot(home)

    planned = world.run("install", "--mcp", "--dry-run")
    assert snapshot(home) == before
    done = world.run("install", "--mcp")
    assert done.values("CHANGED") == planned.values("WOULD-CHANGE") != []
    assert any("trust" in line for line in done.values("TODO"))

    store = home / ".local/share/agent-chorus"
    claude = json.loads((home / ".claude/settings.json").read_text())
    assert claude["permissions"] == {"additionalDirectories": [str(store)]}
    assert [hook.get("asyncRewake") for group in claude["hooks"]["Stop"] for hook in group["hooks"]] == [
        None,
        None,
        True,
    ]
    assert f'writable_roots = ["{store}"]' in (home / ".codex/config.toml").read_text()
    assert 'default_tools_approval_mode = "approve"' in (home / ".codex/config.toml").read_text()
    assert all((home / f"{name}.agent-chorus-1.bak").read_text() == text for name, text in CONFIGS.items())
    assert earlier.run("status", "--json", cwd=home).json["turn"] == 1

    # What was placed stands alone, has its byte-code, and runs as the config says.
    shutil.rmtree(source)
    placed = home / ".agents/skills/agent-chorus/scripts"
    assert (placed / f"agentchorus/relay/__pycache__/writing.{sys.implementation.cache_tag}.pyc").exists()
    world.command = [sys.executable, "-S", placed / "agent_chorus.py"]
    talk = world.start()
    assert talk.path.is_relative_to(store)
    talk.run("join", "--agent", "2", env={"CODEX_THREAD_ID": "one"})
    hook = json.loads((home / ".codex/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    assert world.execute(["/bin/sh", "-c", hook], stdin='{"session_id": "one"}').json["decision"] == "block"

    installed = snapshot(home)
    assert world.run("install", "--json").json["changed"] is False
    assert snapshot(home) == installed

    world.run("install", "--uninstall")
    assert {name: (home / name).read_text() for name in CONFIGS} == CONFIGS
    assert not any((home / name).exists() for name in (".agents", ".claude/skills", ".codex/hooks.json"))
    assert talk.path.exists()
    assert world.execute(["/bin/sh", "-c", hook]).out == ""  # a running harness may still have the hook


def test_a_config_that_does_not_parse_is_left_and_the_lines_to_add_are_printed(world, home):
    write(home, {".codex/config.toml": "model = [\n"})
    done = world.run("install", code=1)
    assert (home / ".codex/config.toml").read_text() == "model = [\n"
    assert "line 2: expected a value" in done.value("FAILED")
    assert f'    [sandbox_workspace_write]\n    writable_roots = ["{home}/.local/share/agent-chorus"]\n' in done.out
    assert (home / ".codex/hooks.json").exists() and not (home / ".claude").exists()


def test_install_without_a_harness_is_refused_and_changes_nothing(world, home):
    assert "--harness" in world.refused("install")
    assert "invalid choice" in world.refused("install", "--harness", "vim")
    assert "Nothing to remove" in world.run("install", "--uninstall").out
    assert snapshot(home) == {}


def test_a_damaged_record_is_refused_by_name(world, home):
    write(home, {".config/xyz/agent-chorus-install.json": '{"version": 2}'})
    assert "agent-chorus-install.json" in world.refused("install", "--uninstall")


def test_a_harness_is_found_on_path_and_its_variable_moves_its_folder(world, home, quick):
    write(world.folder, {"bin/claude": ""})
    (world.folder / "bin/claude").chmod(0o755)
    world.env["CLAUDE_CONFIG_DIR"] = str(home / "work")
    assert {step.harness for step in quick.install(mcp=True)} == {None, "claude"}
    assert {path.name for path in (home / "work").iterdir()} == {"skills", "settings.json", ".claude.json"}


def test_a_configured_store_is_kept_and_a_pinned_one_is_granted_too(world, home, quick):
    write(home, {".config/xyz/agent2agent-home": "~/talks\n"})
    quick.install("claude", store=str(home / "other"))
    assert (home / ".config/xyz/agent2agent-home").read_text() == "~/talks\n"
    granted = json.loads((home / ".claude/settings.json").read_text())["permissions"]["additionalDirectories"]
    assert granted == [str(home / "talks"), str(home / "other")]
    assert (home / "talks").is_dir() and (home / "other").is_dir()


def test_uninstall_keeps_a_grant_that_was_there_before_and_settings_added_since(home, quick):
    settings, grant = home / ".claude/settings.json", {"additionalDirectories": [f"{home}/.local/share/agent-chorus"]}
    write(home, {".claude/settings.json": json.dumps({"permissions": grant})})
    quick.install()
    rewritten = json.loads(settings.read_text())
    rewritten["hooks"]["Stop"].append({"hooks": [{"command": "later"}]})
    settings.write_text(json.dumps(rewritten, indent=4, sort_keys=True))
    quick.uninstall()
    assert json.loads(settings.read_text()) == {
        "permissions": grant,
        "hooks": {"Stop": [{"hooks": [{"command": "later"}]}]},
    }


def test_another_python_replaces_the_hook_and_the_server_instead_of_adding_more(home, quick, monkeypatch):
    write(home, CONFIGS)
    quick.install(mcp=True)
    monkeypatch.setattr("agentchorus.install.lasting_python", lambda: "/new/python3")
    quick.install()
    assert (home / ".claude/settings.json").read_text().count("/new/python3") == 2
    assert (home / ".claude/settings.json").read_text().count(" exec ") == 2
    assert 'command = "/new/python3"' in (home / ".codex/config.toml").read_text()
    quick.uninstall()
    assert {name: (home / name).read_text() for name in CONFIGS} == CONFIGS


def test_a_linked_config_stays_a_link_with_its_mode_and_a_read_only_one_is_left(home, quick):
    write(home, {"dotfiles/claude.json": "{}", ".gemini/settings.json": "{}"})
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to("../dotfiles/claude.json")
    (home / "dotfiles/claude.json").chmod(0o640)
    (home / ".gemini/settings.json").chmod(0o444)
    [failed] = [step for step in quick.install() if step.outcome == "failed"]
    assert "read-only" in failed.detail and "AfterAgent" in json.loads("".join(failed.lines))["hooks"]
    assert (home / ".gemini/settings.json").read_text() == "{}"
    assert (home / ".claude/settings.json").is_symlink() and "Stop" in (home / "dotfiles/claude.json").read_text()
    assert (home / "dotfiles/claude.json").stat().st_mode & 0o777 == 0o640


def test_someone_elses_folder_is_backed_up_outside_the_skills_and_comes_back(home, quick):
    folder = home / ".claude/skills/agent-chorus"
    write(folder, {"SKILL.md": "Theirs."})
    [backup] = [step.backup for step in quick.install() if step.backup]
    assert backup == f"{home}/.claude/agent-chorus-backups/agent-chorus.1"
    (quick.source / "SKILL.md").write_text("Version two.")
    assert not any(step.backup for step in quick.install())
    assert (folder / "SKILL.md").read_text() == "Version two."
    quick.uninstall()
    assert snapshot(folder) == {str(folder / "SKILL.md"): b"Theirs."}


def test_edits_to_a_placed_skill_are_backed_up_before_it_goes(home, quick):
    quick.install("claude")
    write(home, {".claude/skills/agent-chorus/notes.md": "Mine."})
    quick.uninstall()
    assert (home / ".claude/agent-chorus-backups/agent-chorus.1/notes.md").read_text() == "Mine."


def test_a_link_to_this_same_skill_is_neither_replaced_nor_removed(home, quick):
    link = home / ".claude/skills/agent-chorus"
    link.parent.mkdir(parents=True)
    link.symlink_to(quick.source)
    quick.install()
    quick.uninstall()
    assert link.is_symlink() and (link / "SKILL.md").exists()


@pytest.mark.parametrize(("text", "is_placed"), [("Run agent_chorus.py team.", True), ("Someone else's.", False)])
def test_the_coordinate_skill_is_placed_only_if_it_is_ours(home, quick, text, is_placed):
    write(quick.source.parent, {"coordinate/SKILL.md": text})
    quick.install("codex")
    assert (home / ".agents/skills/coordinate").exists() == is_placed


def test_the_skill_is_put_together_from_the_parts_in_a_wheel(tmp_path):
    parts = ["agent_chorus.py", "agentchorus/text.py", "agentchorus/bundled/agent-chorus/SKILL.md", "other/x.py"]
    write(tmp_path, dict.fromkeys([*parts, "agentchorus/bundled/coordinate/SKILL.md"], "agent-chorus"))
    assert {skill.name: sorted(skill.files) for skill in skills.available(str(tmp_path / "agent_chorus.py"))} == {
        "agent-chorus": ["SKILL.md", "scripts/agent_chorus.py", "scripts/agentchorus/text.py"],
        "coordinate": ["SKILL.md"],
    }


def test_the_shared_skill_folder_stays_until_its_last_harness_leaves(home, quick):
    quick.install("codex", "gemini")
    quick.uninstall("codex")
    assert (home / ".agents/skills/agent-chorus").exists() and not (home / ".codex").exists()
    quick.uninstall("gemini")
    assert {path.name for path in home.iterdir()} == {".config", ".local"}


def test_a_harness_that_needs_only_the_skills_keeps_them_when_another_leaves(home, quick):
    steps = quick.install("copilot", "opencode")
    assert any(step.harness == "opencode" and "no stop hook" in step.detail for step in steps)
    quick.uninstall("copilot")
    assert (home / ".agents/skills/agent-chorus").exists() and not (home / ".copilot").exists()
    quick.uninstall()
    assert not (home / ".agents").exists()


def test_health_names_each_fault_and_its_fix_and_changes_nothing(world, home, quick):
    def unwell():
        before, findings = snapshot(home), list(doctor.harness_findings(world.env))
        assert snapshot(home) == before and all(bool(finding.fix) != finding.ok for finding in findings)
        return {finding.subject: finding for finding in findings if not finding.ok}

    write(home, {".claude/settings.json": "{}", ".codex/config.toml": ""})
    assert set(unwell()) == {f"{name} {part}" for name in ("claude", "codex") for part in ("skill", "sandbox", "hook")}
    assert unwell()["codex hook"].fix.endswith("install --harness codex")
    quick.install()
    assert set(unwell()) == {"codex hook trust"}
    with (home / ".codex/config.toml").open("a") as config:
        config.writelines(f'[hooks.state."{home}/.codex/hooks.json:stop:0:{n}"]\ntrusted_hash = "x"\n' for n in "01")
    assert unwell() == {}
    (home / ".claude/settings.json").write_text("{")
    assert "settings.json: line 1" in unwell()["claude hook"].detail


def test_edits_inside_our_own_entry_are_backed_up_even_if_install_made_the_file(home, quick):
    quick.install("codex", mcp=True)
    config = home / ".codex/config.toml"
    config.write_text(tuned := config.read_text() + "startup_timeout_sec = 30\n")
    quick.uninstall()
    assert [path.read_text() for path in (home / ".codex").iterdir()] == [tuned]


def test_a_hook_of_the_users_in_our_group_neither_doubles_ours_nor_goes_with_them(home, quick):
    quick.install("claude")
    file, mine = home / ".claude/settings.json", {"type": "command", "command": "say done"}
    edited = json.loads(file.read_text())
    edited["hooks"]["Stop"][0]["hooks"].append(mine)
    file.write_text(json.dumps(edited))
    quick.install("claude")
    assert json.loads(file.read_text()) == edited
    quick.uninstall()
    assert json.loads(file.read_text()) == {"hooks": {"Stop": [{"hooks": [mine]}]}}


def test_uninstall_finds_folders_that_a_variable_had_moved(world, quick):
    world.env["CLAUDE_CONFIG_DIR"] = str(moved := world.folder / "second account")
    quick.install("claude")
    del world.env["CLAUDE_CONFIG_DIR"]
    quick.uninstall()
    assert not moved.exists()


def test_a_server_registered_by_hand_is_kept(home, quick):
    write(
        home, {".codex/config.toml": (mine := '[mcp_servers.agent-chorus]\ncommand = "agent-chorus"\nargs = ["mcp"]\n')}
    )
    assert "failed" not in {step.outcome for step in quick.install("codex", mcp=True)}
    assert "writable_roots" in (home / ".codex/config.toml").read_text()
    quick.uninstall()
    assert (home / ".codex/config.toml").read_text() == mine


def test_installs_at_the_same_time_are_all_recorded(world, home):
    for running in [world.spawn("install", "--harness", name) for name in ("gemini", "qwen", "copilot")]:
        running.finish()
    world.run("install", "--uninstall")
    assert not list(home.glob(".*/**/*.json"))
