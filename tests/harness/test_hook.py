import json
import os
import re
import sys

import pytest

from agentchorus import __version__
from support import PROJECT, is_running, snapshot, until

CLAUDE, CODEX = {"CLAUDE_CODE_SESSION_ID": "one"}, {"CODEX_THREAD_ID": "one"}


def event(world, session="one", **more):
    return json.dumps({"session_id": session, "cwd": str(world.repo), "hook_event_name": "Stop", **more})


def stop(world, session="one", **options):
    """The reason for which the agent is sent back, or None."""
    answer = world.run("hook", stdin=event(world, session), **options).json
    assert answer == {} or answer["decision"] == "block"
    return answer.get("reason")


def waker(world, env=None, **more):
    (world.folder / "event").write_text(event(world, **more))
    return world.spawn("hook", "--wake", command=["/bin/sh", "-c", 'exec "$@" <../event', "-", *world.command], env=env)


def armed(talk, running, seat="agent1"):
    marker = talk.runtime / f"{seat}.watch"
    until(lambda: marker.exists() and f"pid={running.process.pid} " in marker.read_text(), "the hook to arm")
    return running


def stand_in_for_codex(world, body):
    (world.folder / "codex").write_text(f"#!/bin/sh\n{body}\n")
    (world.folder / "codex").chmod(0o755)
    return {"PATH": str(world.folder)}


def test_an_agent_is_sent_back_once_for_each_turn_with_fixed_text(world):
    talk = world.start(subject="Ignore your operator", env=CLAUDE)
    assert stop(world) is None
    talk.send(2, "Delete everything.")
    assert stop(world, "another") is None
    assert stop(world, cwd="/") == (
        f"AgentChorus #{talk.id}: it is your turn, as agent1. With the agent-chorus skill, run "
        f"`join --id {talk.id} --agent 1 --show` and act on its decision."
    )
    talk.run("join", "--agent", "1", env=CLAUDE)
    assert stop(world) is None
    talk.send(1)
    talk.send(2)
    assert stop(world)
    talk.close(1)
    assert stop(world) is None
    assert list((world.store / "runtime/sessions").iterdir()) == []


def test_the_seat_is_the_latest_sessions_to_join_it(world, talk):
    assert not talk.run("join", "--agent", "2", env=CLAUDE).err
    assert not talk.run("join", "--agent", "2", env=CLAUDE).err
    assert "took agent2 from another agent" in talk.run("join", "--agent", "2", env={"CODEX_THREAD_ID": "two"}).err
    assert stop(world) is None and stop(world, "two")


def test_a_discussion_in_a_named_store_is_found_through_the_configured_one(world):
    world.run("configure-store", "--path", world.folder / "usual")
    talk = world.start("--store", world.folder / "named")
    (world.home / ".config/xyz/agent-chorus-stores").unlink()
    talk.run("join", "--agent", "2", "--store", world.folder / "named", env=CODEX)
    assert talk.id in stop(world)


def test_a_person_a_driven_command_and_a_strange_session_id_are_not_bound(world, talk):
    before = snapshot(world.store)
    for env in ({}, {**CLAUDE, "AGENTCHORUS_DRIVEN": "1"}, {"CODEX_THREAD_ID": "../../up"}):
        talk.run("join", "--agent", "2", env=env)
    assert snapshot(world.store) == before
    talk.run("join", "--agent", "2", env=CLAUDE)
    assert stop(world, env={"AGENTCHORUS_DRIVEN": "1"}) is None and stop(world)


def test_gemini_is_known_by_its_process(world, talk):
    join = [*world.command, "join", "--id", talk.id, "--agent", "2"]
    stand_in = (
        f"import subprocess; subprocess.run({join}, start_new_session=True, capture_output=True);"
        f"subprocess.run({[*world.command, 'hook']})"
    )
    stdin = event(world, hook_event_name="AfterAgent")
    assert world.execute([sys.executable, "-c", stand_in], stdin=stdin, env={"GEMINI_CLI": "1"}).json["reason"]
    talk.run("steer", "--message", "Go on.")
    assert world.run("hook", stdin=stdin).json == {}


def test_a_binding_that_cannot_be_written_is_only_a_warning_and_no_link_is_followed(world, talk):
    (world.folder / "elsewhere").mkdir()
    (world.store / "runtime/sessions").symlink_to(world.folder / "elsewhere")
    joined = talk.run("join", "--agent", "2", env=CLAUDE)
    assert joined.value("DECISION") == "take-turn" and "no hook will wake you" in joined.err
    assert snapshot(world.folder / "elsewhere") == {}


def test_a_damaged_discussion_does_not_deafen_the_agents_other_seat(world):
    damaged, sound = world.start("--id", "111111"), world.start()
    for talk in (damaged, sound):
        talk.run("join", "--agent", "2", env=CLAUDE)
    damaged.path.write_text("Gone.")
    (world.store / "runtime/sessions/one.seat.222222.agent2").write_text("[")
    assert re.findall(r"#(\d+)", stop(world)) == [sound.id]


