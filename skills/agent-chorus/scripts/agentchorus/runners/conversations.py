"""The harness's own conversation that a seat carries on, kept so that a later run can resume it too.

`conversation-agentN.json` is a stored format. It only saves tokens: without it, a seat is sent every turn afresh.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from ..discussion.transcript import Turn
from ..harnesses.presets import is_session
from ..store.files import read_bytes, replace_file
from ..value import Value

_VERSION = 1


class Conversation(Value):
    harness: str
    session: str
    seen: int  # the last turn that it was sent
    wrote: int = 0  # the turn that its last answer became

    def unseen(self, turns: Sequence[Turn]) -> list[Turn]:
        return [turn for turn in turns if turn.number > self.seen and turn.number != self.wrote]


def recall(runtime: str, seat: str, harness: str) -> Conversation | None:
    try:
        fields = json.loads(read_bytes(_path(runtime, seat), 4096))
        if (fields["version"], fields["harness"]) == (_VERSION, harness) and is_session(fields["session"]):
            return Conversation(harness, fields["session"], int(fields["seen"]), int(fields["wrote"]))
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    return None


def remember(runtime: str, seat: str, conversation: Conversation) -> None:
    line = json.dumps({"version": _VERSION, **vars(conversation)}) + "\n"
    with suppress(OSError):
        replace_file(_path(runtime, seat), [line.encode()], durable=False, locked=True)


def _path(runtime: str, seat: str) -> str:
    return f"{runtime}/conversation-{seat}.json"
