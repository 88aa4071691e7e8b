"""A team in a scratch world: real worktrees, reached through the real script or, which is quicker, in process."""

import itertools
import json
import os
import shlex
import signal
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from agentchorus.errors import Refusal
from agentchorus.team import issues, lanes, ledger, mail, status
from agentchorus.team.issues import reports
from agentchorus.team.ledger.place import locate
from agentchorus.team.merging import merges

from . import gh
from .world import until


def refusal(kind, operation, *args, **named):
    """Call an operation that must be refused, and give the refusal's text."""
    with pytest.raises(Refusal) as caught:
        operation(*args, **named)
    assert caught.value.kind == kind, caught.value
    return str(caught.value)


def killed_at(step, operation, statements=("INSERT", "UPDATE", "DELETE", "COMMIT")):
    """Run it in a child that gets SIGKILL at its `step`th statement of those kinds, or just after a commit."""
    child = os.fork()
    if child:
        status = os.waitpid(child, 0)[1]
        assert status in (0, signal.SIGKILL)
        return bool(status)
    try:
        steps, connect, ring = itertools.count(), ledger._connect, ledger.doorbell.ring

        def maybe_die(sql="COMMIT"):
            if sql.startswith(statements) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        def traced(path):
            connection = connect(path)
            connection.execute("PRAGMA cache_size = 1")  # so that half-made changes reach the file
            connection.set_trace_callback(maybe_die)
            return connection

        ledger._connect, ledger.doorbell.ring = traced, lambda folder: (maybe_die(), ring(folder))
        operation()
        os._exit(0)
    finally:
        os._exit(1)


def script(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def commands_in(text):
    """The commands that a message puts in backticks."""
    return text.split("`")[1::2]


class Crew:
    """`crew["ann"]` is the `Team` that lane's operations take. The lane joins when it is first named."""

    def __init__(self, world):
        self.world = world
        self.skipped = 0  # seconds added to the clock, in process only
        self.folders = {"operator": world.repo}
        world.begin_history({"README.md": "A project.\n", "src/cache.py": "cache = {}\n", ".gitignore": "*.log\n"})

    def __getitem__(self, name):
        return self.at(self.folder(name))

    @property
    def operator(self):
        return self["operator"]

    def at(self, folder, **env):
        return locate({**self.world.env, **env}, str(folder)).replace(clock=lambda: time.time() + self.skipped)

    def worktree(self, name):
        self.world.git("worktree", "add", "-q", "-b", f"lane/{name}", self.world.folder / name)
        return self.world.folder / name

    def folder(self, name):
        if name not in self.folders:
            self.folders[name] = self.worktree(name)
            lanes.join(self.at(self.folders[name]), name=name)
        return self.folders[name]

    def run(self, name, *args, **options):
        return self.world.run("team", *args, cwd=self.folder(name), **options)

    def refused(self, name, *args, **options):
        return self.world.refused("team", *args, cwd=self.folder(name), **options)

    def spawn(self, name, *args, **options):
        return self.world.spawn("team", *args, cwd=self.folder(name), **options)

    def launch(self, name):
        """A launched lane, in which a shell stands in for the harness. Gives the launcher, with `token` and `child`."""
        script = 'echo "$AGENT2AGENT_LANE $$ end"; exec sleep 600'
        launcher = self.spawn("operator", "run", name, "--", "sh", "-c", script).wait_for(" end")
        launcher.token, child, _ = launcher.out.split()
        launcher.child = int(child)
        self.folders[name] = self.world.folder / "project.lanes" / name
        return launcher

    def commit(self, name, files):
        return self.world.commit(files, cwd=self.folder(name))

    def sh(self, name, line, **options):
        return self.world.execute(["sh", "-ec", line], cwd=self.folder(name), **options).out.strip()

    def merge(self, name):
        return merges.merge(self.operator, name=name)

    def state(self, number):
        return issues.show(self.operator, number=number)["state"]

    def ready(self, name, **named):
        return reports.report(self[name], **{"state": "ready", "summary": "Done.", "evidence": "Tests pass.", **named})

    def partial(self, name, **named):
        return reports.report(self[name], state="partial", summary="Half.", remaining=["The rest."], **named)

    def lane(self, name):
        return next(lane for lane in status.participants(self.operator)["participants"] if lane["name"] == name)

    def holds(self, name):
        return [held["key"] for held in self.lane(name)["reservations"]]

    def bodies(self, name):
        return [message["body"] for message in mail.inbox(self[name])["messages"]]

    def until_listening(self, name):
        bells = self.operator.bell(name)
        until(lambda: os.path.isdir(bells) and any("." not in bell for bell in os.listdir(bells)), "a listener")

    def dump(self):
        with closing(sqlite3.connect(self.operator.database)) as database:
            return list(database.iterdump())


class Forge:
    """A stand-in for `gh` on PATH, and a bare repository as `origin`."""

    def __init__(self, world, monkeypatch):
        self._state, self.origin, programs = world.folder / "gh.json", world.folder / "origin.git", world.folder / "bin"
        self._state.write_text(json.dumps(gh.EMPTY))
        programs.mkdir()
        command = shlex.join([sys.executable, "-IS", gh.__file__, str(self._state)])
        (programs / "gh").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / "gh").chmod(0o755)
        world.env["PATH"] = f"{programs}:{world.env['PATH']}"
        monkeypatch.setenv("PATH", world.env["PATH"])
        world.git("init", "-q", "--bare", self.origin)
        world.git("remote", "add", "origin", self.origin)

    def set(self, **changes):
        self._state.write_text(json.dumps({**json.loads(self._state.read_text()), **changes}))

    @property
    def pulls(self):
        return json.loads(self._state.read_text())["pulls"]
