import json
import shlex
import sys
from functools import partial

import pytest

from agentchorus.harnesses.registry import HARNESSES
from support import PACKET, PROJECT, until
from support.table import Table


class Seats:
    """Stand-ins, first on PATH, so that no real harness can ever run. See standin_seat.py for a script's steps."""

    def __init__(self, world):
        self.folder = world.folder / "seats"
        self.folder.mkdir()
        for name in (*HARNESSES, "seat"):
            command = shlex.join(
                [sys.executable, "-S", str(PROJECT / "tests/support/standin_seat.py"), str(self.folder), name]
            )
            (self.folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (self.folder / name).chmod(0o755)
        world.env["PATH"] = f"{self.folder}:{world.env['PATH']}"

    def script(self, **steps_by_seat):
        for seat, steps in steps_by_seat.items():
            (self.folder / f"script-{seat}.json").write_text(json.dumps(steps))

    def calls(self, seat):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"call-{seat}-*"))]

    def prompts(self, seat):
        return [call["prompt"] for call in self.calls(seat)]

    def running(self, seat, number=0):
        """Wait until that call has begun, and give its pid."""
        return until(lambda: self.calls(seat)[number:], f"a call of {seat}")[0]["pid"]

    def release(self, name="go"):
        (self.folder / name).touch()


@pytest.fixture(autouse=True)
def seats(world):
    return Seats(world)


@pytest.fixture
def convene(world):
    (world.folder / "packet.md").write_text(PACKET)
    return ("convene", "--subject", "Which lock?", "--packet-file", world.folder / "packet.md")


@pytest.fixture
def table(world, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(world.folder))
    return partial(Table, world)
