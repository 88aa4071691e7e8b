"""`seats`, the saved default, and the refusal inside a sandbox."""

import os

import pytest

from agentchorus.agents.choosing import default_seats, parse_agent
from agentchorus.errors import Refusal
from agentchorus.store.places import resolve
from support import PACKET


@pytest.fixture(autouse=True)
def only_stand_ins(world, agent):
    world.env["PATH"] = str(agent.folder)


def defaults(world, **env):
    env = {**world.env, **env}
    return default_seats(resolve(env, str(world.repo)), env)


def test_the_default_is_up_to_three_installed_agents(world, agent):
    (agent.folder / "gemini").unlink()
    listed = world.run("seats", "--json").json["seats"]
    assert [(seat["name"], seat["installed"], seat["default"]) for seat in listed] == [
        *(("claude", True, True), ("codex", True, True), ("gemini", False, False)),
        *(("opencode", True, True), ("copilot", True, False), ("qwen", True, False)),
    ]
    assert defaults(world) == ["claude", "codex", "opencode"]
    with pytest.raises(Refusal, match="no agent is installed"):
        defaults(world, PATH=str(world.home))
    assert not agent.starts and not world.store.exists()


def test_a_saved_default_lasts_until_it_is_reset_and_a_bad_one_changes_nothing(world):
    chosen = ["qwen:big", "acp:missing 'two words'"]
    saved = world.run("seats", "--default", *chosen, "--json")
    assert [it["name"] for it in saved.json["seats"] if it["default"]] == ["qwen", chosen[1]]
    assert "is not installed" in saved.err
    (world.repo / "notes.txt").touch()
    for bad, cause in (
        ("hal", "not a seat"),
        ("cmd:./seat", "every repository"),
        ("cmd:other ./seat.py", "every repository"),
        ("acp:other notes.txt", "every repository"),
        ("cmd:a\ncmd:b", "cannot be printed"),
    ):
        assert cause in world.refused("seats", "--default", "codex", bad)
    assert defaults(world) == chosen
    assert world.run("seats", "--reset").value("DEFAULT") == "claude codex gemini"


def test_a_file_that_was_edited_by_hand_is_read_or_named(world):
    file = world.home / ".config/xyz/agent-chorus-seats"
    file.parent.mkdir(parents=True)
    file.write_bytes("# Mine\r\n\r\n qwen \r\ncodex".encode("utf-16"))
    assert defaults(world) == ["qwen", "codex"]
    file.write_text("qwen, codex\n")
    assert f"{file}: 'qwen, codex' is not a seat" in world.refused("seats")
    assert world.run("seats", "--default", "codex").value("DEFAULT") == "codex"


@pytest.mark.parametrize("where", ["repo", "store"])
@pytest.mark.parametrize("is_linked", [False, True])
def test_seats_are_never_read_from_where_agents_write(world, where, is_linked):
    folder = getattr(world, where)
    folder.mkdir(exist_ok=True)
    (folder / "agent-chorus-seats").write_text("cmd:other\n")
    if is_linked:
        (world.home / "agent-chorus-seats").symlink_to(folder / "agent-chorus-seats")
    with pytest.raises(Refusal, match="where agents write"):
        defaults(world, AGENT2AGENT_CONFIG=str((world.home if is_linked else folder) / "config"))


def test_in_a_sandbox_nothing_is_created_and_the_printed_command_runs_outside(world, agent):
    agent.seat("claude", {"err": "It started."}, 1)
    (world.repo / "my packet.md").write_text(PACKET)
    convene = [
        "convene",
        "--subject",
        "A 'lock'?",
        "--packet-file",
        "my packet.md",
        "--seat",
        "cmd:other",
        "--seat",
        "claude",
    ]
    refused = world.run(*convene, "--json", env={"CODEX_SANDBOX_NETWORK_DISABLED": "1"}, code=2)
    assert "blocks the network" in refused.err and not world.store.exists() and not agent.starts
    assert "It started." in world.execute(["/bin/sh", "-c", refused.json["command"]], cwd="/", code=2).err


def test_a_folder_that_cannot_be_written_is_a_sandbox_only_in_an_agents_shell(world, monkeypatch):
    (world.home / ".codex").mkdir()
    monkeypatch.setattr(os, "access", lambda _path, mode: mode != os.W_OK)
    parse_agent("codex").require_installed("/", world.env)
    parse_agent("cmd:other").require_installed("/", {**world.env, "CODEX_SANDBOX_NETWORK_DISABLED": "1"})
    with pytest.raises(Refusal, match=r"does not let it write .*\.codex"):
        parse_agent("codex").require_installed("/", {**world.env, "CLAUDECODE": "1"})
