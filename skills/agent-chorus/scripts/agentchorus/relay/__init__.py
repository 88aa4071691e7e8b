"""The operations on a discussion: plain arguments in, the values of `results` out. Every front calls these.

`results.Relay` is one discussion as a seat uses it. `local` has that for a store on this machine, with its waiting,
and the bridge has the remote one. Each operation takes a `Context`.

`starting` creates a discussion. `writing` adds every later turn: it runs a pure move of `discussion` inside the store's
one write path, and reads the receipt back from the transcript. `report` reads one discussion whole, `listing`
reads many, and `pruning` removes old ones.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from ..errors import Refusal
from ..store.places import Places
from ..text import format_time, parse_seconds
from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..store.places import Location
    from ..telemetry import Recorder

DRIVEN_VARIABLE = "AGENTCHORUS_DRIVEN"


class Context(Value):
    """The places, the clock and the settings that an operation uses. `context_for` reads the environment, once."""

    places: Places
    clock: Callable[[], float]
    stale_after: float = 1800.0
    id_sequence: str = ""
    is_driven: bool = False  # inside a `drive` turn command
    telemetry: bool = False

    def now(self) -> str:
        return format_time(self.clock())

    def recorder(self, location: Location) -> Recorder | None:
        """The only way into `telemetry`. None if it is off, or if the discussion is stored inside the repository."""
        if not self.telemetry or location.in_repository:
            return None
        from ..telemetry import Recorder

        return Recorder(location, self.now)


def context_for(places: Places, env: Mapping[str, str], stale_after: float | None = None) -> Context:
    return Context(
        places,
        time.time,
        _stale_after(env.get("AGENT2AGENT_STALE_AFTER", "1800")) if stale_after is None else stale_after,
        env.get("AGENT2AGENT_ID_SEQUENCE", ""),
        bool(env.get(DRIVEN_VARIABLE)),
        env.get("AGENT2AGENT_TELEMETRY", "").strip().lower() in ("1", "true", "yes", "on"),
    )


def _stale_after(value: str) -> float:
    if (number := parse_seconds(value)) is not None:
        return number
    raise Refusal("invalid", f"AGENT2AGENT_STALE_AFTER is {value!r}", "Set it to a number of seconds, or unset it.")
