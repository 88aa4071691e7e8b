"""Read a program's answer as a turn."""

from __future__ import annotations

import re

from ..discussion.forms import CLOSE
from ..discussion.moves import Draft
from ..discussion.seats import seat_name
from ..relay.results import State
from ..text import clean

# Models like to set these lines in bold or as code.
_NEXT = re.compile(r"[*`_ ]{0,4}NEXT:[*`_ ]{0,4}(?:agent ?)?([0-9]{1,2})[*`_. ]{0,4}", re.IGNORECASE)
_LABEL = re.compile(r"[*` ]{0,4}LABEL:[*` ]{0,4}(\w{1,200})[*`. ]{0,4}", re.IGNORECASE)


def draft_from(answer: str, state: State, seat: str) -> Draft:
    """A valid structured close closes; anything else is a message, routed by its last line or else round the ring."""
    text = clean(answer, "the answer")
    if state.protocol and state.protocol.moves:
        first, _, rest = text.partition("\n")
        label = _LABEL.fullmatch(first.strip())
        return Draft("message", seat, rest, label=label[1]) if label else Draft("message", seat, text)
    rest, _, last = text.rpartition("\n")
    route = _NEXT.fullmatch(last.strip())
    text = rest if route else text
    if state.protocol or not CLOSE.faults(text):
        return Draft("close", seat, text)
    agents = state.header.agents
    named = seat_name(int(route[1])) if route else None
    return Draft("message", seat, text, named or agents[(agents.index(seat) + 1) % len(agents)])
