"""A seat cannot escape the bounds of its run by starting another."""

import shlex


def test_a_seat_cannot_convene_or_drive_from_its_copy(world, panel):
    talk = world.start()
    convene = shlex.join([*world.command, "convene", "--id", talk.id, "--seat", "cmd:true", "--seat", "cmd:true"])
    drive = shlex.join([*world.command, "drive", "--id", talk.id, "--agent", "2", "--", "true"])
    panel.script({"answer": {"shell": f"{convene} 2>&1; {drive} 2>&1", "say": "Yes."}}).run("ask", "Which lock?")
    [call] = panel.calls()
    assert "a seat may not start `convene`" in call["output"] and "a seat may not start `drive`" in call["output"]
