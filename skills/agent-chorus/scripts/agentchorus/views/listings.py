"""Many discussions, or many turns, as lines and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..relay.listing import Entry, Found, Listing, Unreadable
from ..relay.report import Summary
from ..text import count, one_line, quote
from .cost import price, usage_data
from .operations import status_data
from .phrases import aftermath, signed, standing, writer

NUDGE_ADVICE = "paste the silent seat's invitation again, or pass its turn on with `steer --id ID --next-agent N`"


def listing_lines(listing: Listing, everywhere: bool, *, is_filtered: bool = False) -> Iterator[str]:
    if listing.entries:
        titles = ["ID", *(["REPOSITORY"] if everywhere else []), "KIND", "RESULT", "COST", "TURN", "STATUS", "SUBJECT"]
        yield from table([titles, *(_row(entry, everywhere) for entry in listing.entries)])
    elif is_filtered:
        yield "No discussion matches. Without --open, --closed and --since, `list` shows them all."
    elif not listing.unreadable:
        yield (
            "No discussions yet." if everywhere else "No discussions in this repository. `list --all` has the others'."
        )
    if any(entry.needs_nudge for entry in listing.entries):
        yield f"NUDGE: {NUDGE_ADVICE}"
    yield from (f"RESUME: {entry.summary.resume}" for entry in listing.entries if entry.summary.is_stopped)
    yield from unreadable_lines(listing.unreadable)


def listing_data(listing: Listing) -> dict[str, object]:
    return {
        "discussions": [_entry_data(entry) for entry in listing.entries],
        "damaged": unreadable_data(listing.unreadable),
    }


def found_lines(found: Found, limit: int | None, everywhere: bool) -> Iterator[str]:
    shown = found.matches[:limit]
    for match in shown:
        turn = match.turn
        outcome = turn.record.outcome and f"; protocol outcome: {one_line(turn.record.outcome)}"
        mark = f" [decision{outcome}]" if match.is_decision else ""
        later = aftermath(match.header.superseded_by, match.outcome)
        mark += "".join(f" [{note}]" for note in (signed(match.signatures), later) if note)
        yield f"#{match.header.id} turn {turn.number} — {writer(turn)}{mark} — {match.header.subject}"
        yield quote(match.excerpt) + "\n"
    if not shown:
        yield "No turn matches." if everywhere else "No turn matches in this repository. --all searches the others too."
    else:
        discussions = count(len({match.path for match in found.matches}), "discussion")
        rest = f"; {len(shown)} shown, and --limit 0 shows all" if len(shown) < len(found.matches) else ""
        yield f"{count(len(found.matches), 'turn')} in {discussions}{rest}."
    yield from unreadable_lines(found.unreadable)


def found_data(found: Found, limit: int | None) -> dict[str, object]:
    matches = [
        {
            "id": match.header.id,
            "subject": match.header.subject,
            "status": match.header.status,
            "turn": match.turn.number,
            "author": match.turn.author,
            "timestamp": match.turn.timestamp,
            "kind": match.turn.record.kind,
            "is_decision": match.is_decision,
            "signatures": match.signatures,
            "superseded_by": match.header.superseded_by,
            "outcome": match.outcome and match.outcome.as_json(),
            "excerpt": match.excerpt,
            "relay_file": match.path,
        }
        for match in found.matches[:limit]
    ]
    return {"matches": matches, "total": len(found.matches), "damaged": unreadable_data(found.unreadable)}


def summary_data(summary: Summary) -> dict[str, object]:
    return {
        "kind": summary.kind,
        "result": summary.result,
        "usage": usage_data(summary.usage),
        "resume": summary.resume or None,
        "parent": summary.parent or None,
    }


def _entry_data(entry: Entry) -> dict[str, object]:
    data = {**status_data(entry.status), **summary_data(entry.summary), "total_usage": entry.cost.as_json()}
    if entry.outcome:
        data["outcome"] = entry.outcome.as_json()
    return data


def _row(entry: Entry, everywhere: bool) -> list[str]:
    state, summary = entry.status.state, entry.summary
    header, repository = state.header, [entry.repository] if everywhere else []
    holder = standing(state, entry.outcome) + (", needs a nudge" if entry.needs_nudge else "")
    if not header.closed and summary.result != "open":  # in a run, nobody is waited for
        holder = f"Open, changed {header.updated[:10]}"
    kind = f"review for {summary.parent}" if summary.parent else summary.kind
    return [header.id, *repository, kind, summary.result, price(entry.cost), str(header.turn), holder, header.subject]


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The last column is a peer's text. It is not padded, and nothing of ours follows it."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ("  ".join([*map(str.ljust, row[:-1], widths), row[-1]]) for row in rows)


def unreadable_lines(unreadable: Sequence[Unreadable]) -> Iterator[str]:
    yield from (f"DAMAGED: {item.cause}" for item in unreadable)
    if unreadable:
        yield "`doctor` says what to do about each."


def unreadable_data(unreadable: Sequence[Unreadable]) -> list[dict[str, object]]:
    return [{"id": item.id, "path": item.path, "error": item.kind, "message": item.cause} for item in unreadable]
