import pytest

from support.workshop import Workshop


@pytest.fixture
def shop(world):
    return Workshop(world)
