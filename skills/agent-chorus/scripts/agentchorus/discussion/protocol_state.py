"""A declared protocol's state and legal moves as plain values, which can be imported without loading `protocol`."""

from __future__ import annotations

from ..value import Value


class Move(Value):
    label: str
    to: tuple[str, ...]  # roles
    payload: str  # its type, as declared
    intent: str

    def describe(self) -> str:
        return f"{self.label} to {', '.join(self.to)}; payload: {self.payload}" + (self.intent and f" — {self.intent}")

    def as_json(self) -> dict[str, object]:
        return {"label": self.label, "to": list(self.to), "payload": self.payload, "intent": self.intent}


class Standing(Value):
    name: str
    roles: dict[str, str]  # by seat
    moves: tuple[Move, ...]  # open to the holder of the turn; none at the end, where only a close is left
