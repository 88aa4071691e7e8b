"""Where the pinned releases are, and a scratch world that runs the scripts of one checkout."""

import re
import shlex
import sys
from pathlib import Path

from support import PROJECT

HERE = Path(__file__).resolve().parent
RELEASES = sorted(path for path in (HERE / "releases").glob("*") if path.is_dir())
HARNESSES = ("claude", "codex", "gemini")


class Product:
    """The product in `checkout`, driven only as a process. Stand-ins hide any real harness on PATH."""

    def __init__(self, world, checkout=PROJECT):
        self.world = world
        self.skill = Path(checkout) / "skills/agent-chorus"
        self.programs = world.folder / "bin"
        self.programs.mkdir()
        world.command = self.script("agent_chorus.py")
        world.env["PATH"] = f"{self.programs}:{world.env['PATH']}"
        for name in (*HARNESSES, "gh"):
            command = shlex.join([sys.executable, "-S", str(HERE / "stand_in.py"), name])
            (self.programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.programs / name).chmod(0o755)

    def script(self, name):
        return [sys.executable, "-S", str(self.skill / "scripts" / name)]

    def lane(self, name):
        """A new linked worktree."""
        self.world.git("worktree", "add", "-q", "-b", f"lane/{name}", self.world.folder / name)
        return self.world.folder / name


class Session:
    """Runs commands in one form, text or JSON, and adds what each one prints to the facts."""

    def __init__(self, product, facts, as_json):
        self.world, self.facts, self.as_json = product.world, facts, as_json

    def __call__(self, command, arguments="", *words, case="", prints_json=False, **options):
        """`case` keeps a run's facts apart from the command's others, as a refusal's must be."""
        flags = ["--json"] if self.as_json else []
        outcome = self.world.run(*command.split(), *flags, *shlex.split(arguments), *words, code=None, **options)
        return self.note(f"{command}: {case}" if case else command, outcome, prints_json)

    def note(self, subject, outcome, prints_json=False):
        self.facts.add(subject, "exit", outcome.code)
        if not (self.as_json or prints_json):
            self.facts.add_lines(subject, outcome.out)
            if outcome.code == 2:
                self.facts.add(subject, "stderr", *outcome.err.split()[:1])
        elif outcome.out.strip():
            self.facts.add_output(subject, outcome.out)
        return outcome


def address_in(text):
    return re.search(r"http://127\.0\.0\.1:\d+", text)[0]
