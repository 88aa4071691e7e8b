"""Whatever is printed as a command runs as it stands."""

import re
import shutil
import sys

import pytest

from support import CLOSE, PACKET, SKILL, World


@pytest.fixture
def talk(tmp_path):
    """A discussion run from a copy of the skill, with spaces and a quote in every path and no run bit."""
    folder = tmp_path / "it's a $folder"
    folder.mkdir()
    world = World(folder)
    script = shutil.copytree(SKILL, folder / "my skill") / "scripts/agent_chorus.py"
    script.chmod(0o644)
    world.command = [sys.executable, "-S", str(script)]
    yield world.start()
    world.close()


def paste(talk, command, **options):
    return talk.world.execute(["env", "-i", "/bin/sh", "-c", command], cwd="/", **options)


def test_rearm_still_waiting_and_reply(talk):
    timed_out = talk.run("watch", "--agent", 1, "--timeout", 0.01, "--interval", 7, "--show", code=3)
    *_, decision, still_waiting, again = timed_out.out.splitlines()
    assert decision == "DECISION: timeout"
    assert re.fullmatch(r"STILL-WAITING: agent2 has held the turn for \d+s", still_waiting)
    assert again.endswith("--interval 7 --timeout 0.01 --show")

    sent = talk.send(2, "Two.", "--wait", "--timeout", 0.01, code=3)
    assert sent.value("SENT").startswith("turn 2 was sent")
    woken = paste(talk, again)
    assert "> Two." in woken.out and woken.value("REARM") == again

    waiter = talk.spawn("send", "--agent", 1, "--message", "Three.", "--wait").wait_for("STATE: ")
    assert "> Three." in paste(talk, sent.out.splitlines()[-1]).out
    talk.send(2, "Four.")
    answered = waiter.finish()
    assert not answered.values("REARM")
    closer = talk.spawn("drive", "--agent", 2, "--post-output", "--", "echo", CLOSE)
    assert paste(talk, answered.value("REPLY-WITH"), stdin="Five.").value("DECISION") == "closed"
    closer.finish()


def test_more_gives_all_the_rest_even_inside_one_line(talk):
    long_turn = "\n".join(f"line {number}" for number in range(200)) + "\n" + "x" * 3000 + "\nlast"
    talk.send(2, long_turn)
    talk.run("invite")
    pages = [talk.run("join", "--agent", 3, "--show", "--max-chars", 1500)]
    assert pages[0].out.endswith("DECISION: wait\n")
    while pages[-1].values("MORE"):
        pages.append(paste(talk, pages[-1].value("MORE")))
    quoted = [[line[2:] for line in page.out.splitlines() if line.startswith("> ")] for page in pages]
    assert len(pages) > 3 and all(len("\n> ".join(lines)) <= 1500 for lines in quoted)
    expected = PACKET + long_turn + talk.turns()[2]["body"]
    assert "".join("".join(lines) for lines in quoted) == expected.replace("\n", "")
