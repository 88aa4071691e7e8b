"""What the operator has set, and what holds until then."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Transaction

POLICIES = {"self-service": "off", "ack-within": "900", "stall-after": "1800", "attribution": "allow"}


def policy(ledger: Transaction, name: str) -> str:
    return str(ledger.value("SELECT value FROM settings WHERE name = ?", name) or POLICIES[name])


def gate(ledger: Transaction) -> str | None:
    return ledger.value("SELECT value FROM settings WHERE name = 'gate'") or None
