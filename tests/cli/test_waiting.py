"""The doorbell, and who is shown as listening."""

import os
import signal
import sys
import time

import pytest

from agentchorus.discussion.fields import Draft
from agentchorus.relay import context_for, local
from agentchorus.relay.local import LocalRelay
from agentchorus.store import doorbell, locks, places, transcripts
from support import TIMEOUT, unshared, until


def bell_of(talk, seat, *flags):
    return talk.run("status", *flags).value(f"DOORBELL agent{seat}")


def without_backstop(world):
    """The script with its once-a-second look turned off, so that only a ring can wake it."""
    folder = os.path.dirname(world.command[-1])
    code = (
        f"import sys; sys.path.insert(0, {folder!r}); import agentchorus.store.doorbell as bell; "
        "bell.BACKSTOP_SECONDS = 3600; import agentchorus.cli.main as main; main.run()"
    )
    return [sys.executable, "-c", code]


def test_the_ring_alone_wakes_a_watcher(talk):
    watcher = talk.watch(1, command=without_backstop(talk.world))
    talk.send(2)
    assert watcher.finish().values("STATE") == ["turn=1 next=agent2 status=Open", "turn=2 next=agent1 status=Open"]


def test_the_ring_and_liveness_cross_namespaces(talk):
    sandbox = unshared("--net", "--pid", "--fork", "--kill-child")
    watcher = talk.watch(1, command=[*sandbox, *without_backstop(talk.world)])
    send = [*sandbox, *talk.world.command, "send", "--id", talk.id, "--agent", 2, "--message", "x"]
    status = talk.world.execute([*sandbox, *talk.world.command, "status", "--id", talk.id, "--json"]).json
    assert status["doorbells"]["agent1"]["live"]
    talk.world.execute(send)
    assert watcher.finish().value("DECISION") == "take-turn"


def test_a_send_between_a_look_and_the_sleep_still_wakes(talk, monkeypatch):
    monkeypatch.setattr(local, "BACKSTOP_SECONDS", 3600)
    location = transcripts.find(places.resolve(talk.world.env, str(talk.world.repo)), talk.id)
    with doorbell.Listener(location.bells) as bell:
        looks = local.changes(location, bell, timeout=TIMEOUT, interval=3600)
        assert next(looks).header.turn == 1
        talk.send(2)
        began = time.monotonic()
        assert next(looks).header.turn == 2
        assert time.monotonic() - began < TIMEOUT / 2, "only the timeout woke it"


def test_a_writer_that_does_not_ring_is_noticed_too(talk):
    watcher = talk.watch(1)
    edited = talk.path.with_name("edited")
    edited.write_bytes(talk.path.read_bytes().replace(b"NEXT: agent2", b"NEXT: agent1"))
    edited.replace(talk.path)
    assert watcher.finish().value("DECISION") == "take-turn"


def test_a_killed_watcher_is_dead_at_once_and_its_bell_is_cleared_away(talk):
    watcher = talk.watch(1)
    watcher.process.kill()
    watcher.finish(-signal.SIGKILL)
    assert bell_of(talk, 1).endswith(f"but watch process {watcher.process.pid} is not running")
    talk.send(2)
    assert not list((talk.runtime / "bells").iterdir())


def test_the_marker_goes_with_the_last_of_two_watchers(talk):
    first, second = talk.watch(1), talk.watch(1)
    marker = talk.runtime / "agent1.watch"
    assert marker.read_text().startswith(f"pid={second.process.pid} armed=20")
    second.stop()
    assert marker.exists() and talk.status()["doorbells"]["agent1"]["state"] == "armed"
    first.stop()
    assert not marker.exists() and bell_of(talk, 1) == "not observed/manual"


def test_a_heartbeat_goes_stale_but_a_live_watcher_and_an_owner_never_do(talk):
    def age(seat):
        os.utime(talk.runtime / f"agent{seat}.watch", (0, time.time() - 4000))

    assert talk.run("ping", "--agent", 1).out == "HEARTBEAT: refreshed agent1\n"
    assert bell_of(talk, 1).startswith("armed ")
    age(1)
    assert bell_of(talk, 1).startswith("STALE")
    assert bell_of(talk, 1, "--stale-after", 9000).startswith("armed 40")
    talk.watch(1)
    age(1)
    assert bell_of(talk, 1).startswith("armed 40")

    talk.path.write_bytes(talk.path.read_bytes().replace("agent1 — 20".encode(), "agent1 — 19".encode()))
    assert bell_of(talk, 2).startswith("ACTIVE — owns NEXT for 3") and "nudge" in bell_of(talk, 2)
    talk.run("ping", "--agent", 2)
    assert "heartbeat " in bell_of(talk, 2) and "nudge" not in bell_of(talk, 2)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_watch_that_its_host_ends_leaves_no_marker_and_no_decision(talk, number):
    watcher = talk.watch(1)
    watcher.process.send_signal(number)
    assert "DECISION" not in watcher.finish(130).out
    assert not (talk.runtime / "agent1.watch").exists() and not list((talk.runtime / "bells").iterdir())


@pytest.mark.parametrize(
    "harm",
    [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, path.stat().st_size - 60)],
    ids=["deleted", "emptied", "cut short"],
)
def test_harm_to_the_transcript_during_a_watch_is_an_error_that_names_it(talk, harm):
    watcher = talk.watch(1, "--interval", 0.02)
    harm(talk.path)
    ended = watcher.finish(2)
    assert str(talk.path) in ended.err and "DECISION" not in ended.out


def test_a_wait_that_fails_after_a_send_says_that_the_turn_stands(talk):
    sender = talk.spawn("send", "--agent", 2, "--message", "x", "--wait", "--interval", 0.02).wait_for("STATE: ")
    talk.path.write_bytes(os.urandom(500))
    failure = sender.finish(2).err
    assert "turn 2 was sent" in failure and str(talk.path) in failure and " watch --id " in failure


def test_an_interrupted_wait_after_a_send_says_so_too(talk):
    sender = talk.spawn("send", "--agent", 2, "--message", "x", "--wait").wait_for("STATE: ")
    sender.process.terminate()
    assert "turn 2 was sent" in sender.finish(130).err
    sender = talk.spawn("send", "--agent", 1, "--message", "x", "--wait", "--json")
    until(lambda: (talk.runtime / "agent1.watch").exists() and talk.status()["turn"] == 3)
    sender.process.terminate()
    assert sender.finish(130).json["sent"]


def test_send_with_wait_is_armed_before_its_turn_lands(talk):
    with locks.exclusive(str(talk.runtime / "discussion.lock"), timeout=0, busy="", remedy=""):
        sender = talk.spawn("send", "--agent", 2, "--message", "x", "--wait")
        until(lambda: (talk.runtime / "agent2.watch").exists() or sender.process.poll() is not None)
        assert sender.process.poll() is None and b"\nTURN: 1\n" in talk.path.read_bytes()


def test_a_receipt_says_that_the_peer_was_listening_though_it_has_woken_and_gone(world, talk, monkeypatch):
    watcher, ring = talk.watch(1), doorbell.ring
    monkeypatch.setattr(doorbell, "ring", lambda folder: (ring(folder), watcher.finish()))
    relay = LocalRelay.find(context_for(places.resolve(world.env, str(world.repo)), world.env), talk.id)
    [peer] = relay.post(Draft("message", "agent2", "A turn.")).doorbells
    assert (peer.state, peer.is_live) == ("active", True)
