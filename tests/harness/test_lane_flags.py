"""A harness in a lane gets what it needs and keeps the limits that its user set, or the user is told why not."""

import json
import shutil

import pytest

from agentchorus.config import load_config
from agentchorus.harnesses.harness import LaneRun
from agentchorus.harnesses.registry import HARNESSES
from agentchorus.team.lanes.launcher import lane_server
from support.world import write

CODEX, TRUSTED = "home/.codex/config.toml", "home/.gemini/trustedFolders.json"


def plan(world, command, files):
    """The words that would be run, and the warning."""
    write(world.folder, {name: text.replace("TOP", str(world.folder)) for name, text in files.items()})
    harness, lane = HARNESSES[command.split()[0]], str(world.folder / "lanes/ann")
    run = LaneRun(command.split(), lane, ["/store"], lane_server({}), load_config(harness, world.env, lane))
    return harness.lane.command(run), harness.lane.warning(run)


@pytest.mark.parametrize(
    ("options", "files", "is_added"),
    [
        ("", {}, True),
        ("exec --skip-git-repo-check -p p", {CODEX: "# sandbox_mode = 1", "home/.codex/p.config.toml": ""}, True),
        ("", {CODEX: 'default_permissions = "mine"'}, False),
        ("", {CODEX: '\ufeffsandbox_mode = "danger-full-access"\r\n'}, False),
        ("", {CODEX: "what = ?"}, False),
        ("", {"lanes/ann/.codex/config.toml": 'default_permissions = "mine"'}, False),
        ("--profile=p", {"home/.codex/p.config.toml": 'default_permissions = "mine"'}, False),
        ("exec -p p", {"home/.codex/p.config.toml": 'default_permissions = "mine"'}, False),
        ("-c default_permissions=mine", {}, False),
        ("--approve-for-me", {}, False),
        ("-s read-only", {}, False),
    ],
)
def test_codex_gets_a_sandbox_flag_only_if_its_user_has_chosen_none(world, options, files, is_added):
    words, warning = plan(world, f"codex {options}", files)
    assert ("--sandbox=workspace-write" in words) == is_added and "--add-dir=/store" in words and not warning


def test_a_read_only_codex_stays_so_until_its_user_says_otherwise(world):
    words, warning = plan(world, "codex", {CODEX: 'sandbox_mode = "read-only"'})
    assert not [word for word in words if word.startswith(("--sandbox", "--add-dir"))] and CODEX in warning
    words, warning = plan(world, f"codex {warning.split('`')[1].removeprefix('-- ')}", {})
    assert "--add-dir=/store" in words and not warning


@pytest.mark.parametrize(
    ("options", "rules", "is_trusted"),
    [
        ("", {"TOP/project": "TRUST_FOLDER"}, False),
        ("", {"TOP/lanes": "TRUST_FOLDER"}, True),
        ("", {"TOP/lanes/bob": "TRUST_PARENT"}, True),
        ("", {"TOP": "TRUST_FOLDER", "TOP/lanes": "DO_NOT_TRUST"}, False),
        ("", ["TOP"], False),
        ("--skip-trust", {}, True),
    ],
)
def test_the_user_is_told_what_gemini_must_trust(world, options, rules, is_trusted):
    _, warning = plan(world, f"gemini {options}", {TRUSTED: json.dumps(rules)})
    assert (
        not warning if is_trusted else f'"{world.folder}/lanes": "TRUST_FOLDER" to {world.folder}/{TRUSTED}' in warning
    )


def test_gemini_loads_the_lanes_settings_if_the_user_skips_its_trust(world):
    assert "GEMINI_CLI_TRUST_WORKSPACE=true" in plan(world, "gemini --skip-trust", {})[0]
    assert "GEMINI_CLI_TRUST_WORKSPACE=true" not in plan(world, "gemini", {})[0]


def test_headless_claude_without_permissions_is_told_the_flags(world):
    flags = plan(world, "claude -p", {})[1].partition("; add ")[2]
    assert flags and not plan(world, f"claude -p {flags}", {})[1] and not plan(world, "claude", {})[1]


def test_a_new_lane_named_after_a_harness_runs_it(world):
    world.commit()
    write(world.folder, {f"bin/{name}": f"#!/bin/sh\necho {name}\n" for name in ("claude", "codex", "gemini")})
    for program in (world.folder / "bin").iterdir():
        program.chmod(0o755)
    (world.folder / "bin/git").symlink_to(shutil.which("git"))
    world.env["PATH"] = str(world.folder / "bin")
    assert world.run("team", "run", "Codex").out == "codex\n"
    assert world.run("team", "run", "gemini", "--provider", "claude").out == "claude\n"
    assert world.run("team", "run", "gemini").out == "claude\n"
