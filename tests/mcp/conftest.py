import pytest

from support.mcp_client import Client


@pytest.fixture
def client(world):
    with Client(world) as started:
        yield started
