"""`Refusal`, the one exception by which an operation declines, and `Interruption`, for Ctrl-C part-way."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    # These names are part of the interface: they are the `error` key of a refusal in JSON.
    Kind = Literal[
        "usage",  # the command line does not parse
        "invalid",  # an argument or a text is not acceptable
        "too-large",
        "not-found",
        "ambiguous",
        "out-of-turn",
        "closed",
        "locked",
        "stale",  # the caller expected an earlier state
        "unread",  # a close would pass over the operator's words
        "key-conflict",  # an idempotency key came back with other arguments
        "turn-limit",
        "bound",  # a run has reached --max-calls or --max-cost
        "illegal-move",  # against the declared protocol
        "conflict",  # someone else holds what was asked for
        "forbidden",
        "not-clean",
        "damaged",
        "unwritable",
        "io",
        "command-failed",
        "unreachable",
    ]


class Interruption(KeyboardInterrupt):
    """An interrupt that came after something was done. Its message says what, and `details` does so in JSON."""

    def __init__(self, message: str, **details: object) -> None:
        super().__init__(message)
        self.details = details


class Refusal(Exception):
    """Nothing was changed. `cause` says why, `remedy` what to do next, and `details` adds keys to the JSON form."""

    def __init__(self, kind: Kind, cause: str, remedy: str, **details: object) -> None:
        super().__init__(f"{cause}\n{remedy}")
        self.kind: Kind = kind
        self.cause = cause
        self.remedy = remedy
        self.details = details

    def as_json(self) -> dict[str, object]:
        return {"error": self.kind, "message": self.cause, "remedy": self.remedy, **self.details}


def io_refusal(error: OSError) -> Refusal:
    """For a failure that no operation has explained better."""
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    return Refusal("io", cause, "Check the path, its permissions and the disk, then try again.")
