import os

import pytest

from support.team import Crew, Forge


@pytest.fixture
def crew(world, monkeypatch):
    # Operations that run in process start git with this process's environment.
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    return Crew(world)


@pytest.fixture
def forge(crew, monkeypatch):
    return Forge(crew.world, monkeypatch)
