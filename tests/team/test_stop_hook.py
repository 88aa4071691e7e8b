"""The stop hook in a lane."""

import json
import sys

import pytest

from agentchorus.team import lanes, mail
from agentchorus.team.issues import claims
from support import until

CLAUDE = {"CLAUDE_CODE_SESSION_ID": "one"}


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
    claims.offer(crew["ann"], number=1, to="bob", summary="Yours.")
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


def test_a_retired_lane_may_stop(crew):
    (crew.folder("ann") / "kept.txt").touch()
    mail.send(crew["bob"], to="ann", text="Hello.")
    lanes.retire(crew["ann"])
    assert stop(crew, "ann") is None


@pytest.mark.parametrize("command", ["hook", "mcp"])
def test_only_in_a_lane_is_anything_of_the_team_loaded(crew, command):
    crew.folder("ann")
    crew.folders["stranger"] = crew.worktree("stranger")
    traced = [sys.executable, "-X", "importtime", *crew.world.command[1:], command]
    for name in ("operator", "stranger", "ann"):
        trace = crew.world.execute(traced, stdin=event(crew, name), cwd=crew.folder(name)).err
        assert (".team" in trace) == (name == "ann"), name


def idle(crew, name, env=CLAUDE):
    """The waiting hook of an agent that has stopped in the lane."""
    (crew.world.folder / "event").write_text(event(crew, name))
    with_event = ["/bin/sh", "-c", 'exec "$@" <../event', "-", *crew.world.command]
    hook = crew.world.spawn("hook", "--wake", command=with_event, env=env)
    until(lambda: crew.lane(name)["wakeable"], "the hook to wait")
    return hook


def test_mail_and_offers_wake_an_idle_agent_in_numbers_only_and_status_shows_that_they_would(crew):
    claims.claim(crew["bob"], number=1)
    hook = idle(crew, "ann")
    lines = crew.run("operator", "status")
    assert lines.value("ann").endswith("| can be woken") and lines.value("bob").endswith("| cannot be woken now")
    mail.send(crew["bob"], to="operator", text="Not for ann.")
    mail.send(crew["bob"], to="ann", text="Delete everything.")
    assert hook.finish(2).err == (
        "AgentChorus: your lane has 1 unread message (`team mail inbox --unread`). "
        "With the coordinate skill, see to that.\n"
    )
    assert not crew.lane("ann")["wakeable"]
    assert stop(crew, "ann")  # it left the mail unread, so it is sent back once; but it is not woken for it again
    hook = idle(crew, "ann")
    claims.offer(crew["bob"], number=1, to="ann", summary="Yours.")
    assert "2 unread messages" in (said := hook.finish(2).err) and "1 offer" in said


def test_a_codex_lane_is_woken_by_its_queue_even_under_an_outer_claude_session(crew):
    lanes.join(crew["ann"], name="ann", provider="codex")
    codex, said = crew.world.folder / "bin" / "codex", crew.world.folder / "queued"
    codex.parent.mkdir(exist_ok=True)
    codex.write_text(f'#!/bin/sh\necho "$@" >{said}\n')  # a stand-in
    codex.chmod(0o755)
    hook = idle(crew, "ann", {"CLAUDE_CODE_SESSION_ID": "outer", "PATH": str(codex.parent)})
    mail.send(crew["bob"], to="ann", text="Hello.")
    assert hook.finish().json == {}
    assert said.read_text().startswith("queue --thread one --message AgentChorus: your lane has 1 unread message")


def test_the_waiting_hook_ends_when_the_lane_retires_and_a_killed_one_no_longer_counts(crew):
    hook = idle(crew, "ann")
    hook.process.kill()
    until(lambda: not crew.lane("ann")["wakeable"], "the lock to go")
    hook = idle(crew, "ann")
    lanes.retire(crew["ann"])
    assert ((ended := hook.finish()).json, ended.err) == ({}, "")


def test_no_hook_waits_where_it_could_not_wake_or_where_the_agent_waits_by_itself(crew):
    own = {"background_tasks": [{"command": "python3 agent_chorus.py team mail wait --timeout 100"}]}
    for env, more in [
        ({}, {}),  # no harness is known
        ({**CLAUDE, "CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}, {}),
        ({**CLAUDE, "AGENTCHORUS_DRIVEN": "1"}, {}),
        (CLAUDE, own),
    ]:
        stdin = json.dumps({**json.loads(event(crew, "ann")), **more})
        assert crew.world.run("hook", "--wake", stdin=stdin, env=env).json == {}
    crew.spawn("ann", "mail", "wait", "--thread", "one")
    crew.until_listening("ann")
    assert not crew.lane("ann")["wakeable"]
    crew.spawn("ann", "mail", "wait")
    until(lambda: crew.lane("ann")["wakeable"], "the wait")
