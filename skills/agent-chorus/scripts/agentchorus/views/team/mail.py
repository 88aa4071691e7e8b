"""The lines for mail and for the decision log."""

from __future__ import annotations

from ...text import one_line
from . import inline, quoted, some, standing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ...team import results


def sent(result: results.Sent) -> Iterator[str]:
    yield f"Sent message {result['id']} to {some(result['recipients'])}"
    if result["returned"]:
        yield "RETURNED: no recipient is running, so do not wait for the acknowledgement. The message stays for them."
    elif result["ack_by"]:
        yield f"ACK-BY: {result['ack_by']}; without one, it comes back to your inbox"


def marked(result: results.Marked) -> Iterator[str]:
    yield f"{'Acknowledged' if result['acknowledged'] else 'Marked as read:'} {some(result['ids'])}"


def listing(result: results.Messages) -> Iterator[str]:
    for each in result["messages"]:
        yield from message(each)
    if result["left_out"]:
        yield f"({result['left_out']} more; raise --limit, or narrow it)"
    if not result["messages"]:
        yield "No mail."


def waited(result: results.Waited) -> Iterator[str]:
    if result["messages"]:
        yield from listing(result)
        yield f"Before you wait again: `team mail read {' '.join(str(each['id']) for each in result['messages'])}`"
    yield f"DECISION: {result['decision']}"


def message(result: results.Message) -> Iterator[str]:
    if result["received"]:
        facts = [f"from {result['sender']}", result["ts"], _state(result)]
        if result["ack_by"] and not result["ack_ts"]:
            needs = f"needs `team mail ack {result['id']}` by {result['ack_by']}"
            facts.append(
                f"its request for an acknowledgement expired at {result['ack_by']}" if result["expired"] else needs
            )
    else:
        receipts = some(f"{receipt['name']} ({_state(receipt)})" for receipt in result["recipients"])
        facts = [f"to {receipts}", result["ts"]]
    facts += ["a decision"] * result["decision"]
    if result["reply_to"]:
        facts.append(f"reply to {result['reply_to']}")
    elif result["thread"] != str(result["id"]):
        facts.append(f"thread {inline(result['thread'])}")
    yield f"MAIL {result['id']}: {', '.join(facts)}"
    yield from quoted(result["body"], result["body_bytes"], f"mail show {result['id']}")


def decisions(result: results.Decisions) -> Iterator[str]:
    if result["left_out"]:
        yield f"({result['left_out']} older; narrow the search, or raise --limit)"
    for entry in result["decisions"]:
        about = f"by {entry['author']}" if entry["source"] == "mail" else f"on {inline(entry['subject'] or '')}"
        yield f"DECIDED: {entry['source']} {entry['id']}, {one_line(entry['ts'][:10])}, {about}"
        yield from standing(entry)
        yield from quoted(entry["body"], entry["body_bytes"], "decision list")
    if not result["decisions"]:
        yield "No decisions found."


def _state(receipt: results.Receipt) -> str:
    return "acknowledged" if receipt["ack_ts"] else "read" if receipt["read_ts"] else "unread"
