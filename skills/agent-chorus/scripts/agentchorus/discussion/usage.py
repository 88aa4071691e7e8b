"""What the seats of a discussion have spent.

The calls that made a turn are counted in its record. Those that made none, such as failed ones, are added up by seat
on the header's `UNPOSTED-USAGE:` line.
"""

from __future__ import annotations

import json

from ..usage import Usage
from .header import Damage, Header
from .records import encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from .transcript import Transcript, Turn


def usage_by_seat(header: Header, turns: Iterable[Turn]) -> dict[str, Usage]:
    """Every recorded call, for each seat that has one."""
    spent = _unposted(header)
    for turn in turns:
        if turn.record.usage:
            spent[turn.author] = spent.get(turn.author, Usage()) + Usage.from_json(turn.record.usage)
    return {seat: spent[seat] for seat in header.agents if seat in spent}


def add_unposted(transcript: Transcript, added: Mapping[str, Usage]) -> Transcript:
    spent = _unposted(transcript.header)
    for seat, usage in added.items():
        transcript.header.require_seat(seat)
        spent[seat] = spent.get(seat, Usage()) + usage
    line = encode({seat: usage.as_json() for seat, usage in spent.items()})
    return transcript.with_fields({"UNPOSTED-USAGE": line}) if added else transcript


def _unposted(header: Header) -> dict[str, Usage]:
    try:
        return {seat: Usage.from_json(usage) for seat, usage in json.loads(header.unposted_usage or "{}").items()}
    except (ValueError, AttributeError, RecursionError):
        raise Damage("its UNPOSTED-USAGE: line cannot be read") from None
