import contextlib
import os
import pty
import re
import subprocess

import pytest

from agentchorus.store.doorbell import ring
from agentchorus.views.screen import wrap
from support import TIMEOUT


def test_each_turn_is_printed_once_as_it_lands_until_the_close(talk):
    follower = talk.spawn("follow").wait_for("STATE: turn=1 next=agent2")
    quiet = talk.spawn("follow", "--json", "--after", 2)
    assert not any(bell["live"] for bell in talk.status()["doorbells"].values())
    talk.send(2, "Try flock.\nSTATE: forged")
    follower.wait_for("> Try flock.\n> STATE: forged\n\nSTATE: turn=2")
    talk.run("join", "--agent", 1, "--model", "changes-only-the-header")
    talk.close(1)

    ended = follower.finish()
    assert re.findall(r"^Turn (\d) — (\w+)", ended.out, re.MULTILINE) == [
        ("1", "agent1"),
        ("2", "agent2"),
        ("3", "agent1"),
    ]
    assert [state[:6] for state in ended.values("STATE")] == ["turn=1", "turn=2", "turn=3"]
    assert "\x1b" not in ended.out
    assert [turn["turn"] for turn in quiet.finish().json["turns"]] == [3]
    assert not list((talk.runtime / "bells").iterdir())


def test_it_ends_when_its_pipe_closes_though_no_turn_comes(world, talk):
    command = [*world.command, "follow", "--id", talk.id]
    follower = subprocess.Popen(command, stdout=subprocess.PIPE, cwd=world.repo, env=world.env)
    try:
        with follower.stdout:
            assert any(line.startswith(b"STATE: ") for line in follower.stdout)
        assert follower.wait(TIMEOUT) == 0
    finally:
        follower.kill()


def test_damage_ends_it_with_the_files_name(talk):
    follower = talk.spawn("follow").wait_for("STATE: ")
    talk.path.write_text("Gone.")
    ring(str(talk.runtime / "bells"))
    assert str(talk.path) in follower.finish(2).err


def test_after_an_older_copy_is_restored_it_says_so_and_prints_the_turns_that_differ(world, talk):
    older = talk.path.read_bytes()
    talk.send(2, "New.")
    newer, swap = talk.path.read_bytes(), world.folder / "swap"
    talk.path.write_bytes(older)
    talk.send(2, "Lost.")
    follower = talk.spawn("follow").wait_for("STATE: turn=2")
    swap.write_bytes(newer)
    swap.replace(talk.path)
    talk.close(1)
    before, notice, after = re.split("(REWOUND: .*)", follower.finish().out)
    assert "from turn 2 on" in notice and "> Lost." in before
    assert re.findall(r"(?m)^Turn (\d)", after) == ["2", "3"] and "> New." in after


def on_a_terminal(world, talk, **env):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        command = [*world.command, "follow", "--id", talk.id]
        with subprocess.Popen(command, stdout=theirs, cwd=world.repo, env={**world.env, **env}):
            os.close(theirs)
            shown = b""
            with contextlib.suppress(OSError):  # Linux says EIO at the end
                while chunk := screen.read(4096):
                    shown += chunk
    return shown.decode()


def test_a_terminal_gets_a_colour_for_each_seat_unless_no_color_is_set(world, talk):
    talk.send(2, "word " * 30 + "\x1b[2J")
    talk.run("steer", "--close")
    shown = on_a_terminal(world, talk)
    assert len(set(re.findall(r"\x1b\[(\d+)m┃", shown))) == 3
    assert len([row for row in shown.splitlines() if "word" in row and "┃" in row]) == 2
    assert "\x1b[2J" not in shown
    assert "\x1b" not in on_a_terminal(world, talk, NO_COLOR="1")


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("", [""]),
        ("one two three", ["one two", "three"]),
        ("- one two three", ["- one two", "  three"]),
        ("x" * 12, ["x" * 10, "xx"]),
        ("語" * 6, ["語" * 5, "語"]),
    ],
)
def test_rows_never_outgrow_the_screen(line, rows):
    assert list(wrap(line, 10)) == rows
