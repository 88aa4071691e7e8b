"""Refusals as HTTP errors, in words that reveal nothing about the bridge's machine."""

from __future__ import annotations

from ..errors import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..errors import Kind

STATUS_OF_KIND: dict[Kind, int] = {
    "usage": 400,
    "invalid": 400,
    "illegal-move": 400,
    "forbidden": 403,
    "not-found": 404,
    "ambiguous": 409,
    "out-of-turn": 409,
    "locked": 409,
    "stale": 409,
    "unread": 409,
    "key-conflict": 409,
    "turn-limit": 409,
    "conflict": 409,
    "not-clean": 409,
    "closed": 410,
    "too-large": 413,
    "damaged": 503,
    "unwritable": 503,
    "io": 503,
    "command-failed": 503,
    "unreachable": 503,
}
# The codes that only a bridge returns, each with its status and the kind of refusal that it is to a command.
OWN_CODES: dict[str, tuple[int, Kind]] = {
    "unauthorized": (401, "forbidden"),
    "token-required": (401, "forbidden"),
    "token-unknown": (403, "forbidden"),
    "seat-taken": (409, "conflict"),
    "lease-expired": (410, "forbidden"),
    "busy": (429, "unreachable"),
}
_CODES = {str(kind): (status, kind) for kind, status in STATUS_OF_KIND.items()} | OWN_CODES
JOIN_AGAIN = ("token-required", "token-unknown", "lease-expired")

# Refusals of these kinds name paths, so only the operator gets their wording.
_PRIVATE: dict[Kind, str] = {
    "ambiguous": "the bridge holds two discussions with that ID",
    "damaged": "the transcript on the bridge is damaged",
    "unwritable": "the bridge may not write to its store",
    "io": "the bridge could not read or write its store",
    "command-failed": "the bridge could not run git",
    "not-found": "the discussion was not found on the bridge",
    "not-clean": "check_clean: the bridge's work tree is not clean and level with its upstream",
    "conflict": "the bridge could not start the discussion",
}


class Denial(Refusal):
    """A refusal that was worded for the wire."""

    def __init__(self, code: str, cause: str, remedy: str, **details: object) -> None:
        self.status, kind = _CODES.get(code, (503, "unreachable"))
        super().__init__(kind, cause, remedy, **details)
        self.code = code

    def as_reply(self) -> dict[str, object]:
        return {"error": self.cause, "code": self.code, "remedy": self.remedy, **self.details}


def is_private(refusal: Refusal) -> bool:
    return refusal.kind in _PRIVATE and not isinstance(refusal, Denial)


def denial_for(refusal: Refusal) -> Denial:
    if isinstance(refusal, Denial):
        return refusal
    if is_private(refusal):
        return Denial(refusal.kind, _PRIVATE[refusal.kind], "Tell its operator: the bridge's log has the cause.")
    return Denial(refusal.kind, refusal.cause, refusal.remedy, **refusal.details)
