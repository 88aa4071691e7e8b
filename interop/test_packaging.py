"""The ways of getting the command. Building fetches hatchling, so these are not among the ordinary tests."""

import shutil
import subprocess
import sys
import venv

import pytest

from support import PROJECT


def pip(python, *args):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *args], check=True)


@pytest.mark.parametrize("source", ["folder", "git URL"])
def test_pip_gives_a_command_that_needs_no_checkout(world, source):
    checkout = world.folder / "checkout"
    shutil.copytree(PROJECT, checkout, ignore=shutil.ignore_patterns(".git", ".venv*", ".tools", "*_cache"))
    world.git("init", "-q", cwd=checkout)
    world.commit({"marker": ""}, cwd=checkout)
    venv.create(world.folder / "env", symlinks=True)
    pip(world.folder / "env/bin/python", "install", checkout if source == "folder" else f"git+file://{checkout}")
    shutil.rmtree(checkout)
    installed = [path.name for path in world.folder.glob("env/lib/*/site-packages/*.dist-info")]
    assert len(installed) == 1 and installed[0].startswith("agent_chorus-")

    world.command = [world.folder / "env/bin/agent-chorus"]
    talk = world.start()
    rearm = talk.run("watch", "--agent", 2).value("REARM")
    talk.close(2)
    assert world.execute(["/bin/sh", "-c", rearm], cwd="/").value("DECISION") == "closed"
    assert "<style>" in talk.run("export", "--format", "html").out

    assert "poll" in world.execute([world.folder / "env/bin/python", "-m", "agent_chorus_client", "--help"]).out

    world.run("install", "--harness", "claude")
    shutil.rmtree(world.folder / "env")
    assert files_of(world.home / ".claude/skills") == files_of(PROJECT / "skills")


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(folder)) for path in paths if not path.name.startswith(".")}
