import os

import pytest

from support.panel import Panel, start_branch


@pytest.fixture
def panel(world):
    start_branch(world)
    return Panel(world)


@pytest.fixture
def in_process(world, monkeypatch):
    """For code that runs git from the test's own process."""
    monkeypatch.setattr(os, "environ", dict(world.env))
    return world
