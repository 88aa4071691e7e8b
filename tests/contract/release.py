"""Where the pinned releases are, and how the scenarios run the scripts of one checkout."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from support import PROJECT

HERE = Path(__file__).resolve().parent
RELEASES = sorted(path for path in (HERE / "releases").glob("*") if path.is_dir())


class Product:
    """The product in `checkout`, driven only as a process. PATH holds a few tools and stand-ins, no real harness."""

    def __init__(self, world, checkout=PROJECT):
        self.world = world
        self.skill = Path(os.path.realpath(checkout)) / "skills/agent-chorus"
        programs = world.folder / "bin"
        programs.mkdir()
        world.command = self.script("agent_chorus.py")
        world.env["PATH"] = str(programs)
        (programs / "python3").symlink_to(os.path.realpath(sys.executable))
        for tool in filter(None, map(shutil.which, ("git", "sh", "ps", "true", "false"))):
            (programs / Path(tool).name).symlink_to(tool)
        for name in ("claude", "codex", "gemini", "gh", "seat"):
            command = shlex.join([sys.executable, "-S", str(HERE / "stand_in.py"), name])
            (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (programs / name).chmod(0o755)

    def script(self, name):
        return [sys.executable, "-S", str(self.skill / "scripts" / name)]

    def worktree(self, name):
        self.world.git("worktree", "add", "-q", "-b", f"lane/{Path(name).name}", self.world.folder / name)
        return self.world.folder / name

    def add_origin(self):
        """A bare repository stands in for the forge's."""
        origin = self.world.folder / "forge/project.git"
        self.world.git("init", "-q", "--bare", origin)
        self.world.git("remote", "add", "origin", origin)


class Session:
    """Runs commands in one form, text or JSON, and adds what each one prints to the facts."""

    def __init__(self, product, facts, as_json):
        self.product, self.world, self.facts = product, product.world, facts
        self._form = ["--json"] if as_json else []
        self.keyed = []  # each write that had a key: its folder and its words

    def __call__(self, command, arguments="", *more, case="", prints_json=False, **options):
        """`case` keeps a run's facts apart from the command's others, as a refusal's must be."""
        words = [*command.split(), *self._form, *shlex.split(arguments), *more]
        outcome = self.world.run(*words, code=None, **options)
        if "--idempotency-key" in words:
            self.keyed.append((options.get("cwd") or self.world.repo, words))
        subject = f"{command}: {case}" if case else command
        self.facts.add(subject, "exit", outcome.code)
        if outcome.code == 2:
            self.facts.add(subject, "stderr", *outcome.err.split()[:1])
        self._add(subject, outcome.out, prints_json)
        return outcome

    def serve(self, command):
        """Start a server on a free port, and return it with what it has announced."""
        server = self.world.spawn(command, *self._form, "--port", "0")
        server.wait_for("}\n" if self._form else {"bridge": "Serving: ", "view": "Ctrl-C"}[command])
        self._add(command, server.out)
        return server

    def _add(self, subject, output, prints_json=False):
        (self.facts.add_output if self._form or prints_json else self.facts.add_lines)(subject, output)
