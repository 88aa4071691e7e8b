"""What the commands' lines of text share. A long text is cut to 4 KiB, and has its size beside it as `NAME_bytes`.

A peer's words are quoted on every line, or stand in quotation marks on one, so that none can pass for the helper's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..text import one_line, quote
from .ledger import Result

EXCERPT_BYTES = 4096


def excerpt(name: str, text: str | None, full: bool) -> Result:
    """The two keys of a long text. With `full`, it is not cut."""
    data = (text or "").encode()
    if text and not full:
        text = data[:EXCERPT_BYTES].decode(errors="ignore")
    return {name: text, f"{name}_bytes": len(data)}


def inline(text: str) -> str:
    return '"' + one_line(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def quoted(result: Result, name: str, command: str) -> Iterator[str]:
    """The lines of an `excerpt`, and if it was cut, the command that prints all of it."""
    yield quote(result[name])
    if (size := result[f"{name}_bytes"]) > len(result[name].encode()):
        yield f"(the first 4 KiB of {size:,} bytes; for all: `team {command} --full`)"


def some(items: Iterable[object], most: int = 8) -> str:
    words = [one_line(str(item)) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def numbers(issues: Iterable[int]) -> str:
    return some(f"#{number}" for number in issues)


def standing(decision: Result) -> Iterator[str]:
    from ..discussion.signatures import describe  # not above: most commands show no decision

    signatures, outcome = decision.get("signatures"), decision.get("outcome")
    known = {
        "PROTOCOL-OUTCOME": decision.get("protocol_outcome"),
        "SIGNATURES": signatures and describe(signatures),
        "SUPERSEDED-BY": decision.get("superseded_by"),
        "OUTCOME": outcome and outcome["result"],
    }
    yield from (f"{label}: {one_line(str(value))}" for label, value in known.items() if value)
