"""Nothing that a program starts outlives its run."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from agentchorus import descendants, process
from support import SKILL, TIMEOUT, is_running, until

# It starts three sleepers that a signal to its process group would miss, and prints four pids. Each can be found
# in one way: by its mark, its parent or its session.
ESCAPING = """
import os, signal, subprocess, sys, time
sleeper = ["/bin/sleep", "600"]
options = {"stdout": subprocess.DEVNULL, "env": {}, "preexec_fn": lambda: signal.signal(15, signal.SIG_IGN)}
orphan = subprocess.check_output(["/bin/sh", "-c", "sleep 600 >/dev/null & echo $!"], start_new_session=True)
unmarked = subprocess.Popen(sleeper, start_new_session=sys.argv[1] == "stay", **options)
job = subprocess.check_output(["/bin/sh", "-c", "/bin/sleep 600 >/dev/null & echo $!"], env={}, preexec_fn=os.setpgrp)
print(os.getpid(), int(orphan), unmarked.pid, int(job), flush=True)
time.sleep(600 if sys.argv[1] == "stay" else 0)
"""


def escaping(ending):
    return [sys.executable, "-S", "-c", ESCAPING, ending]


def assert_all_end(output):
    pids = list(map(int, output.split()))
    assert len(pids) == 4
    until(lambda: not any(map(is_running, pids)), "the end of every descendant")


@pytest.mark.parametrize("ending", ["leave", "stay"])
def test_descendants_outside_the_group_are_ended_and_a_bystander_is_not(ending):
    output = bytearray()
    with ExitStack() as others:
        with ExitStack() as cleanup:
            child = process.Child(cleanup, escaping(ending), cwd="/", env=os.environ, on_output=output.extend)
            bystander = process.Group(others, ["sleep", "600"], os.environ)
            until(lambda: child.pump() == 0 or (ending == "stay" and b"\n" in output))
        assert_all_end(output)
        assert bystander.poll() is None


def test_the_lifeline_ends_them_when_the_runner_is_killed(world):
    runner = (
        "import contextlib, os, sys; from agentchorus.process import Child\n"
        "child = Child(contextlib.ExitStack(), sys.argv[1:], cwd='/', env=os.environ, "
        "on_output=lambda chunk: os.write(1, chunk))\n"
        "while child.pump() is None: pass"
    )
    command = [sys.executable, "-S", "-c", runner, *escaping("stay")]
    running = world.spawn(command=command, cwd=SKILL / "scripts", start_new_session=True).wait_for("\n")
    os.killpg(running.process.pid, signal.SIGKILL)
    assert_all_end(running.out)


def test_a_program_gets_one_sigterm_and_time_to_clean_up(monkeypatch, tmp_path):
    monkeypatch.setattr(descendants, "_GRACE_SECONDS", TIMEOUT)
    signalled = []
    monkeypatch.setattr(os, "kill", lambda *order, real=os.kill: (signalled.append(order), real(*order)))
    script = "trap 'sleep 0.1; touch cleaned; exit' TERM; touch ready; while :; do sleep 0.01; done"
    with ExitStack() as cleanup:
        group = process.Group(cleanup, ["/bin/sh", "-c", script], os.environ, cwd=tmp_path)
        until((tmp_path / "ready").exists)
    assert (tmp_path / "cleaned").exists() and (group.process.pid, signal.SIGTERM) not in signalled


def test_the_group_is_killed_even_where_no_process_can_be_listed(monkeypatch, tmp_path):
    monkeypatch.setattr(descendants, "find", lambda *_: set())
    monkeypatch.setattr(descendants, "_GRACE_SECONDS", 0)
    with ExitStack() as cleanup:
        deaf = ["/bin/sh", "-c", "trap '' TERM; touch ready; exec sleep 600"]
        group = process.Group(cleanup, deaf, os.environ, cwd=tmp_path)
        until((tmp_path / "ready").exists)
    assert group.poll() == -signal.SIGKILL


def test_a_program_that_floods_and_never_reads_does_not_block_its_runner():
    sizes = []
    with ExitStack() as cleanup:
        child = process.Child(cleanup, ["yes"], cwd="/", env=os.environ, on_output=lambda it: sizes.append(len(it)))
        child.send(b"x" * 10**6, last=True)
        while sum(sizes) < 10**7:
            assert child.pump() is None
        assert child.backlog
    assert child.group.poll() is not None


def test_a_run_leaves_no_descriptor_open():
    before = len(os.listdir("/dev/fd"))
    output = bytearray()
    text = b"x" * 10**6
    with ExitStack() as cleanup:
        child = process.Child(cleanup, ["cat"], cwd="/", env=os.environ, on_output=output.extend)
        child.send(text, last=True)
        until(lambda: child.pump() == 0)
    assert output == text and len(os.listdir("/dev/fd")) == before


def test_the_listing_of_macos_is_read(monkeypatch):
    listing = b" 7 1 Ss node a.js HOME=/h MARK=1\n 8 7 Z (sh)\nof a value\n 9 1 S+ python x.py MARK 7\n"
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: subprocess.CompletedProcess([], 0, listing))
    assert list(descendants._from_ps(b"MARK")) == [(7, 1, True), (9, 1, False)]


@pytest.fixture
def sigterm_interrupts():
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    yield
    signal.signal(signal.SIGTERM, before)


def test_an_interrupt_just_after_the_fork_leaves_no_child_behind(monkeypatch, sigterm_interrupts):
    children = []

    def fork_and_be_interrupted(*command, real=subprocess.Popen, **options):
        children.append(real(*command, **options))
        if len(children) == 2:  # the first is the lifeline
            signal.raise_signal(signal.SIGTERM)
        return children[-1]

    monkeypatch.setattr(subprocess, "Popen", fork_and_be_interrupted)
    with pytest.raises(KeyboardInterrupt), ExitStack() as cleanup:
        process.Group(cleanup, ["sleep", "600"], os.environ)
    assert [child.returncode for child in children[:2]] == [-signal.SIGKILL, -signal.SIGTERM]


def test_an_interrupt_inside_a_poll_waits_until_the_poll_is_over(sigterm_interrupts):
    steps = []
    with ExitStack() as cleanup:
        group = process.Group(cleanup, ["sleep", "600"], os.environ)
        group.process.poll = lambda: (signal.raise_signal(signal.SIGTERM), steps.append("released its lock"))
        with pytest.raises(KeyboardInterrupt):
            group.poll()
        del group.process.poll
    assert steps == ["released its lock"]
