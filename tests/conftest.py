import os
import signal
import subprocess
import sys
from itertools import groupby

import pytest

pytest.register_assert_rewrite("support")

from support import PROJECT, SCRIPT, World  # noqa: E402 (its assertions are only explained if it is registered first)
from support.panel import Panel, start_branch  # noqa: E402

RELEASE = "6783a0d"  # 0.1.0, whose `team.db` and installation need a migration


def pytest_addoption(parser):
    parser.addoption("--half", type=int, choices=(1, 2), help="run every other test of each file, from this one on")


def pytest_collection_modifyitems(config, items):
    if half := config.getoption("half"):
        items[:] = [item for _, tests in groupby(items, lambda item: item.path) for item in list(tests)[half - 1 :: 2]]


def pytest_configure():
    """Under `nohup` or `&` these signals are ignored, and the commands that tests interrupt would inherit that."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


@pytest.fixture
def world(tmp_path):
    scratch = World(tmp_path)
    yield scratch
    scratch.close()


@pytest.fixture
def talk(world):
    """An open discussion of two seats, with the turn at agent2."""
    return world.start()


@pytest.fixture
def panel(world):
    start_branch(world)
    return Panel(world)


@pytest.fixture
def desk(in_process):
    """For reviews in the test's own process, of the same branch as `panel` has."""
    from support.desk import Desk

    start_branch(in_process)
    return Desk(in_process)


@pytest.fixture
def in_process(world, monkeypatch):
    """For code that runs git from the test's own process."""
    monkeypatch.setattr(os, "environ", dict(world.env))
    return world


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The command of that release, unpacked from this checkout's history."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "-C", PROJECT, "archive", RELEASE, "skills"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout does not have commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return [sys.executable, "-S", str(folder / SCRIPT.relative_to(PROJECT))]
