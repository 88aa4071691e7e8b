"""The five-role example, with each seat under its own `drive`. The Workspace is real; the other four are scripts."""

import json
import sys

import pytest

from support import CLOSE, PROJECT, until

EXAMPLE = PROJECT / "examples/coding"
PLANNING = ["LABEL: Ready", "The plan.", "Its outline."]
FINISHING = ["LABEL: Working", "LABEL: Done", "The patch."]


def write(path, content):
    return f"LABEL: Write\n{json.dumps({'path': path, 'content': content})}"


def run_to_the_close(world, scripts):
    talk = world.start("--protocol", EXAMPLE / "coding.protocol")
    folder = world.folder / "seats"
    folder.mkdir()
    commands = {3: (EXAMPLE / "workspace.py", world.repo)}
    for seat, answers in scripts.items():
        (folder / f"script-agent{seat}.json").write_text(json.dumps(answers))
        commands[seat] = (PROJECT / "tests/support/standin_seat.py", folder, "seat")
    drives = [
        talk.spawn("drive", "--agent", seat, "--max-turns", 20, "--post-output", "--", sys.executable, "-S", *command)
        for seat, command in commands.items()
    ]
    until(lambda: [drive for drive in drives if drive.process.poll() is not None], "a drive to end")[0].finish()
    assert {drive.finish().value("DECISION") for drive in drives} == {"closed"}
    return talk.turns()[1:]


def said(turns, label):
    return [turn["body"] for turn in turns if turn["label"] == label]


def test_through_ship_after_exploring(world):
    (world.repo / "greet.py").write_text("print('helo')\n")
    planner = ["LABEL: List\n.", "LABEL: Looking", "LABEL: Read\ngreet.py", "LABEL: Looking", *PLANNING]
    coder = [write("greet.py", "print('hello')\n"), *FINISHING, "LABEL: Idle", "A greeting."]
    turns = run_to_the_close(world, {1: ["Fix the greeting.", CLOSE], 2: planner, 4: coder, 5: ["LABEL: Ship"]})
    assert (world.repo / "greet.py").read_text() == "print('hello')\n"
    assert "greet.py" in json.loads(said(turns, "Listing")[0]) and "helo" in said(turns, "Source")[0]
    assert turns[-1]["outcome"] == "Delivered"


def test_through_fix_with_a_link_that_escapes_refused(world):
    (world.repo / "way-out").symlink_to(world.home)
    coder = [write("way-out/planted", "x"), *FINISHING, write("src/a.py", "x\n"), "A file."]
    turns = run_to_the_close(world, {1: ["Add a file.", CLOSE], 2: PLANNING, 4: coder, 5: ["LABEL: Fix\nStay inside."]})
    assert said(turns, "Saved") == ["refused: the path leads out of the workspace", "wrote 2 bytes to src/a.py"]
    assert (world.repo / "src/a.py").read_text() == "x\n" and not (world.home / "planted").exists()
    assert said(turns, "Fix") == ["Stay inside."] and turns[-1]["outcome"] == "Delivered"


@pytest.mark.parametrize("path", ["../secret", "/etc/hostname", "~/secret", "C:secret", "a\\b"])
def test_a_path_that_is_spelt_to_escape_never_reaches_the_workspace(world, path):
    talk = world.start("--protocol", EXAMPLE / "coding.protocol")
    talk.send(1, "A task.")
    assert "does not fit Read" in talk.refused("send", "--agent", 2, "--label", "Read", "--message", path)
    assert talk.status()["next"] == "agent2"
