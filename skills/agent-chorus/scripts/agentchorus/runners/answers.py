"""Read a program's answer as a turn, and keep one that could not be posted."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable

from ..discussion.fields import Draft
from ..discussion.forms import CLOSE
from ..discussion.seats import seat_name
from ..discussion.sections import opens_with
from ..relay.results import State

# Models like to set these lines in bold or as code.
_NEXT = re.compile(r"[*`_ ]{0,4}NEXT:[*`_ ]{0,4}(?:agent ?)?([0-9]{1,4})[*`_. ]{0,4}", re.IGNORECASE)
_LABEL = re.compile(r"[*` ]{0,4}LABEL:[*` ]{0,4}(\w{1,200})[*`. ]{0,4}", re.IGNORECASE)


def without_route(text: str) -> tuple[str, str | None]:
    """The text before a last line `NEXT: agentK`, and the seat that it names."""
    rest, _, last = text.rpartition("\n")
    route = _NEXT.fullmatch(last.strip())
    return (rest, seat_name(int(route[1]))) if route else (text, None)


def draft_from(text: str, state: State, seat: str, warn: Callable[[str], None]) -> Draft:
    """A valid structured close closes; anything else is a message, routed by its last line or else round the ring."""
    header = state.header
    if state.protocol and state.protocol.moves:
        if header.turns_left == 0 and not CLOSE.faults(text):
            return Draft("close", seat, text, trivial=True)  # the only close before its end, recorded as an abort
        first, _, rest = text.partition("\n")
        label = _LABEL.fullmatch(first.strip())
        return Draft("message", seat, rest, label=label[1]) if label else Draft("message", seat, text)
    text, named = without_route(text)
    # Closed is final, so a consensus between words of its own and a route to a peer is taken as a draft to comment on.
    is_draft = named in header.others(seat) and header.turns_left != 0 and not opens_with(text, CLOSE.title)
    if state.protocol or not (is_draft or CLOSE.faults(text)):
        return Draft("close", seat, text)
    if named in header.others(seat):
        return Draft("message", seat, text, named)
    following = header.agents[(header.agents.index(seat) + 1) % len(header.agents)]
    if named:
        whom = "itself" if named == seat else f"{named}, which is not a seat"
        warn(f"{seat} routed its answer to {whom}, so {following} follows")
    return Draft("message", seat, text, following)


def save(answer: str, seat: str, folder: str | None) -> str | None:
    """Keep an answer that cost a model call: in `folder` if possible, or else in the system's temporary one."""
    for place in (folder, None) if answer.strip() else ():
        try:
            descriptor, path = tempfile.mkstemp(".md", f"unposted-{seat}-", place)
            with open(descriptor, "wb") as file:
                file.write(answer.encode(errors="surrogateescape"))
        except OSError:
            continue
        return path
    return None
