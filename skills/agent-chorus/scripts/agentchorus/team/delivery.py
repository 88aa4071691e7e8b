"""Store messages and notices in inboxes, and shorten long texts for display."""

from __future__ import annotations

from .identity import HELPER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from .ledger import Transaction

EXCERPT_BYTES = 4096


def deliver(
    ledger: Transaction,
    sender: str,
    recipients: Iterable[str],
    body: str,
    *,
    thread: str | None = None,
    reply_to: int | None = None,
    ack_by: float | None = None,
    decision: bool = False,
) -> int:
    message = ledger.insert(
        "messages",
        sender=sender,
        at=ledger.now,
        thread=thread,
        reply_to=reply_to,
        ack_by=ack_by,
        decision=decision,
        body=body,
    )
    for recipient in recipients:
        ledger.insert("deliveries", message=message, recipient=recipient, due=ack_by)
        ledger.bells.add(recipient)
    return message


def notify(ledger: Transaction, recipient: str, notice: str) -> None:
    """A notice speaks with the helper's voice, so it names a peer's words and never repeats them."""
    if recipient != ledger.caller.name:
        deliver(ledger, HELPER, [recipient], notice)


def excerpt(text: str, full: bool) -> str:
    """The first 4 KiB of the text, unless `full`."""
    return text if full else text.encode()[:EXCERPT_BYTES].decode(errors="ignore")


def size(text: str | None) -> int:
    return len((text or "").encode())
