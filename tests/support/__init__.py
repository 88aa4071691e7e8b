"""What the tests share.

`world` is a scratch home, repository and store, in which the real script runs as a real process; its names are offered
here, and `forking` and `fork_server` make it quick.
`team`, `panel`, `mcp_client`, `agent_output`, `telemetry_files` and `inert` help with one subject each.
`standin_seat`, `standin_agent`, `scripted_reviewer`, `gh`, `hub`, `faulty`, `stepped` and `killed` are programs that
tests start. The first three start so often that they use `quick_json` and `_signal`, which load no other module.
"""

from .world import (
    CLOSE,
    PACKET,
    PROJECT,
    SCRIPT,
    SKILL,
    TIMEOUT,
    Discussion,
    Outcome,
    Running,
    World,
    is_running,
    snapshot,
    unshared,
    until,
)

__all__ = [
    "CLOSE",
    "PACKET",
    "PROJECT",
    "SCRIPT",
    "SKILL",
    "TIMEOUT",
    "Discussion",
    "Outcome",
    "Running",
    "World",
    "is_running",
    "snapshot",
    "unshared",
    "until",
]
