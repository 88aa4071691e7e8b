"""Results as short lines of text. Each function takes an operation's result, and needs nothing else.

A peer's words are quoted on every line, or stand in quotation marks on one, so that none can pass for the helper's.
"""

from __future__ import annotations

from ...text import one_line, quote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from ...team import results


def inline(text: str) -> str:
    return '"' + one_line(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def quoted(text: str, size: int, command: str) -> Iterator[str]:
    """A text that may have been cut, and if so the command that prints all of it."""
    yield quote(text)
    if size > len(text.encode()):
        yield f"(the first 4 KiB of {size:,} bytes; for all: `team {command} --full`)"


def some(items: Iterable[object], most: int = 8) -> str:
    words = [one_line(str(item)) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def numbers(issues: Iterable[int]) -> str:
    return some(f"#{number}" for number in issues)


def standing(decision: results.Standing) -> Iterator[str]:
    from ...discussion.signatures import describe  # not above: most commands show no decision

    signatures, outcome = decision.get("signatures"), decision.get("outcome")
    known = {
        "PROTOCOL-OUTCOME": decision.get("protocol_outcome"),
        "SIGNATURES": signatures and describe(signatures),
        "SUPERSEDED-BY": decision.get("superseded_by"),
        "OUTCOME": outcome and outcome["result"],
    }
    yield from (f"{label}: {one_line(str(value))}" for label, value in known.items() if value)
