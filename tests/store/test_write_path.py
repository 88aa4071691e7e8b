"""Races, faults and kills along the one write path."""

import ctypes
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from agentchorus.discussion.fields import Draft
from agentchorus.discussion.transcript import parse
from agentchorus.relay import context_for
from agentchorus.relay.local import LocalRelay
from agentchorus.store import files, locks, places
from support import PACKET, PROJECT, TIMEOUT, unshared


def faulty(world, scope, number, fault, *arguments, **options):
    command = [sys.executable, "-S", PROJECT / "tests/support/faulty.py", scope, number, fault, *arguments]
    return world.execute(command, code=None, **options)


def relay_of(talk):
    world = talk.world
    return LocalRelay.find(context_for(places.resolve(world.env, str(world.repo)), world.env), talk.id)


def hold_lock(talk):
    return locks.exclusive(str(talk.runtime / "discussion.lock"), timeout=0, busy="", remedy="")


@pytest.mark.parametrize("fault", ["kill", "ENOSPC"])
def test_a_fault_at_each_system_call_leaves_the_old_transcript_or_the_new(talk, fault):
    before, relay = talk.path.read_bytes(), relay_of(talk)
    send = ["send", "--id", talk.id, "--agent", 2, "--message", "Mine.", "--idempotency-key", "k"]
    with relay.arm("agent1"):
        calls = faulty(talk.world, "update", 0, "", *send).err.split()
        commit = calls.index("replace") + 1
        assert "fsync" in calls[:commit] and "fsync" in calls[commit:] and "flock" in calls[:commit]
        for number, call in enumerate(calls, 1):
            talk.path.write_bytes(before)
            outcome = faulty(talk.world, "update", number, fault, *send)
            stands = talk.path.read_bytes() != before
            where = f"{fault} at call {number}, {call}: {outcome.err}"
            if fault == "kill":
                assert (outcome.code, stands) == (-signal.SIGKILL, number > commit), where
            else:
                assert (outcome.code, "RECEIPT" in outcome.out) == ((0, True) if stands else (2, False)), where
                assert stands or number <= commit, where
            retry = relay.post(Draft("message", "agent2", "Mine.", key="k"))
            assert (retry.turn.number, retry.replayed) == (2, stands), where
            assert [turn.body for turn in parse(talk.path.read_bytes()).turns()] == [PACKET, "Mine."], where
    relay.post(Draft("message", "agent1", "The next write clears up."))
    assert sorted(path.name for path in talk.path.parent.iterdir()) == ["conversation.md", "metadata.json", "runtime"]


def test_a_supersession_killed_between_its_two_writes_is_completed_by_the_same_command(talk):
    world, before = talk.world, talk.path.read_bytes()
    start = ["start", "--subject", "New", "--packet-file", "-", "--supersedes", talk.id]
    calls = faulty(world, "_commit", 0, "", *start, "--id", "111111", stdin=PACKET).err.split()
    shutil.rmtree(next(talk.path.parents[1].glob("111111--*")))
    talk.path.write_bytes(before)
    renames = [number for number, call in enumerate(calls, 1) if call == "replace"]
    assert faulty(world, "_commit", renames[2], "kill", *start, stdin=PACKET).code == -signal.SIGKILL
    [successor] = [path.name[:6] for path in talk.path.parents[1].iterdir() if path != talk.path.parent]
    assert talk.status()["status"] == "Open"
    assert f"#{successor} already supersedes" in world.refused(*start, "--subject", "Other", stdin=PACKET)
    assert world.run(*start, "--json", stdin=PACKET).json["id"] == successor == talk.status()["superseded_by"]
    assert len(list(talk.path.parents[1].iterdir())) == 2


def test_of_six_racing_sends_one_wins_and_no_other_change_is_lost(talk):
    with talk.path.open("ab") as file:  # a long write keeps the window for a lost update wide open
        file.write(b"padding\n" * 200_000)
    senders = [
        talk.spawn("send", "--agent", 2, "--next-agent", 1, "--message", f"Racer {number}.") for number in range(6)
    ]
    others = [("join", "--agent", 1, "--model", "m"), ("invite",), ("steer", "--message", "Remark.")]
    for arguments, running in [(arguments, talk.spawn(*arguments)) for arguments in others]:
        if "locked by another writer" in running.finish(None).err:  # on a very busy machine
            talk.run(*arguments)
    winners = [f"Racer {number}." for number, sender in enumerate(senders) if sender.finish(None).code == 0]
    turns, status = talk.turns(), talk.status()
    assert [turn["body"] for turn in turns if turn["author"] == "agent2"] == winners and len(winners) == 1
    assert sorted(turn["kind"] for turn in turns) == ["invite", "message", "packet", "steer"]
    assert (status["seats"]["agent1"]["model"], len(status["agents"])) == ("m", 3)


