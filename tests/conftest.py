import gc
import os
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

# Without byte-code every worker compiles every test, each time. The commands under test write theirs anyway.
sys.dont_write_bytecode = False
gc.set_threshold(50_000)  # by default the collector goes through a large syntax tree many times as it grows
pytest.register_assert_rewrite("support")

from support import PROJECT, SCRIPT, World  # noqa: E402 (its assertions are only explained if it is registered first)
from support.panel import Panel, start_branch  # noqa: E402
from support.world import heed_signals  # noqa: E402

RELEASE = "6783a0d"  # 0.1.0, whose `team.db` and installation need a migration
TOOLS = ("sh", "bash", "env", "ps", "git", "git-lfs", "gh", "curl", "openssl", "bwrap", "unshare", "setpriv", "mount")


def pytest_addoption(parser):
    parser.addoption("--share", choices=("fifth", "rest"), help="run every fifth test of each file, or all the others")
    parser.addoption("--no-fork", action="store_true", help="start a new Python for every command, which is slower")


def pytest_collection_modifyitems(config, items):
    if share := config.getoption("share"):
        numbered = (pair for _, tests in groupby(items, lambda item: item.path) for pair in enumerate(tests))
        items[:] = [item for number, item in numbered if (number % 5 == 0) == (share == "fifth")]


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """`-n auto` is one more than there are cores, as some tests wait for a timeout to pass."""
    if config.option.numprocesses != "auto":
        return None
    return 1 + (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count())


def pytest_configure(config):
    if config.getoption("no_fork"):
        World.forker = None
    # The tests make and sync thousands of small files, which is quicker in memory.
    memory = os.statvfs("/dev/shm") if os.access("/dev/shm", os.W_OK) else None
    if memory and not memory.f_flag & os.ST_NOEXEC and memory.f_bavail * memory.f_frsize > 1 << 30:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")
    heed_signals()


@pytest.fixture(scope="session", autouse=True)
def _short_path(tmp_path_factory):
    """PATH has this Python, and then only the folders of `TOOLS`: each build searches all that PATH leads to.

    A version manager's `python3` is a script that is several times slower. This one is in an empty virtual
    environment, as the machine's packages can take longer to load than Python itself.
    """
    folder, python = tmp_path_factory.mktemp("python"), os.path.realpath(sys.executable)
    programs = folder / "bin"
    programs.mkdir()
    (programs / "python3").symlink_to(python)
    (folder / "pyvenv.cfg").write_text(f"home = {os.path.dirname(python)}\ninclude-system-site-packages = false\n")
    needed = {Path(found).parent for found in map(shutil.which, TOOLS) if found}
    kept = [entry for entry in dict.fromkeys(os.get_exec_path()) if Path(entry) in needed]
    os.environ["PATH"] = os.pathsep.join([str(programs), *kept])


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
