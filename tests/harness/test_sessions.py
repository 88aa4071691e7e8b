"""A wait ends with its agent, and an agent that cannot be identified is told so."""

import os
import signal
import subprocess
import sys

import pytest

from agentchorus import hook
from support import is_running, until

# A stand-in for a harness: it runs a command in a shell with a session of its own, which outlives it.
AGENT = """
import os, subprocess, sys
env = {name: value.replace("PID", str(os.getpid())) for name, value in os.environ.items()}
shell = subprocess.Popen(["sh", "-c", '"$@"; echo "exit $?"', "-", *sys.argv[1:]], start_new_session=True, env=env)
print(shell.pid, flush=True)
shell.wait()
"""
CLAUDE = {"CLAUDE_CODE_SESSION_ID": "one", "CLAUDE_PID": "PID"}
BOTH = {"CLAUDE_CODE_SESSION_ID": "outer", "CODEX_THREAD_ID": "inner"}


def test_a_wait_ends_with_its_agent_but_not_with_a_persons_shell(world):
    watch, send = ["watch", "--agent", 1], ["send", "--agent", 2, "--message", "Hello.", "--wait"]
    stale = {**CLAUDE, "CLAUDE_PID": "999999999"}  # as in a terminal that an agent opened long ago
    cases = [({}, watch), (stale, watch), (CLAUDE, send), ({"GEMINI_CLI": "1"}, watch)]
    talks = [world.start() for _ in cases]
    agents = [
        world.spawn(*words, "--id", talk.id, command=[sys.executable, "-c", AGENT, *world.command], env=env)
        for talk, (env, words) in zip(talks, cases)
    ]
    shells = [int(agent.wait_for("STATE: ").out.split()[0]) for agent in agents]
    try:
        # A wait looks for its agent after half a second. This one has lasted longer, and its start was later.
        talks[0].run("watch", "--agent", 1, "--timeout", 1.5, code=3, env={**CLAUDE, "CLAUDE_PID": str(os.getpid())})
        for agent in agents:
            agent.process.kill()
        for agent in agents[2:]:
            until(lambda agent=agent: "exit 130" in agent.out, "the wait to end")
        assert [bool(list(talk.runtime.glob("*.watch"))) for talk in talks] == [True, True, False, False]
        assert "has ended" in (said := agents[2].finish(None).err) and "turn 2" in said
    finally:
        for shell in filter(is_running, shells):
            os.killpg(shell, signal.SIGTERM)


@pytest.fixture
def sandboxed_mac(monkeypatch):
    """An imitation: there is no /proc, and `ps` is refused."""

    def refuse(*_arguments, **_options):
        raise PermissionError

    is_folder = os.path.isdir
    monkeypatch.setattr(os.path, "isdir", lambda path: path != "/proc/self" and is_folder(path))
    monkeypatch.setattr(subprocess, "run", refuse)
    monkeypatch.setattr(os, "getsid", lambda _pid: 77)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({**BOTH, "CODEX_SANDBOX": "seatbelt"}, "inner"),
        ({**BOTH, "SANDBOX_RUNTIME": "1", "GEMINI_CLI": "1"}, "outer"),
        ({**BOTH, "GEMINI_CLI": "1"}, None),
        ({"GEMINI_CLI": "1"}, None),
    ],
)
def test_without_ps_a_nested_harness_is_known_by_its_sandbox_or_not_at_all(sandboxed_mac, env, expected):
    session = hook.calling_session(env)
    assert (session and session.id) == expected


def test_without_ps_the_agents_process_is_still_followed(sandboxed_mac):
    assert hook.calling_process({**CLAUDE, "CLAUDE_PID": str(os.getpid())}) == os.getpid()
    assert hook.calling_process({**CLAUDE, "CLAUDE_PID": "999999999"}) is None


def test_an_agent_that_cannot_be_identified_is_told_to_watch(talk):
    joined = talk.run("join", "--agent", 2, env={"CODEX_THREAD_ID": "not an id"})
    assert "cannot tell which agent you are" in joined.err and joined.value("DECISION") == "take-turn"
