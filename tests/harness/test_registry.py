"""A harness is one value in the registry. Every command uses it, or refuses it by name."""

import ast
import json
import shutil
import sys
from pathlib import Path

import pytest

from agentchorus.harnesses.marks import MARKS
from agentchorus.harnesses.registry import HARNESSES
from support import SKILL


@pytest.fixture
def world(world):
    """Both programs are stand-ins that print their arguments and the variables of a session."""
    programs = world.folder / "bin"
    programs.mkdir()
    for name in ("quill", "bare"):
        said = f"{name} $*${{QUILL_HOME:+ $QUILL_HOME}}$QUILL_SESSION$CODEX_THREAD_ID"
        (programs / name).write_text(f"""#!/bin/sh\nprintf '{{"said": "%s"}}\\n' "{said}"\n""")
        (programs / name).chmod(0o755)
    (programs / "git").symlink_to(shutil.which("git"))
    world.env["PATH"] = str(programs)
    world.command = [sys.executable, "-S", Path(__file__).with_name("made_up.py")]
    return world


def test_install_and_doctor(world):
    def checks(code):
        found = world.run("doctor", "--json", code=code).json["checks"]
        return {check["subject"]: check["ok"] for check in found if check["subject"].startswith(("quill", "bare"))}

    assert checks(1) == {"bare": True, "quill skill": False, "quill sandbox": False, "quill hook": False}
    assert "bare has no skill folder" in world.refused("install", "--harness", "bare")
    assert "restart Quill" in world.run("install", "--mcp").out
    settings = json.loads((world.home / ".quill/settings.json").read_text())
    assert settings["writable"] == [f"{world.home}/.local/share/agent-chorus"] and "agent-chorus" in settings["servers"]
    assert all(checks(0).values())

    talk = world.start()
    talk.run("join", "--agent", 2, env={"QUILL_SESSION": "one"})
    [hook] = settings["hooks"]["Done"][0]["hooks"]
    assert talk.id in world.execute(["/bin/sh", "-c", hook["command"]], stdin='{"session_id": "one"}').json["reason"]


def test_drive(world):
    talk = world.start()
    assert "invalid choice: 'bare'" in talk.refused("drive", "--agent", 2, "--harness", "bare")
    talk.run("drive", "--agent", 2, "--harness", "quill", "--max-turns", 1, env={"QUILL_SESSION": "caller"})
    assert talk.turns()[-1]["body"] == "quill --quiet"


def test_team_run(world):
    world.commit()
    assert "bare has no flags for a lane" in world.refused("team", "run", "ann", "--provider", "bare")
    assert "bare has no variable" in world.refused("team", "run", "ann", "--credentials", "work", "--", "bare")
    assert world.run("team", "run", "ann", "--", "bare").json["said"] == "bare "
    caller = {"QUILL_SESSION": "caller", "CODEX_THREAD_ID": "caller"}
    ran = world.run("team", "run", "bob", "--provider", "quill", "--credentials", world.home / "second", env=caller)
    assert ran.json["said"] == f"quill --open={world.store} --serve=agent-chorus {world.home}/second"


def test_every_harness_has_its_session_marks():
    assert set(MARKS) == set(HARNESSES)


def test_no_other_module_tests_a_harnesses_name():
    package = SKILL / "scripts/agentchorus"
    named = [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and node.value in HARNESSES
        if path not in (package / f"harnesses/{node.value}.py", package / "harnesses/marks.py")
    ]
    assert not named