def test_a_send_that_races_a_supersession_is_stored_or_refused(talk):
    (talk.world.folder / "packet.md").write_text(PACKET)
    start = ["start", "--subject", "New", "--packet-file", "../packet.md", "--supersedes", talk.id]
    starters = [talk.world.spawn(*start) for _ in range(3)]
    sent = talk.send(2, code=None).code == 0
    assert sorted(starter.finish(None).code for starter in starters) == [0, 2, 2]
    assert [turn["kind"] for turn in talk.turns()] == ["packet", *(["message"] if sent else []), "supersede"]
    assert len(list(talk.world.store.rglob("conversation.md"))) == 2


def test_a_held_lock_is_refused_with_its_holders_pid_and_blocks_no_reader(talk):
    with hold_lock(talk):
        sender = talk.spawn("send", "--agent", 2, "--message", "x")
        talk.run("status"), talk.run("read"), talk.run("watch", "--agent", 2), talk.run("join", "--agent", 2)
        assert f"discussion is locked by another writer (held by pid={os.getpid()})" in sender.finish(2).err


def test_a_write_that_does_not_fit_leaves_nothing_behind(talk):
    before = talk.path.read_bytes()
    refusal = talk.send(
        2, "x" * 9000, code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert "nothing was sent" in refusal.err and talk.path.read_bytes() == before
    assert not list(talk.path.parent.glob(".*"))


def test_unwritable_metadata_is_only_a_warning(talk):
    watcher = talk.watch(1)
    talk.path.with_name("metadata.json").unlink()
    talk.path.with_name("metadata.json").mkdir()
    sent = talk.send(2)
    assert sent.err.startswith("agent-chorus: warning: the write stands") and sent.values("RECEIPT")
    assert watcher.finish().value("DECISION") == "take-turn"


def test_a_closed_stdout_is_no_failure(talk):
    reader, writer = os.pipe()
    os.close(reader)
    send = [*talk.world.command, "send", "--id", talk.id, "--agent", "2", "--message", "x"]
    done = subprocess.run(send, stdout=writer, stderr=subprocess.PIPE, env=talk.world.env, timeout=TIMEOUT)
    os.close(writer)
    assert (done.returncode, done.stderr, talk.status()["turn"]) == (0, b"", 2)


def test_a_link_planted_in_the_store_is_not_written_through(talk):
    victim = talk.world.folder / "victim"
    victim.write_text("mine")
    (talk.runtime / "agent2.watch").symlink_to(victim)
    (talk.runtime / "bells/bell").symlink_to(victim)
    talk.path.with_name(".conversation.md.tmp").symlink_to(victim)
    talk.send(2, "x", "--wait", "--timeout", 0.01, code=3)
    assert victim.read_text() == "mine"


def without_privileges():
    """Root ignores permissions; without its capabilities it is bound by them like any other user."""
    if os.geteuid() == 0:
        drop_from_bounding_set = 24
        for capability in range(41):
            ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0)


@pytest.fixture(params=["permissions", "read-only mount"])
def sandboxed(request, talk):
    """Options for `spawn` that let a command read the store but not write it."""
    if request.param == "read-only mount":
        remount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
        yield {"command": [*unshared("--mount"), "sh", "-c", remount, talk.world.store, *talk.world.command]}
        return
    subprocess.run(["chmod", "-R", "a-w", talk.world.store], check=True)
    yield {"preexec_fn": without_privileges}
    subprocess.run(["chmod", "-R", "u+w", talk.world.store], check=True)


def test_a_read_only_store_refuses_writes_by_naming_the_setting_and_still_lets_a_seat_wait(talk, sandboxed):
    def run(*arguments, code=0):
        return talk.spawn(*arguments, **sandboxed).finish(code)

    refusal = run("send", "--agent", 2, "--message", "x", code=2)
    assert not refusal.out and "nothing was sent" in refusal.err and str(talk.world.store) in refusal.err
    assert "writable_roots" in refusal.err and "additionalDirectories" in refusal.err
    unpinged = run("ping", "--agent", 2, code=2).err
    assert "cannot write" in unpinged and "sent" not in unpinged.partition("\n")[0].rpartition(":")[2]
    joined = run("join", "--agent", 2, "--model", "m")
    assert joined.value("DECISION") == "take-turn" and "identity was not recorded" in joined.err
    assert "> Which lock?" in run("read").out

    watcher = talk.watch(1, "--interval", 0.02, **sandboxed)
    assert run("status").value("DOORBELL agent1").startswith("armed")
    subprocess.run(["chmod", "-R", "u+w", talk.world.store], check=True)
    talk.send(2)
    assert watcher.finish().value("DECISION") == "take-turn"


def test_a_write_and_its_rename_are_flushed_past_the_drives_cache_as_on_macos(tmp_path, monkeypatch):
    path, existed = tmp_path / "file", []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: command == 51 and existed.append(path.exists()))
    files.replace_file(str(path), [b"text"])
    files.sync_folder(str(tmp_path))
    assert existed == [False, True]
