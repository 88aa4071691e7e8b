import json
import shlex
import sys

import pytest

from agentchorus.agents.agent import Call
from agentchorus.agents.choosing import harness_agent, parse_agent
from agentchorus.harnesses.registry import HARNESSES
from support import PROJECT, TIMEOUT, is_running


class Agent:
    """Calls seats in this process. Every agent's name on their PATH is support/standin_agent.py."""

    def __init__(self, folder):
        self.folder, self.retries, self._seats = folder, [], []
        command = shlex.join([sys.executable, "-S", str(PROJECT / "tests/support/standin_agent.py"), str(folder)])
        for name in (*HARNESSES, "other"):
            (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / name).chmod(0o755)

    def seat(self, word, *steps, own_effort=None, **options):
        (self.folder / "script.json").write_text(json.dumps(steps))
        self._seats.append(harness_agent(word, None, None, own_effort) if own_effort else parse_agent(word, **options))
        return self._seats[-1]

    def ask(self, seat, session=None, env=(), **changes):
        env = {"PATH": str(self.folder), "HOME": str(self.folder), **dict(env)}
        call = Call("Which lock?", "turn", str(self.folder), env, session, TIMEOUT, int, len, self.retries.append)
        return seat.answer(call.replace(**changes))

    @property
    def starts(self):
        return [entry for entry in self._log() if "pid" in entry]

    @property
    def received(self):
        return [json.loads(entry["read"]) for entry in self._log() if entry.get("read")]

    def _log(self):
        log = self.folder / "log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def close(self):
        for seat in self._seats:
            seat.close()
        assert not any(is_running(start["pid"]) for start in self.starts)


@pytest.fixture
def agent(tmp_path):
    (tmp_path / "agent").mkdir()
    scripted = Agent(tmp_path / "agent")
    yield scripted
    scripted.close()
