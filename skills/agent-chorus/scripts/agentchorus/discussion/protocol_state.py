"""Where a declared protocol stands, as plain values that a discussion without one can name without loading it."""

from __future__ import annotations

from ..value import Value
from .transcript import Transcript


class Move(Value):
    label: str
    to: tuple[str, ...]  # roles
    payload: str  # its type, as declared
    intent: str

    def describe(self) -> str:
        return f"{self.label} to {', '.join(self.to)}; payload: {self.payload}" + (self.intent and f" — {self.intent}")


class Standing(Value):
    name: str
    roles: dict[str, str]  # by seat
    moves: tuple[Move, ...]  # open to the holder of the turn; none at the end, where only a close is left


def standing_of(transcript: Transcript) -> Standing | None:
    if not transcript.header.protocol:
        return None
    from . import protocol_moves

    return protocol_moves.standing(transcript)
