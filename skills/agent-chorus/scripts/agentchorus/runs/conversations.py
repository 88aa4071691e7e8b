"""The program's own conversation for one seat, stored so that a later run can resume it.

`conversation-agentN.json` is a stored format. Without it, a seat is sent every turn again. Until the program has
a conversation, the file only names the program.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..agents.agent import Session
from ..discussion.transcript import Turn
from ..harnesses.headless import is_session
from ..store.files import read_bytes, replace_file
from ..usage import Usage
from ..value import Value

_VERSION = 1
_TOTALS = ("input_tokens", "output_tokens", "cost_usd")


class Conversation(Value):
    key: str  # `Agent.conversation_key`
    session: Session
    seen: int  # the last turn that it was sent
    wrote: int = 0  # the turn that its last answer became

    def unseen(self, turns: Sequence[Turn]) -> list[Turn]:
        return [turn for turn in turns if turn.number > self.seen and turn.number != self.wrote]


def recall(runtime: str, seat: str, key: str) -> Conversation | None:
    with suppress(OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        fields = json.loads(read_bytes(_path(runtime, seat), 4096))
        if (fields["version"], fields["harness"]) == (_VERSION, key) and is_session(fields["session"]):
            totals = {name: fields[name] for name in _TOTALS if type(fields.get(name)) in (int, float)}
            session = Session(fields["session"], Usage(**totals))
            return Conversation(key, session, int(fields["seen"]), int(fields["wrote"]))
    return None


def take_over(runtime: str, seat: str, key: str) -> bool:
    """Note which program has the seat, and return whether an agent other than it had the seat before."""
    earlier = ""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        earlier = json.loads(read_bytes(_path(runtime, seat), 4096))["harness"]
    if earlier != key:
        _write(runtime, seat, {"version": _VERSION, "harness": key})
    return earlier not in ("", key)


def remember(runtime: str, seat: str, conversation: Conversation) -> None:
    fields = {
        "version": _VERSION,
        "harness": conversation.key,
        "session": conversation.session.id,
        "seen": conversation.seen,
        "wrote": conversation.wrote,
        **{name: getattr(conversation.session.totals, name) for name in _TOTALS},
    }
    _write(runtime, seat, fields)


def _write(runtime: str, seat: str, fields: Mapping[str, object]) -> None:
    with suppress(OSError):
        replace_file(_path(runtime, seat), [json.dumps(fields).encode(), b"\n"], durable=False, locked=True)


def _path(runtime: str, seat: str) -> str:
    return f"{runtime}/conversation-{seat}.json"
