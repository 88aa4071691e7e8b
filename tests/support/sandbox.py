import functools
import os

import pytest

from agentchorus.errors import Refusal
from agentchorus.workspace.sandbox import probe


@functools.cache
def _obstacle():
    try:
        probe({"PATH": os.environ["PATH"], "XDG_CACHE_HOME": os.devnull})
    except Refusal as refusal:
        return refusal.cause
    return ""


def require_sandbox():
    """Skip a test where there is no sandbox, unless the machine is known to have one."""
    if _obstacle():
        assert not os.environ.get("REQUIRE_SANDBOX"), _obstacle()
        pytest.skip(_obstacle())
