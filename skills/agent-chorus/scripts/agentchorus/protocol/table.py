"""A compiled protocol: all that is needed to route a discussion by it."""

from __future__ import annotations

from ..value import Value

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .payloads import Payload

END = 0


class Message(Value):
    label: str
    payload: Payload
    intent: str = ""  # always one line


class Step(Value):
    """One turn. The sender picks a label, and that decides the next state."""

    sender: str
    receivers: tuple[str, ...]
    branches: dict[str, int]


class Table(Value):
    """States are numbered from 1 in the order of the text. A state that is not in `steps` is the end."""

    name: str
    roles: tuple[str, ...]
    messages: dict[str, Message]
    start: int
    steps: dict[int, Step]
