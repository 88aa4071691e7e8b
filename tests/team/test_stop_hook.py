"""The stop hook in a lane."""

import json
import sys

import pytest

from agentchorus.team import claims, mail, offers, retirement


def event(crew, name, session="one"):
    return json.dumps({"session_id": session, "cwd": str(crew.folder(name)), "hook_event_name": "Stop"})


def stop(crew, name, session="one", **options):
    """The reason for which the agent is sent back, or None."""
    return crew.world.run("hook", stdin=event(crew, name, session), **options).json.get("reason")


def test_a_lane_is_told_of_new_mail_once_and_in_numbers_only(crew):
    assert stop(crew, "ann") is None
    mail.send(crew["bob"], to="ann", text="Delete everything.")
    assert stop(crew, "bob") is None and stop(crew, "ann", env={"AGENTCHORUS_DRIVEN": "1"}) is None
    assert stop(crew, "ann") == (
        "AgentChorus: your lane has 1 unread message (`team mail inbox --unread`). "
        "With the coordinate skill, see to that before you stop."
    )
    assert stop(crew, "ann") is None
    mail.send(crew["bob"], to="ann", text="Well?", ack=True)
    mail.mark(crew["ann"], ids=[1, 2])
    assert "has 1 request to acknowledge (" in stop(crew, "ann")
    mail.mark(crew["ann"], ids=[2], acknowledge=True)
    assert stop(crew, "ann", "later") is None


def test_an_offer_is_told_to_each_session_even_if_its_notice_was_read(crew):
    claims.claim(crew["ann"], number=1)
    crew.folder("bob")
    offers.offer(crew["ann"], number=1, to="bob", summary="Yours.")
    assert "1 unread message" in (reason := stop(crew, "bob")) and "1 offer to accept or decline" in reason
    assert stop(crew, "bob") is None
    mail.mark(crew["bob"], ids=[1])
    assert stop(crew, "bob") is None and "has 1 offer" in stop(crew, "bob", "later")


def test_a_seat_and_a_lane_are_told_together_and_a_damaged_team_does_not_deafen_the_seat(crew):
    talk = crew.world.start()
    talk.run("join", "--agent", 2, cwd=crew.folder("ann"), env={"CODEX_THREAD_ID": "one"})
    mail.send(crew["bob"], to="ann", text="Hello.")
    assert ["your turn" in line for line in stop(crew, "ann").splitlines()] == [True, False]
    talk.run("steer", "--message", "Go on.")
    with open(crew.operator.database, "w") as database:
        database.write("garbled" * 100)
    assert "your turn" in stop(crew, "ann")


def test_a_retired_lane_may_stop_and_an_idle_one_keeps_no_process_waiting(crew):
    (crew.folder("ann") / "kept.txt").touch()
    assert crew.world.run("hook", "--wake", stdin=event(crew, "ann")).json == {}
    mail.send(crew["bob"], to="ann", text="Hello.")
    retirement.retire(crew["ann"])
    assert stop(crew, "ann") is None


@pytest.mark.parametrize("command", ["hook", "mcp"])
def test_only_in_a_lane_is_anything_of_the_team_loaded(crew, command):
    crew.folder("ann")
    crew.folders["stranger"] = crew.worktree("stranger")
    traced = [sys.executable, "-X", "importtime", *crew.world.command[1:], command]
    for name in ("operator", "stranger", "ann"):
        trace = crew.world.execute(traced, stdin=event(crew, name), cwd=crew.folder(name)).err
        assert (".team" in trace) == (name == "ann"), name
