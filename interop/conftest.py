"""Fixtures for tests against real programs. None is automatic: a test pays only for what it asks for."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("support", "rig")

import programs  # noqa: E402
from rig import Rig  # noqa: E402
from support.world import World, heed_signals  # noqa: E402


def pytest_configure():
    heed_signals()


@pytest.fixture
def world(tmp_path):
    scratch = World(tmp_path)
    yield scratch
    scratch.close()


@pytest.fixture(scope="session")
def harness_executables():
    return programs.install_harnesses()


@pytest.fixture
def rig(harness_executables):
    isolated = Rig(harness_executables)
    yield isolated
    isolated.close()