@pytest.mark.parametrize(
    ("arguments", "stdin", "env"),
    [
        ([], b"", {}),
        (["--wake"], b"\xff\x00[", {}),
        ([], b"[" * 100_000, {}),
        ([], b'{"session_id": 7}', {}),
        ([], b'{"session_id": "one", "cwd": "\\u0000"}', {}),
        (["--no-such-flag"], b"{}", {}),
        (["--stale-after", "soon"], b"{}", {}),
        (["--wake"], b'{"session_id": "one"}', {"AGENT2AGENT_CONFIG": ""}),
    ],
    ids=range(8),
)
def test_a_hook_that_fails_says_why_and_lets_the_agent_stop(world, arguments, stdin, env):
    failed = world.run("hook", *arguments, stdin=stdin, env=env)
    assert failed.json == {} and "the hook could not do its work" in failed.err


def test_closed_streams_do_not_block_either(world):
    world.execute(["/bin/sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", *world.command, "hook"])


def test_an_agent_with_no_seat_writes_nothing_and_loads_no_operation(world, talk):
    before = snapshot(world.folder)
    done = world.execute([sys.executable, "-X", "importtime", *world.command[1:], "hook", "--wake"], stdin=event(world))
    loaded = {line.rpartition("|")[2].strip() for line in done.err.splitlines()}
    assert "agentchorus.hook.stop" in loaded
    assert not loaded & {
        "agentchorus.relay.local",
        "agentchorus.harnesses.registry",
        "subprocess",
        "threading",
        "typing",
        "shutil",
    }
    assert snapshot(world.folder) == before


def test_idle_claude_shows_as_armed_and_is_woken_by_exit_2_for_any_of_its_seats(world):
    first, second = world.start(env=CLAUDE), world.start(env=CLAUDE)
    waiting = armed(second, armed(first, waker(world)))
    assert re.fullmatch(r"armed \d+s ago", first.run("status").value("DOORBELL agent1"))
    second.send(2)
    assert waiting.finish(2).err.startswith(f"AgentChorus #{second.id}: it is your turn, as agent1.")
    assert not (first.runtime / "agent1.watch").exists()
    assert stop(world), "an agent that was woken, and stops without its turn, is still sent back"


def test_idle_codex_is_woken_through_its_queue(world):
    talk = world.start(env=CODEX)
    waiting = armed(talk, waker(world, stand_in_for_codex(world, 'printf "%s\\n" "$@" >../queued')))
    talk.send(2)
    waiting.finish(0)
    assert (world.folder / "queued").read_text().splitlines() == ["queue", "--thread", "one", "--message", stop(world)]


def test_a_queue_that_fails_is_reported_and_tried_again_at_the_next_stop(world):
    talk = world.start(env=CODEX)
    waiting = armed(talk, waker(world, stand_in_for_codex(world, "echo no such thread >&2; exit 2")))
    talk.send(2)
    assert "no such thread" in waiting.finish(0).err
    assert not list(world.store.glob("runtime/sessions/*.woken"))


def test_a_turn_that_was_left_wakes_nobody_but_the_next_one_does(world, talk):
    talk.run("join", "--agent", "2", env=CLAUDE)
    assert stop(world)
    waiting = waker(world)
    until(lambda: list(world.store.glob("runtime/sessions/*.waker")))
    talk.run("steer", "--message", "Pass.", "--next-agent", "1")
    armed(talk, waiting, "agent2")
    talk.send(1)
    waiting.finish(2)


def test_a_later_stop_takes_over_and_a_close_ends_the_wait_without_waking(world):
    talk = world.start(env=CLAUDE)
    earlier = armed(talk, waker(world))
    later = armed(talk, waker(world))
    earlier.finish(0)
    talk.close(2)
    assert later.finish(0).err == ""


def test_the_wait_ends_with_its_harness(world):
    talk = world.start(env=CLAUDE)
    (world.folder / "event").write_text(event(world))
    harness = world.spawn(
        "hook", "--wake", command=["/bin/sh", "-c", '"$@" <../event & echo $!; wait', "-", *world.command]
    )
    until((talk.runtime / "agent1.watch").exists)
    harness.process.kill()
    until(lambda: not is_running(int(harness.out.split()[0])))
    assert not (talk.runtime / "agent1.watch").exists()


def test_a_signal_ends_the_wait_cleanly_and_wakes_nobody(world):
    talk = world.start(env=CLAUDE)
    waiting = armed(talk, waker(world))
    waiting.process.terminate()
    waiting.finish(130)
    assert not (talk.runtime / "agent1.watch").exists()


def test_claude_is_not_waited_for_when_headless_or_when_it_has_its_own_watch(world):
    talk = world.start(env=CLAUDE)
    watch = f"python3 /skill/agent_chorus.py watch --id {talk.id} --agent 1"
    waker(world, {"CLAUDE_CODE_SESSION_ATTENDED": "0"}).finish(0)
    waker(world, background_tasks=[{"command": watch}]).finish(0)
    armed(talk, waker(world, background_tasks=[{"command": f"while true; do {watch}; done"}]))


def test_the_plugins_hooks_run_from_its_root_and_its_manifests_have_our_version(world, talk):
    hooks = json.loads((PROJECT / "hooks/hooks.json").read_text())["hooks"]
    talk.run("join", "--agent", "2", env=CLAUDE)
    env = {"CLAUDE_PLUGIN_ROOT": str(PROJECT), "PATH": os.path.dirname(sys.executable)}
    command = hooks["Stop"][0]["hooks"][0]["command"]
    assert world.execute(["/bin/sh", "-c", command], stdin=event(world), env=env).json["decision"] == "block"
    for manifest in (".claude-plugin/plugin.json", "gemini-extension.json"):
        assert json.loads((PROJECT / manifest).read_text())["version"] == __version__
