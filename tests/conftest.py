import pytest

pytest.register_assert_rewrite("support")

from support import World  # noqa: E402 (its assertions are only explained if it is registered first)


@pytest.fixture
def world(tmp_path):
    scratch = World(tmp_path)
    yield scratch
    scratch.close()


@pytest.fixture
def talk(world):
    """An open discussion of two seats, with the turn at agent2."""
    return world.start()
